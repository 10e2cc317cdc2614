"""The C follower, called from Python. follower/follower.h explains its functions."""

import ctypes
from collections.abc import Sequence
from ctypes import c_char_p, c_float, c_size_t, c_uint32
from dataclasses import astuple
from enum import StrEnum
from functools import cache
from pathlib import Path

from deckpilot.firmware.follower_settings import FollowerSettings, c_header
from deckpilot.gap8.zig import host_library

SOURCES = Path(__file__).with_name("follower")


class Phase(StrEnum):
    WAITING = "waiting"
    TAKING_OFF = "taking off"
    FOLLOWING = "following"
    HOLDING = "holding"
    LANDING = "landing"
    LANDED = "landed"
    REFUSED = "refused"
    YIELDED = "yielded"


def follower_sources() -> dict[str, str]:
    """Each file's name and text."""
    files = {path.name: path.read_text("utf-8") for path in sorted(SOURCES.glob("*.[ch]"))}
    return files | {"follower_settings.h": c_header()}


@cache
def load_follower() -> ctypes.CDLL:
    """The first call on a computer compiles it, which takes some seconds."""
    binding = SOURCES.with_name("follower_binding.c").read_text("utf-8")
    library = host_library("follower", follower_sources() | {"binding.c": binding}, "baseline")
    library.size.restype = c_size_t
    library.step.restype = library.reason.restype = c_char_p
    return library


def _floats(*values: float) -> ctypes.Array[c_float]:
    return (c_float * len(values))(*values)


class Follower:
    """Times are microseconds that wrap at 2^32."""

    def __init__(self, settings: FollowerSettings, now: int) -> None:
        self._library = load_follower()
        self._state = (ctypes.c_uint64 * (self._library.size() // 8 + 1))()
        self._library.start(self._state, _floats(*astuple(settings)), c_uint32(now))
        self.phase = Phase.WAITING
        self.velocity, self.yaw_rate = (0.0, 0.0, 0.0), 0.0

    def observe_drone(
        self, time: int, position: Sequence[float], yaw: float, volts: float, valid: bool
    ) -> None:
        x, y, z = position
        values = _floats(x, y, z, yaw, volts)
        self._library.observe_drone(self._state, c_uint32(time), values, int(valid))

    def observe_person(self, exposed: int, pose: Sequence[float], presence: float) -> bool:
        x, y, z, phi = pose
        values = _floats(x, y, z, phi, presence)
        return bool(self._library.observe_person(self._state, c_uint32(exposed), values))

    def step(self, now: int, *, land: bool = False, pilot: bool = False) -> None:
        values = _floats(0, 0, 0, 0)
        self.phase = Phase(
            self._library.step(self._state, c_uint32(now), land, pilot, values).decode()
        )
        self.velocity, self.yaw_rate = (values[0], values[1], values[2]), values[3]

    @property
    def reason(self) -> str:
        """For the latest change of phase."""
        return str(self._library.reason(self._state).decode())

    @property
    def person(self) -> tuple[float, ...] | None:
        """The head's x, y, z and heading in the world, while there is a track."""
        values = _floats(0, 0, 0, 0)
        return tuple(values) if self._library.person(self._state, values) else None
