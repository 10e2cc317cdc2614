"""The portable C of the pilot, the follower and the deck's attitude, compiled for this computer."""

import ctypes
import struct
from ctypes import c_bool, c_char_p, c_float, c_size_t, c_uint32
from dataclasses import fields
from functools import cache
from pathlib import Path

from deckpilot import geometry
from deckpilot.firmware import wire
from deckpilot.firmware.follower_settings import OWN_FIELDS
from deckpilot.firmware.pilot.settings import HIGHEST_FLOOR, PilotSettings, c_header
from deckpilot.gap8.zig import host_library

_HERE, _BINDING = Path(__file__).parent, "binding.c"
_RESULTS = {
    c_size_t: ("pilot_size", "follower_size", "attitude_size"),
    c_char_p: ("pilot_step", "pilot_reason", "positioning_problem"),
    c_float: ("take_off_volts", "follower_duration"),
    c_bool: ("follower_observe", "follower_person", "attitude_add"),
    c_uint32: ("attitude_at", "attitude_on_peer_clock"),
}


def flight_sources() -> dict[str, str]:
    """The pilot and the follower: each file's name and text."""
    paths = sorted([*_HERE.glob("pilot/*.[ch]"), *_HERE.glob("follower/*.[ch]")])
    camera = (
        f"#define CENTRE_CROP_ROW {geometry.CENTRE_CROP_ROW}\n"
        f"#define LAST_CROP_ROW {geometry.LAST_CROP_ROW}\n"
        f"#define FOCAL_PIXELS {geometry.FOCAL_PIXELS}f\n\n"
    )
    floor = f"#define HIGHEST_FLOOR {HIGHEST_FLOOR}f /* from which it takes off */\n\n"
    return {path.name: path.read_text("utf-8") for path in paths if path.name != _BINDING} | {
        "pilot_settings.h": c_header("pilot", fields(PilotSettings), floor),
        "follower_settings.h": c_header("follower", OWN_FIELDS, camera),
        "messages.h": wire.c_header(),
    }


@cache
def load_library() -> ctypes.CDLL:
    """The first call on a computer compiles it, which takes some seconds."""
    paths = {name: f"app/{name}" for name in ("attitude.c", "attitude.h", "clock.h")}
    paths |= {f"{part}_{_BINDING}": f"{part}/{_BINDING}" for part in ("pilot", "follower")}
    paths |= {"attitude_binding.c": "attitude/binding.c"}
    sources = {name: (_HERE / path).read_text("utf-8") for name, path in paths.items()}
    export = '#define EXPORT __attribute__((visibility("default")))\n'
    library = host_library("pilot", flight_sources() | sources | {"export.h": export}, "baseline")
    for result, names in _RESULTS.items():
        for name in names:
            getattr(library, f"bound_{name}").restype = result
    return library


def zeroed(size: int) -> ctypes.Array[ctypes.c_uint64]:
    """Memory for a struct."""
    return (ctypes.c_uint64 * (size // 8 + 1))()


def floats(*values: float) -> bytes:
    """What is too large for C's float becomes infinite."""
    return struct.pack(f"{len(values)}f", *values)


def micros(seconds: float) -> int:
    """The C code's time, which wraps."""
    return round(seconds * 1e6) % 2**32
