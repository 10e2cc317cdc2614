"""The log variables and parameters of the simulated Crazyflie, with the firmware's names."""

import math
from collections.abc import Callable
from typing import NamedTuple

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.supervisor import Info

_UNKNOWN_VARIANCE, _KNOWN_VARIANCE = 100.0, 1e-4  # the first is the firmware's cap


class Variable(NamedTuple):
    name: str
    code: str  # as in `struct`
    read: Callable[[], float]


class Parameter(NamedTuple):
    name: str
    code: str
    value: float
    read_only: bool = False


def log_variables(drone: Crazyflie) -> list[Variable]:
    def along(field: str, axis: int) -> Callable[[], float]:
        return lambda: getattr(drone.estimate, field)[axis]

    def variance() -> float:
        return _KNOWN_VARIANCE if drone.positioning else _UNKNOWN_VARIANCE

    angles: dict[str, Callable[[], float]] = {
        "roll": lambda: math.degrees(drone.estimate.roll),
        "pitch": lambda: -math.degrees(drone.estimate.pitch),  # the firmware's is nose up
        "yaw": lambda: math.degrees(math.remainder(drone.estimate.yaw, math.tau)),
    }
    floats: dict[str, Callable[[], float]] = {
        **{f"stateEstimate.{name}": along("position", axis) for axis, name in enumerate("xyz")},
        **{f"stateEstimate.v{name}": along("velocity", axis) for axis, name in enumerate("xyz")},
        **{f"kalman.state{name}": along("position", axis) for axis, name in enumerate("XYZ")},
        **{f"stateEstimate.{name}": read for name, read in angles.items()},
        **{f"stabilizer.{name}": read for name, read in angles.items()},
        "stabilizer.thrust": lambda: drone.airframe.thrust * 65_535,
        # A Flow deck measures speed and height, but no place.
        **{f"kalman.var{name}": lambda: _UNKNOWN_VARIANCE for name in "XY"},
        **{f"kalman.var{name}": variance for name in ("Z", "PX", "PY", "PZ")},
        "pm.vbat": lambda: drone.battery_volts,
    }
    return [
        *(Variable(name, "f", read) for name, read in floats.items()),
        Variable("range.zrange", "H", lambda: drone.true.position[2] * 1000),
        Variable("supervisor.info", "H", lambda: drone.info),
        Variable("sys.canfly", "B", lambda: Info.CAN_FLY in drone.info),
        Variable("sys.isFlying", "B", lambda: Info.FLYING in drone.info),
        Variable("sys.isTumbled", "B", lambda: Info.TUMBLED in drone.info),
        Variable("locSrvZ.tick", "H", lambda: 0),
    ]


def parameters(drone: Crazyflie) -> list[Parameter]:
    """Of those that can be written, only stabilizer.stop has an effect."""
    return [
        Parameter("deck.bcAI", "B", 1, read_only=True),
        Parameter("deck.bcFlow2", "B", int(drone.positioning), read_only=True),
        Parameter("deck.bcLighthouse4", "B", 0, read_only=True),
        Parameter("deck.bcLoco", "B", 0, read_only=True),
        Parameter("stabilizer.estimator", "B", 2 if drone.positioning else 1),
        Parameter("stabilizer.controller", "B", 1),
        Parameter("stabilizer.stop", "B", 0),
        Parameter("kalman.resetEstimation", "B", 0),
        Parameter("commander.enHighLevel", "B", 0),
    ]
