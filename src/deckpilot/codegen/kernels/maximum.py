"""The larger of two tensors, in plain C: an item takes a quarter of a row's channels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.layout import GROUP, pad_axis
from deckpilot.graph.ops.maximum import Maximum
from deckpilot.graph.requant import Requant


@dataclass(frozen=True)
class MaximumKernel(Kernel):
    layer: Maximum[Requant]

    OPERATORS, TILE, NAME = (Maximum,), (GROUP, 1, 2), "maximum"
    ITEM = """
/* A signed byte with its top bit flipped is its value above -128, which the offsets allow for. */
INLINE void maximum_item(const stage_t *stage, const step_t *step, int row, int part, int flip_a,
                         int flip_b, int channel_step, int column_step, int shift, int lowest) {
    const struct factors {
        int32_t gain_a, offset_a, gain_b, offset_b, k, b;
    } *table = (const void *)step->weights;
    const int own_row = step->rows.first + row, pixel = stage->output.pixel_bytes;
    for (int channel = part; channel < pixel; channel += stage->row_parts) {
        const struct factors f = table[channel];
        const uint8_t *a = input_row(stage, step, 0, own_row) + channel;
        const uint8_t *b = input_row(stage, step, 1, own_row * stage->inputs[1].down.stride) +
                           channel * channel_step;
        uint8_t *output = output_row(stage, step, row) + channel;
        for (int x = 0; x < stage->output.columns; x++) {
            const int32_t first = (a[x * pixel] ^ flip_a) * f.gain_a + f.offset_a;
            const int32_t second = (b[x * column_step] ^ flip_b) * f.gain_b + f.offset_b;
            const int32_t y = ((first > second ? first : second) * f.k + f.b) >> shift;
            output[x * pixel] = y < lowest ? lowest : y > lowest + 255 ? lowest + 255 : y;
        }
    }
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        return [cls(*site.layouts(), site.layers[0])]

    @property
    def reaches(self) -> tuple[Reach, ...]:
        return Reach(), Reach(stride=min(self.inputs[1].shape.height - 1, 1))

    @property
    def arguments(self) -> dict[str, object]:
        first, second = self.inputs
        return {
            "flip_a": -first.bounds.low,
            "flip_b": -second.bounds.low,
            "channel_step": int(second.shape.channels > 1),
            "column_step": second.pixel_bytes * (second.shape.width > 1),
            "shift": self.layer.requant.shift,
            "lowest": self.output.bounds.low,
        }

    def row_parts(self, band_rows: int) -> int:
        return GROUP

    def weights(self) -> bytes:
        assert self.layer.alignment is not None
        columns = []
        for layout, (gain, offset) in zip(self.inputs, self.layer.alignment, strict=True):
            columns += [gain, offset + gain * layout.bounds.low]
        table = np.column_stack([*columns, self.layer.requant.k, self.layer.requant.b])
        return pad_axis(table.astype("<i4"), 0, self.output.pixel_bytes).tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        item = 40 + self.output.pixel_bytes // parts * (20 + 24 * self.output.shape.width)
        return [item] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        return ""
