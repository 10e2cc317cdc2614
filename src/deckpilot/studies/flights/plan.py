"""Which flights the closed-loop study makes."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from deckpilot.dronesim.scenarios import IN_THE_HALL, Scenario
from deckpilot.errors import DeckpilotError

IN_THE_PAPER = (Scenario.STAND, Scenario.KNEEL)
SHIPPED_FRAMES, SHIPPED_EPOCHS = 30_000, 12
_MOST = 100  # subjects, and runs of each


class Contender(NamedTuple):
    name: str
    model: str | None  # None is perfect perception
    gimbal: bool
    scenarios: tuple[Scenario, ...]


CONTENDERS = (
    Contender("stateless", "stateless", False, IN_THE_PAPER),
    Contender("stateful", "stateful", False, IN_THE_PAPER),
    Contender("shipped", "shipped", True, IN_THE_HALL),
    Contender("shipped-no-gimbal", "shipped", False, IN_THE_PAPER),
    Contender("perfect", None, True, IN_THE_HALL),
)


class Trial(NamedTuple):
    contender: Contender
    scenario: Scenario
    subject: int
    run: int

    @property
    def seed(self) -> int:
        """Every contender meets the same rooms."""
        return self.subject * _MOST + self.run

    @property
    def name(self) -> str:
        return f"{self.contender.name}-{self.scenario}-{self.subject}-{self.run}"


@dataclass(frozen=True)
class Plan:
    contenders: tuple[str, ...] = ()  # none means all
    scenarios: tuple[str, ...] = ()
    subjects: int = 3
    runs: int = 5
    frames: int | None = None  # with this or the epochs, the paper's two models are trained anew
    epochs: int | None = None

    def __post_init__(self) -> None:
        names = [contender.name for contender in CONTENDERS]
        for chosen, known in ((self.contenders, names), (self.scenarios, IN_THE_HALL)):
            if unknown := [name for name in chosen if name not in known]:
                raise DeckpilotError(f"the study has no {unknown[0]!r}; use {', '.join(known)}")
        if not (1 <= self.subjects <= _MOST and 1 <= self.runs <= _MOST):
            raise DeckpilotError(f"the subjects and the runs must each be 1 to {_MOST}")
        if not self.trials:
            raise DeckpilotError("those models fly only `stand` and `kneel`; choose one of these")

    @property
    def trials(self) -> list[Trial]:
        return [
            Trial(contender, scenario, subject, run)
            for contender in CONTENDERS
            if contender.name in self.contenders or not self.contenders
            for scenario in contender.scenarios
            if scenario in self.scenarios or not self.scenarios
            for subject, run in product(range(self.subjects), range(self.runs))
        ]
