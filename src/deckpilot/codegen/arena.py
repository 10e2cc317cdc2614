"""Placing buffers in one memory, so that those alive at the same time never overlap."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate


@dataclass(frozen=True)
class Buffer:
    size: int
    born: int
    last_used: int
    offset: int = 0

    @property
    def end(self) -> int:
        return self.offset + self.size

    def coexists_with(self, other: "Buffer") -> bool:
        return self.born <= other.last_used and other.born <= self.last_used


def place(
    buffer: Buffer, placed: Iterable[Buffer], capacity: int, *, high: bool = False
) -> Buffer | None:
    """`buffer` at the lowest free offset, or at the highest; None if no gap is large enough."""
    taken = sorted((other.offset, other.end) for other in placed if other.coexists_with(buffer))
    gaps, free_from = [], 0
    for start, end in (*taken, (capacity, capacity)):
        if start - free_from >= buffer.size:
            gaps.append((free_from, start))
        free_from = max(free_from, end)
    if not gaps:
        return None
    offset = gaps[-1][1] - buffer.size if high else gaps[0][0]
    return Buffer(buffer.size, buffer.born, buffer.last_used, offset)


def compact(buffers: Sequence[Buffer]) -> dict[Buffer, int]:
    """New offsets that keep the buffers' order and close the gaps between them."""
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(buffers, key=lambda buffer: buffer.offset):
        below = (at + other.size for other, at in offsets.items() if other.coexists_with(buffer))
        offsets[buffer] = max(below, default=0)
    return offsets


def loads(buffers: Sequence[Buffer]) -> list[int]:
    """The bytes that are alive at each moment from 0 on."""
    changes = [0] * (max((buffer.last_used for buffer in buffers), default=0) + 2)
    for buffer in buffers:
        changes[buffer.born] += buffer.size
        changes[buffer.last_used + 1] -= buffer.size
    return list(accumulate(changes))


def pack(buffers: Sequence[Buffer]) -> list[Buffer]:
    """The buffers with offsets, in as little memory as a few strategies find."""
    peak = max(loads(buffers))
    in_order, ample = range(len(buffers)), sum(buffer.size for buffer in buffers)
    # Taking turns at the two ends suits a chain perfectly; largest first suits the rest.
    strategies = (
        (in_order, peak, True),
        (sorted(in_order, key=lambda n: -buffers[n].size), ample, False),
    )
    for order, capacity, alternate in strategies:
        placed, alive = dict[int, Buffer](), defaultdict[int, list[Buffer]](list)
        for n in order:
            life = range(buffers[n].born, buffers[n].last_used + 1)
            others = {id(other): other for moment in life for other in alive[moment]}.values()
            if found := place(buffers[n], others, capacity, high=alternate and n % 2 == 1):
                placed[n] = found
                for moment in life:
                    alive[moment].append(found)
        if len(placed) == len(buffers):
            break
    return [placed[n] for n in in_order]
