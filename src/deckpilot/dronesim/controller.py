"""The position and velocity loops of the stock PID controller, with its gains."""

import math
from typing import NamedTuple

from deckpilot.dronesim.airframe import Demand, State
from deckpilot.firmware.pilot.binding import Vector
from deckpilot.geometry import turned
from deckpilot.host.drone import POSITION_GAIN

_HEIGHT_INTEGRAL_GAIN, _MAX_POSITION_SPEED = 0.5, 1.1
_YAW_GAIN, _YAW_DAMPING = 6.0, 0.35
_TILT_GAIN, _TILT_INTEGRAL_GAIN, _MAX_TILT = map(math.radians, (25, 1, 20))
# Thrust is a share of the motors' range.
_CLIMB_GAIN, _CLIMB_INTEGRAL_GAIN = 25_000 / 65_535, 15_000 / 65_535
_BASE_THRUST, _MIN_THRUST = 36_000 / 65_535, 20_000 / 65_535


class Setpoint(NamedTuple):
    """Each of `place`, `height` and `yaw` that is given replaces the matching rate."""

    velocity: Vector = (0.0, 0.0, 0.0)
    yaw_rate: float = 0.0
    place: tuple[float, float] | None = None
    height: float | None = None
    yaw: float | None = None
    in_body_frame: bool = False


class Controller:
    def __init__(self) -> None:
        self._forward = self._left = self._up = self._height = 0.0  # the errors' integrals

    @property
    def climb_bias(self) -> float:
        return _HEIGHT_INTEGRAL_GAIN * self._height

    def demand(self, setpoint: Setpoint | None, state: State, dt: float) -> Demand:
        if not setpoint:
            self._forward = self._left = self._up = self._height = 0.0
            return Demand()
        forward, left, up = self._wanted_velocity(setpoint, state, dt)
        now_forward, now_left = turned(state.velocity[0], state.velocity[1], -state.yaw)
        forward, left, up = forward - now_forward, left - now_left, up - state.velocity[2]
        self._forward += forward * dt
        self._left += left * dt
        self._up += up * dt
        thrust = _BASE_THRUST + _CLIMB_GAIN * up + _CLIMB_INTEGRAL_GAIN * self._up
        pitch = _limited(_TILT_GAIN * forward + _TILT_INTEGRAL_GAIN * self._forward, _MAX_TILT)
        roll = -_limited(_TILT_GAIN * left + _TILT_INTEGRAL_GAIN * self._left, _MAX_TILT)
        yaw_rate = setpoint.yaw_rate
        if setpoint.yaw is not None:
            error = math.remainder(setpoint.yaw - state.yaw, math.tau)
            yaw_rate = _YAW_GAIN * error - _YAW_DAMPING * state.rates[0]
        return Demand(min(max(thrust, _MIN_THRUST), 1), pitch, roll, yaw_rate)

    def _wanted_velocity(self, setpoint: Setpoint, state: State, dt: float) -> Vector:
        """Forward, left and up. The position loop ignores a planned velocity."""
        (x, y, up), (at_x, at_y, at_z) = setpoint.velocity, state.position
        if place := setpoint.place:
            x, y = turned(place[0] - at_x, place[1] - at_y, -state.yaw)
            x = _limited(POSITION_GAIN * x, _MAX_POSITION_SPEED)
            y = _limited(POSITION_GAIN * y, _MAX_POSITION_SPEED)
        elif not setpoint.in_body_frame:
            x, y = turned(x, y, -state.yaw)
        if setpoint.height is not None:
            error = setpoint.height - at_z
            self._height += error * dt
            up = POSITION_GAIN * error + self.climb_bias
            up = _limited(up, _MAX_POSITION_SPEED)
        return x, y, up


def _limited(value: float, limit: float) -> float:
    return -limit if value < -limit else limit if value > limit else value
