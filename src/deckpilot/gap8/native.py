"""The simulator's C library: compiled for this computer on first use, then cached."""

import ctypes
import functools
import hashlib
import importlib.metadata
import sysconfig
import tempfile
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_file
from deckpilot.gap8 import chip
from deckpilot.gap8.toolchain import RUNTIME
from deckpilot.gap8.zig import cache_folder, run_compiler

SOURCES = Path(__file__).with_name("sim")

# The baseline processor keeps the library usable in a home folder that several computers share.
_FLAGS = ("-shared", "-fPIC", "-O2", "-mcpu=baseline", "-fvisibility=hidden")

# The result's type, then those of the arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "machine_create": (c_void_p, c_uint32),
    "machine_destroy": (None, c_void_p),
    "machine_run": (c_int, c_void_p, c_uint64, c_uint32),
    "machine_memory": (c_void_p, c_void_p, c_uint32, c_uint32),
    "machine_fault": (c_char_p, c_void_p, POINTER(c_uint32), POINTER(c_uint32)),
    "machine_console": (c_void_p, c_void_p, POINTER(c_size_t)),
    "machine_exit_status": (c_int64, c_void_p),
    "machine_cycles": (c_uint64, c_void_p),
    "machine_counters": (None, c_void_p, POINTER(c_uint64)),
}


@functools.cache
def load_library() -> ctypes.CDLL:
    path = cache_folder() / f"simulator-{_fingerprint()}.so"
    try:
        if not path.exists():
            _compile(path)
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise DeckpilotError(
            f"cannot use the simulator at {path} ({error}); "
            "delete it, or set XDG_CACHE_HOME to a folder that you can write"
        ) from error
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _fingerprint() -> str:
    files = [*sorted(SOURCES.glob("*.[ch]")), *sorted(RUNTIME.glob("*.h"))]
    compiler = (importlib.metadata.version("ziglang"), sysconfig.get_platform(), _FLAGS)
    inputs = (compiler, chip.c_header(), [path.read_bytes() for path in files])
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def _compile(target: Path) -> None:
    # Processes that race here each build their own copy, and rename it into place whole.
    with tempfile.TemporaryDirectory(prefix="deckpilot-") as folder, replacing_file(target) as new:
        scratch = Path(folder)
        (scratch / chip.HEADER_NAME).write_text(chip.c_header(), encoding="utf-8")
        built = scratch / "simulator.so"
        sources = sorted(SOURCES.glob("*.c"))
        includes = (f"-I{scratch}", f"-I{RUNTIME}")
        run_compiler([*_FLAGS, *includes, *sources, "-o", built], scratch, "the simulator")
        new.write_bytes(built.read_bytes())
