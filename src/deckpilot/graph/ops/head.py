"""A last convolution or linear layer, whose 32-bit sums go to the float tail unrounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops import conv
from deckpilot.graph.ops.operator import Evidence, Operator
from deckpilot.graph.rounding import WEIGHT_MAX, Moments, Rounder
from deckpilot.graph.tensor import SUMS, Doubles, Floats, Grid, Tensor, Values, are_within, is_float
from deckpilot.graph.window import Padding, Window


@dataclass(frozen=True, eq=False)
class Head(Operator):
    """Its real outputs are `step * sums + bias`. The quantiser leaves that to the tail."""

    weights: conv.Weights
    stride: tuple[int, int] = (1, 1)
    padding: Padding = Padding()
    bias: Floats | None = None
    step: Floats | None = None

    @property
    def window(self) -> Window:
        return Window((self.weights.shape[2], self.weights.shape[3]), self.stride, self.padding)

    def output(self, *inputs: Tensor) -> Tensor:
        source = self.only_input(inputs, may_be_wide=True)
        is_dense = self.weights.ndim == 4 and self.weights.shape[1] == source.shape.channels
        self.require(
            is_dense,
            f"weights of shape {self.weights.shape} do not suit an input of {tuple(source.shape)}",
        )
        grid = None if self.step is None else Grid.of(self.step, 0, len(self.step))
        return Tensor(conv.convolved(self, self.weights, self.window, source), SUMS, grid)

    def run(self, *inputs: Values) -> Values:
        return self.observed(None, *inputs)

    def observed(self, moments: Moments | None, *inputs: Values) -> Values:
        sums = conv.accumulate(inputs[0], self.weights, self.window, (), moments)
        return sums + self.bias[:, None, None] if is_float(sums) and self.bias is not None else sums

    def macs(self, output: Tensor) -> int:
        return self.weights.size * output.shape.height * output.shape.width

    def cannot_overflow(self, *inputs: Tensor) -> bool:
        return are_within(32, *conv.accumulator_range(self.weights, inputs[0].bounds))

    def quantised(self, evidence: Evidence) -> Operator:
        assert self.bias is not None
        [grid] = evidence.grids
        if not evidence.moments:  # the weights are whole already
            step = (self.step * grid.scale[0]).astype(np.float32)
            bias = (self.bias - step * self.weights.sum(axis=(1, 2, 3)) * grid.zero[0]).astype("f")
            return replace(self, weights=self.weights.astype(np.int8), bias=bias, step=step)
        rounder = Rounder(self.weights, self.bias, evidence.moments, grid.scale, WEIGHT_MAX)
        finest = rounder.finest_step.astype(np.float32)
        step = np.where(finest > 0, finest, np.float32(1))
        weights, bias = rounder.round(step.astype(np.float64))
        return replace(self, weights=weights, bias=bias.astype(np.float32), step=step)

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        return [conv.passed_through(self.weights, squares, len(peaks[0]))]

    def write(self, graph: Writer, *inputs: Named) -> str:
        sums = conv.write_sums(graph, self.weights, inputs[0], self.window.onnx_attributes)
        return graph.node("Identity", [sums])

    def outline(self) -> Outline:
        return {"window": self.window.outline}

    @classmethod
    def read(cls, stored: Stored) -> Self:
        window = Window.from_outline(stored.outline["window"])
        return cls(stored.name, stored.array("weights", np.int8), window.stride, window.padding)
