"""What a controller is given and what it answers. It only wishes: the pilot decides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Velocity(NamedTuple):
    """Metres a second in the drone's level frame, and radians a second to the left."""

    forward: float = 0.0
    left: float = 0.0
    up: float = 0.0
    turn: float = 0.0


class Land(NamedTuple):
    """Ends the flight."""

    reason: str = ""


class Ranges(NamedTuple):
    """A Multi-ranger's beams, in metres. One that meets nothing within 4 m is infinite."""

    front: float
    left: float
    back: float
    right: float
    up: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation:
    """One prediction, and the drone's estimate of itself when that arrived."""

    time: float  # seconds since the take-off ended, and 0 until then
    age: float  # seconds since the frame's exposure
    frame: int
    output: NDArray[np.float32]  # flat, as `deckpilot predict` gives it
    names: Sequence[str] = field(repr=False)
    maps: tuple[NDArray[np.float32], ...] = ()  # a dense model's, each (channels, rows, columns)
    position: tuple[float, float, float]
    height: float  # above the take-off point
    yaw: float
    pitch: float  # positive with the camera looking down
    roll: float
    battery_volts: float
    ranges: Ranges | None = None
    clock: float = field(default=0.0, repr=False)  # the log's `time_s`
    logged: dict[str, float] = field(default_factory=dict, repr=False)

    @cached_property
    def outputs(self) -> Mapping[str, float]:
        """By the model's own names."""
        return dict(zip(self.names, self.output.tolist(), strict=True))

    def log(self, **values: float) -> None:
        """Adds numbers to the flight's log, its report and the live view."""
        self.logged.update({name: float(value) for name, value in values.items()})


Answer = Velocity | Land | None  # None holds the place
# An object may also have `prepare(now)`, which gets the observations of the take-off.
Controller = Callable[[Observation], Answer]
