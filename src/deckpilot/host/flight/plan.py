"""What a flight is to do, and what is told of it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower_settings import PRESETS, FollowerSettings
from deckpilot.firmware.pilot.binding import DroneState, Phase

_LONGEST_BLIND_SECONDS = 600


@dataclass(frozen=True)
class FlightPlan:
    settings: FollowerSettings = field(default_factory=FollowerSettings)
    gimbal: bool = True  # applies to models that take the pitch, since others cannot undo it
    # A model with no presence output follows an empty room, so it flies only for this long.
    blind_seconds: float | None = None
    start_distance: float = 2.5  # where the person is told to stand, and stands in a rehearsal

    def __post_init__(self) -> None:
        if self.blind_seconds is not None and not 0 < self.blind_seconds <= _LONGEST_BLIND_SECONDS:
            raise DeckpilotError(
                f"--blind-seconds must be more than 0, and at most {_LONGEST_BLIND_SECONDS}"
            )


PLANS = {"safe": FlightPlan(), "paper": FlightPlan(PRESETS["paper"], start_distance=6.0)}


class Progress(NamedTuple):
    """For a status line."""

    time: float
    phase: Phase
    state: DroneState | None
    person: tuple[float, ...] | None  # x, y, z and heading, in the world frame
    predictions: int


@dataclass(frozen=True)
class Ending:
    ended: str  # landed, refused, link lost, motors cut or crashed
    reason: str
