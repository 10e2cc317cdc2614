"""Picking channels: a list of moves, each of one word or one byte of every pixel in a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.layout import WORD, ceil_div
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.operator import Operator

Move = tuple[int, int]  # a byte of the input's pixel, and one of the output's


@dataclass(frozen=True)
class ChannelsKernel(Kernel):
    layer: Channels

    OPERATORS: ClassVar[tuple[type[Operator], ...]] = (Channels,)
    TILE, NAME = (WORD, 1, 2), "channels"
    ITEM = """
typedef void channels_fn(const uint8_t *input, const uint32_t *moves, uint8_t *output, int count,
                         int pixel_bytes, bool of_words);

/* A share of each list of moves. The weights hold where each list starts, then the moves. */
INLINE void channels_item(const stage_t *stage, const step_t *step, int row, int part,
                          channels_fn *kernel) {
    const uint32_t *table = (const uint32_t *)step->weights;
    FOR_EACH_INPUT(n) {
        for (int list = 2 * n; stage->inputs[n].rows && list < 2 * n + 2; list++) {
            const range_t own =
                share((table[list + 1] - table[list]) / 2, stage->row_parts, part);
            if (own.count)
                kernel(input_row(stage, step, n, step->rows.first + row),
                       table + table[list] + 2 * own.first, output_row(stage, step, row),
                       own.count, stage->inputs[n].pixel_bytes, list % 2 == 0);
        }
    }
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        return [cls(*site.layouts(), site.layers[0])]

    @cached_property
    def _moves(self) -> list[list[Move]]:
        """For each input: its moves of words, then those of bytes."""
        counts = [layout.shape.channels for layout in self.inputs]
        owners = np.repeat(range(len(counts)), counts)[self.layer.picks].tolist()
        channels = np.concatenate(list(map(np.arange, counts)))[self.layer.picks].tolist()
        lists: list[list[Move]] = [[] for _ in range(2 * len(counts))]
        for first in range(0, len(owners), WORD):
            word = range(first, min(first + WORD, len(owners)))
            if len({(owners[byte], channels[byte] - byte) for byte in word}) == 1:
                lists[2 * owners[first]].append((channels[first], first))
            else:
                for byte in word:
                    lists[2 * owners[byte] + 1].append((channels[byte], byte))
        return lists

    def row_parts(self, band_rows: int) -> int:
        return self.even_parts(band_rows, max(map(len, self._moves)))

    def weights(self) -> bytes:
        starts = len(self._moves) + 1 + 2 * np.cumsum([0, *map(len, self._moves)])
        moves = [byte for moves in self._moves for move in moves for byte in move]
        return np.array([*starts, *moves], "<u4").tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        move = 8 + 4 * self.output.shape.width
        item = sum(40 + ceil_div(len(moves), parts) * move for moves in self._moves if moves)
        return [item] * len(input_rows) * parts

    def assembly(self, name: str) -> str:
        code = Routine(name, "(input, moves, output, count, pixel bytes, of words): copies.")
        source, moves, output, count, step, of_words = code.registers(
            "input", "moves", "output", "count", "step", "of_words"
        )
        origin, target, value, scratch = code.registers("origin", "target", "value", "scratch")
        code.emit("beqz", of_words, code.local("bytes"))
        for load, store, after in (("lw", "sw", "bytes"), ("lbu", "sb", "done")):
            with code.loop(1, count):
                code.load_next("lw", origin, moves)
                code.load_next("lw", target, moves)
                code.emit("add", origin, origin, source)
                code.emit("add", target, target, output)
                with code.repeat(self.output.shape.width, scratch):
                    code.emit(load, value, f"0({origin})")
                    code.emit("add", origin, origin, step)
                    code.store_next(store, value, target, self.output.pixel_bytes, scratch)
            code.emit("j", code.local("done"))
            code.label(after)
        return code.text()


@dataclass(frozen=True)
class TwoPicksKernel(ChannelsKernel):
    OPERATORS, IS_SPECIAL = (Channels, Channels), True

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        first, second = site.layers
        return [cls(*site.layouts(), Channels(second.name, first.picks[second.picks]))]
