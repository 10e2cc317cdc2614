"""Running the C compiler that the `ziglang` package brings."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from deckpilot.errors import DeckpilotError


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
        raise DeckpilotError(f"cannot compile {subject}: {cause.strip()}")
