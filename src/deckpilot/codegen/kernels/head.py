"""The last fully connected layer: four outputs' sums over a stretch of the input.

A head has too few outputs to share among eight cores, so they share its inputs.
"""

from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.assembler import Function
from deckpilot.codegen.layout import GROUP, WORD, Layout, ceil_div, pad_axis
from deckpilot.graph.ir import Head


@dataclass(frozen=True)
class HeadKernel:
    layer: Head
    input: Layout

    @property
    def groups(self) -> int:
        return ceil_div(len(self.layer.weights), GROUP)

    def weights(self) -> bytes:
        """For each group: a weight for every stored input byte, interleaved word by word."""
        taps = pad_axis(self.layer.weights.transpose(0, 2, 3, 1), 3, self.input.pixel_bytes)
        taps = np.tile(taps.reshape(*taps.shape[:2], -1), 1 + self.input.is_wide)
        taps = pad_axis(taps, 2, self.input.row_bytes)
        taps = pad_axis(taps, 0, self.groups * GROUP).reshape(self.groups, GROUP, -1, WORD)
        return np.ascontiguousarray(taps.swapaxes(1, 2)).tobytes()

    def cycles(self, words: int) -> int:
        """An estimate for one call."""
        return 60 + words * (2 * GROUP + 1)

    def assembly(self, name: str) -> str:
        code = Function(name, "(input, taps, sums, words): adds to four 32-bit sums.")
        source, taps, output, words, pixel = code.registers(
            "input", "taps", "output", "words", "pixel"
        )
        weights = code.registers(*(f"weight{c}" for c in range(GROUP)))
        sums = code.registers(*(f"sum{c}" for c in range(GROUP)))
        for channel, total in enumerate(sums):
            code.emit("lw", total, f"{channel * WORD}({output})")
        with code.loop(0, words):
            code.load_next("lw", pixel, source)
            for weight in weights:
                code.load_next("lw", weight, taps)
            for total, weight in zip(sums, weights, strict=True):
                code.emit(self.input.dot_product, total, pixel, weight)
        for total in sums:
            code.store_next("sw", total, output)
        return code.text()
