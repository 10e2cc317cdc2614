"""Whether a motion capture has the axes that it is taken to have. Wrong ones give likely labels.

The witnesses are the drone's own attitude, and that people stay upright and in front of the camera.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from deckpilot import geometry
from deckpilot.data.label_reader import MAX_METRES
from deckpilot.data.recording.mocap.body import Flags, Track, Up
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles, wrap_angle

_MIN_METRES = 0.2
_MAX_TILT_DISAGREEMENT, _MAX_HEAD_TILT = math.radians(8), math.radians(60)
_LEAST_MOTION = math.radians(0.7)  # below this, the drone's own angles vary by noise alone
_MAX_DRONE_YAW, _MAX_TURN_ON_A_STAND = math.radians(12), math.radians(5)
_HEAD_HEIGHTS, _STANDING_HEIGHTS, _DRONE_HEIGHTS = (0.4, 2.3), (1.4, 2.0), (-0.1, 3.0)
_MAX_CROUCH = 1.5  # metres
_WALKING_SPEED, _LEAST_WALK = 0.4, 4.0  # m/s and m
_EXPORT = "export with z up or y up, right-handed, and each body's x forward"


@dataclass(frozen=True)
class Sightings:
    """For each frame: what was captured, and the drone's own yaw, pitch and roll."""

    drone_at: Doubles
    drone_angles: Doubles
    head_at: Doubles
    head_angles: Doubles
    own: Doubles  # the yaw may be NaN

    def __getitem__(self, frames: Flags) -> "Sightings":
        return Sightings(*(values[frames] for values in vars(self).values()))

    @property
    def known(self) -> Flags:
        return np.asarray(np.isfinite(self.drone_at[:, 0] + self.head_at[:, 0]))

    def poses(self, drone_yaw: float = 0.0) -> Doubles:
        yaw = self.drone_angles[:, 0] - drone_yaw
        level = geometry.rotation(yaw, 0, 0)
        position = np.einsum("nji,nj->ni", level, self.head_at - self.drone_at)
        return np.column_stack([position, wrap_angle(self.head_angles[:, 0] - yaw - math.pi)])

    def in_view(self, drone_yaw: float = 0.0) -> Flags:
        pixels = np.column_stack(geometry.project(self.poses(drone_yaw)[:, :3], *self.own.T[1:]))
        return np.asarray(((pixels >= 0) & (pixels < geometry.FRAME_SIZE)).all(axis=1))


def leaning(angles: Doubles) -> Doubles:
    """The angle between a body's z and the vertical; 0 where only the yaw is known."""
    return np.asarray(np.arccos(np.cos(angles[:, 1:]).prod(axis=1)))


def find_up(readings: Mapping[Up, Sightings], usual: Up) -> Up:
    """Rotations settle it. Positions can only raise a doubt, since the origin may be anywhere."""
    other: Up = "y" if usual == "z" else "z"
    for misfit, noise in ((_drone_misfit, math.radians(1.5)), (_head_misfit, math.radians(20))):
        for right, wrong in ((usual, other), (other, usual)):
            if misfit(readings[wrong]) > 2 * misfit(readings[right]) + noise:
                return right
    (rank, spread), (rival_rank, rival_spread) = (_heights(readings[up]) for up in (usual, other))
    steadier = spread > 1.5 * rival_spread + 0.02
    is_tie = rival_rank == rank > 0 and readings[other].in_view().mean() > 0.5
    if (
        ((rival_rank > rank or is_tie) and (not rank or rival_spread < spread + 0.02))
        or (steadier and bool(rival_rank) >= bool(rank))
        or spread > _MAX_CROUCH
    ):
        low, high = np.percentile(readings[usual].head_at[:, 2], [5, 95])
        raise DeckpilotError(
            f"its axes are in doubt: with {usual} up, the head is {low:.2f} to {high:.2f} m high; "
            f"say which axis is up with --up {other} or --up {usual}"
        )
    return usual


def _drone_misfit(seen: Sightings) -> float:
    """By the size of the tilt, which does not depend on where the body's x points."""
    if seen.drone_angles.shape[1] == 1:
        return 0.0
    return float(np.abs(leaning(seen.drone_angles) - leaning(seen.own)).mean())


def _head_misfit(seen: Sightings) -> float:
    return float(np.percentile(leaning(seen.head_angles), 75))


def _heights(seen: Sightings) -> tuple[int, float]:
    """How much they look like heights above a floor, from 0 to 2, and the head's range."""
    low, middle, high = np.percentile(seen.head_at[:, 2], [5, 50, 95])
    possible = _HEAD_HEIGHTS[0] < low and high < _HEAD_HEIGHTS[1]
    possible &= _DRONE_HEIGHTS[0] < np.median(seen.drone_at[:, 2]) < _DRONE_HEIGHTS[1]
    return int(possible) * (
        1 + int(_STANDING_HEIGHTS[0] < middle < _STANDING_HEIGHTS[1])
    ), high - low


def check_units(seen: Sightings) -> None:
    farthest = np.linalg.norm(seen.head_at - seen.drone_at, axis=1).max()
    if not _MIN_METRES <= farthest <= MAX_METRES:
        raise DeckpilotError(
            f"the head is up to {farthest:.3g} m from the drone; "
            "give the positions their true unit: _m, _cm or _mm"
        )


