"""Finding what a tracker wrote for a body that it had lost: the origin, or the last pose again."""

import math

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.recording.mocap.body import MAX_GAP_SECONDS, Body, Flags, PoseFault, is_jump
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles

_AT_ORIGIN_METRES = 0.01
_STILL_METRES, _STILL_RADIANS = 0.005, math.radians(0.5)
_LEAST_JITTER_METRES = 1e-4
_LONGEST_CHANCE_REPEAT = 0.5  # seconds
_APPROACH_SECONDS = 0.1


def with_losses(body: Body) -> Body:
    for find, fault in (
        (_at_origin, PoseFault.LOST),
        (_frozen, PoseFault.FROZEN),
        (_strayed, PoseFault.LOST),
    ):
        if len(sound := body.sound) > 1:
            body = body.without(sound[find(body, sound)], fault)
    return body


def check_ever_seen(drone: Body, head: Body) -> None:
    for body in (drone, head):
        if len(body.sound) < 2 or (body is head and not head.position[head.sound].any()):
            raise DeckpilotError(
                f"fewer than two rows have the {body.name}'s whole pose; export it again"
            )
    # The drone may be on a stand, and its own attitude shows whether it was.
    poses = np.column_stack([head.position, head.turn])[head.sound]
    if (poses == poses[0]).all() and _has_jitter(drone.position[drone.sound]):
        raise DeckpilotError(
            f"the {head.name}'s pose is the same in every row, to the last digit, so the tracker "
            "had lost it; check its markers and record again"
        )


def _at_origin(body: Body, sound: NDArray[np.intp]) -> Flags:
    """A body on a stand may well define the origin, but then it stays there."""
    distances = np.linalg.norm(body.position[sound], axis=1)
    elsewhere = distances[distances > 0]
    roams = bool(len(elsewhere) and np.median(elsewhere) > _AT_ORIGIN_METRES)
    return np.asarray((distances == 0) & roams)


def _frozen(body: Body, sound: NDArray[np.intp]) -> Flags:
    times, position, turn = body.times[sound], body.position[sound], body.turn[sound]
    if body.has_tilt:  # q and -q are one rotation, and a quaternion moves by half the angle
        signs = np.where(np.einsum("ij,ij->i", turn[1:], turn[:-1]) < 0, -1, 1).cumprod()
        turn = 2 * turn * np.append(1, signs)[:, None]
    else:
        turn = np.unwrap(turn, axis=0)
    longest = _LONGEST_CHANCE_REPEAT if _has_jitter(position) else math.inf
    return _repeats(times, position, _STILL_METRES, longest) | _repeats(
        times, turn, _STILL_RADIANS, math.inf
    )


def _repeats(times: Doubles, values: Doubles, still: float, longest: float) -> Flags:
    """Values that repeat exactly, unless the body came to rest there and went on from there."""
    same = (values[1:] == values[:-1]).all(axis=1)
    first, last = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2).T
    before = np.minimum(np.searchsorted(times, times[first] - _APPROACH_SECONDS), first - 1)
    moved = [
        np.abs(values[neighbour.clip(0, len(times) - 1)] - values[first]).max(axis=1)
        for neighbour in (before, last + 1)
    ]
    seconds = times[last] - times[first]
    frozen = (np.maximum(*moved) > still + _resolution(values)) | (seconds > longest)
    # In a short run the first sample is fresh: a logger may run faster than its tracker.
    starts = first + (seconds <= MAX_GAP_SECONDS)
    edges = np.zeros(len(times) + 1, np.int8)
    edges[starts[frozen]] += 1
    edges[last[frozen] + 1] -= 1
    return np.asarray(edges.cumsum()[:-1] > 0)


def _resolution(values: Doubles) -> float:
    """The step to which the values were rounded, at most."""
    steps = np.diff(np.unique(values))
    return min(float(steps.min(initial=math.inf)), 0.02)


def _has_jitter(position: Doubles) -> bool:
    """Whether the noise exceeds the rounding, so that even a body at rest does not repeat."""
    fresh = position[np.append(True, np.diff(position, axis=0).any(axis=1))]
    noise = np.abs(np.diff(fresh, 4, axis=0)).max(axis=1) / 8
    floor = max(_resolution(position), _LEAST_JITTER_METRES)
    return len(noise) > 10 and float(np.median(noise)) > floor


def _strayed(body: Body, sound: NDArray[np.intp]) -> Flags:
    """Spells on other markers: they lie between jumps, and are shorter than their neighbours."""
    spans = np.diff(body.times[sound])
    jumps = is_jump(np.diff(body.position[sound], axis=0), spans) & (spans <= MAX_GAP_SECONDS)
    spell = np.append(0, jumps.cumsum())
    sizes = np.bincount(spell)
    neighbours = np.pad(sizes, 1, constant_values=len(sound))
    return np.asarray((sizes < np.minimum(neighbours[:-2], neighbours[2:]))[spell])
