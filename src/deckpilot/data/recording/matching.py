"""Each frame's pose from the motion capture: the axes, the clock, and what cannot be trusted."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from deckpilot.data.recording import axes
from deckpilot.data.recording.axes import Sightings
from deckpilot.data.recording.clock import Clock, estimate_clock, own_track
from deckpilot.data.recording.folder import Recording
from deckpilot.data.recording.mocap import Capture
from deckpilot.data.recording.mocap.body import Body, Flags, PoseFault, Track, Up
from deckpilot.data.recording.mocap.flips import find_fits
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles, wrap_angle

Offset = float | Literal["wall clock"] | None
_UPS: tuple[Up, ...] = ("z", "y")
# Points for a fit that faces the other body: a camera nearly always does, and a person often.
_FOR_FACING_THE_HEAD, _FOR_FACING_THE_DRONE, _AGAINST_LYING = 4.0, 1.0, 10.0
_SAME_NORTH, _OTHER_NORTH = math.radians(15), math.radians(60)


@dataclass(frozen=True)
class Setup:
    """What the user says of the file. A yaw is how far a body's x lies to the left of its front."""

    drone_body: str = "drone"
    head_body: str = "head"
    up: Up | None = None
    drone_yaw: float | None = None
    head_yaw: float | None = None


@dataclass(frozen=True)
class Match:
    kept: Flags  # for each of the recording's frames
    seen: Sightings  # of those that are kept
    dropped: dict[str, int]  # by cause
    offset: float
    up: Up


def match(recording: Recording, capture: Capture, offset: Offset, setup: Setup) -> Match:
    drone_fits, head_fits = find_fits(capture.drone), find_fits(capture.head)
    yaws = setup.drone_yaw or 0.0, setup.head_yaw or 0.0

    def tracks(drone: Body, head: Body, up: Up) -> tuple[Track, Track]:
        return drone.track(up, yaws[0]), head.track(up, yaws[1])

    likely = drone_fits.likeliest(), head_fits.likeliest()
    readings = {up: tracks(*likely, up) for up in ([setup.up] if setup.up else _UPS)}
    if offset is None:
        clock = estimate_clock(recording.attitude, [drone for drone, _ in readings.values()])
    else:
        clock = Clock(recording.started if isinstance(offset, str) else offset)
    times = clock.at(recording.times)
    own_yaw = own_track(recording.attitude).at(recording.times)[1][:, 0]
    own = np.column_stack([own_yaw, recording.tilt])

    def sightings(drone: Track, head: Track) -> Sightings:
        return Sightings(*drone.at(times), *head.at(times), own)

    rough = {up: sightings(*pair) for up, pair in readings.items()}
    rough = {up: seen[seen.known] for up, seen in rough.items() if seen.known.any()}
    up = setup.up or capture.usual_up
    if len(rough) == len(readings):
        axes.check_units(rough[up])
        up = setup.up or axes.find_up(rough, up)

    whole = tracks(capture.drone, capture.head, up)
    drone = drone_fits.best(_merit(*whole, _FOR_FACING_THE_HEAD))
    head = head_fits.best(_merit(*whole[::-1], _FOR_FACING_THE_DRONE))
    trusted = tracks(drone, head, up) if len(drone.sound) and len(head.sound) else whole
    seen = sightings(*trusted)
    faults = np.maximum(drone.faults_at(times), head.faults_at(times))
    turned = _off_north(seen)
    faults[turned] = PoseFault.FLIPPED
    kept = seen.known & ~turned & (trusted is not whole)
    causes = Counter(PoseFault(f).name.lower() for f in faults[~kept].clip(PoseFault.LOST).tolist())
    if not kept.any():
        raise _nothing_left(capture.drone, times, causes)
    axes.check_units(seen[kept])
    axes.check_drone(seen[kept], setup.drone_yaw)
    axes.check_head(seen[kept], trusted[1], setup.head_yaw)
    return Match(kept, seen[kept], dict(causes), clock.offset, up)


def _merit(body: Track, other: Track, for_facing: float) -> Doubles:
    x, y, _ = (other.at(body.times)[0] - body.position).T
    facing = np.cos(np.arctan2(y, x) - body.angles[:, 0])
    is_lying = axes.leaning(body.angles) > math.pi / 3
    return np.asarray(for_facing * facing - _AGAINST_LYING * is_lying)


def _off_north(seen: Sightings) -> Flags:
    """Frames whose captured yaw has left the drone's own, as after a flip within a long gap."""
    norths = seen.drone_angles[:, 0] - seen.own[:, 0]
    known = norths[~np.isnan(norths)]
    with suppress(ValueError):  # if none is known
        candidates = known[:: len(known) // 50 + 1]
        shares = [(np.abs(wrap_angle(known - north)) < _SAME_NORTH).mean() for north in candidates]
        if max(shares) > 0.5:
            return np.abs(wrap_angle(norths - candidates[np.argmax(shares)])) > _OTHER_NORTH
    return np.zeros(len(norths), np.bool_)


def _nothing_left(drone: Body, times: Doubles, causes: Counter[str]) -> DeckpilotError:
    if causes["flipped"] + causes["frozen"] > causes["lost"]:
        return DeckpilotError(
            "in every frame a body is frozen, or flips so that its front cannot be told from its "
            "back; place the markers asymmetrically and record again"
        )
    return DeckpilotError(
        f"it covers {drone.times[0]:.1f} to {drone.times[-1]:.1f} s and has no pose for "
        f"any frame, from {times[0]:.1f} to {times[-1]:.1f} s; check the offset and the "
        "time's unit, and export 10 rows a second or more"
    )
