"""Running the C compiler that the `ziglang` package brings."""

import ctypes
import hashlib
import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from deckpilot.errors import DeckpilotError
from deckpilot.files import replacing_file

_WORKING_BYTES = 16 * 2**20


def cache_folder() -> Path:
    """Where the compiler's support libraries and the built simulator are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deckpilot"


def run_compiler(arguments: Sequence[str | Path], scratch: Path, subject: str) -> None:
    """Run `zig cc` in `scratch`; a failure raises with the first error and names `subject`."""
    caches = {
        "ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "zig"),
        "ZIG_LOCAL_CACHE_DIR": str(scratch / "zig"),
    }
    result = subprocess.run(
        [sys.executable, "-m", "ziglang", "cc", "-Wall", "-Wextra", "-Werror", *arguments],
        cwd=scratch,
        env=os.environ | caches,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        lines = result.stderr.splitlines() or [f"the compiler ended with {result.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        places = (scratch.parent, cache_folder())
        full = (p for p in places if p.exists() and shutil.disk_usage(p).free < _WORKING_BYTES)
        remedy = "".join(f"; {place} is full, so make room there" for place in full)
        raise DeckpilotError(f"cannot compile {subject}: {cause.strip()}{remedy}")


def host_library(name: str, sources: Mapping[str, str], cpu: str) -> ctypes.CDLL:
    """C files, by name and text, compiled for this computer on first use and then cached."""
    flags = ("-shared", "-fPIC", "-O2", f"-mcpu={cpu}", "-fvisibility=hidden")
    inputs = importlib.metadata.version("ziglang"), sysconfig.get_platform(), flags, sources
    path = cache_folder() / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}.so"
    try:
        if not path.exists():
            # Processes that race here each build their own copy, and rename it into place whole.
            with tempfile.TemporaryDirectory() as folder, replacing_file(path) as staging:
                for file, text in sources.items():
                    Path(folder, file).write_text(text, encoding="utf-8")
                compiled = [file for file in sources if file.endswith(".c")]
                run_compiler([*flags, *compiled, "-o", path.name], Path(folder), f"the {name}")
                staging.write_bytes(Path(folder, path.name).read_bytes())
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise DeckpilotError(
            f"cannot use the {name} at {path} ({error}); "
            "delete it, or set XDG_CACHE_HOME to a folder that you can write"
        ) from error
