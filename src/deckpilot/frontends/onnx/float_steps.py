"""Functions in terms of the tail's few steps. `do` applies one of those, given by its name."""

import math
from collections.abc import Callable
from typing import Any

_LOG_ROOTS = 5


def clip(do: Callable[..., Any], x: Any, low: float, high: float) -> Any:
    if low == 0:
        x = do("Relu", x)
    elif low > -math.inf:
        x = do("Add", x, do("Relu", do("Sub", low, x)))
    return do("Sub", x, do("Relu", do("Sub", x, high))) if high < math.inf else x


def log(do: Callable[..., Any], x: Any) -> Any:
    """For 1 <= x <= 10,000: `log r = 2 (r - 1) / (r + 1)` on a high root, then a Halley step."""

    def contrast(a: Any, b: Any, factor: float) -> Any:
        return do("Mul", do("Div", do("Sub", a, b), do("Add", a, b)), factor)

    root = x
    for _ in range(_LOG_ROOTS):
        root = do("Sqrt", root)
    guess = contrast(root, 1, 2 * 2**_LOG_ROOTS)
    return do("Add", guess, contrast(x, do("Exp", guess), 2))