def check_drone(seen: Sightings, stated_yaw: float | None) -> None:
    """A stated yaw overrules where the head appears to be, but not the drone's own attitude."""
    if not np.ptp(np.column_stack([seen.drone_at, seen.drone_angles]), axis=0).any():
        moved = np.abs(wrap_angle(seen.own - seen.own[0]))[:, : seen.drone_angles.shape[1]]
        if (moved > _MAX_TURN_ON_A_STAND).any():
            raise DeckpilotError(
                "the drone's pose never changes, though the recording has it turn, so the tracker "
                "had lost it; check its markers and record again"
            )
    turns = [wrap_angle(np.diff(angles[:, 0])) for angles in (seen.drone_angles, seen.own)]
    if _likeness(*turns).real < -0.8:
        raise DeckpilotError(
            "its axes are mirrored or upside down: the drone turns left where the recording has it "
            f"turn right; {_EXPORT}, and check the offset"
        )
    confirmed = stated_yaw is not None
    if seen.drone_angles.shape[1] > 1:
        confirmed |= _check_tilt(seen, stated_yaw or 0.0)
    if confirmed:
        return
    share = seen.in_view().mean()
    x, y = seen.poses()[:, :2].T
    off = -float(np.angle(np.exp(1j * np.arctan2(y, x)).mean()))
    if share < 0.5 and seen.in_view(off).mean() > share + 0.4:
        raise _turned("drone", f"the head is in view in only {share:.0%} of the frames", off, True)
    if not share:
        raise DeckpilotError(
            f"the head is never in view, so the axes, or the drone's, seem wrong; {_EXPORT}, "
            "or give --drone-yaw 0 if they are right"
        )


def _check_tilt(seen: Sightings, stated_yaw: float) -> bool:
    """Returns whether the drone rocked enough to show that its x is forward."""
    captured, own = (angles[:, 2] + 1j * angles[:, 1] for angles in (seen.drone_angles, seen.own))
    likeness = _likeness(own - own.mean(), captured - captured.mean())
    off = float(np.angle(likeness))
    if abs(likeness) > 0.9 and abs(off) > _MAX_DRONE_YAW:
        raise _turned("drone", "it rocks about other axes than in the recording", off + stated_yaw)
    apart = np.median(np.abs(wrap_angle(seen.drone_angles - seen.own))[:, 1:].max(axis=1))
    if apart > _MAX_TILT_DISAGREEMENT:
        raise DeckpilotError(
            f"the drone's tilt is {math.degrees(apart):.0f} degrees from the recording's, so the "
            f"drone's axes are wrong; {_EXPORT} or give --drone-yaw, and check the offset"
        )
    return abs(likeness) > 0.9


def check_head(seen: Sightings, head: Track, stated_yaw: float | None) -> None:
    """Nothing in the recording shows where a head faces, but people walk forwards."""
    if (tilt := np.median(leaning(seen.head_angles))) > _MAX_HEAD_TILT:
        raise DeckpilotError(
            f"the head's axes lean by {math.degrees(tilt):.0f} degrees; {_EXPORT}, "
            "and define the head's body while the person stands upright"
        )
    if stated_yaw is not None or np.cos(seen.poses()[:, 3]).mean() > 0.5:
        return
    step = 0.25
    position, angles = head.at(np.arange(head.times[0], head.times[-1], step))
    strides = np.diff(position[:, 0] + 1j * position[:, 1]) * np.exp(-1j * angles[:-1, 0])
    strides = strides[np.abs(strides) > _WALKING_SPEED * step]
    walked, off = np.abs(strides).sum(), -float(np.angle(strides.sum()))
    if walked > _LEAST_WALK and abs(strides.sum()) > 0.9 * walked and abs(off) > math.pi / 3:
        raise _turned("head", "the person neither faces the drone nor walks forwards", off, True)


def _likeness(first: np.typing.ArrayLike, second: np.typing.ArrayLike) -> complex:
    """Their correlation, or 0 if either hardly varies. Its phase turns `second` into `first`."""
    pair = np.array([first, second])
    pair = pair[:, ~np.isnan(pair).any(axis=0)]
    if pair.shape[1] < 10:
        return 0
    sizes = np.sqrt(np.mean(np.abs(pair) ** 2, axis=1))
    if sizes.min() < _LEAST_MOTION:
        return 0
    return complex(np.mean(pair[0] * pair[1].conj()) / sizes.prod())


def _turned(body: str, sign: str, off: float, may_be_right: bool = False) -> DeckpilotError:
    degrees = math.degrees(wrap_angle(off))
    quarters = 90 * round(degrees / 90)
    guess = quarters if quarters and abs(degrees - quarters) < 15 else round(degrees)
    otherwise = f"--{body}-yaw 0 if they are right" if may_be_right else "check the offset"
    return DeckpilotError(
        f"the {body}'s axes seem turned, with its x about {abs(guess)} degrees to the "
        f"{'left' if guess > 0 else 'right'} of its front: {sign}; define the body with x forward, "
        f"or give the true angle, as in --{body}-yaw {guess}, or {otherwise}"
    )
