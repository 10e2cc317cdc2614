"""Channels picked from tensors of one size: concatenation, splitting and channel shuffle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops.operator import Moving
from deckpilot.graph.tensor import BYTES, Doubles, Grid, Integers, Tensor, Values


@dataclass(frozen=True, eq=False)
class Channels(Moving):
    picks: Integers  # for each output channel, its place among all the inputs' channels

    def output(self, *inputs: Tensor) -> Tensor:
        kinds = {(tensor.shape[1:], tensor.bounds) for tensor in inputs}
        is_alike = len(kinds) == 1 and inputs[0].bounds in BYTES
        self.require(is_alike, "its inputs must be of one size and one 8-bit type")
        channels, picks = sum(tensor.shape.channels for tensor in inputs), self.picks
        exist = picks.ndim == 1 and picks.size and picks.min() >= 0 and picks.max() < channels
        self.require(exist, "it picks channels that its inputs do not have")
        grids, grid = [tensor.grid for tensor in inputs if tensor.grid], None
        if len(grids) == len(inputs):
            scales, zeros = zip(*((grid.scale, grid.zero) for grid in grids), strict=True)
            grid = Grid(np.concatenate(scales), np.concatenate(zeros))[picks]
        return Tensor(inputs[0].shape._replace(channels=len(picks)), inputs[0].bounds, grid)

    def run(self, *inputs: Values) -> Values:
        return np.concatenate(inputs, axis=1)[:, self.picks]

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        ends = np.cumsum([len(peak) for peak in peaks])
        return np.split(np.bincount(self.picks, squares, ends[-1]), ends[:-1])

    def write(self, graph: Writer, *inputs: Named) -> str:
        joined = graph.node("Concat", [x.name for x in inputs], "joined", axis=1)
        return graph.node("Gather", [joined, graph.constant("picks", self.picks)], axis=1)

    def outline(self) -> Outline:
        return {}

    @classmethod
    def read(cls, stored: Stored) -> Self:
        return cls(stored.name, stored.array("picks", np.int64))
