"""The simulator's C library: compiled for this computer on first use, then cached."""

import ctypes
import functools
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from deckpilot.gap8 import chip
from deckpilot.gap8.toolchain import RUNTIME
from deckpilot.gap8.zig import host_library

SOURCES = Path(__file__).with_name("sim")

# The result's type, then those of the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "machine_create": (c_void_p, c_uint32),
    "machine_be_lenient": (None, c_void_p),
    "machine_destroy": (None, c_void_p),
    "machine_run": (c_int, c_void_p, c_uint64, c_uint32),
    "machine_memory": (c_void_p, c_void_p, c_uint32, c_uint32),
    "machine_copy_external": (c_bool, c_void_p, c_uint32, c_char_p, c_uint32, c_bool),
    "machine_hang_hyperbus": (None, c_void_p, c_bool),
    "machine_fault": (c_char_p, c_void_p, POINTER(c_uint32), POINTER(c_uint32)),
    "machine_console": (c_void_p, c_void_p, POINTER(c_size_t)),
    "machine_exit_status": (c_int64, c_void_p),
    "machine_cycles": (c_uint64, c_void_p),
    "machine_counters": (None, c_void_p, POINTER(c_uint64)),
    "deck_leave_bootloader": (None, c_void_p),
    "deck_run": (c_int, c_void_p, c_double, POINTER(c_uint32)),
    "deck_input": (None, c_void_p, c_int, c_uint32),
    "deck_begin_frame": (None, c_void_p, c_char_p, c_uint32, c_uint32, c_double),
    "deck_set_spi_reply": (None, c_void_p, c_char_p),
    "deck_spi_sent": (c_void_p, c_void_p),
    "deck_seconds": (c_double, c_void_p),
    "deck_cluster_hz": (c_uint32, c_void_p),
    "deck_millivolts": (c_uint32, c_void_p),
}


@functools.cache
def load_library() -> ctypes.CDLL:
    files = [*sorted(SOURCES.glob("*.[ch]")), *sorted(RUNTIME.glob("*.h"))]
    sources = {path.name: path.read_text(encoding="utf-8") for path in files}
    # The baseline processor keeps the library usable in a home folder that computers share.
    library = host_library("simulator", sources | {chip.HEADER_NAME: chip.c_header()}, "baseline")
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
