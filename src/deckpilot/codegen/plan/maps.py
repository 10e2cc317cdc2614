"""Homes for the tensors that leave L1: L2 for as many as fit, and HyperRAM for the rest.

Buffers here are born and last used in stages. A stage that reads or writes a tensor in HyperRAM
passes its bands through two slots in L2.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deckpilot.codegen.arena import Buffer, loads, pack
from deckpilot.codegen.plan.l1 import StagePlan, last_readers
from deckpilot.codegen.stages import THE_IMAGE

Port = tuple[int, int]  # a stage, and one of its inputs or OUTPUT
OUTPUT = -1


@dataclass(frozen=True)
class Maps:
    in_l2: dict[int, Buffer]  # by the stage that gives them
    in_ram: dict[int, Buffer]
    slots: dict[Port, Buffer]  # each holds both
    reserved: tuple[Buffer, ...] = ()  # kept free of maps
    image: Buffer | None = None  # where the caller may put it

    @property
    def l2_buffers(self) -> list[Buffer]:
        return [*self.in_l2.values(), *self.slots.values(), *filter(None, [self.image])]

    @property
    def l2_bytes(self) -> int:
        return max((buffer.end for buffer in self.l2_buffers), default=0)

    @property
    def claimed_bytes(self) -> int:
        return max((self.l2_bytes, *(buffer.end for buffer in self.reserved)))

    @property
    def ram_bytes(self) -> int:
        return max((buffer.end for buffer in self.in_ram.values()), default=0)


def place_maps(
    stages: Sequence[StagePlan], room: int, reserved: Sequence[Buffer] = (), image_room: int = 0
) -> Maps:
    """In `room` bytes of L2, or failing that in as few as it can."""
    readers = last_readers([planned.tiling.stage for planned in stages])
    tensors = {
        n: Buffer(planned.tiling.stage.output_bytes, n, readers[n])
        for n, planned in enumerate(stages)
        if planned.resident_output is None
    }
    image = [Buffer(image_room, 0, readers[THE_IMAGE])] if image_room else []
    moved, tried = set[int](), list[Maps]()
    while True:
        tried.append(maps := _placed(stages, tensors, moved, reserved, image))
        used = loads([*maps.l2_buffers, *reserved])
        movable = [
            (max(used[buffer.born : buffer.last_used + 1]), buffer.size, n)
            for n, buffer in maps.in_l2.items()
            if not stages[n].tiling.stage.is_result
        ]
        if maps.claimed_bytes <= room or not movable:
            return min(tried, key=lambda maps: maps.claimed_bytes)
        # At the fullest moment: the smallest that is enough, or else the largest.
        peak, _, largest = max(movable)
        enough = [one for one in movable if one[0] == peak and one[1] > 1.25 * (peak - room) > 0]
        moved.add(min(enough)[-1] if enough else largest)


def _placed(
    stages: Sequence[StagePlan],
    tensors: dict[int, Buffer],
    moved: set[int],
    reserved: Sequence[Buffer],
    image: list[Buffer],
) -> Maps:
    near, far = ({n: b for n, b in tensors.items() if (n in moved) == side} for side in (0, 1))
    slots = {port: Buffer(2 * size, port[0], port[0]) for port, size in _ports(stages, moved)}
    packed = iter(pack([*image, *near.values(), *slots.values(), *reserved]))
    placed_image = next(packed) if image else None
    in_ram = dict(zip(far, pack(list(far.values())), strict=True))
    in_l2, slots = {n: next(packed) for n in near}, {port: next(packed) for port in slots}
    return Maps(in_l2, in_ram, slots, tuple(packed), placed_image)


def _ports(stages: Sequence[StagePlan], moved: set[int]) -> Iterator[tuple[Port, int]]:
    """Each with the size of its bands."""
    for n, planned in enumerate(stages):
        for number, source in enumerate(planned.tiling.stage.sources):
            if source in moved:
                yield (n, number), planned.input_bands[number][0].size
        if n in moved:
            yield (n, OUTPUT), planned.output_bands[0].size
