"""A residual addition, or a rescaling: some groups of a row's channels, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.kernels.requant import clip_mnemonic, store_packed
from deckpilot.codegen.layout import GROUP, WORD, pad_axis
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import UNSIGNED, WIDE


@dataclass(frozen=True)
class SumKernel(Kernel):
    layer: Sum[Requant]

    OPERATORS, TILE, NAME = (Sum,), (GROUP, 1, 1), "sum"
    ITEM = """
typedef uint32_t sum_fn(const uint8_t *input, const uint8_t *table, uint8_t *output,
                        const uint8_t *addend, int groups);

/* A share of one row's channels; the cores take turns at the larger ones. Each has its bytes of a
 * wide row's last word. */
INLINE void sum_item(const stage_t *stage, const step_t *step, int row, int part, sum_fn *kernel,
                     int addend) {
    const int row_groups = stage->output.pixel_bytes / 4, own_row = step->rows.first + row;
    const unsigned turn = (part + row / 2u) % stage->row_parts;
    const range_t groups = share(row_groups, stage->row_parts, turn);
    const int channel = 4 * groups.first;
    uint8_t *output = output_row(stage, step, row);
    const bool has_excess =
        kernel(input_row(stage, step, 0, own_row) + channel,
               step->weights + groups.first * (stage->weights.group_bytes / row_groups),
               output + channel, input_row(stage, step, addend, own_row) + channel, groups.count);
    for (int byte = part; stage->output.is_wide && byte < 4; byte += stage->row_parts)
        output[stage->output.row_bytes - 4 + byte] = has_excess;
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        return [cls(*site.layouts(), site.layers[0])]

    @property
    def arguments(self) -> dict[str, object]:
        return {"addend": len(self.inputs) - 1}

    def row_parts(self, band_rows: int) -> int:
        return min(self.output.pixel_bytes // GROUP, WORD)

    def weights(self) -> bytes:
        """For each channel: each input's k, then b."""
        table = np.vstack([self.layer.requant.k, self.layer.requant.b]).T.astype("<i4")
        return pad_axis(table, 0, self.output.pixel_bytes).tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        pixel = 11 + sum(8 + 8 * one.is_wide for one in self.inputs) + 12 * self.output.is_wide
        group = 20 + self.output.shape.width * pixel
        return [70 + self.output.pixel_bytes // GROUP * group // parts] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        code = Routine(
            name, "(input, table, output, addend, groups): returns nonzero if any value passes 255."
        )
        first, table, output, second, groups = code.registers(
            "input", "table", "output", "addend", "groups"
        )
        sources, channels = list(zip((first, second), self.inputs, strict=False)), range(GROUP)
        totals, values = (
            code.registers(*(f"{n}{c}" for c in channels)) for n in ("total", "value")
        )
        words = [
            code.registers(*(f"{pointer}_k{c}" for pointer, _ in sources), f"b{c}")
            for c in channels
        ]
        [scratch], step, plane = (
            code.registers("scratch"),
            self.output.pixel_bytes,
            self.output.plane_bytes,
        )
        if self.output.is_wide:
            any_excess, byte, most = code.registers("any_excess", "byte", "most")
            for register, number in ((any_excess, 0), (byte, UNSIGNED.high), (most, WIDE.high)):
                code.load_constant(register, number)
        with code.loop(1, groups):
            for register in (word for channel in words for word in channel):
                code.load_next("lw", register, table)
            with code.repeat(self.output.shape.width, scratch):
                for term, (pointer, layout) in enumerate(sources):
                    for offset in (plane, 0)[not layout.is_wide :]:
                        base = self._ahead(code, pointer, offset, scratch)
                        for c in channels[:0:-1]:
                            code.emit(layout.load_byte, values[c], f"{c}({base})")
                        code.load_next(layout.load_byte, values[0], base, 0 if offset else step)
                        product = "p_mac" if term or (layout.is_wide and not offset) else "mul"
                        for c in channels[::-1]:
                            code.emit(product, totals[c], values[c], words[c][term])
                for total, (*_, b) in zip(totals, words, strict=True):
                    code.emit("p_addn", total, total, b, self.layer.requant.shift)
                    if self.output.is_wide:
                        code.emit("p_clipur", total, total, most)
                    else:
                        code.emit(clip_mnemonic(self.output.bounds), total, total)
                if self.output.is_wide:
                    for total, value in zip(totals, values, strict=True):
                        code.emit("p_min", value, total, byte)
                        code.emit("sub", total, total, value)
                    store_packed(code, totals, self._ahead(code, output, plane, scratch), 0)
                    code.emit("or", any_excess, any_excess, totals[0])
                store_packed(code, values if self.output.is_wide else totals, output, step)
            for pointer in (*(pointer for pointer, _ in sources), output):
                code.add_constant(pointer, GROUP - plane, scratch)
        if self.output.is_wide:
            code.emit("mv", first, any_excess)
        return code.text()

    @staticmethod
    def _ahead(code: Routine, pointer: str, offset: int, scratch: str) -> str:
        if offset:
            code.load_constant(scratch, offset)
            code.emit("add", scratch, scratch, pointer)
        return scratch if offset else pointer
