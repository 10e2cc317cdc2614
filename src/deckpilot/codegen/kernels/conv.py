"""Any convolution: one output row of four channels, block by block.

The input is read where it lies, with no im2col. Products with padding are never computed: the
caller leaves out the window's rows that lie outside, and blocks at a row's ends get their own
loops.

With groups, four channels read just the words of each pixel that any of them needs. So a depthwise
layer that its own kernel does not take has diagonal weights on one word.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.kernels import blocks
from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.codegen.kernels.blocks import BLOCK_PIXELS, BlockWriter, Products, Tap
from deckpilot.codegen.kernels.channels import ChannelsKernel
from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.kernels.requant import Requantiser
from deckpilot.codegen.layout import GROUP, WORD, Layout, ceil_div, pad_axis, round_up
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import BYTES, Integers, Tensor

_SLOTS = ("BLOCK_INPUT", "TAPS", "BLOCK_OUTPUT", "TAP_ROWS", "REQUANT", "EXCESS", "BLOCKS_LEFT")
_MOST_TAPS_AT_ONCE = 5  # more would not stay in the instruction cache


class Span(NamedTuple):
    """One inner loop over a row of the window."""

    products: Products
    words: int
    first_tap: int  # in bytes


class PixelBlock(NamedTuple):
    pixels: int
    spans: tuple[Span, ...]


@dataclass(frozen=True)
class ConvKernel(Kernel):
    layer: Conv[Requant] | Head  # a head's sums are stored whole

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
    if (is_grouped) /* a word after the requantisation gives the first channel that it reads */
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
        source = site.inputs[0]
        is_grouped = isinstance(layer, Conv) and not layer.depthwise and layer.groups(source) > 1
        if not is_grouped or source.bounds not in BYTES:
            return [cls(*site.layouts(layer.window), layer)]
        ways = (cls._filled_up(layer, source, *steps) for steps in product((1, WORD), repeat=2))
        return min(ways, key=_row_cycles)

    @classmethod
    def _filled_up(
        cls, layer: Conv[Requant], source: Tensor, input_step: int, output_step: int
    ) -> list[Kernel]:
        """With each group's channels filled up to a multiple, by a copy before or after."""
        groups, kernels = layer.groups(source), list[Kernel]()

        def filled(count: int, step: int) -> Integers:
            own = np.arange(round_up(count, step)).clip(max=count - 1)
            return np.ravel(np.arange(groups)[:, None] * count + own)

        def copied(tensor: Tensor, picks: Integers) -> Tensor:
            result = (copy := Channels(layer.name, picks)).output(tensor)
            if result.shape != tensor.shape:
                kernels.append(
                    ChannelsKernel((Layout.of_tensor(tensor),), Layout.of_tensor(result), copy)
                )
            return result

        source = copied(source, filled(layer.weights.shape[1], input_step))
        outputs, old = filled(len(layer.weights) // groups, output_step), layer.requant
        weights = pad_axis(layer.weights[outputs], 1, source.shape.channels // groups)
        requant = Requant(old.k[outputs], old.b[outputs], old.shift, old.bounds)
        result = (conv := Conv(layer.name, weights, layer.window, requant)).output(source)
        kernels.append(cls((Layout.of_tensor(source),), Layout.of_tensor(result), conv))
        copied(result, np.unique(outputs, return_index=True)[1])
        return kernels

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
    def shares_pixels(self) -> bool:
        """Whether the inner loop takes a word of every tap in a row, and not tap after tap."""
        are_words = self.input.pixel_bytes % WORD == 0 and not self.has_equal_taps
        return are_words and 1 < self.layer.window.size[1] <= _MOST_TAPS_AT_ONCE

    @property
    def tap_order(self) -> list[int]:
        """Taps that see the same pixels follow each other."""
        window = self.layer.window
        gap, stride = window.dilation[1], window.stride[1]
        return sorted(range(window.size[1]), key=lambda tap: tap * gap % stride)

    @property
    def tap_row_bytes(self) -> int:
        """From one window row's weights to the next, within a group."""
        run = round_up(self.layer.window.size[1] * self.column_bytes, WORD)
        return 0 if self.has_equal_taps else GROUP * run

    def weights(self) -> bytes:
        """For each group: its requantisation, then its weights in the order of their use."""
        firsts = [self._reads[1].astype("<i4")[:, None].view(np.int8)] if self.is_grouped else []
        parts = *blocks.group_tables(self.requantiser), *firsts, blocks.interleaved(self._taps())
        return np.hstack(parts).tobytes()

    def _taps(self) -> NDArray[np.int8]:
        taps = self.layer.weights.transpose(0, 2, 3, 1)
        if self.is_depthwise:
            taps = taps[:, :1, :1] if self.has_equal_taps else taps
            taps = taps * np.eye(GROUP, dtype=np.int8)[np.arange(len(taps)) % GROUP, None, None]
        if self.is_grouped:
            own, firsts, count = self._reads
            shifts = own - firsts.repeat(GROUP)[: len(own)]
            taps = np.stack([*map(np.roll, pad_axis(taps, 3, count), shifts, [2] * len(own))])
        taps = pad_axis(taps, 3, self.column_bytes)
        if self.shares_pixels:
            taps = taps[:, :, self.tap_order].reshape(*taps.shape[:3], -1, WORD).swapaxes(2, 3)
        rows = taps.reshape(*taps.shape[:2], -1)
        return pad_axis(rows, 2, round_up(rows.shape[2], WORD))

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        (fixed, per_row), gap = self._cycle_terms, self.layer.window.dilation[0]
        return [fixed + ceil_div(rows, gap) * per_row for rows in input_rows for _ in range(groups)]

    @cached_property
    def _cycle_terms(self) -> tuple[int, int]:
        ends = (blocks.finishing_cycles(self.requantiser, block.pixels) for block in self.blocks)
        fixed = 70 + 26 * len(self.blocks) + GROUP * self.output.shape.width + sum(ends)
        spans = [span for block in self.blocks for span in block.spans]
        return fixed, sum(3 + span.words * span.products.cycles for span in spans)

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
        columns = np.arange(self.output.shape.width)
        parts = np.array_split(columns, ceil_div(len(columns), blocks.most_pixels(self.pixel_step)))
        return [PixelBlock(len(part), self._spans(int(part[0]), len(part))) for part in parts]

    def _spans(self, first: int, pixels: int) -> tuple[Span, ...]:
        window, layout = self.layer.window, self.input
        borders = (layout.left_border + layout.right_border) // layout.pixel_bytes
        stored = range(layout.shape.width + borders)

        def tap(column: int) -> Tap:
            start = first * window.stride[1] + column * window.dilation[1] - self.skipped_columns
            seeing = (p for p in range(pixels) if start + p * window.stride[1] in stored)
            return {p: column * self.tap_step + p * self.pixel_step for p in seeing}

        if self.shares_pixels:
            products = Products(tuple(map(tap, self.tap_order)), WORD)
            unseen = next((n for n, one in enumerate(products.taps) if one), None)
            words = self.column_bytes // WORD
            return () if unseen is None else (Span(products, words, unseen * GROUP * WORD),)
        spans = []
        # One loop runs on from column to column, if its pointer can do so in equal steps.
        runs_on = self.column_bytes == WORD or self.column_bytes == self.tap_step
        step = self.tap_step if self.column_bytes == WORD else WORD
        for (seeing, _), run in groupby(
            range(window.size[1]), lambda n: (list(tap(n)), runs_on or n + 2)
        ):
            columns = list(run)
            if seeing:
                words = ceil_div(len(columns) * self.column_bytes, WORD)
                first_tap = 0 if self.has_equal_taps else columns[0] * self.column_bytes * GROUP
                spans.append(Span(Products((tap(columns[0]),), step), words, first_tap))
        return tuple(spans)

    def assembly(self, name: str) -> str:
        return _ConvWriter(self, name).text()


def _row_cycles(kernels: list[Kernel]) -> int:
    return sum(sum(k.item_cycles((k.reaches[0].size,), k.groups, 1)) for k in kernels)


class _ConvWriter(BlockWriter):
    def __init__(self, kernel: ConvKernel, name: str) -> None:
        purpose = (
            "(input, taps, output, tap rows, requantisation, has excess): a row of four channels."
        )
        layouts, pixels = (kernel.input, kernel.output), max(b.pixels for b in kernel.blocks)
        super().__init__(Routine(name, purpose, _SLOTS), layouts, kernel.requantiser, pixels)
        self.kernel, (self.scratch, self.way_back) = kernel, self.weight

    def text(self) -> str:
        code, kernel = self.code, self.kernel
        skipped = kernel.skipped_columns * kernel.input.pixel_bytes
        code.add_constant(self.input, -skipped, self.scratch)
        arguments = (self.input, self.taps, *self.pixel[: 3 + kernel.input.is_wide])
        for register, slot in zip(arguments, _SLOTS, strict=False):
            code.emit("sw", register, code.slot(slot))
        if self.requantiser and self.requantiser.has_offset:
            code.emit("addi", self.taps, self.pixel[2], GROUP * WORD * (self.requantiser.way - 1))
        code.emit("jal", self.way_back, code.local(f"begin_{len(self.sums)}"))
        for index, (block, run) in enumerate(groupby(kernel.blocks)):
            code.comment(f"{(count := len(list(run)))} x a block of {block.pixels} pixels")
            with code.count_down(count, "BLOCKS_LEFT", self.scratch, f"blocks_{index}"):
                self.block(block, f"summed_{index}")
        for pixels in sorted({block.pixels for block in kernel.blocks}):
            with code.subroutine():
                self.next_block(pixels)
        return code.text()

    def block(self, block: PixelBlock, label: str) -> None:
        code = self.code
        self.accumulate(block)
        if self.kernel.input.is_wide:
            code.emit("lw", self.scratch, code.slot("EXCESS"))
            code.emit("beqz", self.scratch, code.local(label))
            self.accumulate(block, self.kernel.input.plane_bytes)
            code.label(label)
        code.emit("jal", self.way_back, code.local(f"finish_{block.pixels}"))

    def accumulate(self, block: PixelBlock, plane: int = 0) -> None:
        if not block.spans:
            return
        code, kernel, scratch, rows = self.code, self.kernel, self.scratch, self.pixel[0]
        starts = [(self.walk(span.products).start, span.first_tap) for span in block.spans]
        row_step = kernel.layer.window.dilation[0] * kernel.input.row_bytes
        next_row = starts[0][0] + row_step, starts[0][1] + kernel.tap_row_bytes
        code.emit("lw", self.input, code.slot("BLOCK_INPUT"))
        code.emit("lw", rows, code.slot("TAP_ROWS"))
        code.emit("lw", self.taps, code.slot("TAPS"))
        code.add_constant(self.input, plane + starts[0][0], scratch)
        code.add_constant(self.taps, starts[0][1], scratch)
        with code.loop(1, rows):
            for span, start, end in zip(block.spans, starts, [*starts[1:], next_row], strict=True):
                products, moves = span.products, not kernel.has_equal_taps
                passed = span.words * products.step
                if span.words == 1:  # the pointer moves on with its last load
                    products, passed = products._replace(step=end[0] - start[0]), end[0] - start[0]
                with code.repeat(span.words, scratch):
                    self.multiply(products, moves=moves)
                code.add_constant(self.input, end[0] - start[0] - passed, scratch)
                read = moves * span.words * len(products.taps) * GROUP * WORD
                code.add_constant(self.taps, end[1] - start[1] - read, scratch)

    def next_block(self, pixels: int) -> None:
        code = self.code
        code.label(f"finish_{pixels}")
        code.emit("lw", self.taps, code.slot("REQUANT"))
        code.emit("lw", self.input, code.slot("BLOCK_INPUT"))
        self.finish(pixels, "BLOCK_OUTPUT")
        code.add_constant(self.input, pixels * self.kernel.pixel_step, self.scratch)
        code.emit("sw", self.input, code.slot("BLOCK_INPUT"))
        code.label(f"begin_{pixels}")
        self.begin(pixels)
        code.emit("jr", self.way_back)
