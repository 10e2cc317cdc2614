"""The C pilot, called from Python. pilot.h explains its functions."""

import math
from collections.abc import Sequence
from ctypes import c_float
from dataclasses import fields
from enum import IntEnum, StrEnum
from functools import cache
from typing import NamedTuple

from deckpilot.firmware.native import floats, load_library, micros, zeroed
from deckpilot.firmware.pilot.settings import PilotSettings

Vector = tuple[float, float, float]


class Phase(StrEnum):
    WAITING = "waiting"
    ARMING = "arming"
    SETTLING = "settling"
    TAKING_OFF = "taking off"
    FOLLOWING = "following"
    HOLDING = "holding"
    LANDING = "landing"
    LANDED = "landed"
    REFUSED = "refused"
    YIELDED = "yielded"
    CRASHED = "crashed"
    CUT_OFF = "link lost"


class Wish(IntEnum):
    HOLD = 0
    MOVE = 1
    LAND = 2


class Positioning(NamedTuple):
    """The estimator's variances, NaN if unknown, and what feeds it."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    speed_x: float = 0.0
    speed_y: float = 0.0
    uses_kalman: bool = True
    has_flow: bool = False
    has_absolute: bool = False

    def problem(self) -> str | None:
        """Why a drone on the ground would not take off."""
        text = load_library().bound_positioning_problem(floats(*self))
        return text and str(text.decode())


class DroneState(NamedTuple):
    """The drone's own estimate, in metres and radians, with deckpilot's signs."""

    time: float  # when it was estimated
    position: Vector
    yaw: float
    pitch: float
    roll: float
    battery_volts: float
    positioning: Positioning = Positioning()
    low_volts: float = 0.0  # the drone's own level
    ranges: Sequence[float] = (math.nan,) * 5  # front, left, back, right and up
    can_fly: bool = True  # armed, and past its checks
    is_stopped: bool = False  # locked, tumbled, crashed or with a faulty deck
    climb_bias: float = 0.0  # m/s that the integral of its height loop adds


def pilot_floats(settings: PilotSettings) -> bytes:
    return floats(*(getattr(settings, one.name) for one in fields(PilotSettings)))


def take_off_volts(settings: PilotSettings, low_volts: float) -> float:
    return float(load_library().bound_take_off_volts(pilot_floats(settings), floats(low_volts)))


@cache
def _lasting(reason: str) -> bytes:
    """The C code keeps a pointer to it."""
    return reason.encode()


class Pilot:
    """Times are seconds on one clock. `step` updates the attributes."""

    def __init__(self, settings: PilotSettings, now: float) -> None:
        self._library = load_library()
        self.struct = zeroed(self._library.bound_pilot_size())
        self._library.bound_pilot_start(self.struct, pilot_floats(settings), micros(now))
        self._values = (c_float * 8)()
        self.phase, self.floor_z = Phase.WAITING, 0.0
        self.needs_reset = self.is_aloft = self.has_ended = False
        self.velocity: Vector = (0.0, 0.0, 0.0)
        self.yaw_rate = 0.0

    def observe(self, state: DroneState, unanswered: float = 0.0) -> None:
        """`unanswered` is the seconds for which commands have had no answer."""
        values = floats(
            *state.position,
            state.yaw,
            *state.positioning,
            state.battery_volts,
            state.low_volts,
            *state.ranges,
            state.can_fly,
            state.is_stopped,
            unanswered,
        )
        self._library.bound_pilot_observe(self.struct, micros(state.time), values)

    def wish(
        self,
        time: float,
        kind: Wish,
        velocity: Vector = (0.0, 0.0, 0.0),
        yaw_rate: float = 0.0,
        *,
        duck: bool = False,
        reason: str = "",
    ) -> None:
        """`time` is that of what the controller saw. The velocity is in the world frame."""
        motion, text = floats(*velocity, yaw_rate), _lasting(reason) or None
        self._library.bound_pilot_wish(self.struct, micros(time), kind, motion, duck, text)

    def note_head(self, position: Vector, clearance: float) -> None:
        self._library.bound_pilot_note_head(self.struct, floats(*position, clearance))

    def step(self, now: float, *, land: bool = False, taken_over: bool = False) -> None:
        values = self._values
        name = self._library.bound_pilot_step(self.struct, micros(now), land, taken_over, values)
        self.phase = Phase(name.decode())
        x, y, z, self.yaw_rate, self.floor_z, *flags = values
        self.velocity = x, y, z
        self.needs_reset, self.is_aloft, self.has_ended = map(bool, flags)

    @property
    def reason(self) -> str:
        """For the latest change of phase."""
        return str(self._library.bound_pilot_reason(self.struct).decode())
