"""A convolution of the image.

Its windows are only a few words long, and their rows are no whole words, so the general kernel
would spend its time on set-up and on zeros. This one packs the windows of a few neighbouring
outputs into registers, and streams every channel's weights past them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.kernels.assembler import IMMEDIATE_MAX, REGISTERS, Routine
from deckpilot.codegen.kernels.conv import ConvKernel
from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.kernels.requant import Requantiser, Way
from deckpilot.codegen.layout import WORD, ceil_div
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import SIGNED
from deckpilot.graph.window import Window

Place = tuple[int, int]  # a row of the patch, and a byte of the window in that row
Taps = tuple[Place | None, ...]  # the weight that each byte of a word meets, if any
_OTHER_REGISTERS = 5  # three pointers and two weights; the input's also holds a factor
_RUNS = 2  # for each core, so that transfers can start between them
_MOST_COLUMNS = 5


def _band_cycles(kernel: Kernel) -> int:
    rows = (kernel.reaches[0].size,) * CORES
    return sum(kernel.item_cycles(rows, kernel.groups, kernel.row_parts(CORES)))


@dataclass(frozen=True)
class PatchKernel(Kernel):
    conv: Conv[Requant]
    requantiser: Requantiser
    block: tuple[int, int]  # the rows and columns of sums that it holds at once

    OPERATORS: ClassVar[tuple[type[Operator], ...]] = (Conv,)
    TILE, NAME = (WORD, 1, 3), "patch"
    IS_SPECIAL = READS_IMAGE = True
    ITEM = """
typedef void patch_fn(const uint8_t *input, const uint8_t *taps, uint8_t *output, int blocks);

/* A run of the band's blocks of pixels, with all their channels. A core's runs are neighbours, so
 * that the cores differ by one block at most. A row's last block may overlap the one before. */
