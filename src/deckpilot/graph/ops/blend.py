"""Weighted means of nearby pixels, whose weights depend on the place.

These are bilinear resizing, and average pooling whose windows differ in size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops.operator import Moving
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import Doubles, Integers, Shape, Tensor, Values, is_float

WEIGHT_BITS = 11  # along each axis, so that a sum of bytes stays within 31 bits
_WHOLE = 1 << WEIGHT_BITS


@dataclass(frozen=True, eq=False)
class Blend(Moving):
    """Each matrix is (outputs, inputs) along one axis, and each of its rows adds up to 2048."""

    down: Integers
    across: Integers

    @classmethod
    def of(cls, name: str, down: Doubles, across: Doubles) -> "Blend":
        """From any weights that are not negative."""
        shares = (
            weights.cumsum(axis=1) / weights.sum(axis=1)[:, None] for weights in (down, across)
        )
        return cls(
            name, *(np.diff(np.rint(_WHOLE * s).astype(np.int64), prepend=0) for s in shares)
        )

    def output(self, *inputs: Tensor) -> Tensor:
        source = self.only_input(inputs)
        for weights, side in zip((self.down, self.across), source.shape[1:], strict=True):
            fits = weights.size and weights.shape[1:] == (side,) and weights.min() >= 0
            is_mean = fits and weights.max() <= _WHOLE and (weights.sum(axis=1) == _WHOLE).all()
            self.require(is_mean, "its weights do not give means of its input")
        return replace(source, shape=Shape(source.shape.channels, len(self.down), len(self.across)))

    def run(self, *inputs: Values) -> Values:
        [x] = inputs
        exact = np.float32 if is_float(x) else np.float64
        means = (self.down / _WHOLE).astype(exact) @ x @ (self.across.T / _WHOLE).astype(exact)
        return np.asarray(means if is_float(x) else np.floor(means + 0.5), x.dtype)

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        return [squares]

    def write(self, graph: Writer, *inputs: Named) -> str:
        [(x, source)], shift = inputs, 2 * WEIGHT_BITS
        down = graph.constant("down", self.down, np.int32)
        x = graph.node("MatMul", [down, graph.cast(x, np.int32, "input")], "rows")
        x = graph.node("MatMul", [x, graph.constant("across", self.across.T, np.int32)], "sums")
        rounding = Requant(np.array([1]), np.array([1 << shift - 1]), shift, source.bounds)
        return rounding.write(graph, x)

    def outline(self) -> Outline:
        return {}

    @classmethod
    def read(cls, stored: Stored) -> Self:
        down, across = (stored.array(key, np.int32).astype(np.int64) for key in ("down", "across"))
        return cls(stored.name, down, across.T)
