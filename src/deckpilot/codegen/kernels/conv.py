"""Any convolution: one output row of four channels, in blocks of up to five pixels.

The input is read where it lies, with no im2col. A block of 5 x 4 sums takes 20 dot products for
9 loads, which fills the register file. Products with padding are never computed: the caller
leaves out the window's rows that lie outside, and blocks at a row's ends get their own loops.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from deckpilot.codegen.kernels.assembler import IMMEDIATE_MAX, Function
from deckpilot.codegen.layout import GROUP, WORD, Layout, ceil_div, pad_axis, round_up
from deckpilot.graph.ir import Conv, Head

BLOCK_PIXELS = 5
_SLOTS = ("BLOCK_INPUT", "TAPS", "BLOCK_OUTPUT", "TAP_ROWS", "REQUANT", "BLOCKS_LEFT")


class Span(NamedTuple):
    """Adjacent window columns in which the same pixels of a block see real input."""

    column: int
    words: int
    pixels: tuple[int, ...]


class Block(NamedTuple):
    pixels: int
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class ConvKernel:
    layer: Conv | Head  # a head's sums are stored whole
    input: Layout
    output: Layout

    @property
    def groups(self) -> int:
        return ceil_div(self.output.shape.channels, GROUP)

    @property
    def tap_row_bytes(self) -> int:
        """The weights of one window row, for one group."""
        return round_up(self.layer.window.size[1] * self.input.pixel_bytes, WORD) * GROUP

    def weights(self) -> bytes:
        """For each group: (k, b) of its channels, then their weights, interleaved word by word."""
        channels, rows = self.groups * GROUP, self.layer.window.size[0]
        taps = pad_axis(self.layer.weights.transpose(0, 2, 3, 1), 3, self.input.pixel_bytes)
        taps = pad_axis(taps.reshape(len(taps), rows, -1), 2, self.tap_row_bytes // GROUP)
        taps = pad_axis(taps, 0, channels).reshape(self.groups, GROUP, -1, WORD).swapaxes(1, 2)
        requant = np.zeros((channels, 2), "<i4")
        if isinstance(self.layer, Conv):
            requant[: len(self.layer.weights)].T[:] = self.layer.requant.k, self.layer.requant.b
        parts = requant.view(np.int8), taps
        return np.hstack([part.reshape(self.groups, -1) for part in parts]).tobytes()

    def cycles(self, tap_rows: int) -> int:
        """An estimate for one call."""
        fixed, per_row = self._cycle_terms
        return fixed + tap_rows * per_row

    @cached_property
    def _cycle_terms(self) -> tuple[int, int]:
        fixed = 60 + sum(32 + 5 * GROUP * block.pixels for block in self.blocks)
        spans = [span for block in self.blocks for span in block.spans]
        return fixed, sum(4 + s.words * (GROUP + (GROUP + 1) * len(s.pixels)) for s in spans)

    @property
    def pixel_step(self) -> int:
        return self.layer.window.stride[1] * self.input.pixel_bytes

    @property
    def skipped_columns(self) -> int:
        """The left padding that is not stored."""
        return self.layer.window.padding.left - self.input.left_border // self.input.pixel_bytes

    @cached_property
    def blocks(self) -> list[Block]:
        reach = IMMEDIATE_MAX - GROUP * WORD  # a block's pixels are addressed from one pointer
        most = min(BLOCK_PIXELS, 1 + reach // max(self.pixel_step, self.output.pixel_bytes))
        columns = np.arange(self.output.shape.width)
        return [
            self._block(int(part[0]), len(part))
            for part in np.array_split(columns, ceil_div(len(columns), most))
        ]

    def _block(self, first: int, pixels: int) -> Block:
        window, layout = self.layer.window, self.input
        borders = (layout.left_border + layout.right_border) // layout.pixel_bytes
        stored = range(layout.shape.width + borders)

        def seeing(column: int) -> tuple[int, ...]:
            start = first * window.stride[1] + column - self.skipped_columns
            return tuple(p for p in range(pixels) if start + p * window.stride[1] in stored)

        spans = []
        for active, run in groupby(range(window.size[1]), seeing):
            columns = list(run)
            if active:
                words = ceil_div(len(columns) * layout.pixel_bytes, WORD)
                spans.append(Span(columns[0], words, active))
        return Block(pixels, tuple(spans))

    def assembly(self, name: str) -> str:
        return _Writer(self, name).text()


class _Writer:
    def __init__(self, kernel: ConvKernel, name: str) -> None:
        self.kernel = kernel
        purpose = "(input, taps, output, tap rows, requantisation): a row of four channels."
        self.code = code = Function(name, purpose, _SLOTS)
        self.input, self.taps = code.registers("input", "taps")
        self.pixel = code.registers("pixel_a", "pixel_b")
        self.weight = code.registers(*(f"weight{c}" for c in range(GROUP)))
        self.sums = [
            code.registers(*(f"sum{p}_{c}" for c in range(GROUP)))
            for p in range(max(block.pixels for block in kernel.blocks))
        ]

    def text(self) -> str:
        code, kernel = self.code, self.kernel
        skipped = kernel.skipped_columns * kernel.input.pixel_bytes
        code.add_constant(self.input, -skipped, self.weight[-1])
        arguments = (self.input, self.taps, *self.pixel, self.weight[0])
        for register, slot in zip(arguments, _SLOTS, strict=False):
            code.emit("sw", register, code.slot(slot))
        code.emit("jal", self.pixel[0], code.local(f"clear_{len(self.sums)}"))
        for index, (block, run) in enumerate(groupby(kernel.blocks)):
            self.repeat_block(block, len(list(run)), f"blocks_{index}")
        for pixels in sorted({block.pixels for block in kernel.blocks}):
            with code.subroutine():
                self.finish_block(pixels)
        return code.text()

    def repeat_block(self, block: Block, count: int, label: str) -> None:
        code, scratch = self.code, self.pixel[1]
        code.comment(f"{count} x a block of {block.pixels} pixels")
        if count > 1:
            code.load_constant(scratch, count)
            code.label(label)
            code.emit("sw", scratch, code.slot("BLOCKS_LEFT"))
        code.emit("lw", scratch, code.slot("TAP_ROWS"))
        code.emit("lw", self.input, code.slot("BLOCK_INPUT"))
        code.emit("lw", self.taps, code.slot("TAPS"))
        self.accumulate(block, rows=scratch)
        code.emit("jal", self.pixel[0], code.local(f"finish_{block.pixels}"))
        if count > 1:
            code.emit("lw", scratch, code.slot("BLOCKS_LEFT"))
            code.emit("addi", scratch, scratch, -1)
            code.emit("bnez", scratch, code.local(label))

    def accumulate(self, block: Block, rows: str) -> None:
        code, kernel, scratch = self.code, self.kernel, self.pixel[0]
        input_at = taps_at = 0
        with code.loop(1, rows):
            for span in block.spans:
                offset = span.column * kernel.input.pixel_bytes
                first_pixel = offset + span.pixels[0] * kernel.pixel_step
                code.add_constant(self.input, first_pixel - input_at, scratch)
                code.add_constant(self.taps, offset * GROUP - taps_at, scratch)
                with code.repeat(span.words, scratch):
                    self.multiply_word(span.pixels)
                input_at = first_pixel + span.words * WORD
                taps_at = (offset + span.words * WORD) * GROUP
            code.add_constant(self.input, kernel.input.row_bytes - input_at, scratch)
            code.add_constant(self.taps, kernel.tap_row_bytes - taps_at, scratch)

    def multiply_word(self, pixels: tuple[int, ...]) -> None:
        """Four input channels of each pixel. No load is followed directly by its use."""
        code = self.code
        order = pixels[::-1]  # the first pixel comes last, since its load moves the pointer

        def load(turn: int) -> None:
            offset = (order[turn] - pixels[0]) * self.kernel.pixel_step
            if offset:
                code.emit("lw", self.pixel[turn % 2], f"{offset}({self.input})")
            else:
                code.emit("p_lw_next", self.pixel[turn % 2], self.input)

        load(0)
        for weight in self.weight:
            code.emit("p_lw_next", weight, self.taps)
        for turn, pixel in enumerate(order):
            if turn + 1 < len(order):
                load(turn + 1)
            for total, weight in zip(self.sums[pixel], self.weight, strict=True):
                code.emit("pv_sdotusp_b", total, self.pixel[turn % 2], weight)

    def finish_block(self, pixels: int) -> None:
        """Requantise, store, step to the next block and clear the sums. Returns to `pixel_a`."""
        code, kernel, sums = self.code, self.kernel, self.sums[:pixels]
        k, b, output, requant = self.weight
        code.label(f"finish_{pixels}")
        code.emit("lw", requant, code.slot("REQUANT"))
        code.emit("lw", output, code.slot("BLOCK_OUTPUT"))
        code.emit("lw", self.input, code.slot("BLOCK_INPUT"))
        for channel, totals in enumerate(zip(*sums, strict=True)):
            if isinstance(kernel.layer, Head):
                for pixel, total in enumerate(totals):
                    offset = pixel * kernel.output.pixel_bytes + channel * WORD
                    code.emit("sw", total, f"{offset}({output})")
                continue
            code.emit("p_lw_next", k, requant)
            code.emit("p_lw_next", b, requant)
            for total in totals:
                code.emit("mul", total, total, k)
            for pixel, total in enumerate(totals):
                code.emit("p_addn", total, total, b, kernel.layer.requant.shift)
                code.emit("p_clip_u8", total, total)
                code.emit("sb", total, f"{pixel * kernel.output.pixel_bytes + channel}({output})")
        code.add_constant(output, pixels * kernel.output.pixel_bytes, k)
        code.add_constant(self.input, pixels * kernel.pixel_step, k)
        code.emit("sw", output, code.slot("BLOCK_OUTPUT"))
        code.emit("sw", self.input, code.slot("BLOCK_INPUT"))
        code.label(f"clear_{pixels}")
        for total in chain(*sums):
            code.emit("li", total, 0)
        code.emit("jr", self.pixel[0])
