"""Homes for the tensors that leave L1: L2 for as many as fit, and HyperRAM for the rest.

Buffers here are born and last used in stages. A stage that reads or writes a tensor in HyperRAM
passes its bands through two slots in L2, or through a ring of rows if they overlap.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from deckpilot.codegen.arena import Buffer, loads, pack
from deckpilot.codegen.layout import round_up
from deckpilot.codegen.plan.l1 import StagePlan, last_readers
from deckpilot.codegen.stages import THE_IMAGE
from deckpilot.codegen.tiling import Cut, Tiling

Port = tuple[int, int]  # a stage, and one of its inputs or OUTPUT
OUTPUT = -1
_OVERLAP_WORTH_A_RING = 1.2  # the rows of a band, for each that it adds


@dataclass(frozen=True)
class Maps:
    in_l2: dict[int, Buffer]  # by the stage that gives them
    in_ram: dict[int, Buffer]
    places: list[Buffer]  # of those in L2, where an output may overwrite its input
    slots: dict[Port, Buffer]  # each holds both, or the ring
    reserved: tuple[Buffer, ...] = ()  # kept free of maps
    image: Buffer | None = None  # where the caller may put it

    @property
    def l2_buffers(self) -> list[Buffer]:
        return [*self.places, *self.slots.values(), *filter(None, [self.image])]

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


def ring_rows(cut: Cut, number: int) -> int:
    """For an input in HyperRAM: room for a band and for what the next adds, or 0 for slots."""
    reach, height = cut.kernel.reaches[number], cut.kernel.inputs[number].shape.height
    span, added = reach.span(cut.band_rows), cut.band_rows * reach.stride
    is_worth = reach.divisor == 1 and 0 < _OVERLAP_WORTH_A_RING * added <= span < height
    return round_up(span, added) + added if is_worth else 0


def _lead(tiling: Tiling) -> int | None:
    """How far before its input an output must begin, to overwrite only rows that were fetched.

    None if the two should not share a place.
    """
    cut, stage = tiling.cut, tiling.stage
    given, made = stage.input, stage.output
    if len(stage.sources) > 1 or stage.shares_input or not given.size / 2 < made.size <= given.size:
        return None
    reach, rows = cut.kernel.reaches[0], cut.band_rows
    # A band leaves L1 while the one that is as many slots later is fetched.
    overhangs = (
        (band + 1 - tiling.slots) * rows * made.row_bytes
        - max(reach.first(band * rows), 0) * given.row_bytes
        for band in range(tiling.slots, cut.bands)
    )
    lead = max([0, *overhangs])
    return lead if lead <= given.size / 4 else None


def _sharing(stages: Sequence[StagePlan], near: dict[int, Buffer]) -> list[dict[int, int]]:
    """Runs of tensors that each overwrite the one before, with each one's lead on the first."""
    runs = dict[int, dict[int, int]]()  # by their latest
    for n in near:
        source, run = stages[n].tiling.stage.sources[0], {n: 0}
        is_spent = source in near and near[source].last_used == n
        if is_spent and (lead := _lead(stages[n].tiling)) is not None:
            run = runs.pop(source)
            run[n] = run[source] + lead
        runs[n] = run
    return sorted(runs.values(), key=min)


def _placed(
    stages: Sequence[StagePlan],
    tensors: dict[int, Buffer],
    moved: set[int],
    reserved: Sequence[Buffer],
    image: list[Buffer],
) -> Maps:
    near, far = ({n: b for n, b in tensors.items() if (n in moved) == side} for side in (0, 1))
    slots = {port: Buffer(size, port[0], port[0]) for port, size in _ports(stages, moved)}
    runs = _sharing(stages, near)
    wanted = [
        Buffer(near[min(run)].size + max(run.values()), min(run), near[max(run)].last_used)
        for run in runs
    ]
    packed = iter(pack([*image, *wanted, *slots.values(), *reserved]))
    placed_image = next(packed) if image else None
    places, slots = [next(packed) for _ in runs], {port: next(packed) for port in slots}
    in_l2 = {
        n: replace(near[n], offset=place.offset + max(run.values()) - lead)
        for run, place in zip(runs, places, strict=True)
        for n, lead in run.items()
    }
    in_ram = dict(zip(far, pack(list(far.values())), strict=True))
    return Maps(in_l2, in_ram, places, slots, tuple(packed), placed_image)


def _ports(stages: Sequence[StagePlan], moved: set[int]) -> Iterator[tuple[Port, int]]:
    """Each with the size of its passage through L2."""
    for n, planned in enumerate(stages):
        stage = planned.tiling.stage
        for number, source in enumerate(stage.sources):
            if source in moved:
                ring = ring_rows(planned.tiling.cut, number) * stage.kernel.inputs[number].row_bytes
                yield (n, number), ring or 2 * planned.input_bands[number][0].size
        if n in moved:
            yield (n, OUTPUT), 2 * planned.output_bands[0].size
