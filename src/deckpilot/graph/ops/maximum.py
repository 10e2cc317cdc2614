"""The larger of two tensors' values. The second may have one channel, row or column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops.operator import Ending, Evidence, Operator, Scaling
from deckpilot.graph.requant import Range, Requant, nearest_requant
from deckpilot.graph.tensor import BYTES, Doubles, Integers, Tensor, Values

_PARTS = 2**11  # of the coarser input's step, in which both are compared


@dataclass(frozen=True, eq=False)
class Maximum(Scaling[Ending]):
    requant: Ending
    # As (input, gain or offset, channel): what brings the inputs' integers to one scale.
    alignment: Integers | None = None

    def output(self, *inputs: Tensor) -> Tensor:
        self.require(
            len(inputs) == 2 and all(x.bounds in BYTES for x in inputs),
            "it takes two clipped inputs",
        )
        shape = inputs[0].shape
        fits = all(side in (1, whole) for side, whole in zip(inputs[1].shape, shape, strict=True))
        fits &= self.alignment is None or self.alignment.shape == (2, 2, shape.channels)
        self.require(fits, "its inputs' shapes differ")
        is_positive = any(x.bounds.low == 0 for x in inputs)
        return Tensor(shape, self.ending(shape[:1], is_positive, BYTES), self.requant.grid)

    def run(self, *inputs: Values) -> Values:
        return self.requant.apply(np.maximum(*self._aligned(inputs)))

    def _aligned(self, inputs: Sequence[Values]) -> list[Values]:
        if self.alignment is None:
            return list(inputs)
        factors = self.alignment[..., None, None]
        return [gain * x + offset for x, (gain, offset) in zip(inputs, factors, strict=True)]

    def term_ranges(self, *inputs: Tensor) -> list[Range]:
        ends = np.hstack(self._aligned([np.array([[x.bounds]]) for x in inputs]))
        return [(ends.min(axis=(1, 2)), ends.max(axis=(1, 2)))]

    def quantised(self, evidence: Evidence) -> Operator:
        step = np.maximum(*(grid.scale for grid in evidence.grids)) / _PARTS
        gains = [np.round(grid.scale / step).astype(np.int64) for grid in evidence.grids]
        pairs = zip(gains, evidence.grids, strict=True)
        aligned = replace(
            self, alignment=np.array([(gain, -gain * grid.zero) for gain, grid in pairs])
        )
        terms, bias = aligned.term_ranges(*evidence.inputs), self.requant.b.astype(np.float64)
        requant = nearest_requant(
            self.name, self.requant.k * step, bias, evidence.bounds, evidence.grid, terms
        )
        return Maximum(self.name, requant, aligned.alignment)

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        shares = squares * np.square(self.requant.k)
        return [shares.reshape(len(peak), -1).sum(axis=1) for peak in peaks]

    def write(self, graph: Writer, *inputs: Named) -> str:
        assert isinstance(self.requant, Requant)
        assert self.alignment is not None
        terms = []
        for n, (x, (gain, offset)) in enumerate(
            zip(inputs, self.alignment[..., None, None], strict=True)
        ):
            gains, offsets = (
                graph.constant(f"{key}{n}", part, np.int32)
                for key, part in (("gain", gain), ("offset", offset))
            )
            term = graph.node("Mul", [graph.cast(x.name, np.int32, f"input{n}"), gains], f"fine{n}")
            terms.append(graph.node("Add", [term, offsets], f"aligned{n}"))
        return self.requant.write(graph, graph.node("Max", terms, "larger"))

    def outline(self) -> Outline:
        assert isinstance(self.requant, Requant)
        return self.requant.outline

    @classmethod
    def read(cls, stored: Stored) -> Self:
        parts = [
            stored.array(key, np.int32).ravel() for key in ("gain0", "offset0", "gain1", "offset1")
        ]
        alignment = np.array(parts, np.int64).reshape(2, 2, -1)
        return cls(stored.name, Requant.read(stored), alignment)  # type: ignore[arg-type]
