"""What is known of a value in a network before it runs: its shape, its type and its meaning."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]
Values = NDArray[Any]  # (N, C, H, W): floats, or integers once the network is quantised

ACTIVATION_MAX = 255


class Bounds(NamedTuple):
    """An integer type."""

    low: int
    high: int


UNSIGNED, SIGNED = Bounds(0, ACTIVATION_MAX), Bounds(-128, 127)
BYTES = (UNSIGNED, SIGNED)
WIDE = Bounds(0, 2 * ACTIVATION_MAX)  # NEMO leaves the sum of two branches unclipped
SUMS = Bounds(-(2**31), 2**31 - 1)
DTYPES: dict[Bounds, type[np.integer[Any]]] = {
    UNSIGNED: np.uint8,
    SIGNED: np.int8,
    WIDE: np.int16,
    SUMS: np.int64,
}


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


@dataclass(frozen=True, eq=False)
class Grid:
    """A stored integer stands for `scale * (integer - zero)`, with one of each for each channel."""

    scale: Doubles
    zero: Integers

    @classmethod
    def of(cls, scale: Any, zero: Any, channels: int) -> "Grid":
        return cls(np.full(channels, scale, np.float64), np.full(channels, zero, np.int64))

    def __getitem__(self, channels: Any) -> "Grid":
        return Grid(self.scale[channels], self.zero[channels])


@dataclass(frozen=True, eq=False)
class Tensor:
    """In a float network, `bounds` is the type that the tensor will get, and there is no grid.

    NEMO's files and those of format 1 do not say what their integers mean, so they have none.
    """

    shape: Shape
    bounds: Bounds = UNSIGNED
    grid: Grid | None = None


def is_float(values: Values) -> bool:
    return values.dtype.kind == "f"


def are_within(bits: int, *arrays: NDArray[Any]) -> bool:
    limit = 2 ** (bits - 1)
    return all(-limit <= array.min() and array.max() < limit for array in arrays)
