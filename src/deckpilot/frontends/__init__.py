"""Reading other tools' model files. Each front end ends in the same graph."""

from collections.abc import Sequence

from deckpilot.errors import DeckpilotError


class ObstaclesError(DeckpilotError):
    """All that stands in a model's way, found in one reading."""

    def __init__(self, problems: Sequence[str]) -> None:
        more = f" (and {len(problems) - 1} more, which `deckpilot check` lists)"
        super().__init__(problems[0] + more * (len(problems) > 1))
        self.problems = list(problems)
