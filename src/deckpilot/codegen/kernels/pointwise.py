"""A 1x1 convolution. Its band is one long row of pixels, so that narrow maps fill their blocks.

With few input channels, a group's weights stay in registers and the pixels pass one by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from math import gcd

import numpy as np

from deckpilot.codegen.kernels import blocks
from deckpilot.codegen.kernels.assembler import REGISTERS, Routine
from deckpilot.codegen.kernels.blocks import BLOCK_PIXELS, BlockWriter, Products
from deckpilot.codegen.kernels.kernel import Kernel, Site
from deckpilot.codegen.kernels.requant import Requantiser, store_packed
from deckpilot.codegen.layout import GROUP, WORD, ceil_div, pad_axis, share
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.requant import Requant
from deckpilot.graph.window import Window

_ITEM_CYCLES, _BLOCK_CYCLES = 70, 7
_UNROLLED_WORDS = 2


@dataclass(frozen=True)
class PointwiseKernel(Kernel):
    layer: Conv[Requant] | Head
    requantiser: Requantiser | None  # a head's sums are stored whole
    block_pixels: int = 1
    has_short_blocks: bool = False  # of one pixel less
    parts: int = 1

    OPERATORS, TILE, NAME = (Conv,), (GROUP, 2, BLOCK_PIXELS), "pointwise"
    IS_SPECIAL = True
    ITEM = """
typedef void pointwise_fn(const uint8_t *input, const uint8_t *taps, uint8_t *output,
                          int whole_blocks, int short_blocks);

