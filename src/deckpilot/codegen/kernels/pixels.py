"""Picking pixels: each is copied word by word, from where two tables say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.layout import WORD, ceil_div
from deckpilot.graph.ops.pixels import FILLED, Pixels


@dataclass(frozen=True)
class PixelsKernel(Kernel):
    layer: Pixels

    OPERATORS, TILE, NAME = (Pixels,), (WORD, 2, 8), "pixels"
    ITEM = """
typedef void pixels_fn(const uint8_t *input, const int32_t *offsets, uint8_t *output, int count,
                       int32_t row_offset);

/* A stretch of a row. The weights hold each row's and then each column's offset in the input, which
 * is negative where the output is filled. */
INLINE void pixels_item(const stage_t *stage, const step_t *step, int row, int part,
                        pixels_fn *kernel) {
    const int32_t *rows = (const int32_t *)step->weights, *columns = rows + stage->rows;
    const range_t pixels = share(stage->output.columns, stage->row_parts, part);
    kernel(input_row(stage, step, 0, 0), columns + pixels.first,
           output_row(stage, step, row) + pixels.first * stage->output.pixel_bytes, pixels.count,
           rows[step->rows.first + row]);
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        return [cls(*site.layouts(), site.layers[0])]

    @property
    def reaches(self) -> tuple[Reach, ...]:
        """A filled row counts as a neighbour, so that every band has some input."""
        rows = self.layer.rows
        [kept] = np.nonzero(rows != FILLED)
        needed = np.interp(range(len(rows)), kept, rows[kept] // self.layer.block[0]).astype(
            np.int64
        )
        return (Reach.covering(needed, needed, self.input.shape.height),)

    def weights(self) -> bytes:
        (down, across), channels = self.layer.block, self.output.shape.channels
        rows, columns = self.layer.rows, self.layer.columns
        offsets = [
            *(rows // down * self.input.row_bytes + rows % down * across * channels),
            *(columns // across * self.input.pixel_bytes + columns % across * channels),
        ]
        is_filled = np.concatenate([rows, columns]) == FILLED
        return np.where(is_filled, -(2**30), offsets).astype("<i4").tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        pixel = 12 + 3 * self.output.pixel_bytes // WORD
        return [40 + ceil_div(self.output.shape.width, parts) * pixel] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        code = Routine(name, "(input, offsets, output, count, row offset): copies pixels.")
        source, offsets, output, count, row = code.registers(
            "input", "offsets", "output", "count", "row"
        )
        origin, value, fill, words = code.registers("origin", "value", "fill", "words")
        code.load_constant(fill, self.layer.fill % 256 * 0x01010101)
        code.load_constant(words, self.output.pixel_bytes // WORD)
        code.label("pixel")
        code.load_next("lw", origin, offsets)
        code.emit("addi", count, count, -1)
        code.emit("add", origin, origin, row)
        code.emit("bltz", origin, code.local("filled"))
        code.emit("add", origin, origin, source)
        with code.loop(0, words):
            code.load_next("lw", value, origin)
            code.emit("nop")  # a load's value comes a cycle late
            code.store_next("sw", value, output)
        code.label("next")
        code.emit("bnez", count, code.local("pixel"))
        with code.subroutine():
            code.label("filled")
            with code.loop(0, words):
                code.store_next("sw", fill, output)
            code.emit("j", code.local("next"))
        return code.text()
