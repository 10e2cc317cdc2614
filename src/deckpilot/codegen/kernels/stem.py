"""A convolution of the image fused with the max pooling after it.

A block is the sums under one pooled pixel. It pools the raw sums and requantises once, which is
exact because requantisation never decreases.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.kernels.patch import PatchKernel
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.window import Window


@dataclass(frozen=True)
class StemKernel(PatchKernel):
    OPERATORS = (Conv, MaxPool)

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        conv, pool = site.layers[0], site.layers[1].window
        if not site.reads_image or pool != Window(pool.size, pool.size) or conv.requant.k.min() < 0:
            return []
        kernel = cls.of(site, pool.size)
        return [kernel] * kernel.is_possible

    @property
    def window(self) -> Window:
        inner, (rows, columns) = self.conv.window, self.block
        (height, width), (down, across) = inner.size, inner.stride
        size = (height + (rows - 1) * down, width + (columns - 1) * across)
        return Window(size, (rows * down, columns * across), inner.padding)

    @property
    def block_pixels(self) -> int:
        return 1

    @property
    def _extra_registers(self) -> int:
        return max(super()._extra_registers - (self.block[0] * self.block[1] - 1), 0)

    def _combine(self, code: Routine, sums: list[str]) -> tuple[list[str], list[str]]:
        largest, *others = sums
        for total in others:
            code.emit("p_max", largest, largest, total)
        return [largest], others
