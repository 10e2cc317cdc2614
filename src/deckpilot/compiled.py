"""How the loops of the renderer and the augmentation are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
_Function = TypeVar("_Function", bound=Callable[..., object])


def compiled(function: _Function) -> _Function:
    options: dict[str, Any] = {
        "cache": True,
        "nogil": True,
        "fastmath": True,
        "error_model": "numpy",
    }
    return cast(_Function, numba.njit(**options)(function))
