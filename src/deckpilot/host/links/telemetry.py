"""From the Crazyflie's log variables to a `DroneState`."""

import math
from collections.abc import Mapping
from enum import IntFlag

from deckpilot.host.drone import DroneState

STATE = (
    *(f"stateEstimate.{name}" for name in ("x", "y", "z", "yaw", "pitch", "roll")),
    "supervisor.info",
)
HEALTH = (
    "pm.vbat",
    *(f"kalman.var{name}" for name in ("X", "Y", "Z", "PX", "PY")),
    "locSrvZ.tick",  # when an external position last came
)
POSITIONING_DECKS = {
    "bcFlow": "Flow",
    "bcFlow2": "Flow",
    "bcLighthouse4": "Lighthouse",
    "bcLoco": "Loco",
    "bcDWM1000": "Loco",
}
_KALMAN = 2  # of stabilizer.estimator
_MAX_VARIANCE = 0.1  # m^2 and (m/s)^2
_HEALTH_SECONDS = 1.0
_DRIFT = 2e-4  # two crystals may part by this share
_TIMESTAMP_RANGE = 2**24


class Supervisor(IntFlag):
    """The bits of `supervisor.info`, which unlike cflib's queries serves old protocols too."""

    CAN_ARM = 1
    ARMED = 2
    ARMS_ITSELF = 4
    CAN_FLY = 8
    FLYING = 16
    TUMBLED = 32
    LOCKED = 64
    CRASHED = 128
    DECK_FAULT = 2048


GROUNDING = Supervisor.TUMBLED | Supervisor.LOCKED | Supervisor.CRASHED | Supervisor.DECK_FAULT


class DroneClock:
    """Dates the drone's 24-bit millisecond timestamps by the quickest packet so far."""

    def __init__(self) -> None:
        self._stamp, self._time = 0, math.inf

    def host_time(self, stamp: int, arrival: float) -> float:
        elapsed = (stamp - self._stamp) % _TIMESTAMP_RANGE / 1000
        self._stamp, self._time = stamp, min(self._time + elapsed * (1 + _DRIFT), arrival)
        return self._time


class Telemetry:
    def __init__(self, parameters: Mapping[str, Mapping[str, str]]) -> None:
        self.decks = {name for name, value in parameters.get("deck", {}).items() if value != "0"}
        self._is_kalman = parameters.get("stabilizer", {}).get("estimator") == str(_KALMAN)
        self.supervisor = Supervisor(0)
        self.health: Mapping[str, float] = {}
        self._clock = DroneClock()
        self._health_time = self._external_time = -math.inf

    def take_health(self, values: Mapping[str, float], now: float) -> None:
        if self.health and values.get("locSrvZ.tick") != self.health.get("locSrvZ.tick"):
            self._external_time = now
        self.health, self._health_time = values, now

    def state(self, stamp: int, values: Mapping[str, float], now: float) -> DroneState:
        x, y, z, yaw, nose_up, roll, info = (values[name] for name in STATE)
        self.supervisor = Supervisor(int(info))
        return DroneState(
            time=self._clock.host_time(stamp, now),
            position=(x, y, z),
            yaw=math.radians(yaw),
            pitch=-math.radians(nose_up),
            roll=math.radians(roll),
            battery_volts=self.health.get("pm.vbat", 0.0),
            position_valid=self.position_problem(now) is None,
            can_fly=not self.supervisor & GROUNDING,
        )

    def position_sources(self, now: float) -> set[str]:
        sources = {POSITIONING_DECKS[deck] for deck in self.decks & POSITIONING_DECKS.keys()}
        return sources | ({"external"} if now - self._external_time < _HEALTH_SECONDS else set())

    def position_problem(self, now: float) -> str | None:
        sources = self.position_sources(now)
        if not sources:
            return "no positioning deck, and no external position"
        if not self._is_kalman:
            return "the Kalman estimator is not in use"
        if now - self._health_time > _HEALTH_SECONDS:
            return "the estimator's variances do not arrive"
        # Optical flow measures speed only, so with it the variances of x and y never fall.
        names = ("Z", "PX", "PY") if "Flow" in sources else ("X", "Y", "Z", "PX", "PY")
        if not all(self.health.get(f"kalman.var{n}", math.inf) < _MAX_VARIANCE for n in names):
            return "the estimate has not converged"
        return None
