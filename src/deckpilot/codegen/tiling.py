"""The ways to cut a stage into steps, what each needs of L1, and an estimate of its cycles.

A step is one band of rows with one tile of weights. `network_stage.h` runs the steps.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from operator import add

from deckpilot.codegen.layout import GROUP, ceil_div
from deckpilot.codegen.stages import LayerStage
from deckpilot.gap8.chip import CORES, DMA_BYTES_PER_CYCLE

_STEP_CYCLES = 120  # starting transfers, waiting for them and the barrier
_PATH_MARGIN = 2  # a transfer holds up instruction fetches for twice its own length
_BAND_ROWS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_TILE_GROUPS = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Tiling:
    stage: LayerStage
    band_rows: int
    tile_groups: int
    streamed: tuple[bool, ...]  # whether each input lies in L2 and passes through L1 in bands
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
        return self.bands * self.tiles if self.tiles > 1 or self.stage.shares_input else 1

    @property
    def tile_bytes(self) -> int:
        if self.stage.shares_input:
            return self.band_rows * self.stage.input.row_bytes * GROUP
        return len(self.stage.weights) // self.stage.groups * self.tile_groups

    @property
    def row_parts(self) -> int:
        return self.stage.kernel.row_parts(self.band_rows)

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
        kernel, slots = self.stage.kernel, []
        for layout, reach, moves in zip(kernel.inputs, kernel.reaches, self.streamed, strict=True):
            rows = reach.span(self.band_rows)
            rows = rows if self.stage.reads_image else min(rows, layout.shape.height)
            slots.append([rows * layout.row_bytes] * min(self.bands, self.slots) * moves)
        return slots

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
        reach = self.stage.kernel.reaches[0]
        if self.stage.reads_image:
            return reach.size
        top = reach.first(row)
        return min(top + reach.size, self.stage.input.shape.height) - max(top, 0)

    def _busiest(self, tap_rows: tuple[int, ...], groups: int) -> int:
        """The busiest core's cycles in one step. Items are dealt to the cores in turn."""
        items = self._items(tap_rows, groups)
        return max(sum(items[core::CORES]) for core in range(CORES))

    def _items(self, tap_rows: tuple[int, ...], groups: int) -> list[int]:
        return self.stage.kernel.item_cycles(tap_rows, groups, self.row_parts)


def tilings(
    stage: LayerStage, streamed: tuple[bool, ...], slots: int, *, streams_output: bool
) -> list[Tiling]:
    bands = {stage.rows}
    if any(streamed) or streams_output or stage.shares_input:
        bands |= {rows for rows in (*_BAND_ROWS, ceil_div(stage.rows, 2)) if rows < stage.rows}
    tiles = (
        {1} if stage.shares_input else {min(n, stage.groups) for n in (*_TILE_GROUPS, stage.groups)}
    )
    return [
        Tiling(stage, rows, groups, streamed, streams_output, slots)
        for rows in sorted(bands)
        for groups in sorted(tiles)
    ]
