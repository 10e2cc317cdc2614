"""A Crazyflie 2.1 on stock firmware. Angles are radians, with deckpilot's signs."""

import math
from collections.abc import Callable
from random import Random

from deckpilot.dronesim.airframe import Airframe, Demand, Estimator, State
from deckpilot.dronesim.supervisor import Info, Supervisor
from deckpilot.host.drone import Vector

_LONGEST_STEP = 0.005
# The stock gains. Thrust is a share of the motors' range.
_TILT_GAIN, _TILT_INTEGRAL_GAIN, _MAX_TILT = map(math.radians, (25, 1, 20))
_CLIMB_GAIN, _CLIMB_INTEGRAL_GAIN = 25_000 / 65_535, 15_000 / 65_535
_BASE_THRUST, _MIN_THRUST = 36_000 / 65_535, 20_000 / 65_535
_POSITION_GAIN, _MAX_POSITION_SPEED, _YAW_GAIN = 2.0, 1.1, 6.0
# At full thrust. A hover thus sags by 0.4 V, and drains a full battery in about 5 minutes.
_SAG_VOLTS, _DRAIN_VOLTS_PER_SECOND = 0.55, 0.003

_Setpoint = Callable[[State], tuple[Vector, float]]  # the world velocity and yaw rate to fly


class Crazyflie:
    """It starts on the ground at the origin, facing along x.

    `positioning` and `resting_volts` may be changed at any time.
    """

    def __init__(
        self, seed: int, *, auto_arm: bool = True, positioning: bool = True, volts: float = 4.15
    ) -> None:
        self.time = 0.0
        self.positioning, self.resting_volts = positioning, volts
        self.airframe, self.supervisor = Airframe(), Supervisor(auto_arm)
        self.estimate = State()
        self._estimator = Estimator(Random(f"estimator/{seed}"))
        self._setpoint: _Setpoint | None = None
        self._released = True
        self._integrals = [0.0, 0.0, 0.0]

    @property
    def true(self) -> State:
        return self.airframe.state

    @property
    def battery_volts(self) -> float:
        return self.resting_volts - _SAG_VOLTS * self.airframe.thrust

    @property
    def info(self) -> Info:
        return self.supervisor.info

    def arm(self, armed: bool = True) -> bool:
        return self.supervisor.arm(armed)

    def set_velocity_world(self, velocity: Vector, yaw_rate: float) -> None:
        self._command(lambda _: (velocity, yaw_rate))

    def set_hover(self, forward: float, left: float, yaw_rate: float, height: float) -> None:
        def setpoint(state: State) -> tuple[Vector, float]:
            x, y = _turned(forward, left, state.yaw)
            return (x, y, _approach(height - state.position[2])), yaw_rate

        self._command(setpoint)

    def set_position(self, position: Vector, yaw: float) -> None:
        def setpoint(state: State) -> tuple[Vector, float]:
            x, y, z = (_approach(a - b) for a, b in zip(position, state.position, strict=True))
            return (x, y, z), _YAW_GAIN * math.remainder(yaw - state.yaw, math.tau)

        self._command(setpoint)

    def stop(self) -> None:
        """The stop setpoint. Silence after it still locks a drone that has just flown."""
        self._command(None)

    def notify_setpoint_stop(self) -> None:
        """Hands over to the idle high-level commander: no thrust, and the watchdog is content."""
        self._setpoint, self._released = None, True

    def emergency_stop(self) -> None:
        self.supervisor.lock()

    def step(self, dt: float) -> None:
        count = math.ceil(dt / _LONGEST_STEP - 1e-6)
        for _ in range(count):
            self._step(dt / count)
        self.time += dt

    def _command(self, setpoint: _Setpoint | None) -> None:
        self._setpoint, self._released = setpoint, False
        self.supervisor.note_setpoint()

    def _step(self, dt: float) -> None:
        if self._released:
            self.supervisor.note_setpoint()
        demand = self._control(dt)
        self.supervisor.step(demand.thrust > 0, dt)
        self.airframe.step(demand, self.estimate, dt)
        self.estimate = self._estimator.step(self.true, self.positioning, dt)
        self.resting_volts -= _DRAIN_VOLTS_PER_SECOND * self.airframe.thrust * dt

    def _control(self, dt: float) -> Demand:
        if not (self._setpoint and self.supervisor.armed):
            self._integrals = [0.0, 0.0, 0.0]
            return Demand()
        state, integrals = self.estimate, self._integrals
        velocity, yaw_rate = self._setpoint(state)
        x, y, up = (a - b for a, b in zip(velocity, state.velocity, strict=True))
        forward, left = _turned(x, y, -state.yaw)
        for axis, error in enumerate((forward, left, up)):
            integrals[axis] += error * dt
        thrust = _BASE_THRUST + _CLIMB_GAIN * up + _CLIMB_INTEGRAL_GAIN * integrals[2]
        thrust = min(max(thrust, _MIN_THRUST), 1)
        if self.supervisor.levels_out:
            return Demand(thrust)
        pitch = _limited(_TILT_GAIN * forward + _TILT_INTEGRAL_GAIN * integrals[0], _MAX_TILT)
        roll = -_limited(_TILT_GAIN * left + _TILT_INTEGRAL_GAIN * integrals[1], _MAX_TILT)
        return Demand(thrust, pitch, roll, yaw_rate)


def _limited(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


def _approach(error: float) -> float:
    return _limited(_POSITION_GAIN * error, _MAX_POSITION_SPEED)


def _turned(x: float, y: float, angle: float) -> tuple[float, float]:
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * x - sin * y, sin * x + cos * y