INLINE void patch_item(const stage_t *stage, const step_t *step, int run, int core,
                       patch_fn *kernel, int block_pixels) {
    const tensor_t *image = &stage->inputs[0], *output = &stage->output;
    const unsigned whole = output->columns / block_pixels;
    const unsigned in_row = pieces(output->columns, block_pixels), runs = stage->band_parts;
    range_t blocks = share(step->rows.count * in_row, GAP8_CORES * runs, core * runs + run);
    while (blocks.count) {
        const unsigned row = blocks.first / in_row, block = blocks.first % in_row;
        const bool overlaps = whole < in_row && block == whole;
        const int count = overlaps ? 1 : smaller(blocks.count, whole - block);
        const int column = overlaps ? output->columns - block_pixels : (int)block * block_pixels;
        const range_t window = under(&image->down, (range_t){step->rows.first + row, 1});
        kernel(input_row(stage, step, 0, window.first) +
                   column * stage->across.stride * image->pixel_bytes,
               step->weights, output_row(stage, step, row) + column * output->pixel_bytes, count);
        blocks = (range_t){blocks.first + count, blocks.count - count};
    }
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        """With the fastest block, if that beats the general kernel."""
        if not site.reads_image or not (kernels := cls.blocks_that_fit(site)):
            return []
        return kernels[: _band_cycles(kernels[0]) < _band_cycles(ConvKernel.chosen(site)[0])]

    @classmethod
    def blocks_that_fit(cls, site: Site) -> list[Self]:
        """The fastest first."""
        widths = range(1, min(_MOST_COLUMNS, site.output.shape.width) + 1)
        kernels = (kernel for n in widths if (kernel := cls.of(site, (1, n))).is_possible)
        return sorted(kernels, key=_band_cycles)

    @classmethod
    def of(cls, site: Site, block: tuple[int, int]) -> Self:
        conv = site.layers[0].spelled_out(site.inputs[0])
        [source], output = site.layouts(conv.window)
        return cls((source,), output, conv, Requantiser(conv, source.bounds), block)

    @property
    def reaches(self) -> tuple[Reach, ...]:
        return (Reach.of(self.window, 0),)

    @property
    def across(self) -> Reach:
        return Reach.of(self.window, 1)

    @property
    def fill(self) -> tuple[int, ...]:
        return self.conv.fill if any(self.conv.fill) else ()

    @property
    def arguments(self) -> dict[str, object]:
        return {"block_pixels": self.block_pixels}

    @property
    def band_parts(self) -> int:
        return _RUNS

    def row_parts(self, band_rows: int) -> int:
        return CORES

    @property
    def window(self) -> Window:
        """The patch of the image under one output pixel."""
        return self.conv.window

    @property
    def block_pixels(self) -> int:
        """Of the output."""
        return self.block[1]

    @property
    def is_possible(self) -> bool:
        rows, columns = self.block
        registers = (
            (len(self._words) + rows) * columns
            + _OTHER_REGISTERS
            + max(self._extra_registers - 1, 0)
        )
        return (
            registers <= REGISTERS and self.block_pixels * self.output.pixel_bytes < IMMEDIATE_MAX
        )

    @property
    def _extra_registers(self) -> int:
        """For requantising, beyond the two that hold weights."""
        return self.requantiser.way - 2 + (self.requantiser.way is Way.SPLIT)

    def weights(self) -> bytes:
        """For each channel: its weights in the order of `_products`, then its requantisation."""
        rest, taps = self._window_rows.copy(), []
        for tap in (tap for word, _ in self._products for tap in word):
            taps.append(rest[:, *tap].clip(*SIGNED) if tap else np.zeros(len(rest), np.int8))
            if tap in self._repeats:
                rest[:, *tap] -= taps[-1]
        table = self.requantiser.table.view(np.int8)
        return np.hstack([np.stack(taps, axis=1).astype(np.int8), table]).tobytes()

    @cached_property
    def _window_rows(self) -> NDArray[np.int32]:
        """The weights, by channel and `Place`."""
        weights = self.conv.weights.transpose(0, 2, 3, 1).astype(np.int32)
        return weights.reshape(len(weights), -1, self._run_bytes)

    @cached_property
    def _repeats(self) -> list[Place]:
        """The places that are read again, for weights beyond int8."""
        rows = self._window_rows
        parts = np.maximum(-(-rows // SIGNED.high), -(rows // -SIGNED.low)).max(axis=0)
        return [place for place, count in np.ndenumerate(parts) for _ in range(count - 1)]

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        count = len(input_rows) * ceil_div(self.output.shape.width, self.block_pixels)
        (rows, columns), requantiser = self.block, self.requantiser
        dots = sum(len(uses) for _, uses in self._products) * columns
        ending = self.block_pixels * (requantiser.instructions + requantiser.has_offset)
        channel = dots + len(self._products) + rows * columns + requantiser.way + ending
        block = 5 + 2 * len(self._words) * columns + channel * self.output.shape.channels
        return [
            (60 * ceil_div(len(input_rows), CORES) + ceil_div(count, CORES) * block) // _RUNS
        ] * (_RUNS * parts)

    @property
    def _run_bytes(self) -> int:
        return self.conv.window.size[1] * self.input.pixel_bytes

    @cached_property
    def _words(self) -> list[tuple[Place, ...]]:
        """What the registers hold of one column of windows."""
        height, down = self.conv.window.size[0], self.conv.window.stride[0]
        rows, run = range(height + (self.block[0] - 1) * down), self._run_bytes
        # One or two bytes left over in each row are packed down the patch, to save products.
        whole = run - run % WORD if run % WORD <= 2 else run
        words = [
            tuple((row, start + byte) for byte in range(WORD))
            for row in rows
            for start in range(0, whole, WORD)
        ]
        rest = [(row, byte) for row in rows for byte in range(whole, run)] + self._repeats
        return words + [tuple(rest[start : start + WORD]) for start in range(0, len(rest), WORD)]

    @cached_property
    def _products(self) -> list[tuple[Taps, list[tuple[int, int]]]]:
        """Each distinct word of weights, with the (block's row, input word) pairs that use it."""
        height, down = self.conv.window.size[0], self.conv.window.stride[0]
        products: dict[tuple[Taps, int], list[tuple[int, int]]] = {}
        for block_row in range(self.block[0]):
            for index, word in enumerate(self._words):
                places = [(row - block_row * down, byte) for row, byte in word]
                taps = [
                    p if 0 <= p[0] < height and p[1] < self._run_bytes else None for p in places
                ]
                if any(taps):
                    filled = (*taps, *[None] * (WORD - len(taps)))
                    key = filled, index if self._repeats else 0  # a repeat has other weights
                    products.setdefault(key, []).append((block_row, index))
        return [(filled, uses) for (filled, _), uses in products.items()]

    def assembly(self, name: str) -> str:
        rows, columns = self.block
        code = Routine(name, "(input, taps, output, blocks): pixels, with all channels.", ["INPUT"])
        source, taps, output = code.registers("input", "taps", "output")
        weights = code.registers("weight_a", "weight_b")
        sums = [code.registers(*(f"sum{r}_{c}" for c in range(columns))) for r in range(rows)]
        factors = code.registers(*(f"factor{n}" for n in range(1, self._extra_registers)))
        extra = [source, *factors][: self._extra_registers]
        patch = [
            code.registers(*(f"patch{index}_{c}" for c in range(columns)))
            for index in range(len(self._words))
        ]
        scratch, pixel_bytes = sums[0][0], self.output.pixel_bytes
        channels = self.output.shape.channels
        with code.loop(1, weights[0]):  # the fourth argument
            self._gather(code, source, patch, [*weights, scratch])
            if extra:
                code.emit("sw", source, code.slot("INPUT"))
            with code.repeat(channels, scratch):
                words = self._multiply(code, taps, weights, patch, sums)
                totals, spare = self._combine(code, [total for row in sums for total in row])
                *words, partial = *words, *[*extra, *spare, ""][: self.requantiser.way - 1]
                for register in words[2:]:
                    code.load_next("lw", register, taps)
                if len(totals) == 1:
                    self.requantiser.emit_alone(code, totals[0], words, partial)
                else:
                    self.requantiser.emit(code, [(total, words) for total in totals], partial)
                for pixel, total in enumerate(totals[1:], 1):
                    code.emit("sb", total, f"{pixel * pixel_bytes}({output})")
                code.store_next("sb", totals[0], output, 1)
            if extra:
                code.emit("lw", source, code.slot("INPUT"))
            code.add_constant(output, self.block_pixels * pixel_bytes - channels)
            code.add_constant(taps, -len(self.weights()), scratch)
            step = self.block_pixels * self.window.stride[1] * self.input.pixel_bytes
            code.add_constant(source, step, scratch)
        return code.text()

    def _combine(self, code: Routine, sums: list[str]) -> tuple[list[str], list[str]]:
        """The registers to requantise, and those that are free."""
        return sums, []

    def _gather(self, code: Routine, source: str, patch: list[list[str]], spare: list[str]) -> None:
        step, moved = self.conv.window.stride[1] * self.input.pixel_bytes, 0

        def load(kind: str, register: str, offset: int) -> None:
            """On a wide image, the pointer moves to where the offset is in reach."""
            nonlocal moved
            if abs(offset - moved) > IMMEDIATE_MAX:
                code.add_constant(source, offset - moved, register)
                moved = offset
            code.emit(kind, register, f"{offset - moved}({source})")

        for word, registers in zip(self._words, patch, strict=True):
            for column, register in enumerate(registers):
                offsets = [row * self.input.row_bytes + byte + column * step for row, byte in word]
                if offsets == list(range(offsets[0], offsets[0] + WORD)):
                    load("lw", register, offsets[0])
                    continue
                holders = [register, *spare]
                for holder, offset in zip(holders, offsets, strict=False):
                    load("lbu", holder, offset)
                if len(word) > 1:
                    code.emit("pv_packlo_b", register, holders[1], holders[0])
                if len(word) > 2:
                    code.emit("pv_packhi_b", register, holders[3], holders[2])
        code.add_constant(source, -moved, spare[0])

    def _multiply(
        self,
        code: Routine,
        taps: str,
        weights: list[str],
        patch: list[list[str]],
        sums: list[list[str]],
    ) -> list[str]:
        """One channel's sums. Loads run two words ahead, into the requantisation: returns those."""
        started: set[str] = set()
        for weight in weights:
            code.load_next("lw", weight, taps)
        for turn, (_, uses) in enumerate(self._products):
            weight = weights[turn % 2]
            for block_row, index in uses:
                for total, pixels in zip(sums[block_row], patch[index], strict=True):
                    code.emit(self.input.dot_product(adds=total in started), total, pixels, weight)
                    started.add(total)
            code.load_next("lw", weight, taps)
        count = len(self._products)
        return [weights[count % 2], weights[(count + 1) % 2]]
