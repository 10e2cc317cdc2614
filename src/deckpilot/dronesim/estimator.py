"""What the Crazyflie's Kalman filter makes of its motion."""

import math
from random import Random

from deckpilot.dronesim.airframe import GRAVITY, RESTING_HEIGHT, State
from deckpilot.geometry import turned

UNKNOWN_VARIANCE, KNOWN_VARIANCE = 100.0, 1e-4  # the first is the firmware's cap
_FURTHEST, _FASTEST = 100.0, 10.0  # past either, the firmware resets the filter
_TILT_ERROR = math.radians(0.3)
# Errors that keep their size and forget their past: the velocity's three, the height, pitch, roll.
_DEVIATIONS = 0.02, 0.02, 0.01, 0.004, _TILT_ERROR, _TILT_ERROR
_MEMORY_SECONDS = 0.2, 0.2, 0.2, 0.3, 2.0, 2.0
_NOISE_SECONDS = 0.02  # for which one draw of them lasts


class Estimator:
    """Like a Flow deck's: height and speed are measured, so x, y and yaw drift.

    On a `plain_floor` the deck reports nothing while it rests there. With `is_absolute`, as under
    Lighthouse, nothing drifts.
    """

    def __init__(self, random: Random, *, plain_floor: bool, is_absolute: bool) -> None:
        self._random, self._plain_floor, self._is_absolute = random, plain_floor, is_absolute
        self._noise = [random.gauss(0, deviation) for deviation in _DEVIATIONS]
        self._yaw_bias = 0.0 if is_absolute else random.gauss(0, math.radians(0.05))
        self._noise_age = 0.0
        self.reset(State())

    @property
    def speed_variance(self) -> float:
        """Of x and y. Unaided it grows with the filter's process noise, to 0.1 in 3 s."""
        t = self._unaided_seconds
        grown = 2.5e-4 * t + GRAVITY**2 * (1e-4 * t**2 + 1e-5 * t**3 / 3)
        return min(KNOWN_VARIANCE + grown, UNKNOWN_VARIANCE)

    def reset(self, true: State) -> None:
        """Here is x, y and yaw 0, unless the position is absolute."""
        self._origin = State() if self._is_absolute else true
        self._drift, self._blind_speed = [0.0] * 3, [0.0] * 3
        self._yaw_drift = self._unaided_seconds = 0.0

    def step(self, true: State, positioning: bool, dt: float) -> State:
        self._wander(dt)
        *noise, height_error, pitch_error, roll_error = self._noise
        is_aloft, drift, blind = true.position[2] > RESTING_HEIGHT, self._drift, self._blind_speed
        is_aided = positioning and (is_aloft or self._is_absolute or not self._plain_floor)
        self._unaided_seconds = 0.0 if is_aided else self._unaided_seconds + dt
        # Unaided, it integrates the accelerometer, and takes a tilt's error for acceleration.
        for axis, leak in enumerate((GRAVITY * pitch_error, -GRAVITY * roll_error)):
            blind[axis] = 0.0 if is_aided else blind[axis] + leak * dt
            if is_aided and self._is_absolute:
                drift[axis] = 0.0
            elif is_aloft or not is_aided:
                drift[axis] += (noise[axis] + blind[axis]) * dt
        blind[2] = 0.0 if positioning else blind[2] + 0.02 * dt
        drift[2] = height_error if positioning else drift[2] + (noise[2] + blind[2]) * dt
        self._yaw_drift += self._yaw_bias * dt
        if not is_aided and (max(map(abs, drift)) > _FURTHEST or max(map(abs, blind)) > _FASTEST):
            self.reset(true)
        (x, y, z), (vx, vy, vz), origin = true.position, true.velocity, self._origin
        x, y = turned(x - origin.position[0], y - origin.position[1], -origin.yaw)
        vx, vy = turned(vx, vy, -origin.yaw)
        return State(
            (x + drift[0], y + drift[1], z + drift[2]),
            (vx + noise[0] + blind[0], vy + noise[1] + blind[1], vz + noise[2] + blind[2]),
            math.remainder(true.yaw - origin.yaw + self._yaw_drift, math.tau),
            true.pitch + pitch_error,
            true.roll + roll_error,
            true.rates,
        )

    def _wander(self, dt: float) -> None:
        self._noise_age += dt
        if self._noise_age > _NOISE_SECONDS - 1e-9:
            for index, seconds in enumerate(_MEMORY_SECONDS):
                kept = math.exp(-self._noise_age / seconds)
                fresh = self._random.gauss(0, _DEVIATIONS[index] * math.sqrt(1 - kept * kept))
                self._noise[index] = kept * self._noise[index] + fresh
            self._noise_age = 0.0
