"""The last step of every operator that multiplies or adds: scale, shift and clip.

It is an `Affine` in a float network, and a `Requant` in an integer one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.onnx.parts import Outline, Stored, Writer, grid_outline
from deckpilot.graph.tensor import (
    DTYPES,
    SIGNED,
    UNSIGNED,
    Bounds,
    Doubles,
    Floats,
    Grid,
    Integers,
    Values,
    are_within,
)

Range = tuple[NDArray[Any], NDArray[Any]]  # each channel's lowest and highest value
FLOAT32_INTEGERS = 2**24
SHIFTS = range(30, -1, -1)
_Result = TypeVar("_Result")


class Clip(NamedTuple):
    low: float = -math.inf  # or 0
    high: float = math.inf


UNCLIPPED, RELU = Clip(), Clip(0)


@dataclass(frozen=True, eq=False)
class Affine:
    """`clip(k * term + b)`. `k` has a value for each channel, or a row of them for each term."""

    k: Floats
    b: Floats
    clip: Clip = UNCLIPPED
    # What the result must be stored as, where that is not the quantiser's choice.
    bounds: Bounds | None = None
    grid: Grid | None = None

    @classmethod
    def adding(cls, bias: Floats) -> "Affine":
        return cls(np.ones_like(bias), bias)

    @property
    def only_clips(self) -> bool:
        return bool((self.k == 1).all() and not self.b.any())

    def bounds_after(self, terms_are_positive: bool) -> Bounds:
        keeps_sign = terms_are_positive and self.k.min() >= 0 and self.b.min() >= 0
        return self.bounds or (UNSIGNED if self.clip.low == 0 or keeps_sign else SIGNED)

    def apply(self, *terms: Values) -> Values:
        values = _scaled(terms, self.k, self.b)
        return values if self.clip == UNCLIPPED else values.clip(*self.clip, out=values)


@dataclass(frozen=True, eq=False)
class Requant:
    """`clip((k * term + b) >> shift)`, with `k` as in `Affine`."""

    k: Integers
    b: Integers
    shift: int
    bounds: Bounds = UNSIGNED  # clipping to UNSIGNED is also the ReLU
    grid: Grid | None = None

    @classmethod
    def rounded(
        cls,
        k: Doubles,
        bias: Doubles,
        shift: int,
        bounds: Bounds,
        grid: Grid,
        terms: Sequence[Range],
    ) -> "Requant":
        """`k` is whole already, and `bias` is a real value."""
        lowest, highest = _ends(k, terms)
        b = (bias / grid.scale + grid.zero) * 2**shift + 2**shift // 2
        # Past these limits a channel is always at one end, so a larger bias only wastes bits.
        b = b.clip(bounds.low * 2**shift - highest, (bounds.high + 0.5) * 2**shift - lowest)
        exact_in_float32 = b.round().astype(np.float32).astype(np.int64)
        return cls(k.astype(np.int64), exact_in_float32, shift, bounds, grid)

    def bounds_after(self, terms_are_positive: bool) -> Bounds:
        return self.bounds

    def apply(self, *terms: Values) -> Values:
        shifted = _scaled(terms, self.k, self.b) >> self.shift
        return shifted.clip(*self.bounds).astype(DTYPES[self.bounds])

    def scaled_range(self, *terms: Range) -> Range:
        """Of the value before the shift, in Python's integers, which cannot wrap."""
        exact = [(low.astype(object), high.astype(object)) for low, high in terms]
        lowest, highest = _ends(self.k.astype(object), exact)
        return lowest + self.b.astype(object), highest + self.b.astype(object)

    def fits_32_bits(self, *terms: Range) -> bool:
        ends = (end for term in terms for end in term)
        return are_within(32, self.k, self.b, *ends, *self.scaled_range(*terms))

    def write(self, graph: Writer, *terms: str) -> str:
        x = graph.constant("b", self.b[:, None, None])
        factors = self.k.reshape(len(terms), -1, 1, 1)
        for n, (term, k) in enumerate(zip(terms, factors, strict=True)):
            term = graph.cast(term, np.int64, f"term{n}")
            term = graph.node("Mul", [term, graph.constant(f"k{n}", k)], f"scaled{n}")
            x = graph.node("Add", [term, x], f"total{n}")
        # Div truncates where a shift floors, so the lowest output is first moved to 0.
        low, high = self.bounds
        if low:
            x = graph.node("Sub", [x, graph.constant("floor", low << self.shift)], "lifted")
        x = graph.node("Div", [x, graph.constant("divisor", 1 << self.shift)], "shifted")
        limits = graph.constant("min", 0, np.float32), graph.constant("max", high - low, np.float32)
        x = graph.node("Clip", [graph.cast(x, np.float32, "real"), *limits], "clipped")
        if low:
            x = graph.node("Add", [x, graph.constant("low", low, np.float32)], "lowered")
        return graph.result(x, self.bounds)

    @property
    def outline(self) -> Outline:
        return {"shift": self.shift, "bounds": self.bounds} | grid_outline(self.grid)

    @classmethod
    def read(cls, stored: Stored, terms: int | None = None) -> "Requant":
        """With `terms`, `k` has a row for each."""
        rows = [stored.array(f"k{term}", np.int64).ravel() for term in range(terms or 1)]
        b, shift = stored.array("b", np.int64).ravel(), int(stored.outline["shift"])
        return cls(np.stack(rows) if terms else rows[0], b, shift, stored.bounds, stored.grid)


def at_the_largest_shift(name: str, attempt: Callable[[int], _Result | None]) -> _Result:
    for shift in SHIFTS:
        if result := attempt(shift):
            return result
    raise DeckpilotError(
        f"layer {name!r}: its weights are too large for its outputs to fit 32-bit "
        "arithmetic; calibrate on images like those it was trained on"
    )


def nearest_requant(
    name: str, gains: Doubles, bias: Doubles, bounds: Bounds, grid: Grid, terms: Sequence[Range]
) -> Requant:
    """The finest that stays within 32 bits. `gains` are the real values of each term's step."""

    def attempt(shift: int) -> Requant | None:
        k = np.round(gains / grid.scale * 2**shift)
        if not np.abs(k).max() <= FLOAT32_INTEGERS:
            return None
        requant = Requant.rounded(k, bias, shift, bounds, grid, terms)
        return requant if requant.fits_32_bits(*terms) else None

    return at_the_largest_shift(name, attempt)


def range_of(bounds: Bounds) -> Range:
    return np.array([bounds.low]), np.array([bounds.high])


def _scaled(terms: Sequence[Values], k: NDArray[Any], b: NDArray[Any]) -> Values:
    first, *others = map(np.multiply, k.reshape(len(terms), -1, 1, 1), terms)
    first += sum(others, b[:, None, None])
    return np.asarray(first)


def _ends(k: NDArray[Any], terms: Sequence[Range]) -> Range:
    rows = k.reshape(len(terms), -1)
    ends = np.array([[row * low, row * high] for row, (low, high) in zip(rows, terms, strict=True)])
    return ends.min(axis=1).sum(axis=0), ends.max(axis=1).sum(axis=0)
