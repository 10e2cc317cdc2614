"""A convolution of the image fused with the max pooling after it.

Windows on an image are only a few words long, so the general kernel would spend its time on
set-up and requantisation. This one holds all the windows of one pooled pixel in registers and
streams every channel's weights past them. It pools the raw sums and requantises once, which is
exact because requantisation never decreases.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deckpilot.codegen.kernels.assembler import IMMEDIATE_MAX, REGISTERS, Routine
from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.kernels.requant import TEMPORARIES, Requantiser
from deckpilot.codegen.layout import WORD, ceil_div, pad_axis
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import UNSIGNED
from deckpilot.graph.window import Padding, Window

Place = tuple[int, int]  # a row of the patch, and a byte of the window in that row
Taps = tuple[Place | None, ...]  # the weight that each byte of a word meets, if any
_OTHER_REGISTERS = 6  # four arguments and two weights
_RUNS = 2  # for each core, so that transfers can start between them


@dataclass(frozen=True)
class StemKernel(Kernel):
    conv: Conv[Requant]
    pool: MaxPool

    OPERATORS, TILE, NAME = (Conv, MaxPool), (WORD, 1, 4), "stem"
    IS_SPECIAL = READS_IMAGE = IS_SHARED_WHOLE = True
    ITEM = """
typedef void stem_fn(const uint8_t *input, const uint8_t *taps, uint8_t *output, int pixels);

/* A run of the band's pooled pixels, with all their channels. A core's runs are neighbours, so
 * that the cores differ by one pixel at most. */
