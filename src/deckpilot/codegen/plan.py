"""The static plan: each stage's tiling, and the place of every buffer in L1 and L2.

A beam search walks the stages. For each it tries keeping the output in L1, at either end, and
sending it to L2, with the fastest tilings that fit. Stage `i` spans two instants: `2i`, and
`2i + 1` for its last step, during which the next stage's first weights arrive if there is room.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product

from deckpilot.codegen.arena import Buffer, compact, place
from deckpilot.codegen.stages import Stage
from deckpilot.codegen.tiling import Tiling, tilings
from deckpilot.errors import DeckpilotError
from deckpilot.gap8.chip import L1_FREE_BYTES

_TILINGS_TRIED = 4
_BEAM_WIDTH = 6  # for each place of the latest output


@dataclass(frozen=True)
class StagePlan:
    tiling: Tiling
    resident_output: Buffer | None
    weights: tuple[Buffer, ...]
    input_bands: tuple[Buffer, ...]
    output_bands: tuple[Buffer, ...]

    @property
    def is_prefetched(self) -> bool:
        return bool(self.weights) and self.weights[0].born % 2 == 1

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        output = (self.resident_output,) if self.resident_output else ()
        return output + self.weights + self.input_bands + self.output_bands

    @property
    def cycles(self) -> int:
        return self.tiling.cycles + (0 if self.is_prefetched else self.tiling.first_tile_cycles)


@dataclass(frozen=True)
class Plan:
    stages: tuple[StagePlan, ...]
    l2_outputs: dict[int, Buffer]  # by stage: the outputs that do not stay in L1

    @property
    def l1_buffers(self) -> list[Buffer]:
        return [buffer for stage in self.stages for buffer in stage.buffers]

    @property
    def l1_bytes(self) -> int:
        return max(buffer.end for buffer in self.l1_buffers)

    @property
    def l2_scratch_bytes(self) -> int:
        return max((buffer.end for buffer in self.l2_outputs.values()), default=0)

    def l1_in_use(self, index: int) -> int:
        return max(
            sum(b.size for b in self.l1_buffers if b.born <= instant <= b.last_used)
            for instant in (2 * index, 2 * index + 1)
        )


def plan_memory(stages: Sequence[Stage], head_output_bytes: int, l1_limit: int) -> Plan:
    beam: list[tuple[StagePlan, ...]] = [()]
    for index, stage in enumerate(stages):
        is_last = index == len(stages) - 1
        search = _StageSearch(stage, index, head_output_bytes if is_last else None, l1_limit)
        by_output: dict[int | None, list[tuple[StagePlan, ...]]] = {}
        for earlier in beam:
            for choice in search.choices(earlier):
                key = choice.resident_output.offset if choice.resident_output else None
                by_output.setdefault(key, []).append((*earlier, choice))
        if not by_output:
            raise search.shortage()
        # The all-L2 path always stays in the beam, so a network that can fit does.
        keys = sorted(by_output, key=lambda k: (k is not None, min(map(_cycles, by_output[k]))))
        beam = [p for key in keys[:4] for p in sorted(by_output[key], key=_cycles)[:_BEAM_WIDTH]]
    best = _compacted(min(beam, key=_cycles))
    return Plan(best, _place_in_l2(best))


def _cycles(path: tuple[StagePlan, ...]) -> int:
    return sum(stage.cycles for stage in path)


class _StageSearch:
    def __init__(self, stage: Stage, index: int, tail_bytes: int | None, limit: int) -> None:
        """The last stage's output stays in L1, in an area of `tail_bytes` shared with the tail."""
        self.stage, self.limit, self.is_last = stage, limit, tail_bytes is not None
        self.start, self.last_step = 2 * index, 2 * index + 1
        self.output = Buffer(tail_bytes or stage.output.size, self.start, self.last_step + 2)
        self.ranked = cache(self._ranked)

    def _ranked(self, streams_input: bool, streams_output: bool) -> list[Tiling]:
        options = tilings(self.stage, streams_input=streams_input, streams_output=streams_output)
        return sorted((t for t in options if t.slot_bytes <= self.limit), key=lambda t: t.cycles)

    def choices(self, earlier: tuple[StagePlan, ...]) -> Iterator[StagePlan]:
        alive = [buffer for stage in earlier[-2:] for buffer in stage.buffers]
        streams_input = not earlier or earlier[-1].resident_output is None
        ends = [place(self.output, alive, self.limit, high=high) for high in (False, True)]
        outputs: list[Buffer | None] = [output for output in ends if output]
        if not self.is_last:
            outputs.append(None)
        for output, high in product(outputs, (False, True)):
            attempts = (
                self._attempt(tiling, output, alive, high)
                for tiling in self.ranked(streams_input, output is None)
            )
            yield from islice(filter(None, attempts), _TILINGS_TRIED)

    def _attempt(
        self, tiling: Tiling, output: Buffer | None, alive: list[Buffer], high: bool
    ) -> StagePlan | None:
        used_last = (tiling.weight_loads - 1) % 2
        weights = [
            Buffer(size, self.start, self.last_step if slot == used_last else self.start)
            for slot, size in enumerate(tiling.weight_slots)
        ]
        sizes = tiling.input_slots + tiling.output_slots
        plain = weights + [Buffer(size, self.start, self.last_step) for size in sizes]
        wishes = [plain]
        if weights and self.start:
            wishes.insert(0, [replace(plain[0], born=self.start - 1), *plain[1:]])
        for wanted in wishes:
            placed = self._place_all(wanted, [*alive, output] if output else alive, high)
            if placed is not None:
                split = len(weights) + len(tiling.input_slots)
                parts = placed[: len(weights)], placed[len(weights) : split], placed[split:]
                return StagePlan(tiling, output, *parts)
        return None

    def _place_all(
        self, wanted: list[Buffer], alive: list[Buffer], high: bool
    ) -> tuple[Buffer, ...] | None:
        placed: list[Buffer] = []
        for buffer in wanted:
            found = place(buffer, alive + placed, self.limit, high=high)
            if found is None:
                return None
            placed.append(found)
        return tuple(placed)

    def shortage(self) -> DeckpilotError:
        options = tilings(self.stage, streams_input=True, streams_output=not self.is_last)
        needed = min(tiling.slot_bytes for tiling in options) + self.output.size * self.is_last
        remedy = "give it fewer channels, a smaller window or a narrower input"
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
            moved(*stage.input_bands),
            moved(*stage.output_bands),
        )
        for stage in path
    )


def _place_in_l2(path: tuple[StagePlan, ...]) -> dict[int, Buffer]:
    """In a chain only neighbours coexist, so they take turns at the two ends."""
    sizes = [s.tiling.stage.output.size * (s.resident_output is None) for s in path]
    capacity = max(map(sum, zip(sizes, [*sizes[1:], 0], strict=True)))
    return {
        index: Buffer(size, index, index + 1, capacity - size if index % 2 else 0)
        for index, size in enumerate(sizes)
        if size
    }
