"""Which models the offline study compares, on which data, and how each is trained."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from deckpilot.errors import DeckpilotError
from deckpilot.scene.sessions import Sessions
from deckpilot.train.frontnet import Architecture
from deckpilot.train.pose.task import PRESETS, Recipe

DATA, TEST, STRANGERS = "data", "test", "strangers"
GROWN = "more", "most"
# The first two are the paper's. The training sets differ only in their people and rooms.
RENDERED_SETS = {
    DATA: Sessions(7300, people=14, rooms=2),
    TEST: Sessions(4700, people=3, rooms=2, first_person=1000),
    GROWN[0]: Sessions(7300, people=112, rooms=16),
    GROWN[1]: Sessions(7300, people=730, rooms=730),
    STRANGERS: Sessions(2000, people=200, rooms=200, first_person=2000, first_room=1000),
}


class Head(StrEnum):
    STATELESS = "stateless"
    STATEFUL = "stateful"
    ALL_INPUTS = "all-inputs"  # the paper's branch, given the geometric head's inputs
    GEOMETRY_ONLY = "geometry-only"  # the geometric head, given the paper's input
    GEOMETRIC = "geometric"


class Candidate(NamedTuple):
    head: Head
    augmented: bool
    data: str = DATA

    @property
    def name(self) -> str:
        return self.head + "-augmented" * self.augmented + f"-{self.data}" * (self.data != DATA)


STATELESS, STATEFUL = Candidate(Head.STATELESS, False), Candidate(Head.STATEFUL, False)
STATELESS_AUGMENTED, STATEFUL_AUGMENTED, ALL_INPUTS, GEOMETRY_ONLY, GEOMETRIC = (
    Candidate(head, True) for head in Head
)
IN_THE_FIGURES = (STATELESS, STATEFUL, STATELESS_AUGMENTED, STATEFUL_AUGMENTED, GEOMETRIC)
CONTENDERS = (
    *IN_THE_FIGURES,
    ALL_INPUTS,
    GEOMETRY_ONLY,
    *(Candidate(Head.STATELESS, augmented, data) for data in GROWN for augmented in (False, True)),
)


@dataclass(frozen=True)
class OfflinePlan:
    preset: str  # of training
    variant: str
    epochs: int
    seeds: int
    swept_frames: int | None  # how many test frames are scored at every crop; None for all
    only: tuple[str, ...] = ()  # none means all contenders

    def __post_init__(self) -> None:
        Architecture(self.variant)  # refuses an unknown one before anything is rendered
        if min(self.epochs, self.seeds) < 1:
            raise DeckpilotError("a study needs at least one epoch and one seed")
        names = [contender.name for contender in CONTENDERS]
        if unknown := [name for name in self.only if name not in names]:
            raise DeckpilotError(f"the study has no {unknown[0]!r}; use {', '.join(names)}")

    def contenders(self, *, rendered: bool) -> list[Candidate]:
        chosen = [one for one in CONTENDERS if one.name in self.only or not self.only]
        possible = [one for one in chosen if rendered or one.data == DATA]
        if self.only and possible != chosen:
            raise DeckpilotError(
                f"{chosen[-1].name} has rendered data; leave out --data and --test"
            )
        return possible

    def recipe(self, contender: Candidate, seed: int) -> Recipe:
        base, paper, head = PRESETS[self.preset], PRESETS["paper"], contender.head
        has_branch = head in (Head.STATEFUL, Head.ALL_INPUTS)
        has_geometry = head in (Head.GEOMETRY_ONLY, Head.GEOMETRIC)
        batch_size = paper.schedule.batch_size
        return replace(
            base,
            architecture=Architecture(self.variant, has_branch, has_geometry),
            schedule=replace(base.schedule, epochs=self.epochs, batch_size=batch_size, seed=seed),
            pitch_augmentation=contender.augmented,
            dropout=paper.dropout,  # without it, any other regulariser would be flattered
        )


PLANS = {
    "fast": OfflinePlan("fast", "160x16", epochs=15, seeds=3, swept_frames=400),
    "paper": OfflinePlan(
        "paper", "160x32", PRESETS["paper"].schedule.epochs, seeds=5, swept_frames=None
    ),
}
