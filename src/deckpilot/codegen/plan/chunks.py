"""The schedule by which weights come from flash while the network runs.

They come in chunks of whole tiles, in the order of their use. Each goes to the part of L2 that is
free for it soonest, among the maps, so the bus runs as far ahead as memory allows.

Time is in ticks: one for the start of each stage, and one for each of its steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.arena import Buffer
from deckpilot.codegen.layout import ceil_div
from deckpilot.codegen.plan.l1 import StagePlan
from deckpilot.gap8.chip import EXTERNAL_BYTES_PER_CYCLE

_CHUNK_BYTES, _CHUNK_CYCLES = 32 * 1024, 1500
_PAGE_BYTES = 128


class Chunk(NamedTuple):
    stage: int
    place: range  # in that stage's weights
    first_use: int
    last_use: int
    offset: int = 0  # in L2
    free_from: int = 0


@dataclass(frozen=True)
class WeightStream:
    """A stage's part of the schedule."""

    first_chunk: int
    chunk_tiles: int
    band_chunks: int  # 0 if all bands use the same ones


@dataclass(frozen=True)
class ChunkPlan:
    chunks: tuple[Chunk, ...]
    streams: dict[int, WeightStream]

    @property
    def l2_bytes(self) -> int:
        return max((chunk.offset + len(chunk.place) for chunk in self.chunks), default=0)

    def cycles(self, stages: Sequence[StagePlan]) -> int:
        """An estimate for the whole network, with its waiting for chunks."""
        ticks = first_ticks(stages)
        times = np.interp(range(ticks[-1] + 1), ticks, [0, *accumulate(s.cycles for s in stages)])
        arrival = 0.0
        for chunk in self.chunks:
            start = max(arrival, times[chunk.free_from])
            arrival = start + _CHUNK_CYCLES + len(chunk.place) / EXTERNAL_BYTES_PER_CYCLE
            times[chunk.first_use :] += max(arrival - times[chunk.first_use], 0)
        return int(times[-1])


def first_ticks(stages: Sequence[StagePlan]) -> list[int]:
    """Of each stage, and of the tail."""
    cuts = (planned.tiling.cut for planned in stages)
    return list(accumulate((cut.bands * cut.tiles + 1 for cut in cuts), initial=1))


def least_rooms(stages: Sequence[StagePlan]) -> list[Buffer]:
    """What each stage needs among the maps, by stages: for a tile to arrive while one is read."""
    rooms = []
    for n, planned in enumerate(stages):
        tile, ahead = planned.tiling.cut.tile_bytes, planned.fetched_ahead
        # Two tiles that are fetched in one step must both fit, wherever the first lies.
        other = stages[n - 1].tiling.cut.tile_bytes * (ahead > 1)
        rooms.append(Buffer(2 * tile + other + _PAGE_BYTES * (5 if other else 2), n - ahead, n))
    return rooms


def plan_chunks(
    stages: Sequence[StagePlan], streamed: Sequence[int], maps: Sequence[Buffer], room: int
) -> ChunkPlan:
    """A stage's weights stay in L2 for all of its bands if they can, and else come for each."""
    ticks, chunks, streams = first_ticks(stages), list[Chunk](), {}
    ends = [*ticks[1:], ticks[-1] + 1]  # dense results outlast the stages
    lives = [Buffer(b.size, ticks[b.born], ends[b.last_used] - 1, b.offset) for b in maps]
    pages = _Pages(room, lives)
    for index in streamed:
        planned = stages[index]
        cut = planned.tiling.cut
        free = room - sum(b.size for b in maps if b.born <= index <= b.last_used + 2)
        fitting = min(_CHUNK_BYTES, free // 6) // cut.tile_bytes
        are_scattered = cut.stage.shares_input and cut.bands > 1
        most = 1 if are_scattered else min(max(fitting, 1), cut.tiles)
        for tiles, is_held in product((most, 1), (True, False)[are_scattered:]):
            if placed := pages.take(list(_chunks(index, planned, ticks, tiles, is_held))):
                break
        assert placed
        streams[index] = WeightStream(
            len(chunks), tiles, ceil_div(cut.tiles, tiles) * (not is_held)
        )
        chunks += placed
    return ChunkPlan(tuple(chunks), streams)


def _chunks(
    index: int, planned: StagePlan, ticks: list[int], tiles: int, is_held: bool
) -> Iterator[Chunk]:
    """A tile is fetched in the step before its own."""
    cut = planned.tiling.cut
    places = list(cut.tile_places())
    uses = [ticks[index] + load for load in range(len(places))]
    if planned.fetched_ahead:
        uses[0] = ticks[index + 1 - planned.fetched_ahead] - 1
    for band in range(0, cut.tiles if is_held else len(places), cut.tiles):
        for first in range(band, band + cut.tiles, tiles):
            last = min(first + tiles, band + cut.tiles) - 1
            last_use = uses[last - cut.tiles if is_held else last]
            yield Chunk(index, range(places[first].start, places[last].stop), uses[first], last_use)


class _Pages:
    """The tick from which each part of L2 is free, as far as it has been given out."""

    def __init__(self, room: int, maps: Sequence[Buffer]) -> None:
        self._free_from, self._maps, self._latest = np.ones(room // _PAGE_BYTES, int), maps, 1

    def take(self, wanted: list[Chunk]) -> list[Chunk]:
        """All of them with their places, or none."""
        free_from, latest, placed = self._free_from.copy(), self._latest, []
        for chunk in wanted:
            ready, count = free_from.copy(), ceil_div(len(chunk.place), _PAGE_BYTES)
            for one in self._maps:
                if one.born <= chunk.last_use and latest <= one.last_used:
                    covered = ready[one.offset // _PAGE_BYTES : ceil_div(one.end, _PAGE_BYTES)]
                    covered.clip(min=one.last_used + 1, out=covered)
            starts = _window_maxima(ready, count).clip(min=latest)
            page = int(starts.argmin())
            if (latest := int(starts[page])) > chunk.first_use:
                return []
            free_from[page : page + count] = chunk.last_use + 1
            placed.append(chunk._replace(offset=page * _PAGE_BYTES, free_from=latest))
        self._free_from, self._latest = free_from, latest
        return placed


def _window_maxima(values: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    covered = 1
    while covered < length:
        shift = min(covered, length - covered)
        values, covered = np.maximum(values[:-shift], values[shift:]), covered + shift
    return values
