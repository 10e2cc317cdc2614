"""How the loops of the renderer and the augmentation are compiled."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
_Function = TypeVar("_Function", bound=Callable[..., object])


def compiled(function: _Function) -> _Function:
    # numba names its cache after this. It notices no change in the files that a function calls
    # into, and fails on a cache that names a class which is gone.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent):08x}"
    options: dict[str, Any] = {
        "cache": True,
        "nogil": True,
        "fastmath": True,
        "error_model": "numpy",
    }
    return cast(_Function, numba.njit(**options)(function))


@cache
def _digest(package: Path) -> int:
    sources = [*sorted(package.glob("*.py")), Path(__file__).with_name("geometry.py")]
    return zlib.crc32(b"".join(source.read_bytes() for source in sources))
