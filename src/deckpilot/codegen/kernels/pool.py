"""Max pooling on its own: one output pixel, from the part of its window that holds input."""

from collections.abc import Sequence
from dataclasses import dataclass

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.layout import WORD, ceil_div
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.tensor import SIGNED


@dataclass(frozen=True)
class PoolKernel(Kernel):
    layer: MaxPool

    OPERATORS, TILE, NAME, READS_IMAGE = (MaxPool,), (WORD, 1, 4), "pool", True
    ITEM = """
typedef void pool_fn(const uint8_t *input, int columns, uint8_t *output, int rows);

INLINE void pool_item(const stage_t *stage, const step_t *step, int row, int part,
                      pool_fn *kernel) {
    const tensor_t *input = &stage->inputs[0], *output = &stage->output;
    const range_t window = under(&input->down, (range_t){step->rows.first + row, 1});
    const range_t rows = clipped(window, input->rows);
    const range_t pixels = share(output->columns, stage->row_parts, part);
    const int border = input->is_image ? stage->across.before : 0;
    for (int pixel = pixels.first; pixel < pixels.first + pixels.count; pixel++) {
        const range_t columns = clipped(under(&stage->across, (range_t){pixel, 1}), input->columns);
        kernel(input_row(stage, step, 0, rows.first) +
                   (border + columns.first) * input->pixel_bytes,
               columns.count, output_row(stage, step, row) + pixel * output->pixel_bytes,
               rows.count);
    }
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        [layer] = site.layers
        return [cls(*site.layouts(layer.window), layer)]

    @property
    def reaches(self) -> tuple[Reach, ...]:
        return (Reach.of(self.layer.window, 0),)

    @property
    def across(self) -> Reach:
        return Reach.of(self.layer.window, 1)

    def weights(self) -> bytes:
        return b""

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        (rows, columns), words = self.layer.window.size, self.output.pixel_bytes // WORD
        pixel = 30 + words * (10 + rows * (4 + 3 * columns))
        return [ceil_div(self.output.shape.width, parts) * pixel] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        """On the image, a word may run into the next pixel; that lands in the extra channels."""
        code = Routine(name, "(input, columns, output, rows): one pooled pixel.")
        source, columns, output, rows = code.registers("input", "columns", "output", "rows")
        words, row, place, value, largest = code.registers(
            "words", "row", "place", "value", "largest"
        )
        row_bytes, pixel_bytes = code.registers("row_bytes", "pixel_bytes")
        code.load_constant(row_bytes, self.input.row_bytes)
        code.load_constant(pixel_bytes, self.input.pixel_bytes)
        code.load_constant(words, self.output.pixel_bytes // WORD)
        code.label("word")
        is_signed = self.input.bounds == SIGNED
        code.load_constant(largest, 0x80808080 * is_signed)
        code.emit("mv", row, source)
        with code.loop(1, rows):
            code.emit("mv", place, row)
            with code.loop(0, columns):
                code.emit("lw", value, f"0({place})")
                code.emit("add", place, place, pixel_bytes)
                code.emit("pv_max_b" if is_signed else "pv_maxu_b", largest, largest, value)
            code.emit("add", row, row, row_bytes)
        code.store_next("sw", largest, output)
        code.emit("addi", source, source, WORD)
        code.emit("addi", words, words, -1)
        code.emit("bnez", words, code.local("word"))
        return code.text()
