"""Functions in terms of the tail's few steps. `do` applies one of those, given by its name."""

import math
from collections.abc import Callable
from typing import Any


def clip(do: Callable[..., Any], x: Any, low: float, high: float) -> Any:
    if low == 0:
        x = do("Relu", x)
    elif low > -math.inf:
        x = do("Add", x, do("Relu", do("Sub", low, x)))
    return do("Sub", x, do("Relu", do("Sub", x, high))) if high < math.inf else x
