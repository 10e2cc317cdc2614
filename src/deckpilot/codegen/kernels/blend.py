"""Weighted means of nearby pixels: four channels of one pixel at a time, in C."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.layout import GROUP, ceil_div
from deckpilot.graph.ops.blend import WEIGHT_BITS, Blend
from deckpilot.graph.tensor import Integers


@dataclass(frozen=True)
class BlendKernel(Kernel):
    layer: Blend

    OPERATORS, TILE, NAME = (Blend,), (GROUP, 2, 8), "blend"
    ITEM = """
/* A stretch of a row. The weights hold, for each row and then each column, its first input and the
 * weights from there on. */
INLINE void blend_item(const stage_t *stage, const step_t *step, int row, int part, int tap_rows,
                       int tap_columns, int shift, bool is_signed) {
    const tensor_t *input = &stage->inputs[0];
    const int32_t *rows = (const int32_t *)step->weights;
    const int32_t *down = rows + (step->rows.first + row) * (1 + tap_rows);
    const range_t pixels = share(stage->output.columns, stage->row_parts, part);
    const int32_t *across = rows + stage->rows * (1 + tap_rows) + pixels.first * (1 + tap_columns);
    uint8_t *output = output_row(stage, step, row) + pixels.first * input->pixel_bytes;
    for (int pixel = 0; pixel < pixels.count; pixel++, across += 1 + tap_columns) {
        const uint8_t *corner = input_row(stage, step, 0, down[0]) + across[0] * input->pixel_bytes;
        for (int channel = 0; channel < input->pixel_bytes; channel += GROUP) {
            int32_t sums[GROUP];
            FOR_EACH(c, GROUP) sums[c] = 1 << (shift - 1);
            for (int y = 0; y < tap_rows; y++) {
                for (int x = 0; x < tap_columns; x++) {
                    const int32_t weight = down[1 + y] * across[1 + x];
                    const uint8_t *tap = corner + y * input->row_bytes + x * input->pixel_bytes;
                    FOR_EACH(c, GROUP)
                    sums[c] += weight * (is_signed ? (int8_t)tap[channel + c] : tap[channel + c]);
                }
            }
            FOR_EACH(c, GROUP) *output++ = sums[c] >> shift;
        }
    }
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        return [cls(*site.layouts(), site.layers[0])]

    @cached_property
    def _tables(self) -> tuple[Integers, Integers]:
        return _banded(self.layer.down), _banded(self.layer.across)

    @property
    def reaches(self) -> tuple[Reach, ...]:
        firsts, taps = self._tables[0][:, 0], self._tables[0].shape[1] - 1
        return (Reach.covering(firsts, firsts + taps - 1, self.input.shape.height),)

    @property
    def arguments(self) -> dict[str, object]:
        rows, columns = (table.shape[1] - 1 for table in self._tables)
        rest = {"shift": 2 * WEIGHT_BITS, "is_signed": self.input.bounds.low < 0}
        return {"tap_rows": rows, "tap_columns": columns} | rest

    def weights(self) -> bytes:
        return np.concatenate(self._tables, axis=None).astype("<i4").tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        rows, columns = (table.shape[1] - 1 for table in self._tables)
        pixel = 20 + self.output.pixel_bytes // GROUP * (16 + 16 * rows * columns)
        return [40 + ceil_div(self.output.shape.width, parts) * pixel] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        return ""


def _banded(weights: Integers) -> Integers:
    """For each output: the first input that counts, then as many weights as any output has."""
    used, inputs = weights > 0, weights.shape[1]
    firsts = used.argmax(axis=1)
    taps = (inputs - used[:, ::-1].argmax(axis=1) - firsts).max()
    firsts = np.minimum(firsts, inputs - taps)[:, None]
    return np.hstack([firsts, np.take_along_axis(weights, firsts + np.arange(taps), axis=1)])
