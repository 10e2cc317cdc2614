"""The ways to cut a stage into steps, what each needs of L1, and an estimate of its cycles.

A step is one band of rows with one tile of weights. `network_stage.h` runs the steps.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from deckpilot.codegen.kernels import Kernel
from deckpilot.codegen.layout import GROUP, WORD, ceil_div
from deckpilot.codegen.stages import LayerStage
from deckpilot.gap8.chip import (
    CORES,
    DMA_BYTES_PER_CYCLE,
    ICACHE_BYTES,
    ICACHE_LINE_BYTES,
    L1_FREE_BYTES,
)

_STEP_CYCLES = 120  # starting transfers, waiting for them and the barrier
# A transfer holds up instruction fetches for twice its own length, and the next stage has some.
_BYTES_PER_CYCLE = DMA_BYTES_PER_CYCLE // 2
_MISS_CYCLES, _DRIVER_BYTES = 12, 600
_SETTLING_STEPS = 3  # in which the cache, which evicts at random, still misses
_BAND_ROWS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64)
_TILE_GROUPS = (1, 2, 4, 8, 16, 32, 64)


@dataclass(frozen=True, eq=False)
class Cut:
    """A stage's steps, wherever its tensors lie."""

    stage: LayerStage
    band_rows: int
    tile_groups: int
    is_held: bool  # whether its weights can stay in L2 from band to band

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
        return self.bands * self.tiles if self.tiles > 1 or self.stage.shares_input else 1

    @cached_property
    def tile_bytes(self) -> int:
        if self.stage.shares_input:
            return self.band_rows * self.stage.input.row_bytes * GROUP
        return len(self.stage.weights) // self.stage.groups * self.tile_groups

    def tile_places(self) -> Iterator[range]:
        """Of each load, in the stage's weights."""
        stage, size = self.stage, self.tile_bytes
        tile_step = len(stage.weights) // stage.groups * self.tile_groups
        for band, tile in (divmod(load, self.tiles) for load in range(self.weight_loads)):
            start = tile * tile_step + band * size * stage.shares_input
            yield range(start, min(start + size, (tile + 1) * tile_step, len(stage.weights)))

    @property
    def kernel(self) -> Kernel:
        return self._fastest[0]

    @property
    def steps(self) -> list[tuple[int, int]]:
        """The cycles of each kind of step on its busiest core, and how many there are."""
        return self._fastest[1]

    @cached_property
    def own_items(self) -> list[int]:
        """The cycles of core 0's, in a whole step."""
        return self._items(self.kernel, self._bands[0][0], self.tile_groups)[::CORES]

    def cold_cycles(self, kernel: Kernel) -> int:
        """For loading its code. The cache evicts at random, so a fuller one misses more often."""
        fill = min((_DRIVER_BYTES + WORD * kernel.code_length) / ICACHE_BYTES, 0.99)
        misses = -ICACHE_BYTES / ICACHE_LINE_BYTES * math.log(1 - fill)
        return round(misses * _MISS_CYCLES * (1 + 4 * fill * (self.bands > 1)))

    @cached_property
    def _fastest(self) -> tuple[Kernel, list[tuple[int, int]]]:
        whole, rest = divmod(self.stage.groups, self.tile_groups)
        tiles = [(self.tile_groups, whole), *[(rest, 1)] * bool(rest)]

        def steps(kernel: Kernel) -> list[tuple[int, int]]:
            """Items are dealt to the cores in turn."""
            return [
                (max(sum(items[core::CORES]) for core in range(CORES)), bands * count)
                for rows, bands in self._bands
                for groups, count in tiles
                for items in [self._items(kernel, rows, groups)]
            ]

        options = ((k, steps(k)) for k in self.stage.kernel.cuts(self.band_rows, self.tile_groups))
        return min(options, key=lambda o: self.cold_cycles(o[0]) + sum(a * b for a, b in o[1]))

    @cached_property
    def _bands(self) -> list[tuple[tuple[int, ...], int]]:
        """The input rows under each row of each kind of band, and how many there are."""
        rows, size = self.stage.tap_rows, self.band_rows
        return list(Counter(rows[at : at + size] for at in range(0, len(rows), size)).items())

    def _items(self, kernel: Kernel, tap_rows: tuple[int, ...], groups: int) -> list[int]:
        return kernel.item_cycles(tap_rows, groups, kernel.row_parts(self.band_rows))


