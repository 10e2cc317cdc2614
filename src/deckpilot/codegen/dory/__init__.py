"""DORY as a second back end: its input files, running it, and the C that it lacks."""
