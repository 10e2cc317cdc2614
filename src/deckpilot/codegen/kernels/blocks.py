"""What the dense convolutions share: blocks of up to five pixels by four channels.

A block's 20 sums, its five pixels and two weights fill the register file. A tap takes 20 dot
products for 9 loads, or for 5 where it sees the pixels of the tap before, one further on.

A group's weights begin with its requantisation: each channel's words, then any offsets.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.kernels.assembler import IMMEDIATE_MAX, Routine, Walk
from deckpilot.codegen.kernels.requant import Requantiser, store_packed
from deckpilot.codegen.layout import GROUP, WORD, Layout, ceil_div, pad_axis

BLOCK_PIXELS = 5
Tap = dict[int, int]  # for each pixel of the block that sees real input there, its offset


class Products(NamedTuple):
    """Those of one word of input channels."""

    taps: tuple[Tap, ...]
    step: int  # to the next word

    @property
    def loads(self) -> list[list[int]]:
        """The offsets that each tap has to fetch. The middle comes last, to reach the others."""
        loads, held = [], set[int]()
        for tap in self.taps:
            new = [offset for offset in tap.values() if offset not in held]
            middle = new[len(new) // 2 : len(new) // 2 + 1]
            loads.append([offset for offset in new if offset not in middle] + middle)
            held = set(tap.values()) or held
        return loads

    @property
    def cycles(self) -> int:
        dots = GROUP * sum(map(len, self.taps))
        return dots + GROUP * sum(map(bool, self.taps)) + sum(map(len, self.loads))


def most_pixels(pixel_step: int) -> int:
    """In a block, so that one pointer reaches them all."""
    return min(BLOCK_PIXELS, 1 + 2 * (IMMEDIATE_MAX - WORD) // pixel_step)


def grouped(channels: NDArray[np.int8]) -> NDArray[np.int8]:
    """A row for each group."""
    groups = ceil_div(len(channels), GROUP)
    return pad_axis(channels, 0, groups * GROUP).reshape(groups, -1)


def interleaved(taps: NDArray[np.int8]) -> NDArray[np.int8]:
    """A row for each group, in which the channels take turns word by word."""
    rows = grouped(taps)
    return rows.reshape(len(rows), GROUP, -1, WORD).swapaxes(1, 2).reshape(len(rows), -1)


def group_tables(requantiser: Requantiser | None) -> list[NDArray[np.int8]]:
    if not requantiser:
        return []
    parts = np.split(requantiser.table.view(np.int8), [WORD * requantiser.has_offset], axis=1)
    return [grouped(part) for part in parts[::-1] if part.size]


def finishing_cycles(requantiser: Requantiser | None, pixels: int) -> int:
    if not requantiser:
        return GROUP * pixels
    return GROUP * (requantiser.way + pixels * requantiser.instructions) + 3 * pixels


class BlockWriter:
    """Without a requantiser, the sums are stored whole."""

    def __init__(
        self,
        code: Routine,
        layouts: tuple[Layout, Layout],
        requantiser: Requantiser | None,
        pixels: int,
    ) -> None:
        self.code, (self.source, self.target), self.requantiser = code, layouts, requantiser
        self.input, self.taps = code.registers("input", "taps")
        self.pixel = code.registers(*(f"pixel{p}" for p in range(BLOCK_PIXELS)))
        self.weight = code.registers("weight_a", "weight_b")
        self.sums = [code.registers(*(f"sum{p}_{c}" for c in range(GROUP))) for p in range(pixels)]

    def walk(self, products: Products) -> Walk:
        return Walk(self.code, self.input, list(chain(*products.loads)), products.step)

    def multiply(self, products: Products, *, adds: bool = True, moves: bool = True) -> None:
        """No load is followed directly by its use. Unless it `moves`, all taps are the same."""
        code, walk, held = self.code, self.walk(products), dict[int, str]()
        used = [n for n, tap in enumerate(products.taps) if tap]
        words = [n * GROUP + channel for n in used for channel in range(GROUP)]
        ends = [*words[1:], words[0] + GROUP * len(products.taps)]

        def load_weight(turn: int) -> None:
            if moves:
                step = WORD * (ends[turn] - words[turn])
                code.load_next("lw", self.weight[turn % 2], self.taps, step)
            else:
                code.emit("lw", self.weight[turn % 2], f"{WORD * (turn % GROUP)}({self.taps})")

        load_weight(0)
        for turn, word in enumerate(words):
            tap, channel = products.taps[word // GROUP], word % GROUP
            if not channel:
                held = {offset: held[offset] for offset in tap.values() if offset in held}
                for offset in products.loads[word // GROUP]:
                    held[offset] = next(r for r in self.pixel if r not in held.values())
                    walk.access("lw", held[offset])
            if turn + 1 < len(words):
                load_weight(turn + 1)
            for pixel, offset in tap.items():
                dot = self.source.dot_product(adds=adds)
                code.emit(dot, self.sums[pixel][channel], held[offset], self.weight[turn % 2])

    def begin(self, pixels: int) -> None:
        """Clears the sums, or sets them to the offsets, which `taps` points to and then passes."""
        if not (self.requantiser and self.requantiser.has_offset):
            for total in chain(*self.sums[:pixels]):
                self.code.emit("li", total, 0)
            return
        for total in self.sums[0]:
            self.code.load_next("lw", total, self.taps)
        for totals in self.sums[1:pixels]:
            for total, first in zip(totals, self.sums[0], strict=True):
                self.code.emit("mv", total, first)

    def finish(self, pixels: int, output_slot: str) -> None:
        """Requantises by the words that `taps` points to and then passes, and stores.

        It leaves `weight_b` alone.
        """
        code, requantiser, sums = self.code, self.requantiser, self.sums[:pixels]
        if requantiser:
            words = self.pixel[: requantiser.way - requantiser.has_offset]
            for channel in zip(*sums, strict=True):
                for register in words:
                    code.load_next("lw", register, self.taps)
                requantiser.emit(
                    code,
                    [(total, words) for total in channel],
                    self.weight[0],
                    began_at_offset=True,
                )
        output = self.weight[0]
        code.emit("lw", output, code.slot(output_slot))
        for totals in sums:
            if requantiser:
                store_packed(code, totals, output, self.target.pixel_bytes)
                continue
            for total in totals[:-1]:
                code.store_next("sw", total, output)
            code.store_next("sw", totals[-1], output, self.target.pixel_bytes - WORD * (GROUP - 1))
        code.emit("sw", output, code.slot(output_slot))
