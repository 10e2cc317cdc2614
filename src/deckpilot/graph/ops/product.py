"""The product of two tensors, as in squeeze-and-excite.

The second may have one channel, one row or one column, which is then repeated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops.operator import Ending, Evidence, Operator, Scaling
from deckpilot.graph.requant import Range, Requant, nearest_requant
from deckpilot.graph.tensor import BYTES, Doubles, Tensor, Values, is_float


@dataclass(frozen=True, eq=False)
class Product(Scaling[Ending]):
    requant: Ending
    zeros: tuple[int, int] = (0, 0)  # taken from each input first

    def output(self, *inputs: Tensor) -> Tensor:
        self.require(len(inputs) == 2, "it takes two inputs")
        self.require(all(x.bounds in BYTES for x in inputs), "its inputs must be clipped")
        shape, other = (tensor.shape for tensor in inputs)
        repeats = all(side in (1, whole) for side, whole in zip(other, shape, strict=True))
        self.require(repeats, f"it cannot repeat {tuple(other)} to give {tuple(shape)}")
        pairs = zip(inputs, self.zeros, strict=True)
        self.require(all(x.bounds.low <= z <= x.bounds.high for x, z in pairs), "a zero is wrong")
        is_positive = all(tensor.bounds.low == 0 for tensor in inputs)
        return Tensor(shape, self.ending(shape[:1], is_positive, BYTES), self.requant.grid)

    def run(self, *inputs: Values) -> Values:
        first, second = (
            x if is_float(x) else x.astype(np.int32) - zero
            for x, zero in zip(inputs, self.zeros, strict=True)
        )
        return self.requant.apply(first * second)

    def term_ranges(self, *inputs: Tensor) -> list[Range]:
        ends = (np.subtract(x.bounds, zero) for x, zero in zip(inputs, self.zeros, strict=True))
        corners = [a * b for a, b in product(*ends)]
        return [(np.array([min(corners)]), np.array([max(corners)]))]

    def quantised(self, evidence: Evidence) -> Operator:
        first, second = evidence.grids
        self.require(
            not np.ptp(first.zero) + np.ptp(second.zero), "its zero points differ by channel"
        )
        zeros = int(first.zero[0]), int(second.zero[0])
        terms = Product(self.name, self.requant, zeros).term_ranges(*evidence.inputs)
        gains, bias = self.requant.k * first.scale * second.scale, self.requant.b.astype(np.float64)
        requant = nearest_requant(self.name, gains, bias, evidence.bounds, evidence.grid, terms)
        return Product(self.name, requant, zeros)

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        first, second = (squares * np.square(self.requant.k * peak) for peak in peaks[::-1])
        return [first, second.reshape(len(peaks[1]), -1).sum(axis=1)]

    def write(self, graph: Writer, *inputs: Named) -> str:
        assert isinstance(self.requant, Requant)
        factors = [
            graph.node(
                "Sub",
                [
                    graph.cast(x.name, np.int32, f"input{n}"),
                    graph.constant(f"zero{n}", zero, np.int32),
                ],
                f"factor{n}",
            )
            for n, (x, zero) in enumerate(zip(inputs, self.zeros, strict=True))
        ]
        return self.requant.write(graph, graph.node("Mul", factors, "product"))

    def outline(self) -> Outline:
        assert isinstance(self.requant, Requant)
        return self.requant.outline | {"zeros": self.zeros}

    @classmethod
    def read(cls, stored: Stored) -> Self:
        first, second = map(int, stored.outline["zeros"])
        return cls(stored.name, Requant.read(stored), (first, second))  # type: ignore[arg-type]
