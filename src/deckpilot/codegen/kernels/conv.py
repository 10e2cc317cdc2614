"""Any convolution: one output row of four channels, in blocks of up to five pixels.

The input is read where it lies, with no im2col. A block of 5 x 4 sums takes 20 dot products for
9 loads, which fills the register file. Products with padding are never computed: the caller
leaves out the window's rows that lie outside, and blocks at a row's ends get their own loops.

A depthwise convolution runs the same way, with diagonal weights on its own word of each pixel.
Where L2 is short it is compact: only the diagonal is stored, and shifted into place when loaded.
With other groups, four channels read just the words of each pixel that any of them needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.kernels.assembler import IMMEDIATE_MAX, Routine
from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.kernels.requant import Requantiser
from deckpilot.codegen.layout import GROUP, WORD, ceil_div, pad_axis, round_up
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import Integers

BLOCK_PIXELS = 5
_SLOTS = ("BLOCK_INPUT", "TAPS", "BLOCK_OUTPUT", "TAP_ROWS", "REQUANT", "EXCESS", "BLOCKS_LEFT")


class Span(NamedTuple):
    """Adjacent window columns in which the same pixels of a block see real input."""

    column: int
    words: int
    pixels: tuple[int, ...]


class PixelBlock(NamedTuple):
    pixels: int
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class ConvKernel(Kernel):
    layer: Conv[Requant] | Head  # a head's sums are stored whole
    is_compact: bool = False

    OPERATORS, TILE, NAME, READS_IMAGE = (Conv,), (GROUP, 1, BLOCK_PIXELS), "conv", True
    ITEM = """
typedef void conv_fn(const uint8_t *input, const uint8_t *taps, uint8_t *output, int tap_rows,
                     const uint8_t *requantisation, uint32_t has_excess);

