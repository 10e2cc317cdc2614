"""What a flight is to do, and what is told of it."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import NamedTuple, TypedDict, Unpack

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower_settings import PRESETS, FollowerSettings
from deckpilot.firmware.pilot.binding import DroneState, Phase

_LONGEST_BLIND_SECONDS, _HIGHEST_FRAME_RATE = 600, 90


@dataclass(frozen=True)
class FlightPlan:
    settings: FollowerSettings = field(default_factory=FollowerSettings)
    gimbal: bool = True  # applies to models that take the pitch, since others cannot undo it
    # A model with no presence output follows an empty room, so it flies only for this long.
    blind_seconds: float | None = None
    start_distance: float = 2.5  # where the person is told to stand, and stands in a rehearsal
    frames: float = 0.0  # the camera's, each second, for the log and the live view

    def __post_init__(self) -> None:
        if not 0 <= self.frames <= _HIGHEST_FRAME_RATE:
            raise DeckpilotError(f"the frames must be 0 to {_HIGHEST_FRAME_RATE} a second")
        if self.blind_seconds is not None and not 0 < self.blind_seconds <= _LONGEST_BLIND_SECONDS:
            raise DeckpilotError(
                f"--blind-seconds must be more than 0, and at most {_LONGEST_BLIND_SECONDS}"
            )


PLANS = {"safe": FlightPlan(), "paper": FlightPlan(PRESETS["paper"], start_distance=6.0)}


class Settings(TypedDict, total=False):
    """As users name them. Metres, seconds and radians; None leaves the preset's."""

    preset: str
    duration: float | None
    fence: float | None
    speed: float | None
    ceiling: float | None
    height: float | None  # of the take-off
    roam: bool | None
    frames: float | None
    distance: float | None
    height_offset: float | None
    trim_pitch: float | None
    trim_yaw: float | None
    gimbal: bool | None
    blind_seconds: float | None


_FIELDS = {"speed": "max_speed", "height": "take_off_height"}


def plan_of(**settings: Unpack[Settings]) -> FlightPlan:
    preset, numbers = settings.pop("preset", "safe"), dict[str, float]()
    if preset not in PLANS:
        raise DeckpilotError(f"there is no preset {preset!r}; use {' or '.join(PLANS)}")
    for name, value in settings.items():
        if name not in Settings.__annotations__:
            known = ", ".join(Settings.__annotations__)
            raise DeckpilotError(f"there is no setting {name!r}; the settings are {known}")
        if isinstance(value, Real):
            numbers[_FIELDS.get(name, name)] = float(value)
        elif value is not None:
            raise DeckpilotError(f"the {name} is {value!r:.40}; give a number")
    plan = replace(
        PLANS[preset],
        frames=numbers.pop("frames", 0),
        gimbal=bool(numbers.pop("gimbal", True)),
        blind_seconds=numbers.pop("blind_seconds", None),
    )
    lowest = min(plan.settings.floor, numbers.get("take_off_height", plan.settings.floor))
    return replace(plan, settings=replace(plan.settings, floor=lowest, **numbers))


class Progress(NamedTuple):
    """For a status line."""

    time: float
    phase: Phase
    state: DroneState | None
    person: tuple[float, ...] | None  # x, y, z and heading, in the world frame
    predictions: int
    follows: bool = True


@dataclass(frozen=True)
class Ending:
    ended: str  # landed, refused, link lost, motors cut or crashed
    reason: str
    notes: tuple[str, ...] = ()  # what the user should know of their controller
