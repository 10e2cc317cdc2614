"""Each stage's tiling, and the place of every buffer in L1.

A beam search walks the stages. For each it tries keeping the output in L1, at either end, and
sending it out, with the fastest tilings that fit.

Stage `i` spans two instants: `2i`, and `2i + 1` for its last step, during which the next stage's
first weights arrive if there is room. So may those of the stage after, if the next is brief.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from itertools import islice, product
from typing import NamedTuple

from deckpilot.codegen.arena import Buffer, compact, place
from deckpilot.codegen.stages import THE_IMAGE, LayerStage
from deckpilot.codegen.tiling import Cut, Tiling, cuts, tilings
from deckpilot.errors import DeckpilotError
from deckpilot.gap8.chip import L1_FREE_BYTES, L2_BYTES
from deckpilot.graph.tensor import SUMS

_TILINGS_TRIED = 3
_LAYOUTS_KEPT, _PATHS_KEPT = 6, 3  # ways to place the living tensors, and paths to each


class Memory(StrEnum):
    """Where a tensor can have its home."""

    L1 = "L1"
    L2 = "L2"
    RAM = "RAM"  # the deck's HyperRAM


@dataclass(frozen=True)
class StagePlan:
    tiling: Tiling
    resident_output: Buffer | None
    weights: tuple[Buffer, ...]
    input_bands: tuple[tuple[Buffer, ...], ...]  # for each input
    output_bands: tuple[Buffer, ...]
    cycles: int  # an estimate

    @property
    def fetched_ahead(self) -> int:
        """By how many stages its first weights are."""
        first = self.weights[0] if self.weights else None
        return first.last_used // 2 - first.born // 2 if first else 0

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        output = (self.resident_output,) if self.resident_output else ()
        return sum(self.input_bands, output + self.weights + self.output_bands)


class _Path(NamedTuple):
    cycles: int
    stages: tuple[StagePlan, ...]
    alive: list[Buffer]  # from the last step of the stage before the latest on


def last_readers(stages: Sequence[LayerStage]) -> dict[int, int]:
    """Of each stage's output. The tail comes after the last stage."""
    readers = {source: n for n, stage in enumerate(stages) for source in stage.sources}
    return readers | {n: len(stages) for n, stage in enumerate(stages) if stage.is_result}


def plan_l1(
    stages: Sequence[LayerStage],
    tail_bytes: int,
    l1_limit: int,
    l2_room: int = L2_BYTES,
    *,
    is_hasty: bool = False,
) -> tuple[StagePlan, ...]:
    """With a tail, results stay in L1, with `tail_bytes` after the last. Else they go to L2.

    Weights that do not fit `l2_room` beside their maps come from flash again for each band.
    """
    last_reader = last_readers(stages)
    beam = [_Path(0, (), [])]
    paths_kept, layouts_kept = (1, 1) if is_hasty else (_PATHS_KEPT, _LAYOUTS_KEPT)
    for index, stage in enumerate(stages):
        size = stage.output_bytes + tail_bytes * (index == len(stages) - 1)
        output = Buffer(size, 2 * index, 2 * last_reader[index] + 1)
        homes = _homes(stage, has_tail=tail_bytes > 0)
        search = _StageSearch(cuts(stage, _can_hold(stage, l2_room)), output, homes, l1_limit)
        if not (by_layout := _extended(beam, search)):
            raise search.shortage(min(beam, key=_resident_bytes))
        ranked = [sorted(paths, key=_cycles)[:paths_kept] for paths in by_layout.values()]
        ranked.sort(key=lambda paths: paths[0].cycles)
        # The emptiest layout always stays in the beam, so a network that can fit does.
        emptiest = min(ranked, key=lambda paths: _resident_bytes(paths[0]))
        kept = [paths for paths in ranked[:layouts_kept] if paths is not emptiest]
        beam = [path for paths in (emptiest, *kept) for path in paths]
    return _compacted(min(beam, key=_cycles).stages)


