"""Max pooling. Padding never wins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops.operator import Moving
from deckpilot.graph.tensor import Doubles, Shape, Tensor, Values, is_float
from deckpilot.graph.window import Window


@dataclass(frozen=True, eq=False)
class MaxPool(Moving):
    window: Window

    def output(self, *inputs: Tensor) -> Tensor:
        source = self.only_input(inputs)
        self.require(not (problem := self.window.problem(source.shape)), problem)
        self.require(not self.window.is_dilated, "pooling cannot be dilated")
        shape = Shape(source.shape.channels, *self.window.positions(source.shape))
        return replace(source, shape=shape)

    def run(self, *inputs: Values) -> Values:
        [x] = inputs
        views = self.window.views(x, -np.inf if is_float(x) else np.iinfo(x.dtype).min)
        taps = [views[..., row, column] for row, column in np.ndindex(self.window.size)]
        return np.asarray(reduce(np.maximum, taps)).transpose(0, 3, 1, 2)

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        return [squares]

    def write(self, graph: Writer, *inputs: Named) -> str:
        return graph.node("MaxPool", [inputs[0].name], **self.window.onnx_attributes)

    def outline(self) -> Outline:
        return {"window": self.window.outline}

    @classmethod
    def read(cls, stored: Stored) -> Self:
        return cls(stored.name, Window.from_outline(stored.outline["window"]))
