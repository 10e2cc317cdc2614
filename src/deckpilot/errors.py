"""The one exception that the command line shows without a traceback."""


class DeckpilotError(Exception):
    """A problem that the user can fix. The message is one line: what, why, and the remedy."""