/* One output row of one group of channels, whose weights follow their requantisation. */
INLINE void conv_item(const stage_t *stage, const step_t *step, int row, int group,
                      conv_fn *kernel, int requantisation_bytes, int tap_row_bytes,
                      bool is_depthwise, bool is_grouped, int dilation) {
    const tensor_t *source = &stage->inputs[0];
    const range_t window = under(&source->down, (range_t){step->rows.first + row, 1});
    const range_t rows = source->is_image ? window : clipped(window, source->rows);
    const int skipped = pieces(rows.first - window.first, dilation);
    const int taps = pieces(rows.first + rows.count - window.first, dilation) - skipped;
    const uint8_t *input = input_row(stage, step, 0, window.first + skipped * dilation);
    const uint8_t *requantisation = step->weights + group * stage->weights.group_bytes;
    uint32_t has_excess = 0;
    for (int tap = 0; source->is_wide && tap < taps; tap++)
        has_excess |= ((const uint32_t *)(input + (tap * dilation + 1) * source->row_bytes))[-1];
    if (is_grouped) /* the requantisation ends in the first channel that the group reads */
        input += ((const int32_t *)(requantisation + requantisation_bytes))[-1];
    group += step->groups.first;
    kernel(input + (is_depthwise ? group * GROUP : 0),
           requantisation + requantisation_bytes + skipped * tap_row_bytes,
           output_row(stage, step, row) +
               group * (stage->output.pixel_bytes / stage->weights.groups),
           taps, requantisation, has_excess);
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        [layer] = site.layers
        # The image's pixels are not whole words, and a kernel needs a tap in every row.
        is_sparse = layer.window.dilation[0] > site.inputs[0].shape.height
        if isinstance(layer, Conv) and (site.reads_image or is_sparse):
            layer = layer.spelled_out(site.inputs[0])
        kernel = cls(*site.layouts(layer.window), layer)
        may_shrink = kernel.is_depthwise and not kernel.has_equal_taps
        return [replace(kernel, is_compact=may_shrink and site.is_short_of_room)]

    @property
    def reaches(self) -> tuple[Reach, ...]:
        return (Reach.of(self.layer.window, 0),)

    @property
    def across(self) -> Reach:
        return Reach.of(self.layer.window, 1)

    @property
    def fill(self) -> tuple[int, ...]:
        return self.layer.fill if isinstance(self.layer, Conv) and any(self.layer.fill) else ()

    @property
    def arguments(self) -> dict[str, object]:
        sizes = {"requantisation_bytes": self.requant_bytes, "tap_row_bytes": self.tap_row_bytes}
        kinds = {"is_depthwise": self.is_depthwise, "is_grouped": self.is_grouped}
        return sizes | kinds | {"dilation": self.layer.window.dilation[0]}

    def row_parts(self, band_rows: int) -> int:
        return 0

    @property
    def groups(self) -> int:
        return ceil_div(self.output.shape.channels, GROUP)

    @property
    def is_depthwise(self) -> bool:
        return isinstance(self.layer, Conv) and self.layer.depthwise

    @property
    def is_grouped(self) -> bool:
        return not self.is_depthwise and self.layer.weights.shape[1] < self.input.shape.channels

    @cached_property
    def _reads(self) -> tuple[Integers, Integers, int]:
        """The first input channel of each output and of each group, and how many a group reads."""
        outputs, inputs = self.layer.weights.shape[:2]
        own = np.arange(outputs) // (outputs * inputs // self.input.shape.channels) * inputs
        firsts = own[::GROUP] // WORD * WORD
        count = round_up(int((own + inputs - firsts.repeat(GROUP)[:outputs]).max()), WORD)
        return own, np.minimum(firsts, self.input.pixel_bytes - count), count

    @cached_property
    def has_equal_taps(self) -> bool:
        """As in average pooling. One tap is then stored, however large the window is."""
        weights = self.layer.weights
        return self.is_depthwise and bool((weights == weights[..., :1, :1]).all())

    @cached_property
    def requantiser(self) -> Requantiser | None:
        return Requantiser(self.layer, self.input.bounds) if isinstance(self.layer, Conv) else None

    @property
    def requant_bytes(self) -> int:
        table = GROUP * self.requantiser.table[0].nbytes if self.requantiser else 0
        return table + WORD * self.is_grouped

    @property
    def column_bytes(self) -> int:
        """What one output reads of one input pixel."""
        if self.is_grouped:
            return self._reads[2]
        return WORD if self.is_depthwise else self.input.pixel_bytes

    @property
    def taps_per_byte(self) -> int:
        """The bytes of weights that pass for each byte of input."""
        return 0 if self.has_equal_taps else 1 if self.is_compact else GROUP

    @property
    def tap_row_bytes(self) -> int:
        """From one window row's weights to the next, within a group."""
        return round_up(self.layer.window.size[1] * self.column_bytes, WORD) * self.taps_per_byte

    def weights(self) -> bytes:
        """For each group: its requantisation, then its weights, interleaved word by word."""
        parts = [self._taps()]
        if self.is_grouped:
            parts.insert(0, self._reads[1].astype("<i4")[:, None].view(np.int8))
        if self.requantiser:
            parts.insert(0, self._grouped(self.requantiser.table.view(np.int8)))
        return np.hstack(parts).tobytes()

    def _taps(self) -> NDArray[np.int8]:
        taps = self.layer.weights.transpose(0, 2, 3, 1)
        if self.is_compact:
            by_channel = self._grouped(taps).reshape(self.groups, GROUP, -1)
            return by_channel.swapaxes(1, 2).reshape(self.groups, -1)
        if self.is_depthwise:
            taps = taps[:, :1, :1] if self.has_equal_taps else taps
            taps = taps * np.eye(GROUP, dtype=np.int8)[np.arange(len(taps)) % GROUP, None, None]
        if self.is_grouped:
            own, firsts, count = self._reads
            shifts = own - firsts.repeat(GROUP)[: len(own)]
            taps = np.stack([*map(np.roll, pad_axis(taps, 3, count), shifts, [2] * len(own))])
        rows = pad_axis(taps, 3, self.column_bytes).reshape(*taps.shape[:2], -1)
        rows = self._grouped(pad_axis(rows, 2, round_up(rows.shape[2], WORD)))
        return rows.reshape(self.groups, GROUP, -1, WORD).swapaxes(1, 2).reshape(self.groups, -1)

    def _grouped(self, channels: NDArray[np.int8]) -> NDArray[np.int8]:
        return pad_axis(channels, 0, self.groups * GROUP).reshape(self.groups, -1)

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        (fixed, per_row), gap = self._cycle_terms, self.layer.window.dilation[0]
        return [fixed + ceil_div(rows, gap) * per_row for rows in input_rows for _ in range(groups)]

    @cached_property
    def _cycle_terms(self) -> tuple[int, int]:
        per_output = 2 + (self.requantiser.instructions if self.requantiser else 0)
        fixed = 60 + sum(32 + per_output * GROUP * block.pixels for block in self.blocks)
        spans = [span for block in self.blocks for span in block.spans]
        return fixed, sum(4 + s.words * (GROUP + (GROUP + 1) * len(s.pixels)) for s in spans)

    @property
    def pixel_step(self) -> int:
        return self.layer.window.stride[1] * self.input.pixel_bytes

    @property
    def tap_step(self) -> int:
        return self.layer.window.dilation[1] * self.input.pixel_bytes

    @property
    def skipped_columns(self) -> int:
        """The left padding that is not stored."""
        return self.layer.window.padding.left - self.input.left_border // self.input.pixel_bytes

    @cached_property
    def blocks(self) -> list[PixelBlock]:
        reach = IMMEDIATE_MAX - GROUP * WORD  # a block's pixels are addressed from one pointer
        most = min(BLOCK_PIXELS, 1 + reach // max(self.pixel_step, self.output.pixel_bytes))
        most = 1 if self.column_bytes == WORD and self.tap_step > IMMEDIATE_MAX else most
        columns = np.arange(self.output.shape.width)
        return [
            self._block(int(part[0]), len(part))
            for part in np.array_split(columns, ceil_div(len(columns), most))
        ]

    def _block(self, first: int, pixels: int) -> PixelBlock:
        window, layout = self.layer.window, self.input
        borders = (layout.left_border + layout.right_border) // layout.pixel_bytes
        stored = range(layout.shape.width + borders)

        def seeing(column: int) -> tuple[int, ...]:
            start = first * window.stride[1] + column * window.dilation[1] - self.skipped_columns
            return tuple(p for p in range(pixels) if start + p * window.stride[1] in stored)

        spans = []
        # One loop runs on from column to column, if its pointer can do so in equal steps.
        runs_on = self.column_bytes == WORD or self.column_bytes == self.tap_step
        for (active, _), run in groupby(
            range(window.size[1]), lambda n: (seeing(n), runs_on or n + 2)
        ):
            columns = list(run)
            if active:
                words = ceil_div(len(columns) * self.column_bytes, WORD)
                spans.append(Span(columns[0], words, active))
        return PixelBlock(pixels, tuple(spans))

    def assembly(self, name: str) -> str:
        return _ConvWriter(self, name).text()


class _ConvWriter:
    def __init__(self, kernel: ConvKernel, name: str) -> None:
        self.kernel = kernel
        purpose = (
            "(input, taps, output, tap rows, requantisation, has excess): a row of four channels."
        )
        self.code = code = Routine(name, purpose, _SLOTS)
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
        arguments = (self.input, self.taps, *self.pixel, *self.weight[: 1 + kernel.input.is_wide])
        for register, slot in zip(arguments, _SLOTS, strict=False):
            code.emit("sw", register, code.slot(slot))
        code.emit("jal", self.pixel[0], code.local(f"clear_{len(self.sums)}"))
        for index, (block, run) in enumerate(groupby(kernel.blocks)):
            self.repeat_block(block, len(list(run)), f"blocks_{index}")
        for pixels in sorted({block.pixels for block in kernel.blocks}):
            with code.subroutine():
                self.finish_block(pixels)
        return code.text()

    def repeat_block(self, block: PixelBlock, count: int, label: str) -> None:
        code, scratch = self.code, self.pixel[1]
        code.comment(f"{count} x a block of {block.pixels} pixels")
        if count > 1:
            code.load_constant(scratch, count)
            code.label(label)
            code.emit("sw", scratch, code.slot("BLOCKS_LEFT"))
        self.accumulate(block)
        if self.kernel.input.is_wide:
            code.emit("lw", scratch, code.slot("EXCESS"))
            code.emit("beqz", scratch, code.local(f"{label}_summed"))
            self.accumulate(block, self.kernel.input.plane_bytes)
            code.label(f"{label}_summed")
        code.emit("jal", self.pixel[0], code.local(f"finish_{block.pixels}"))
        if count > 1:
            code.emit("lw", scratch, code.slot("BLOCKS_LEFT"))
            code.emit("addi", scratch, scratch, -1)
            code.emit("bnez", scratch, code.local(label))

    def accumulate(self, block: PixelBlock, plane: int = 0) -> None:
        code, kernel, (scratch, rows) = self.code, self.kernel, self.pixel
        code.emit("lw", rows, code.slot("TAP_ROWS"))
        code.emit("lw", self.input, code.slot("BLOCK_INPUT"))
        code.emit("lw", self.taps, code.slot("TAPS"))
        code.add_constant(self.input, plane, scratch)
        input_step = kernel.tap_step if kernel.column_bytes == WORD else WORD
        taps_per_byte = kernel.taps_per_byte
        input_at = taps_at = 0
        with code.loop(1, rows):
            for span in block.spans:
                first_pixel = span.column * kernel.tap_step + span.pixels[0] * kernel.pixel_step
                first_tap = span.column * kernel.column_bytes * taps_per_byte
                code.add_constant(self.input, first_pixel - input_at, scratch)
                code.add_constant(self.taps, first_tap - taps_at, scratch)
                with code.repeat(span.words, scratch):
                    self.multiply_word(span.pixels, input_step)
                input_at = first_pixel + span.words * input_step
                taps_at = first_tap + span.words * WORD * taps_per_byte
            row_step = kernel.layer.window.dilation[0] * kernel.input.row_bytes
            code.add_constant(self.input, row_step - input_at, scratch)
            code.add_constant(self.taps, kernel.tap_row_bytes - taps_at, scratch)

    def multiply_word(self, pixels: tuple[int, ...], step: int) -> None:
        """Four input channels of each pixel. No load is followed directly by its use."""
        code = self.code
        order = pixels[::-1]  # the first pixel comes last, since its load moves the pointer

        def load(turn: int) -> None:
            offset = (order[turn] - pixels[0]) * self.kernel.pixel_step
            if offset:
                code.emit("lw", self.pixel[turn % 2], f"{offset}({self.input})")
            else:
                # A step too long for one instruction comes with a block of one pixel.
                code.load_next("lw", self.pixel[turn % 2], self.input, step, self.pixel[1])

        load(0)
        for channel, weight in enumerate(self.weight):
            if self.kernel.has_equal_taps:
                code.emit("lw", weight, f"{channel * WORD}({self.taps})")
            elif self.kernel.is_compact:
                code.load_next("lbu", weight, self.taps, 1)
            else:
                code.load_next("lw", weight, self.taps)
        if self.kernel.is_compact:
            for channel in range(1, GROUP):
                code.emit("slli", self.weight[channel], self.weight[channel], 8 * channel)
        for turn, pixel in enumerate(order):
            if turn + 1 < len(order):
                load(turn + 1)
            for total, weight in zip(self.sums[pixel], self.weight, strict=True):
                code.emit(self.kernel.input.dot_product, total, self.pixel[turn % 2], weight)

    def finish_block(self, pixels: int) -> None:
        """Requantise, store, step to the next block and clear the sums. Returns to `pixel_a`."""
        code, kernel, sums = self.code, self.kernel, self.sums[:pixels]
        free = [*self.weight, self.pixel[1], self.taps, self.input]
        output, table, *spare = free
        code.label(f"finish_{pixels}")
        code.emit("lw", table, code.slot("REQUANT"))
        code.emit("lw", output, code.slot("BLOCK_OUTPUT"))
        store, size = ("sb", 1) if kernel.requantiser else ("sw", WORD)
        for channel, totals in enumerate(zip(*sums, strict=True)):
            if kernel.requantiser:
                kernel.requantiser.emit(code, totals, table, spare)
            for pixel, total in enumerate(totals):
                offset = pixel * kernel.output.pixel_bytes + channel * size
                code.emit(store, total, f"{offset}({output})")
        code.emit("lw", self.input, code.slot("BLOCK_INPUT"))
        code.add_constant(output, pixels * kernel.output.pixel_bytes, table)
        code.add_constant(self.input, pixels * kernel.pixel_step, table)
        code.emit("sw", output, code.slot("BLOCK_OUTPUT"))
        code.emit("sw", self.input, code.slot("BLOCK_INPUT"))
        code.label(f"clear_{pixels}")
        for total in chain(*sums):
            code.emit("li", total, 0)
        code.emit("jr", self.pixel[0])
