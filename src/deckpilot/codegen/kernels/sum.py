"""A residual addition, or a rescaling: a quarter of a row's channels, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.kernels.requant import clip_mnemonic
from deckpilot.codegen.layout import Layout, pad_axis
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import WIDE

ROW_PARTS = 4


@dataclass(frozen=True)
class SumKernel(Kernel):
    layer: Sum[Requant]

    OPERATORS, TILE, NAME = (Sum,), (ROW_PARTS, 1, 1), "sum"
    ITEM = """
typedef uint8_t sum_fn(const uint8_t *input, const uint8_t *table, uint8_t *output,
                       const uint8_t *addend);

/* A quarter of the channels of one row. Each quarter has a byte of a wide row's last word. */
INLINE void sum_item(const stage_t *stage, const step_t *step, int row, int part, sum_fn *kernel,
                     int addend) {
    const int channel = part * (stage->output.pixel_bytes / stage->row_parts);
    uint8_t *output = output_row(stage, step, row);
    const uint8_t has_excess =
        kernel(input_row(stage, step, 0, step->rows.first + row) + channel,
               step->weights + part * (stage->weights.group_bytes / stage->row_parts),
               output + channel, input_row(stage, step, addend, step->rows.first + row) + channel);
    if (stage->output.is_wide)
        output[stage->output.row_bytes - stage->row_parts + part] = has_excess;
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        return [cls(*site.layouts(), site.layers[0])]

    @property
    def arguments(self) -> dict[str, object]:
        return {"addend": len(self.inputs) - 1}

    def row_parts(self, band_rows: int) -> int:
        return ROW_PARTS

    def weights(self) -> bytes:
        """For each channel: each input's k, then b."""
        table = np.vstack([self.layer.requant.k, self.layer.requant.b]).T.astype("<i4")
        return pad_axis(table, 0, self.output.pixel_bytes).tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        wide = sum(layout.is_wide for layout in (*self.inputs, self.output, self.output))
        channel = 10 + self.output.shape.width * (4 + 2 * len(self.inputs) + 3 * wide)
        return [40 + self.output.pixel_bytes // parts * channel] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        code = Routine(
            name, "(input, table, output, addend): returns nonzero if any value passes 255."
        )
        first, table, output, second = code.registers("input", "table", "output", "addend")
        total, b, scratch, any_excess = code.registers("total", "b", "scratch", "any_excess")
        terms = [
            _Term(code, f"{pointer}_", pointer, layout)
            for pointer, layout in zip((first, second), self.inputs, strict=False)
        ]
        result, step = _Term(code, "output_", output, self.output), self.output.pixel_bytes
        code.emit("li", any_excess, 0)
        code.load_constant(result.k, WIDE.high)
        code.load_constant(scratch, step // ROW_PARTS)
        with code.loop(1, scratch):
            for register in (*(term.k for term in terms), b):
                code.load_next("lw", register, table)
            with code.repeat(self.output.shape.width, scratch):
                for term in terms:
                    term.load(code, scratch)
                code.emit("mul", total, terms[0].value, terms[0].k)
                for term in terms[1:]:
                    code.emit("p_mac", total, term.value, term.k)
                code.emit("p_addn", total, total, b, self.layer.requant.shift)
                code.emit(clip_mnemonic(self.output.bounds), result.value, total)
                code.store_next("sb", result.value, output, step, scratch)
                if self.output.is_wide:
                    code.emit("p_min", total, total, result.k)
                    code.emit("sub", total, total, result.value)
                    code.emit("p_clip_u8", total, total)
                    code.emit("or", any_excess, any_excess, total)
                    code.store_next("sb", total, result.pointers[1], step, scratch)
            for pointer in (pointer for term in (*terms, result) for pointer in term.pointers):
                code.add_constant(pointer, 1 - self.output.plane_bytes, scratch)
        code.emit("mv", first, any_excess)
        return code.text()


class _Term:
    """The registers of one tensor. A wide one has a second pointer, to its excess."""

    def __init__(self, code: Routine, prefix: str, pointer: str, layout: Layout) -> None:
        self.layout, self.pointers = layout, [pointer]
        self.k, self.value = code.registers(f"{prefix}k", f"{prefix}value")
        if layout.is_wide:
            excess, self.extra = code.registers(f"{prefix}excess", f"{prefix}extra")
            code.load_constant(excess, layout.plane_bytes)
            code.emit("add", excess, excess, pointer)
            self.pointers.append(excess)

    def load(self, code: Routine, scratch: str) -> None:
        kind, step = self.layout.load_byte, self.layout.pixel_bytes
        code.load_next(kind, self.value, self.pointers[0], step, scratch)
        if self.layout.is_wide:
            code.load_next(kind, self.extra, self.pointers[1], step, scratch)
            code.emit("add", self.value, self.value, self.extra)
