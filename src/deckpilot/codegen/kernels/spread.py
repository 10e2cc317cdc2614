"""A copy of the image whose pixels are whole words, as most kernels need them."""

from collections.abc import Sequence
from dataclasses import dataclass

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.layout import WORD, ceil_div
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.window import Window

ONE_PIXEL = Window((1, 1))


@dataclass(frozen=True)
class SpreadKernel(Kernel):
    OPERATORS, TILE, NAME = (MaxPool,), (WORD, 1, 2), "spread"
    IS_SPECIAL = READS_IMAGE = True
    ITEM = """
typedef void spread_fn(const uint8_t *input, uint8_t *output, int pixels);

INLINE void spread_item(const stage_t *stage, const step_t *step, int row, int part,
                        spread_fn *kernel) {
    const range_t pixels = share(stage->output.columns, stage->row_parts, part);
    kernel(input_row(stage, step, 0, step->rows.first + row) +
               pixels.first * stage->inputs[0].pixel_bytes,
           output_row(stage, step, row) + pixels.first * stage->output.pixel_bytes, pixels.count);
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        is_copy = site.reads_image and site.layers[0].window == ONE_PIXEL
        return [cls(*site.layouts(ONE_PIXEL))] * is_copy

    def weights(self) -> bytes:
        return b""

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        pixel = 3 + 4 * self.output.pixel_bytes // WORD
        return [40 + ceil_div(self.output.shape.width, parts) * pixel] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        code = Routine(name, "(input, output, pixels): extra channels get the next pixel's.")
        source, output, pixels, value = code.registers("input", "output", "pixels", "value")
        with code.loop(1, pixels):
            with code.repeat(self.output.pixel_bytes // WORD, value):
                code.emit("lw", value, f"0({source})")
                code.emit("addi", source, source, WORD)
                code.store_next("sw", value, output)
            code.add_constant(source, self.input.pixel_bytes - self.output.pixel_bytes)
        return code.text()
