"""The log variables and parameters of the simulated Crazyflie, with the firmware's names."""

import math
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.estimator import KNOWN_VARIANCE, UNKNOWN_VARIANCE
from deckpilot.host.drone import POSITION_GAIN
from deckpilot.host.links.telemetry import Info

_LONGEST_RANGE, _NO_RANGE = 4.0, 32767


class Variable(NamedTuple):
    name: str
    code: str  # as in `struct`
    read: Callable[[], float]


class Parameter(NamedTuple):
    name: str
    code: str
    value: float
    read_only: bool = False
    persistent: bool = False


def log_variables(drone: Crazyflie) -> list[Variable]:
    def along(field: str, axis: int) -> Callable[[], float]:
        return lambda: getattr(drone.estimate, field)[axis]

    def variance() -> float:
        return KNOWN_VARIANCE if drone.positioning else UNKNOWN_VARIANCE

    def place_variance() -> float:
        return variance() if drone.has_lighthouse else UNKNOWN_VARIANCE

    def speed_variance() -> float:
        return max(variance(), drone.estimator.speed_variance)

    def beam(side: int) -> Callable[[], float]:
        return lambda: (
            1000 * metres if (metres := drone.ranges[side]) < _LONGEST_RANGE else _NO_RANGE
        )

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
        **{f"kalman.var{name}": place_variance for name in "XY"},
        **{f"kalman.var{name}": speed_variance for name in ("PX", "PY")},
        **{f"kalman.var{name}": variance for name in ("Z", "PZ")},
        "posCtl.Zi": lambda: drone.controller.climb_bias,
        "pm.vbat": lambda: drone.battery_volts,
    }
    return [
        *(Variable(name, "f", read) for name, read in floats.items()),
        Variable("range.zrange", "H", lambda: drone.true.position[2] * 1000),
        *(
            Variable(f"range.{name}", "H", beam(side))
            for side, name in enumerate(("front", "left", "back", "right", "up"))
        ),
        Variable("supervisor.info", "H", lambda: drone.info),
        Variable("sys.canfly", "B", lambda: Info.CAN_FLY in drone.info),
        Variable("sys.isFlying", "B", lambda: Info.FLYING in drone.info),
        Variable("sys.isTumbled", "B", lambda: Info.TUMBLED in drone.info),
        Variable("locSrvZ.tick", "H", lambda: 0),
    ]


def parameters(drone: Crazyflie) -> list[Parameter]:
    """Writing has an effect only on stabilizer.stop and kalman.resetEstimation."""
    decks = {
        "bcAI": True,
        "bcFlow2": drone.positioning and not drone.has_lighthouse,
        "bcLighthouse4": drone.positioning and drone.has_lighthouse,
        "bcLoco": False,
        "bcMultiranger": drone.has_multiranger,
    }
    return [
        *(Parameter(f"deck.{name}", "B", int(has), read_only=True) for name, has in decks.items()),
        Parameter("cpu.flash", "H", 1024, read_only=True),
        Parameter("stabilizer.estimator", "B", 2 if drone.positioning else 1),
        Parameter("stabilizer.controller", "B", 1),
        Parameter("stabilizer.stop", "B", 0),
        Parameter("kalman.resetEstimation", "B", 0),
        Parameter("commander.enHighLevel", "B", 0),
        Parameter("led.bitmask", "B", 0),
        Parameter("pm.lowVoltage", "f", drone.low_volts, persistent=True),
        Parameter("pid_attitude.pitch_kd", "f", 0.0, persistent=True),
        *(Parameter(f"posCtlPid.{axis}Kp", "f", POSITION_GAIN, persistent=True) for axis in "xyz"),
        Parameter("ring.effect", "B", 6, persistent=True),
    ]


def spelt(name: str) -> bytes:
    return f"{name}.".replace(".", "\0").encode()


def contents(request: bytes, entries: Sequence[tuple[int, str]]) -> bytes:
    """A table of contents: its size and checksum, or one entry."""
    rows = [bytes([kind]) + spelt(name) for kind, name in entries]
    if request[0] == 3:
        return struct.pack("<BHI", 3, len(rows), zlib.crc32(b"".join(rows)))
    return request[:3] + rows[int.from_bytes(request[1:3], "little")]
