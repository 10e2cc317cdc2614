"""The last fully connected layer: four outputs' sums over a stretch of the input.

A head has too few outputs to share among eight cores, so they share its inputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.conv import ConvKernel
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.kernels.pointwise import PointwiseKernel
from deckpilot.codegen.layout import GROUP, WORD, ceil_div, pad_axis
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ops.conv import Weights
from deckpilot.graph.ops.head import Head
from deckpilot.graph.window import Window

# Inputs of which L1 holds the weights for half of the cores twice, and for one core once.
_MOST_NARROW_INPUTS, _MOST_INPUTS = 1400, 10_000
_MOST_OUTPUTS = 512  # whose sums it holds for every core


def is_wide(weights: Weights) -> bool:
    """Whether the cores should share a linear layer's inputs, however many outputs it has."""
    most = _MOST_NARROW_INPUTS if len(weights) <= _MOST_OUTPUTS else _MOST_INPUTS
    return bool(weights[0].size > most)


@dataclass(frozen=True)
class HeadKernel(Kernel):
    layer: Head

    OPERATORS, TILE, NAME = (Head,), (GROUP, 1, CORES), "head"
    READS_IMAGE = SHARES_INPUT = True
    ITEM = """
typedef void head_fn(const uint8_t *input, const uint8_t *taps, int32_t *sums, int words);

/* One core's share of a band, added to that core's own sums: [group][core][GROUP]. */
INLINE void head_item(const stage_t *stage, const step_t *step, int row, int core,
                      head_fn *kernel) {
    (void)row;
    const range_t words =
        share(step->rows.count * stage->inputs[0].row_bytes / 4, GAP8_CORES, core);
    int32_t *sums = (int32_t *)step->output + (step->groups.first * GAP8_CORES + core) * GROUP;
    if (step->rows.first == 0)
        sums[0] = sums[1] = sums[2] = sums[3] = 0;
    if (words.count)
        kernel(input_row(stage, step, 0, step->rows.first) + words.first * 4,
               step->weights + words.first * 4 * GROUP, sums, words.count);
}

/* One output of the head: the total of the cores' sums. */
INLINE int32_t head_sum(const int32_t *sums, unsigned output) {
    int32_t total = 0;
    for (int core = 0; core < GAP8_CORES; core++)
        total += sums[(output / GROUP * GAP8_CORES + core) * GROUP + output % GROUP];
    return total;
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        """A head that slides, or has outputs for every core, is a convolution."""
        [layer] = site.layers
        slides = layer.window != Window(site.inputs[0].shape[1:], layer.stride)
        has_few_outputs = len(layer.weights) < GROUP * CORES
        if slides or not (has_few_outputs or is_wide(layer.weights)):
            return PointwiseKernel.chosen(site) or ConvKernel.chosen(site)
        return [cls(*site.layouts(layer.window), layer)]

    @property
    def band_parts(self) -> int:
        return 1

    def row_parts(self, band_rows: int) -> int:
        return CORES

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

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        words = ceil_div(len(input_rows) * self.input.row_bytes // WORD, parts)
        return [60 + words * (2 * GROUP + 1)] * parts

    def assembly(self, name: str) -> str:
        code = Routine(name, "(input, taps, sums, words): adds to four 32-bit sums.")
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
                code.emit(self.input.dot_product(), total, pixel, weight)
        for total in sums:
            code.store_next("sw", total, output)
        return code.text()
