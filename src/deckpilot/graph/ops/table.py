"""Any function of single values, as a table of 256: LeakyReLU, PReLU, HardSwish, SiLU, sigmoid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer, grid_outline
from deckpilot.graph.ops.operator import Evidence, Operator
from deckpilot.graph.tensor import (
    BYTES,
    DTYPES,
    SIGNED,
    UNSIGNED,
    Bounds,
    Doubles,
    Grid,
    Integers,
    Tensor,
    Values,
)

Curve = Callable[[Values], Values]
LEVELS = 256
_PROBES = np.geomspace(1e-3, 1e3, 40, dtype=np.float32)[None, None, None]


@dataclass(frozen=True, eq=False)
class Table(Operator):
    """`values` is the function itself in a float network.

    In an integer one it has a row for each channel, or one for all, from the lowest input up.
    """

    values: Curve | Integers
    bounds: Bounds | None = None
    grid: Grid | None = None

    def output(self, *inputs: Tensor) -> Tensor:
        source, values = self.only_input(inputs), self.values
        if callable(values):
            probes = np.concatenate([_PROBES, -_PROBES * (source.bounds == SIGNED)], axis=3)
            bounds = self.bounds or (UNSIGNED if np.nanmin(values(probes)) >= 0 else SIGNED)
            return Tensor(source.shape, bounds, self.grid)
        fits = values.shape in ((1, LEVELS), (source.shape.channels, LEVELS))
        self.require(fits, "it needs one table, or one for each channel")
        assert self.bounds
        is_stored = self.bounds.low <= values.min() and values.max() <= self.bounds.high
        self.require(self.bounds in BYTES and is_stored, "its values exceed their type")
        return Tensor(source.shape, self.bounds, self.grid)

    def run(self, *inputs: Values) -> Values:
        [x] = inputs
        if callable(self.values):
            return self.values(x)
        assert self.bounds
        rows = np.arange(len(self.values))[:, None, None]
        levels = x.astype(np.int16) - np.iinfo(x.dtype).min
        return np.asarray(self.values.astype(DTYPES[self.bounds])[rows, levels])

    def cannot_overflow(self, *inputs: Tensor) -> bool:
        return True

    @property
    def keeps_scales(self) -> bool:
        """Whether it is two straight lines through 0, which suit a channel of any scale."""
        assert callable(self.values)
        probes = np.concatenate([_PROBES, -_PROBES], axis=3)
        return np.allclose(self.values(2 * probes), 2 * self.values(probes), rtol=1e-4, atol=0)

    def shared_scales(self, source: Tensor) -> Integers | None:
        return None if self.grid or self.keeps_scales else np.zeros(source.shape.channels, np.int64)

    def quantised(self, evidence: Evidence) -> Operator:
        assert callable(self.values)
        [source], [given], bounds, grid = evidence.inputs, evidence.grids, *evidence[1:3]
        levels = np.arange(LEVELS) + source.bounds.low - given.zero[:, None]
        real = self.values((given.scale[:, None] * levels)[None, :, None].astype(np.float32))[
            0, :, 0
        ]
        if evidence.moments:  # the scales are ours to choose, so that channels share their table
            reach = np.abs(real[:, source.bounds == SIGNED :]).max(axis=1) / bounds.high
            scale = reach if self.keeps_scales else np.fmin(reach.max(), grid.scale.max())
            grid = Grid.of(np.where(scale > 0, scale, 1), 0, len(real))
        steps = np.nan_to_num(real / grid.scale[:, None], posinf=LEVELS, neginf=-LEVELS)
        steps = steps.round(3)  # equal rows stay equal at ties
        values = (np.floor(steps + 0.5) + grid.zero[:, None]).clip(*bounds).astype(np.int64)
        return Table(self.name, values[:1] if (values == values[0]).all() else values, bounds, grid)

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        return [squares]

    def write(self, graph: Writer, *inputs: Named) -> str:
        assert not callable(self.values)
        assert self.bounds
        [(x, source)] = inputs
        starts = LEVELS * np.arange(len(self.values))[:, None, None] - source.bounds.low
        x = graph.cast(x, np.int32, "input")
        places = graph.node("Add", [x, graph.constant("starts", starts, np.int32)], "places")
        values = graph.constant("values", self.values.ravel(), DTYPES[self.bounds])
        return graph.node("Gather", [values, places])

    def outline(self) -> Outline:
        return {"bounds": self.bounds} | grid_outline(self.grid)

    @classmethod
    def read(cls, stored: Stored) -> Self:
        values = stored.array("values", DTYPES[stored.bounds]).reshape(-1, LEVELS)
        return cls(stored.name, values.astype(np.int64), stored.bounds, stored.grid)