/* A share of the band's blocks, for one group of channels. Its last blocks may lack a pixel. */
INLINE void pointwise_item(const stage_t *stage, const step_t *step, int part, int group,
                           pointwise_fn *kernel, unsigned block_pixels, int table_bytes) {
    const unsigned pixels = step->rows.count * stage->output.columns;
    const int blocks = pieces(pixels, block_pixels), whole = pixels - blocks * (block_pixels - 1);
    const range_t own = share(blocks, stage->band_parts, part);
    const int whole_before = smaller(own.first, whole);
    const int own_whole = smaller(own.count, whole - whole_before);
    const int first = own.first * (block_pixels - 1) + whole_before;
    const int group_bytes = stage->output.pixel_bytes / stage->weights.groups;
    kernel(input_row(stage, step, 0, step->rows.first) + first * stage->inputs[0].pixel_bytes,
           step->weights + group * stage->weights.group_bytes + table_bytes,
           step->output + first * stage->output.pixel_bytes +
               (step->groups.first + group) * group_bytes,
           own_whole, own.count - own_whole);
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        [layer], ([source], output) = site.layers, site.layouts()
        is_dense = layer.weights.shape[1] == source.shape.channels
        if site.reads_image or layer.window != Window((1, 1)) or source.is_wide or not is_dense:
            return []
        requantiser = Requantiser(layer, source.bounds) if isinstance(layer, Conv) else None
        return [cls((source,), output, layer, requantiser)]

    def cuts(self, band_rows: int, tile_groups: int) -> Sequence[Kernel]:
        rows, columns = self.output.shape[1:]
        counts = [band * columns for band in (band_rows, rows % band_rows) if band]
        possible = [
            size
            for size in range(blocks.most_pixels(self.input.pixel_bytes), 0, -1)
            if all(ceil_div(count, size) * (size - 1) < count for count in counts)
        ]
        fewest = CORES // gcd(tile_groups, CORES)
        # With two items, a core starts the transfers after the first.
        parts = {fewest, 2 * fewest} if fewest * tile_groups == CORES else {fewest}
        return [
            replace(self, block_pixels=n, has_short_blocks=any(c % n for c in counts), parts=part)
            for n in ([1] if self._holds_weights else possible[:2])
            for part in sorted({min(part, ceil_div(counts[0], n)) for part in parts})
        ]

    @property
    def groups(self) -> int:
        return ceil_div(self.output.shape.channels, GROUP)

    @property
    def band_parts(self) -> int:
        return self.parts

    def row_parts(self, band_rows: int) -> int:
        return 0

    @property
    def arguments(self) -> dict[str, object]:
        return {"block_pixels": self.block_pixels, "table_bytes": self._table_bytes}

    def weights(self) -> bytes:
        taps = pad_axis(self.layer.weights[..., 0, 0], 1, self.input.pixel_bytes)
        tables = blocks.group_tables(self.requantiser)
        return np.hstack([*tables, blocks.interleaved(taps)]).tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        pixels, size = len(input_rows) * self.output.shape.width, self.block_pixels
        count = ceil_div(pixels, size)
        whole, (short, long) = pixels - count * (size - 1), self._block_cycles
        shares = (share(count, self.parts, part) for part in range(self.parts))
        costs = (
            _ITEM_CYCLES + short * len(own) + (long - short) * len(own[: max(whole - own.start, 0)])
            for own in shares
        )
        return [cost for cost in costs for _ in range(groups)]

    @property
    def code_length(self) -> int:
        return (15 + 25 * self.block_pixels) * (1 + self.has_short_blocks)

    @cached_property
    def _block_cycles(self) -> list[int]:
        words = self.input.pixel_bytes // WORD
        if self._holds_weights and self.requantiser:
            return [0, (GROUP + 1) * words + GROUP * self.requantiser.instructions + 3]
        return [
            _BLOCK_CYCLES
            + words * (GROUP + (GROUP + 1) * pixels)
            + GROUP * pixels * self._has_offset
            + blocks.finishing_cycles(self.requantiser, pixels)
            for pixels in (self.block_pixels - 1, self.block_pixels)
        ]

    @property
    def _holds_weights(self) -> bool:
        if not self.requantiser or self._has_offset or self.output.shape[1:] == (1, 1):
            return False
        words = self.input.pixel_bytes // WORD
        return GROUP * (words + self.requantiser.way + 1) + words + 2 <= REGISTERS

    @property
    def _has_offset(self) -> bool:
        return bool(self.requantiser and self.requantiser.has_offset)

    @property
    def _table_bytes(self) -> int:
        """Without the offsets."""
        return GROUP * WORD * (self.requantiser.way - self._has_offset) if self.requantiser else 0

    def assembly(self, name: str) -> str:
        purpose = "(input, taps, output, whole blocks, short blocks): four channels of each pixel."
        if self._holds_weights and self.requantiser:
            return self._pixel_by_pixel(Routine(name, purpose), self.requantiser)
        code = Routine(name, purpose, ("OUTPUT", "SHORT_BLOCKS"))
        writer = BlockWriter(code, (self.input, self.output), self.requantiser, self.block_pixels)
        output, whole, short = writer.pixel[:3]
        code.emit("sw", output, code.slot("OUTPUT"))
        if self.has_short_blocks:
            code.emit("sw", short, code.slot("SHORT_BLOCKS"))
        at = self._write_blocks(writer, self.block_pixels, whole, 0)
        if self.has_short_blocks:
            code.emit("lw", short, code.slot("SHORT_BLOCKS"))
            self._write_blocks(writer, self.block_pixels - 1, short, at)
        return code.text()

    def _pixel_by_pixel(self, code: Routine, requantiser: Requantiser) -> str:
        channels, words = range(GROUP), range(self.input.pixel_bytes // WORD)
        # Two of the sums arrive as arguments.
        source, taps, output, count = code.registers("input", "sum0", "output", "sum1")
        sums = [taps, count, *code.registers("sum2", "sum3")]
        pixel = code.registers(*(f"pixel{word}" for word in words))
        factors = [
            code.registers(*(f"factor{c}_{n}" for n in range(requantiser.way))) for c in channels
        ]
        weights = [code.registers(*(f"weight{c}_{word}" for c in channels)) for word in words]
        for place, register in enumerate(chain(*factors, *weights)):
            code.emit("lw", register, f"{WORD * place - self._table_bytes}({taps})")
        with code.loop_if_any(0, count, "done"):
            for register in pixel:
                code.load_next("lw", register, source)
            for word, channel in product(words, channels):
                dot = self.input.dot_product(adds=word > 0)
                code.emit(dot, sums[channel], pixel[word], weights[word][channel])
            requantiser.emit(code, list(zip(sums, factors, strict=True)), "")
            store_packed(code, sums, output, self.output.pixel_bytes)
        return code.text()

    def _write_blocks(self, writer: BlockWriter, pixels: int, count: str, at: int) -> int:
        """`input` points `at` bytes into the first block. Returns that for the one that follows."""
        code, step, scratch = writer.code, self.input.pixel_bytes, writer.weight[1]
        products = Products(({pixel: pixel * step for pixel in range(pixels)},), WORD)
        start, words = writer.walk(products).start, step // WORD
        code.add_constant(writer.input, start - at, scratch)
        with code.loop_if_any(1, count, f"after_{pixels}"):
            if self._has_offset:
                writer.begin(pixels)
            else:
                writer.multiply(products, adds=False)
            if (left := words - (not self._has_offset)) > _UNROLLED_WORDS:
                with code.repeat(left, scratch):
                    writer.multiply(products)
            else:
                for _ in range(left):
                    writer.multiply(products)
            passed = GROUP * (step + WORD * self._has_offset) + self._table_bytes
            code.add_constant(writer.taps, -passed, scratch)
            code.add_constant(writer.input, (pixels - 1) * step, scratch)
            writer.finish(pixels, "OUTPUT")
        return start
