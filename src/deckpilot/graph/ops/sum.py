"""A residual addition. With one input, it rescales or rectifies a tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops.operator import Ending, Evidence, Operator, Scaling
from deckpilot.graph.requant import Range, Requant, nearest_requant, range_of
from deckpilot.graph.tensor import BYTES, WIDE, Doubles, Tensor, Values


@dataclass(frozen=True, eq=False)
class Sum(Scaling[Ending]):
    requant: Ending  # k has a row for each input, and the bounds may be WIDE

    def output(self, *inputs: Tensor) -> Tensor:
        shapes = [tensor.shape for tensor in inputs]
        is_alike = len(shapes) in (1, 2) and shapes[0] == shapes[-1]
        self.require(is_alike, "it adds at most two tensors, of one shape")
        is_positive = all(tensor.bounds.low == 0 for tensor in inputs)
        bounds = self.ending((len(inputs), shapes[0].channels), is_positive, (*BYTES, WIDE))
        return Tensor(shapes[0], bounds, self.requant.grid)

    def run(self, *inputs: Values) -> Values:
        return self.requant.apply(*inputs)

    def term_ranges(self, *inputs: Tensor) -> list[Range]:
        return [range_of(tensor.bounds) for tensor in inputs]

    def quantised(self, evidence: Evidence) -> Operator:
        gains = self.requant.k * np.array([grid.scale for grid in evidence.grids])
        bias = self.requant.b - (gains * [grid.zero for grid in evidence.grids]).sum(axis=0)
        terms = self.term_ranges(*evidence.inputs)
        requant = nearest_requant(self.name, gains, bias, evidence.bounds, evidence.grid, terms)
        return Sum(self.name, requant)

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        return list(squares * np.square(self.requant.k, dtype=np.float64))

    def write(self, graph: Writer, *inputs: Named) -> str:
        assert isinstance(self.requant, Requant)
        return self.requant.write(graph, *(x.name for x in inputs))

    def outline(self) -> Outline:
        assert isinstance(self.requant, Requant)
        return self.requant.outline

    @classmethod
    def read(cls, stored: Stored) -> Self:
        return cls(stored.name, Requant.read(stored, len(stored.outline["reads"])))  # type: ignore[arg-type]