INLINE void stem_item(const stage_t *stage, const step_t *step, int row, int part,
                      stem_fn *kernel) {
    const tensor_t *image = &stage->inputs[0];
    const unsigned columns = stage->output.columns, runs = stage->row_parts / GAP8_CORES;
    range_t pixels = share(step->rows.count * columns, stage->row_parts,
                           part % GAP8_CORES * runs + part / GAP8_CORES);
    while (pixels.count) {
        row = pixels.first / columns;
        const int column = pixels.first % columns, count = smaller(pixels.count, columns - column);
        const range_t window = under(&image->down, (range_t){step->rows.first + row, 1});
        kernel(input_row(stage, step, 0, window.first) +
                   column * stage->across.stride * image->pixel_bytes,
               step->weights, step->output + pixels.first * stage->output.pixel_bytes, count);
        pixels = (range_t){pixels.first + count, pixels.count - count};
    }
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        if not site.reads_image or site.inputs[0].bounds != UNSIGNED:
            return []
        conv, pool = site.layers[0].spelled_out(site.inputs[0]), site.layers[1]
        kernel = cls(*site.layouts(conv.window), conv, pool)
        return [kernel] * kernel.is_possible

    @property
    def reaches(self) -> tuple[Reach, ...]:
        return (Reach.of(self.window, 0),)

    @property
    def across(self) -> Reach:
        return Reach.of(self.window, 1)

    @property
    def fill(self) -> tuple[int, ...]:
        return self.conv.fill if any(self.conv.fill) else ()

    def row_parts(self, band_rows: int) -> int:
        return CORES * _RUNS

    @property
    def window(self) -> Window:
        """The patch of the image under one pooled pixel."""
        inner, (rows, columns) = self.conv.window, self.pool.window.size
        (height, width), (down, across) = inner.size, inner.stride
        size = (height + (rows - 1) * down, width + (columns - 1) * across)
        return Window(size, (rows * down, columns * across), inner.padding)

    @property
    def is_possible(self) -> bool:
        pool = self.pool.window
        if pool.stride != pool.size or pool.padding != Padding():
            return False
        rows, columns = pool.size
        never_decreases = self.conv.requant.k.min() >= 0
        has_temporaries = rows * columns >= TEMPORARIES - 2
        has_registers = (len(self._words) + rows) * columns + _OTHER_REGISTERS <= REGISTERS
        return bool(never_decreases and has_temporaries and has_registers)

    def weights(self) -> bytes:
        """For each channel: its weights in the order of `_products`, then its requantisation."""
        conv = self.conv
        rows = conv.weights.transpose(0, 2, 3, 1).reshape(len(conv.weights), -1, self._run_bytes)
        zeros = np.zeros(len(rows), np.int8)
        taps = [rows[:, *tap] if tap else zeros for word in self._products for tap in word]
        channels = np.hstack([np.stack(taps, axis=1), self._requantiser.table.view(np.int8)])
        return pad_axis(channels, 0, self.output.pixel_bytes).tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        pixels = ceil_div(len(input_rows) * self.output.shape.width, CORES)
        rows, columns = self.pool.window.size
        dots = sum(map(len, self._products.values())) * columns
        channel = dots + len(self._products) + rows * columns + 5
        pixel = 3 * len(self._words) * columns + channel * self.output.pixel_bytes
        return [(60 + pixels * pixel) // _RUNS] * parts

    @cached_property
    def _requantiser(self) -> Requantiser:
        return Requantiser(self.conv, self.input.bounds)

    @property
    def _run_bytes(self) -> int:
        return self.conv.window.size[1] * self.input.pixel_bytes

    @cached_property
    def _words(self) -> list[tuple[Place, ...]]:
        """What the registers hold of one column of windows."""
        rows, run = range(self.window.size[0]), self._run_bytes
        # One or two bytes left over in each row are packed down the patch, to save products.
        whole = run - run % WORD if run % WORD <= 2 else run
        words = [
            tuple((row, start + byte) for byte in range(WORD))
            for row in rows
            for start in range(0, whole, WORD)
        ]
        rest = [(row, byte) for row in rows for byte in range(whole, run)]
        return words + [tuple(rest[start : start + WORD]) for start in range(0, len(rest), WORD)]

    @cached_property
    def _products(self) -> dict[Taps, list[tuple[int, int]]]:
        """Each distinct word of weights, with the (pooled row, input word) pairs that use it."""
        height, down = self.conv.window.size[0], self.conv.window.stride[0]
        products: dict[Taps, list[tuple[int, int]]] = {}
        for pooled_row in range(self.pool.window.size[0]):
            for index, word in enumerate(self._words):
                places = [(row - pooled_row * down, byte) for row, byte in word]
                taps = [
                    p if 0 <= p[0] < height and p[1] < self._run_bytes else None for p in places
                ]
                if any(taps):
                    filled = (*taps, *[None] * (WORD - len(taps)))
                    products.setdefault(filled, []).append((pooled_row, index))
        return products

    def assembly(self, name: str) -> str:
        rows, columns = self.pool.window.size
        code = Routine(name, "(input, taps, output, pixels): pooled pixels, with all channels.")
        source, taps, output, count = code.registers("input", "taps", "output", "count")
        weights = code.registers("weight_a", "weight_b")
        sums = [code.registers(*(f"sum{r}_{c}" for c in range(columns))) for r in range(rows)]
        patch = [
            code.registers(*(f"patch{index}_{c}" for c in range(columns)))
            for index in range(len(self._words))
        ]
        with code.loop(1, count):
            self._gather(code, source, patch, [*weights, count])
            with code.repeat(self.output.pixel_bytes, count):
                preloaded = self._multiply(code, taps, weights, patch, sums)
                largest, *others = (total for row in sums for total in row)
                for total in others:
                    code.emit("p_max", largest, largest, total)
                spare = [*preloaded, count, *others]
                self._requantiser.emit(code, [largest], taps, spare, preloaded=True)
                code.store_next("sb", largest, output, 1)
            code.add_constant(taps, -len(self.weights()), count)
            code.add_constant(source, self.window.stride[1] * self.input.pixel_bytes, count)
        return code.text()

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
    ) -> tuple[str, str]:
        """One channel's sums. Loads run two words ahead, into the requantisation: returns those."""
        started: set[str] = set()
        for weight in weights:
            code.load_next("lw", weight, taps)
        for turn, uses in enumerate(self._products.values()):
            weight = weights[turn % 2]
            for pooled_row, index in uses:
                for total, pixels in zip(sums[pooled_row], patch[index], strict=True):
                    dot = "pv_sdotusp_b" if total in started else "pv_dotusp_b"
                    code.emit(dot, total, pixels, weight)
                    started.add(total)
            code.load_next("lw", weight, taps)
        count = len(self._products)
        return weights[count % 2], weights[(count + 1) % 2]