def _can_hold(stage: LayerStage, l2_room: int) -> bool:
    """Larger maps move to the HyperRAM, and the next stage's weights need some room too."""
    maps = min(stage.input.size + stage.output.size, l2_room // 3)
    return len(stage.weights) + maps + l2_room // 8 <= l2_room


def _homes(stage: LayerStage, has_tail: bool) -> tuple[Memory, ...]:
    if stage.is_result or stage.output.bounds == SUMS:
        return (Memory.L1 if has_tail or not stage.is_result else Memory.L2,)
    return tuple(Memory)


def _extended(beam: list[_Path], search: "_StageSearch") -> dict[tuple[Buffer, ...], list[_Path]]:
    """The paths that are one stage longer, by where they leave the living tensors."""
    by_layout: dict[tuple[Buffer, ...], list[_Path]] = {}
    for path in beam:
        for choice in search.choices(path):
            alive = [b for b in (*path.alive, *choice.buffers) if b.last_used >= search.start - 1]
            tensors = tuple(buffer for buffer in alive if buffer.last_used > search.last_step)
            longer = _Path(path.cycles + choice.cycles, (*path.stages, choice), alive)
            by_layout.setdefault(tensors, []).append(longer)
    return by_layout


def _spare_cycles(path: _Path) -> dict[int, int]:
    """For fetching the next stage's first weights, by how many stages ahead that happens."""
    spares = {0: 0}
    if path.stages:
        latest = path.stages[-1]
        spares[1] = max(latest.tiling.spare_cycles, 1)
        # Weights are fetched in the order of their use.
        may_pass = latest.tiling.cut.weight_loads == bool(latest.fetched_ahead)
        if may_pass and len(path.stages) > 1:
            spares[2] = max(path.stages[-2].tiling.spare_cycles - latest.tiling.cut.tile_bytes, 1)
    return spares


def _cycles(path: _Path) -> int:
    return path.cycles


def _resident_bytes(path: _Path) -> int:
    return sum(buffer.size for buffer in path.alive if buffer.last_used >= 2 * len(path.stages))


class _StageSearch:
    def __init__(
        self, options: list[Cut], output: Buffer, homes: tuple[Memory, ...], limit: int
    ) -> None:
        self.stage, self.output, self.limit = options[0].stage, output, limit
        self.start, self.last_step = output.born, output.born + 1
        self.may_stay, self.must_stay = Memory.L1 in homes, Memory.L2 not in homes
        self.cuts, self.fitting, self.ranked = (
            options,
            cache(self._fitting),
            cache(self._ranked),
        )

    def _fitting(self, streamed: tuple[bool, ...], streams_output: bool) -> list[Tiling]:
        options = tilings(self.cuts, streamed, streams_output=streams_output)
        return [tiling for tiling in options if tiling.slot_bytes <= self.limit]

    def _ranked(self, streamed: tuple[bool, ...], streams_output: bool, spare: int) -> list[Tiling]:
        options = self.fitting(streamed, streams_output)
        return sorted(options, key=lambda tiling: tiling.cycles + tiling.first_tile_wait(spare))

    def _streamed(self, path: _Path) -> tuple[bool, ...]:
        sources = self.stage.sources
        return tuple(n == THE_IMAGE or path.stages[n].resident_output is None for n in sources)

    def choices(self, path: _Path) -> Iterator[StagePlan]:
        ends = [place(self.output, path.alive, self.limit, high=high) for high in (False, True)]
        outputs: list[Buffer | None] = [output for output in ends if output and self.may_stay]
        if not self.must_stay:
            outputs.append(None)
        spares = _spare_cycles(path)
        spare = max(spares.values())
        for output, high in product(outputs, (False, True)):
            room = self.limit - _resident_bytes(path) - (output.size if output else 0)
            attempts = (
                self._attempt(tiling, output, path.alive, high, spares)
                for tiling in self.ranked(self._streamed(path), output is None, spare)
                if tiling.slot_bytes <= room
            )
            yield from islice(filter(None, attempts), _TILINGS_TRIED)

    def _attempt(
        self,
        tiling: Tiling,
        output: Buffer | None,
        alive: list[Buffer],
        high: bool,
        spares: dict[int, int],
    ) -> StagePlan | None:
        used_last = (tiling.cut.weight_loads - 1) % tiling.slots
        weights = [
            Buffer(size, self.start, self.last_step if slot == used_last else self.start)
            for slot, size in enumerate(tiling.weight_slots)
        ]
        bands = [*tiling.input_slots, tiling.output_slots]
        plain = weights + [
            Buffer(size, self.start, self.last_step) for slots in bands for size in slots
        ]
        waits = {ahead: tiling.first_tile_wait(spare) for ahead, spare in spares.items()}
        for ahead in sorted(waits, key=waits.__getitem__) if weights else [0]:
            born = self.start - 2 * ahead + 1
            wanted = [replace(plain[0], born=born), *plain[1:]] if ahead else plain
            placed = self._place_all(wanted, [*alive, output] if output else alive, high)
            if placed is not None:
                counts = [len(weights), *map(len, bands)]
                first, *inputs, last = (tuple(islice(placed, count)) for count in counts)
                wait = waits[ahead]
                return StagePlan(tiling, output, first, tuple(inputs), last, tiling.cycles + wait)
        return None

    def _place_all(
        self, wanted: list[Buffer], alive: list[Buffer], high: bool
    ) -> Iterator[Buffer] | None:
        placed: list[Buffer] = []
        for buffer in wanted:
            found = place(buffer, alive + placed, self.limit, high=high)
            if found is None:
                return None
            placed.append(found)
        return iter(placed)

    def shortage(self, emptiest: _Path) -> DeckpilotError:
        options = tilings(self.cuts, self._streamed(emptiest), streams_output=not self.must_stay)
        needed = min(tiling.slot_bytes for tiling in options) + _resident_bytes(emptiest)
        needed = max(needed + self.output.size * self.must_stay, self.limit + 1)
        remedy = "give it fewer channels, a smaller window or a narrower input"
        if self.must_stay and 2 * self.output.size > needed:
            remedy = f"outputs and their float steps take {self.output.size:,}, so give it fewer"
        elif self.stage.output.shape[1:] == (1, 1):
            remedy = "give it fewer inputs, as by pooling before it"
        return DeckpilotError(
            f"layer {self.stage.name!r} does not fit L1: its smallest tiles take {needed:,} bytes "
            f"of {self.limit:,}, so {needed - self.limit:,} are lacking; "
            + ("raise the L1 limit" if needed <= L1_FREE_BYTES else remedy)
        )


def _compacted(path: tuple[StagePlan, ...]) -> tuple[StagePlan, ...]:
    offsets = compact([buffer for stage in path for buffer in stage.buffers])

    def moved(*buffers: Buffer) -> tuple[Buffer, ...]:
        return tuple(replace(buffer, offset=offsets[buffer]) for buffer in buffers)

    return tuple(
        StagePlan(
            stage.tiling,
            moved(stage.resident_output)[0] if stage.resident_output else None,
            moved(*stage.weights),
            tuple(moved(*bands) for bands in stage.input_bands),
            moved(*stage.output_bands),
            stage.cycles,
        )
        for stage in path
    )
