"""From the Crazyflie's log variables to a `DroneState`."""

import math
from collections.abc import Callable, Mapping
from enum import IntFlag

from deckpilot.firmware.pilot.binding import DroneState, Positioning
from deckpilot.host.drone import POSITION_GAIN

STATE = (
    *(f"stateEstimate.{name}" for name in ("x", "y", "z", "yaw", "pitch", "roll")),
    "supervisor.info",
)
_VARIANCES = tuple(f"kalman.var{name}" for name in ("X", "Y", "Z", "PX", "PY"))
HEALTH = ("pm.vbat", *_VARIANCES, "locSrvZ.tick")  # the last changes with each external position
CLIMB_BIAS = "posCtl.Zi"
RANGES = tuple(f"range.{side}" for side in ("front", "left", "back", "right", "up"))
POSITIONING_DECKS = {
    "bcFlow": "Flow",
    "bcFlow2": "Flow",
    "bcLighthouse4": "Lighthouse",
    "bcLoco": "Loco",
    "bcDWM1000": "Loco",
}
_KALMAN, _PID = 2, 1  # of stabilizer.estimator and stabilizer.controller
_NO_RANGE_MILLIMETRES = 8000
_HEALTH_SECONDS, _RANGES_SECONDS = 1.0, 0.5
_NO_RANGES = (math.nan,) * len(RANGES)
_DRIFT = 2e-4  # two crystals may part by this share
_TIMESTAMP_RANGE = 2**24


class Info(IntFlag):
    """The bits of `supervisor.info`, which unlike cflib's queries serves old protocols too."""

    CAN_ARM = 1
    ARMED = 2
    AUTO_ARM = 4
    CAN_FLY = 8
    FLYING = 16
    TUMBLED = 32
    LOCKED = 64
    CRASHED = 128
    PLANNER_ACTIVE = 256
    DECK_FAULT = 2048


GROUNDING = Info.TUMBLED | Info.LOCKED | Info.CRASHED | Info.DECK_FAULT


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
        def number(name: str, otherwise: float) -> float:
            group, _, key = name.partition(".")
            return float(parameters.get(group, {}).get(key, otherwise))

        self.decks = {name for name, value in parameters.get("deck", {}).items() if value != "0"}
        self.control_problem = _control_problem(number)
        self.supervisor = Info(0)
        self.health: Mapping[str, float] = {}
        self._is_kalman = number("stabilizer.estimator", 0) == _KALMAN
        self._low_volts = number("pm.lowVoltage", 0)
        self._clock, self._climb_bias = DroneClock(), 0.0
        self._positioning, self._ranges = Positioning(), _NO_RANGES
        self._health_time = self._external_time = self._ranges_time = -math.inf

    def take_health(self, values: Mapping[str, float], now: float) -> None:
        if self.health and values.get("locSrvZ.tick") != self.health.get("locSrvZ.tick"):
            self._external_time = now
        self.health, self._health_time = values, now
        self._positioning = self._with([values.get(name, math.nan) for name in _VARIANCES], now)

    def take_climb_bias(self, values: Mapping[str, float]) -> None:
        self._climb_bias = values[CLIMB_BIAS]

    def take_ranges(self, values: Mapping[str, float], now: float) -> None:
        readings = (values[name] for name in RANGES)
        self._ranges = tuple(
            mm / 1000 if mm < _NO_RANGE_MILLIMETRES else math.inf for mm in readings
        )
        self._ranges_time = now

    def state(self, stamp: int, values: Mapping[str, float], now: float) -> DroneState:
        x, y, z, yaw, nose_up, roll, info = (values[name] for name in STATE)
        self.supervisor = Info(bits := int(info))
        return DroneState(
            time=self._clock.host_time(stamp, now),
            position=(x, y, z),
            yaw=math.radians(yaw),
            pitch=-math.radians(nose_up),
            roll=math.radians(roll),
            battery_volts=self.health.get("pm.vbat", 0.0),
            positioning=self.positioning(now),
            low_volts=self._low_volts,
            ranges=self._ranges if now - self._ranges_time < _RANGES_SECONDS else _NO_RANGES,
            can_fly=bool(bits & Info.CAN_FLY.value),
            is_stopped=bool(bits & GROUNDING.value),
            climb_bias=self._climb_bias,
        )

    def positioning(self, now: float) -> Positioning:
        if now - self._health_time > _HEALTH_SECONDS:
            return self._with([math.nan] * len(_VARIANCES), now)
        return self._positioning

    def position_sources(self, now: float) -> set[str]:
        sources = {POSITIONING_DECKS[deck] for deck in self.decks & POSITIONING_DECKS.keys()}
        return sources | ({"external"} if now - self._external_time < _HEALTH_SECONDS else set())

    def _with(self, variances: list[float], now: float) -> Positioning:
        x, y, z, speed_x, speed_y = variances
        sources = self.position_sources(now)
        feeds = "Flow" in sources, bool(sources - {"Flow"})
        return Positioning(x, y, z, speed_x, speed_y, self._is_kalman, *feeds)


def _control_problem(number: Callable[[str, float], float]) -> str | None:
    """Other controllers would leap at a goal, and other gains would change its speed."""
    if number("stabilizer.controller", _PID) != _PID:
        return f"the drone's stabilizer.controller is not {_PID}, the PID controller"
    for name in ("posCtlPid.xKp", "posCtlPid.yKp", "posCtlPid.zKp"):
        if not math.isclose(number(name, POSITION_GAIN), POSITION_GAIN, rel_tol=0.15):
            return f"the drone's {name} is not the stock {POSITION_GAIN:g}"
    return None
