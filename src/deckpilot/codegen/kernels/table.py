"""A table lookup: four bytes at a time, from one table or from each channel's own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.layout import GROUP, WORD, ceil_div, pad_axis
from deckpilot.graph.ops.table import LEVELS, Table
from deckpilot.graph.tensor import Integers


@dataclass(frozen=True, eq=False)
class TableKernel(Kernel):
    values: Integers

    OPERATORS, TILE, NAME = (Table,), (GROUP, 1, 8), "table"
    ITEM = """
typedef void table_fn(const uint8_t *input, const uint8_t *tables, uint8_t *output, int words);

/* With one table, a stretch of a row. Otherwise a row of one group of channels. */
INLINE void table_item(const stage_t *stage, const step_t *step, int row, int part,
                       table_fn *kernel) {
    const tensor_t *output = &stage->output;
    const range_t words = stage->row_parts ? share(output->row_bytes / 4, stage->row_parts, part)
                                           : (range_t){step->groups.first + part, output->columns};
    kernel(input_row(stage, step, 0, step->rows.first + row) + 4 * words.first,
           step->weights + (stage->row_parts ? 0 : part * stage->weights.group_bytes),
           output_row(stage, step, row) + 4 * words.first, words.count);
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        return [cls(*site.layouts(), site.layers[0].values)]

    @property
    def is_shared(self) -> bool:
        return len(self.values) == 1

    @property
    def groups(self) -> int:
        return ceil_div(len(self.values), GROUP)

    def row_parts(self, band_rows: int) -> int:
        return self.even_parts(band_rows, self.output.row_bytes // WORD) * self.is_shared

    def weights(self) -> bytes:
        """Each table in the order of the input's bytes, taken as unsigned."""
        tables = np.roll(self.values, self.input.bounds.low, axis=1).astype(np.uint8)
        return pad_axis(tables, 0, 1 if self.is_shared else self.groups * GROUP).tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        words = ceil_div(self.output.row_bytes // WORD, parts or self.groups)
        return [40 + 17 * words] * len(input_rows) * (parts or groups)

    def assembly(self, name: str) -> str:
        code = Routine(name, "(input, tables, output, words): looks up each byte.")
        source, tables, output, words = code.registers("input", "tables", "output", "words")
        *values, scratch = code.registers(*(f"value{c}" for c in range(GROUP)), "scratch")
        steps = [1] * (GROUP - 1) + [1 if self.is_shared else self.input.pixel_bytes - GROUP + 1]
        with code.loop(0, words):
            for value, step in zip(values, steps, strict=True):
                code.load_next("lbu", value, source, step, scratch)
            for value in values:
                code.emit("add", value, value, tables)
            for channel, value in enumerate(values):
                code.emit("lbu", value, f"{0 if self.is_shared else channel * LEVELS}({value})")
            for value, step in zip(values, steps, strict=True):
                code.store_next("sb", value, output, step, scratch)
        return code.text()
