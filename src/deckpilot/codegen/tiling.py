"""The ways to cut a stage into steps, what each needs of L1, and an estimate of its cycles.

A step is one band of rows with one tile of weights. `network_stage.h` runs the steps.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from operator import add

from deckpilot.codegen.kernels.conv import ConvKernel
from deckpilot.codegen.kernels.head import HeadKernel
from deckpilot.codegen.kernels.pool import PoolKernel
from deckpilot.codegen.kernels.stem import StemKernel
from deckpilot.codegen.kernels.sum import ROW_PARTS, SumKernel
from deckpilot.codegen.layout import GROUP, WORD, ceil_div
from deckpilot.codegen.stages import Stage
from deckpilot.gap8.chip import CORES, DMA_BYTES_PER_CYCLE

_STEP_CYCLES = 120  # starting transfers, waiting for them and the barrier
_PATH_MARGIN = 2.5  # a transfer holds up instruction fetches for twice its own length
_STEM_RUNS = 2  # for each core, so that transfers can start between them
_BAND_ROWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_TILE_GROUPS = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Tiling:
    stage: Stage
    band_rows: int
    tile_groups: int
    streamed: tuple[
        bool, ...
    ]  # for each input: whether it lies in L2 and passes through L1 in bands
    streams_output: bool
    slots: int  # of each kind; with one, transfers and computing take turns

    @property
    def bands(self) -> int:
        return ceil_div(self.stage.rows, self.band_rows)

    @property
    def tiles(self) -> int:
        return ceil_div(self.stage.groups, self.tile_groups)

    @property
    def weight_loads(self) -> int:
        if not self.stage.weights:
            return 0
        return self.bands * self.tiles if self.tiles > 1 or self.stage.is_dense_head else 1

    @property
    def tile_bytes(self) -> int:
        if self.stage.is_dense_head:
            return self.band_rows * self.stage.input.row_bytes * GROUP
        return len(self.stage.weights) // self.stage.groups * self.tile_groups

    @property
    def row_parts(self) -> int:
        """The pieces of a row, or of a whole band, that give all cores equal work."""
        match self.stage.kernel:
            case ConvKernel():
                return 0
            case SumKernel():
                return ROW_PARTS
            case HeadKernel():
                return CORES
            case StemKernel():
                return CORES * _STEM_RUNS
            case PoolKernel():
                return min(CORES // gcd(self.band_rows, CORES), self.stage.output.shape.width)

    @property
    def is_shared_whole(self) -> bool:
        return isinstance(self.stage.kernel, HeadKernel | StemKernel)

    def lead_items(self, prefetch_bytes: int) -> int:
        """As many as leave the path to L2 time to clear before the step ends."""
        rows = tuple(map(self._tap_rows, range(self.band_rows)))
        own = self._items(rows, self.tile_groups)[::CORES]
        busy = _PATH_MARGIN * max(self._step_bytes, prefetch_bytes) / DMA_BYTES_PER_CYCLE
        return max((n for n in range(len(own)) if sum(own[n:]) >= busy), default=0)

    @property
    def _band_bytes(self) -> int:
        return sum(slots[0] for slots in (*self.input_slots, self.output_slots) if slots)

    @property
    def _step_bytes(self) -> int:
        return self._band_bytes // self.tiles + (self.tile_bytes if self.weight_loads > 1 else 0)

    @property
    def weight_slots(self) -> list[int]:
        return [self.tile_bytes] * min(self.weight_loads, self.slots)

    @property
    def input_slots(self) -> list[list[int]]:
        stage = self.stage
        rows = (self.band_rows - 1) * stage.window.stride[0] + stage.window.size[0]
        if not stage.reads_image:
            rows = min(rows, stage.input.shape.height)
        inputs = zip(stage.inputs, self.streamed, strict=True)
        slots = min(self.bands, self.slots)
        return [[rows * layout.row_bytes] * slots * moves for layout, moves in inputs]

    @property
    def output_slots(self) -> list[int]:
        size = self.band_rows * self.stage.output.row_bytes
        return [size] * min(self.bands, self.slots) * self.streams_output

    @cached_property
    def slot_bytes(self) -> int:
        return sum(map(sum, (self.weight_slots, *self.input_slots, self.output_slots)))

    @property
    def first_tile_cycles(self) -> int:
        """The wait for the first weights, unless the stage before fetches them."""
        return self.tile_bytes // DMA_BYTES_PER_CYCLE + _STEP_CYCLES

    @cached_property
    def cycles(self) -> int:
        """An estimate that is good enough to rank tilings, without `first_tile_cycles`."""
        transfer = self._step_bytes // DMA_BYTES_PER_CYCLE
        rows, groups = range(self.stage.rows), range(self.stage.groups)
        bands = Counter(
            tuple(map(self._tap_rows, rows[first : first + self.band_rows]))
            for first in rows[:: self.band_rows]
        )
        tiles = Counter(len(groups[g : g + self.tile_groups]) for g in groups[:: self.tile_groups])
        both = max if self.slots > 1 else add
        return self._band_bytes // DMA_BYTES_PER_CYCLE + sum(
            bands[band] * tiles[tile] * (_STEP_CYCLES + both(transfer, self._busiest(band, tile)))
            for band in bands
            for tile in tiles
        )

    def _tap_rows(self, row: int) -> int:
        window = self.stage.window
        if self.stage.reads_image:
            return window.size[0]
        top = row * window.stride[0] - window.padding.top
        return min(top + window.size[0], self.stage.input.shape.height) - max(top, 0)

    def _busiest(self, tap_rows: tuple[int, ...], groups: int) -> int:
        """The busiest core's cycles in one step. Items are dealt to the cores in turn."""
        items = self._items(tap_rows, groups)
        return max(sum(items[core::CORES]) for core in range(CORES))

    def _items(self, tap_rows: tuple[int, ...], groups: int) -> list[int]:
        """The cycles of each item of a step."""
        stage, kernel, parts = self.stage, self.stage.kernel, self.row_parts
        width = stage.output.shape.width
        match kernel:
            case ConvKernel():
                return [cost for cost in map(kernel.cycles, tap_rows) for _ in range(groups)]
            case HeadKernel():
                words = len(tap_rows) * stage.input.row_bytes // WORD
                return [kernel.cycles(ceil_div(words, parts))] * parts
            case StemKernel():
                return [kernel.cycles(ceil_div(len(tap_rows) * width, CORES)) // _STEM_RUNS] * parts
            case PoolKernel() | SumKernel():
                pixels = width if isinstance(kernel, SumKernel) else ceil_div(width, parts)
                return [kernel.cycles(pixels)] * len(tap_rows) * parts


def tilings(
    stage: Stage, streamed: tuple[bool, ...], slots: int, *, streams_output: bool
) -> list[Tiling]:
    bands = {stage.rows}
    if any(streamed) or streams_output or stage.is_dense_head:
        bands |= {rows for rows in (*_BAND_ROWS, ceil_div(stage.rows, 2)) if rows < stage.rows}
    tiles = (
        {1}
        if stage.is_dense_head
        else {min(n, stage.groups) for n in (*_TILE_GROUPS, stage.groups)}
    )
    return [
        Tiling(stage, rows, groups, streamed, streams_output, slots)
        for rows in sorted(bands)
        for groups in sorted(tiles)
    ]
