"""Reading other tools' model files. Each front end ends in the same graph."""

from collections.abc import Sequence

from deckpilot.errors import DeckpilotError

_SHOWN = 6


class ObstaclesError(DeckpilotError):
    """All that stands in a model's way, found in one reading."""

    def __init__(self, problems: Sequence[str]) -> None:
        more = f" (and {len(problems) - _SHOWN} more, which `deckpilot check` lists)"
        super().__init__(". ".join(problems[:_SHOWN]) + more * (len(problems) > _SHOWN))
        self.problems = list(problems)