@dataclass(frozen=True, eq=False)
class Tiling:
    cut: Cut
    streamed: tuple[bool, ...]  # whether each input lies outside L1 and passes through in bands
    streams_output: bool
    slots: int  # of each kind; with one, transfers and computing take turns

    @property
    def stage(self) -> LayerStage:
        return self.cut.stage

    def lead_items(self, prefetch_bytes: int) -> int:
        """As many as leave the path to L2 time to clear before the step ends."""
        own, busy = self.cut.own_items, max(self._step_bytes, prefetch_bytes) / _BYTES_PER_CYCLE
        return max((n for n in range(len(own)) if sum(own[n:]) >= busy), default=0)

    @cached_property
    def _band_bytes(self) -> int:
        return sum(slots[0] for slots in (*self.input_slots, self.output_slots) if slots)

    @property
    def _step_bytes(self) -> int:
        cut = self.cut
        return self._band_bytes // cut.tiles + (cut.tile_bytes if cut.weight_loads > 1 else 0)

    @cached_property
    def weight_slots(self) -> list[int]:
        return [self.cut.tile_bytes] * min(self.cut.weight_loads, self.slots)

    @cached_property
    def input_slots(self) -> list[list[int]]:
        kernel, slots = self.stage.kernel, []
        for layout, reach, moves in zip(kernel.inputs, kernel.reaches, self.streamed, strict=True):
            rows = reach.span(self.cut.band_rows)
            rows = rows if self.stage.reads_image else min(rows, layout.shape.height)
            slots.append([rows * layout.row_bytes] * min(self.cut.bands, self.slots) * moves)
        return slots

    @cached_property
    def output_slots(self) -> list[int]:
        size = self.cut.band_rows * self.stage.output.row_bytes
        return [size] * min(self.cut.bands, self.slots) * self.streams_output

    @cached_property
    def slot_bytes(self) -> int:
        return sum(map(sum, (self.weight_slots, *self.input_slots, self.output_slots)))

    @cached_property
    def spare_cycles(self) -> int:
        """In its last step, for fetching the next stage's first weights."""
        cut, last = self.cut, self.cut.steps[-1][0]
        lead = cut.own_items[0] if cut.bands * cut.tiles == 1 else 0
        return max(last - lead, 0) * (self.slots > 1)

    def first_tile_wait(self, spare_cycles: int) -> int:
        """`spare_cycles` are those of an earlier stage, if that fetches them."""
        cycles = self.cut.tile_bytes // _BYTES_PER_CYCLE
        if not spare_cycles:
            return cycles + _STEP_CYCLES
        return round(cycles * max(1 - spare_cycles / (cycles + 1) / _SETTLING_STEPS, 1 / 16))

    @cached_property
    def cycles(self) -> int:
        """An estimate that is good enough to rank tilings, without `first_tile_wait`."""
        cut, transfer = self.cut, self._step_bytes // _BYTES_PER_CYCLE
        if cut.bands > 1 and not cut.is_held:
            transfer = max(transfer, cut.tile_bytes)
        count, ends = cut.bands * cut.tiles, self._band_bytes // _BYTES_PER_CYCLE
        fixed = cut.cold_cycles(cut.kernel) + count * _STEP_CYCLES + ends
        settling = transfer * min(count - 1, _SETTLING_STEPS) // 2
        if self.slots == 1:
            exposed = (count - 1) * transfer * _BYTES_PER_CYCLE // DMA_BYTES_PER_CYCLE
            return fixed + settling // 2 + exposed + sum(n * cycles for cycles, n in cut.steps)
        # The first step's transfers wait for core 0's first item.
        late = max(cut.own_items[0] + transfer - max(cut.steps[0][0], transfer), 0) * (count > 1)
        return fixed + settling + late + sum(n * max(transfer, cycles) for cycles, n in cut.steps)


def cuts(stage: LayerStage, is_held: bool) -> list[Cut]:
    """But for the smallest, only those whose weights could fit L1."""
    bands = {rows for rows in (*_BAND_ROWS, ceil_div(stage.rows, 2)) if rows < stage.rows}
    tiles = {min(n, stage.groups) for n in (*_TILE_GROUPS, stage.groups)}
    every = [
        Cut(stage, rows, groups, is_held)
        for rows in sorted(bands | {stage.rows})
        for groups in ([1] if stage.shares_input else sorted(tiles))
    ]
    return [cut for cut in every if cut.tile_bytes <= L1_FREE_BYTES or cut.tile_groups == 1]


def tilings(
    options: list[Cut], streamed: tuple[bool, ...], *, streams_output: bool
) -> list[Tiling]:
    has_bands = any(streamed) or streams_output or options[0].stage.shares_input
    return [
        Tiling(cut, streamed, streams_output, slots)
        for cut in options
        if has_bands or cut.bands == 1
        for slots in (2, 1)[: cut.bands * cut.tiles]
    ]
