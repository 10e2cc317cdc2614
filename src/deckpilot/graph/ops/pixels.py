"""Pixels picked by row and column: crops, slices, pads, nearest resizing and pixel shuffle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops.operator import Evidence, Moving, Operator
from deckpilot.graph.tensor import DTYPES, Doubles, Integers, Shape, Tensor, Values

FILLED = -1  # in place of a row or a column


@dataclass(frozen=True, eq=False)
class Pixels(Moving):
    """Each input pixel first becomes a block of pixels, which take its channels in turn.

    `rows` and `columns` count in that larger map.
    """

    rows: Integers
    columns: Integers
    block: tuple[int, int] = (1, 1)
    fill: int = 0

    def output(self, *inputs: Tensor) -> Tensor:
        source, parts = self.only_input(inputs), self.block[0] * self.block[1]
        channels, *sides = source.shape
        self.require(min(self.block) > 0 and not channels % parts, "its block does not suit")
        for picks, side, size in zip((self.rows, self.columns), sides, self.block, strict=True):
            exist = picks.ndim == 1 and picks.size and picks.min() >= FILLED
            self.require(
                exist and 0 <= picks.max() < side * size, "it picks pixels that are not there"
            )
        self.require(source.bounds.low <= self.fill <= source.bounds.high, "its fill is wrong")
        shape = Shape(channels // parts, len(self.rows), len(self.columns))
        return Tensor(shape, source.bounds, source.grid and source.grid[: shape.channels])

    def run(self, *inputs: Values) -> Values:
        (count, _, height, width), (down, across) = inputs[0].shape, self.block
        blocks = (
            inputs[0].reshape(count, down, across, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
        )
        spread = blocks.reshape(count, -1, height * down, width * across)
        padded = np.pad(spread, ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=self.fill)
        return padded[:, :, self.rows[:, None], self.columns]

    def shared_scales(self, source: Tensor) -> Integers | None:
        channels = source.shape.channels
        return None if self.block == (1, 1) else np.arange(channels) % self.output(source).shape[0]

    def quantised(self, evidence: Evidence) -> Operator:
        [grid], is_padded = evidence.grids, min(self.rows.min(), self.columns.min()) == FILLED
        self.require(not (is_padded and np.ptp(grid.zero)), "its zero points differ by channel")
        return replace(self, fill=int(round(self.fill / grid.scale[0]) + grid.zero[0]))

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        return [np.tile(squares, self.block[0] * self.block[1])]

    def write(self, graph: Writer, *inputs: Named) -> str:
        [(x, source)], (down, across) = inputs, self.block
        _, height, width = source.shape
        if self.block != (1, 1):
            blocks = graph.constant("blocks", [0, down, across, -1, height, width])
            x = graph.node("Reshape", [x, blocks], "divided")
            x = graph.node("Transpose", [x], "interleaved", perm=[0, 3, 4, 1, 5, 2])
            size = graph.constant("size", [0, 0, height * down, width * across])
            x = graph.node("Reshape", [x, size], "spread")
        pads = graph.constant("pads", [0, 0, 0, 0, 0, 0, 1, 1])
        fill = graph.constant("fill", self.fill, DTYPES[source.bounds])
        x = graph.node("Pad", [x, pads, fill], "padded")
        x = graph.node("Gather", [x, graph.constant("rows", self.rows)], "picked", axis=2)
        return graph.node("Gather", [x, graph.constant("columns", self.columns)], axis=3)

    def outline(self) -> Outline:
        return {"block": self.block, "fill": self.fill}

    @classmethod
    def read(cls, stored: Stored) -> Self:
        rows, columns = (stored.array(key, np.int64) for key in ("rows", "columns"))
        down, across = map(int, stored.outline["block"])
        return cls(stored.name, rows, columns, (down, across), int(stored.outline["fill"]))
