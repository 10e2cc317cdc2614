"""Which models the offline study compares, and how each is trained."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from deckpilot.errors import DeckpilotError
from deckpilot.train.frontnet import Architecture
from deckpilot.train.pose.task import PRESETS, Recipe


class Candidate(NamedTuple):
    head: str
    augmented: bool

    @property
    def name(self) -> str:
        return self.head + "-augmented" * self.augmented


STATELESS, STATEFUL = Candidate("stateless", False), Candidate("stateful", False)
STATELESS_AUGMENTED, STATEFUL_AUGMENTED = Candidate("stateless", True), Candidate("stateful", True)
GEOMETRIC = Candidate("geometric", True)
CONTENDERS = (STATELESS, STATEFUL, STATELESS_AUGMENTED, STATEFUL_AUGMENTED, GEOMETRIC)


@dataclass(frozen=True)
class OfflinePlan:
    preset: str  # of training
    variant: str
    epochs: int
    seeds: int
    swept_frames: int | None  # how many test frames are scored at every crop; None for all

    def __post_init__(self) -> None:
        Architecture(self.variant)  # refuses an unknown one before anything is rendered
        if min(self.epochs, self.seeds) < 1:
            raise DeckpilotError("a study needs at least one epoch and one seed")

    def recipe(self, contender: Candidate, seed: int) -> Recipe:
        base, head = PRESETS[self.preset], contender.head
        return replace(
            base,
            architecture=Architecture(self.variant, head == "stateful", head == "geometric"),
            schedule=replace(base.schedule, epochs=self.epochs, seed=seed),
            pitch_augmentation=contender.augmented,
        )


PLANS = {
    "fast": OfflinePlan("fast", "160x16", epochs=15, seeds=3, swept_frames=400),
    "paper": OfflinePlan(
        "paper", "160x32", PRESETS["paper"].schedule.epochs, seeds=5, swept_frames=None
    ),
}
