"""The product of two tensors: a quarter of a row's channels, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.kernels.requant import clip_mnemonic
from deckpilot.codegen.layout import GROUP, pad_axis
from deckpilot.graph.ops.product import Product
from deckpilot.graph.requant import Requant


@dataclass(frozen=True)
class ProductKernel(Kernel):
    layer: Product[Requant]

    OPERATORS, TILE, NAME = (Product,), (GROUP, 1, 2), "product"
    ITEM = """
typedef void product_fn(const uint8_t *input, const uint8_t *table, uint8_t *output,
                        const uint8_t *factor);

INLINE void product_item(const stage_t *stage, const step_t *step, int row, int part,
                         product_fn *kernel, bool has_one_channel) {
    const int channel = part * (stage->output.pixel_bytes / stage->row_parts);
    const int own_row = step->rows.first + row;
    kernel(input_row(stage, step, 0, own_row) + channel,
           step->weights + part * (stage->weights.group_bytes / stage->row_parts),
           output_row(stage, step, row) + channel,
           input_row(stage, step, 1, own_row * stage->inputs[1].down.stride) +
               (has_one_channel ? 0 : channel));
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        return [cls(*site.layouts(), site.layers[0])]

    @property
    def reaches(self) -> tuple[Reach, ...]:
        return Reach(), Reach(stride=int(self.inputs[1].shape.height > 1))

    @property
    def arguments(self) -> dict[str, object]:
        return {"has_one_channel": self.inputs[1].shape.channels == 1}

    def row_parts(self, band_rows: int) -> int:
        return GROUP

    def weights(self) -> bytes:
        """For each channel: k, then b."""
        table = np.column_stack([self.layer.requant.k, self.layer.requant.b]).astype("<i4")
        return pad_axis(table, 0, self.output.pixel_bytes).tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        channel = 10 + 10 * self.output.shape.width
        return [40 + self.output.pixel_bytes // parts * channel] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        code = Routine(name, "(input, table, output, factor): multiplies and requantises.")
        source, table, output, factor = code.registers("input", "table", "output", "factor")
        k, b, scratch, *values = code.registers("k", "b", "scratch", "value", "other")
        (channels, _, columns), width = self.inputs[1].shape, self.output.shape.width
        steps = self.input.pixel_bytes, self.inputs[1].pixel_bytes * (columns > 1)
        terms = list(zip(values, (source, factor), self.inputs, steps, strict=True))
        code.load_constant(scratch, self.output.pixel_bytes // GROUP)
        with code.loop(1, scratch):
            code.load_next("lw", k, table)
            code.load_next("lw", b, table)
            with code.repeat(width, scratch):
                for value, pointer, layout, step in terms:
                    code.load_next(layout.load_byte, value, pointer, step, scratch)
                for value, zero in zip(values, self.layer.zeros, strict=True):
                    code.add_constant(value, -zero, scratch)
                code.emit("mul", values[0], values[0], k)
                code.emit("mul", values[0], values[0], values[1])
                code.emit("p_addn", values[0], values[0], b, self.layer.requant.shift)
                code.emit(clip_mnemonic(self.output.bounds), values[0], values[0])
                code.store_next("sb", values[0], output, self.output.pixel_bytes, scratch)
            for pointer in (source, output):
                code.add_constant(pointer, 1 - self.output.plane_bytes, scratch)
            code.add_constant(factor, (channels > 1) - width * steps[1], scratch)
        return code.text()
