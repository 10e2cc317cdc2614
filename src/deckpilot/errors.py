"""The one exception that the command line shows without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class DeckpilotError(Exception):
    """A problem that the user can fix. The message is one line: what, why, and the remedy."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file that was being read in front of any error's message."""
    try:
        yield
    except DeckpilotError as error:
        raise DeckpilotError(f"{source}: {error}") from error
