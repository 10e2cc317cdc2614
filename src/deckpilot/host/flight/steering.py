"""Flying a velocity in such a way that a drone which hears nothing more stops and lands.

Streamed setpoints cannot do that: 2 s after the last, the stock firmware cuts the motors. Its
high-level commander needs no link. So each cycle gives it a goal a little ahead, and then a slow
landing from that goal, which the next cycle replaces before the drone has sunk noticeably. Only a
loss between those two packets leaves the drone hovering, so cycles are few and that gap is short.
"""

import math

from deckpilot.firmware.pilot.binding import DroneState, Vector
from deckpilot.host.drone import POSITION_GAIN, Drone

_YAW_GAIN = 4.4  # of the stock yaw loop, with its damping
_CYCLE_SECONDS, _RENEWAL_SECONDS = 0.2, 0.6  # while the goal moves, and while it does not
# A landing starts from the goal of the commander's latest 100 Hz tick, so one must come between.
# One that comes too early only cancels a cycle's move, so a slow reply is not awaited for long.
_TICK_SECONDS, _REPLY_SECONDS = 0.012, 0.014
_FRESH_SECONDS = 0.25
_STILL_METRES, _STILL_RADIANS = 0.025, 0.03
_BELOW_FLOOR = 0.3  # the drone lags its goal, and must be down when the motors stop
_SECONDS_PER_METRE, _QUICKEST_LANDING = 4.5, 3.0  # at most 0.5 m/s


class Steering:
    def __init__(self, drone: Drone, floor: float) -> None:
        self._drone, self._floor = drone, floor
        self._goal: Vector = (math.inf, math.inf, math.inf)
        self._yaw, self._sent, self._owes_landing = 0.0, -math.inf, False
        self._unanswered_since = math.inf

    @property
    def patience(self) -> float:
        """Seconds after which `steer` has to be called again."""
        waited = self._drone.now() - self._sent
        return max(_TICK_SECONDS - waited, 0.002) if self._owes_landing else math.inf

    @property
    def unanswered(self) -> float:
        """Seconds since the oldest goal without a reply. States may come while goals do not go."""
        return (
            0.0 if self._drone.has_replied else max(self._drone.now() - self._unanswered_since, 0)
        )

    def steer(self, state: DroneState, velocity: Vector, yaw_rate: float) -> None:
        """`state` is the latest. While that is old, the drone is left to its landing."""
        now = self._drone.now()
        waited = now - self._sent
        if self._owes_landing:
            if waited >= (_TICK_SECONDS if self._drone.has_replied else _REPLY_SECONDS):
                self.secure()
        elif waited >= _CYCLE_SECONDS and now - state.time < _FRESH_SECONDS:
            # The drone nears a goal during its cycle, so that lies half a cycle further ahead.
            ahead = 1 / POSITION_GAIN + _CYCLE_SECONDS / 2
            x, y, z = (at + ahead * v for at, v in zip(state.position, velocity, strict=True))
            z -= state.climb_bias / POSITION_GAIN  # or a climb would end 15 cm too high
            yaw = state.yaw + (1 / _YAW_GAIN + _CYCLE_SECONDS / 2) * yaw_rate
            is_due = (
                waited >= _RENEWAL_SECONDS
                or not self._drone.has_replied
                or math.dist((x, y, z), self._goal) > _STILL_METRES
                or abs(yaw - self._yaw) > _STILL_RADIANS
            )
            if is_due and math.isfinite(x + y + z + yaw):
                self._goal, self._yaw, self._sent, self._owes_landing = (x, y, z), yaw, now, True
                if self._drone.has_replied:
                    self._unanswered_since = now
                self._drone.go_to(self._goal, yaw)

    def secure(self) -> None:
        """Leave the drone with a landing."""
        if self._owes_landing:
            self._owes_landing = False
            end = min(self._floor, self._goal[2]) - _BELOW_FLOOR
            self._drone.land(
                end, max(_SECONDS_PER_METRE * (self._goal[2] - end), _QUICKEST_LANDING)
            )
