"""Generators of the inner loops, each with the weight layout that its loop reads."""
