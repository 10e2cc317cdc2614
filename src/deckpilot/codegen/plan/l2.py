"""What lies in L2, and what in the deck's external memory.

Where not all fits, weights are the first to give way, since they can be fetched far ahead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from deckpilot.codegen.plan.chunks import ChunkPlan, least_rooms, plan_chunks
from deckpilot.codegen.plan.l1 import StagePlan
from deckpilot.codegen.plan.maps import Maps, place_maps
from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip

_SMOOTH_ROOM = 64 * 1024  # beside the maps, in which the bus seldom has to pause
# Of the spare room. What is not kept lets the bus run further ahead, which can be worth more.
_KEPT_SHARES = (1, 0.5, 0.02)
_MOST_WEIGHT_BYTES = chip.FLASH_BYTES - 2 * 1024 * 1024


class NoRoomError(DeckpilotError):
    """No plan fits the memory that it was given."""


@dataclass(frozen=True)
class L2Plan:
    maps: Maps
    weight_sizes: tuple[int, ...]
    are_loaded: bool = True  # the weights, with the program; else they are in a file of their own
    streaming: ChunkPlan = ChunkPlan((), {})

    @property
    def scratch_bytes(self) -> int:
        """What is needed only while the network runs."""
        return max(self.maps.l2_bytes, self.streaming.l2_bytes)

    @property
    def kept_bytes(self) -> int:
        return sum(self.weight_sizes) - sum(self.weight_sizes[n] for n in self.streaming.streams)

    @property
    def streams(self) -> bool:
        return bool(self.streaming.chunks or self.maps.in_ram)

    @property
    def is_external(self) -> bool:
        return self.streams or not self.are_loaded

    @cached_property
    def weight_offsets(self) -> dict[int, int]:
        """In their file, by stage and in order. Those that are kept in L2 come first."""
        order = sorted(range(len(self.weight_sizes)), key=self.streaming.streams.__contains__)
        starts = accumulate((self.weight_sizes[n] for n in order), initial=0)
        return dict(zip(order, starts, strict=False))


def check_weights(sizes: dict[str, int]) -> None:
    """By the names of their layers."""
    if (total := sum(sizes.values())) > _MOST_WEIGHT_BYTES:
        name = max(sizes, key=sizes.__getitem__)
        raise DeckpilotError(
            f"the weights take {total:,} bytes, and the deck's flash holds {_MOST_WEIGHT_BYTES:,}; "
            f"shrink layer {name!r}, the largest, with {sizes[name]:,}"
        )


def plan_l2(stages: Sequence[StagePlan], room: int, loadable: int, image_room: int = 0) -> L2Plan:
    """`room` is for weights and maps, and `loadable` for weights that come with the program."""
    sizes = tuple(len(planned.tiling.stage.weights) for planned in stages)
    options = [place_maps(stages, room, least_rooms(stages), image_room)]
    if sum(sizes) < room and (
        beside := place_maps(stages, room - sum(sizes), (), image_room)
    ).l2_bytes <= room - sum(sizes):
        options.insert(0, beside)
    maps = min(options, key=lambda maps: (maps.claimed_bytes > room, maps.ram_bytes))
    _check(stages, maps, maps.claimed_bytes - room)
    if maps.l2_bytes + sum(sizes) <= room:
        return L2Plan(maps, sizes, are_loaded=sum(sizes) <= max(loadable, 0))
    spare = room - _working_room(stages, maps, room)
    plans = [_streaming(stages, maps, room, int(share * spare)) for share in _KEPT_SHARES]
    fastest = min(cycles := [plan.cycles(stages) for plan in plans])
    chosen = next(plan for plan, n in zip(plans, cycles, strict=True) if n <= 1.003 * fastest)
    return L2Plan(maps, sizes, False, chosen)


def _streaming(stages: Sequence[StagePlan], maps: Maps, room: int, keepable: int) -> ChunkPlan:
    """Nothing hides the wait for the first weights. After those, it keeps what is used briefly."""
    sizes = {n: size for n, s in enumerate(stages) if (size := len(s.tiling.stage.weights))}
    streamed = []
    for n in sorted(sizes, key=lambda n: (n > min(sizes)) * stages[n].cycles / sizes[n]):
        if sizes[n] <= keepable:
            keepable, room = keepable - sizes[n], room - sizes[n]
        else:
            streamed.append(n)
    return plan_chunks(stages, sorted(streamed), maps.l2_buffers, room)


def _working_room(stages: Sequence[StagePlan], maps: Maps, room: int) -> int:
    """For the maps and the chunks. Weights that several bands use should all fit at once."""
    needs = [maps.claimed_bytes, maps.l2_bytes + min(_SMOOTH_ROOM, room // 4)]
    for n, planned in enumerate(stages):
        cut = planned.tiling.cut
        if cut.weight_loads > cut.tiles and not cut.stage.shares_input:
            alive = sum(b.size for b in maps.l2_buffers if b.born <= n <= b.last_used)
            if (whole := alive + len(cut.stage.weights)) <= room:
                needs.append(whole + _SMOOTH_ROOM)
    return min(max(needs), room)


def _check(stages: Sequence[StagePlan], maps: Maps, lacking: int) -> None:
    if lacking <= 0 and maps.ram_bytes <= chip.EXTERNAL_RAM_BYTES:
        return
    memory, among = "L2", maps.in_l2
    if lacking <= 0:
        memory, among = "the deck's HyperRAM", maps.in_ram
        lacking = maps.ram_bytes - chip.EXTERNAL_RAM_BYTES
    remedy = "raise any L2 limit, give it a smaller image"
    if among:
        largest = stages[max(among, key=lambda n: among[n].size)].tiling.stage
        remedy += f", or shrink layer {largest.name!r}, with {largest.output_bytes:,} of output"
    raise NoRoomError(
        f"the model does not fit {memory}: at least {lacking:,} bytes are lacking; {remedy}"
    )
