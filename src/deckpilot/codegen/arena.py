"""Placing buffers in one memory, so that those alive at the same time never overlap."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace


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
    return replace(buffer, offset=gaps[-1][1] - buffer.size if high else gaps[0][0])


def compact(buffers: Sequence[Buffer]) -> dict[Buffer, int]:
    """New offsets that keep the buffers' order and close the gaps between them."""
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(buffers, key=lambda buffer: buffer.offset):
        below = (at + other.size for other, at in offsets.items() if other.coexists_with(buffer))
        offsets[buffer] = max(below, default=0)
    return offsets


def pack(buffers: Sequence[Buffer]) -> list[Buffer]:
    """The buffers with offsets, in as little memory as a few strategies find."""
    peak = max(
        (sum(o.size for o in buffers if o.born <= b.born <= o.last_used) for b in buffers),
        default=0,
    )
    in_order, ample = range(len(buffers)), sum(buffer.size for buffer in buffers)
    # Taking turns at the two ends suits a chain perfectly; largest first suits the rest.
    strategies = (
        (in_order, peak, True),
        (sorted(in_order, key=lambda n: -buffers[n].size), ample, False),
    )
    for order, capacity, alternate in strategies:
        placed: dict[int, Buffer] = {}
        for n in order:
            if found := place(buffers[n], placed.values(), capacity, high=alternate and n % 2 == 1):
                placed[n] = found
        if len(placed) == len(buffers):
            break
    return [placed[n] for n in in_order]
