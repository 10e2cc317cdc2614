"""Symmetric markers fit a body in several ways, and a tracker may change between those fits."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from deckpilot.data.recording.mocap.body import Body, PoseFault
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles

MAX_FLIPS = 5000
# A step beyond this is no turn of a head or of a carried drone.
_NOISE, _FASTEST_TURN, _LARGEST_UNSEEN_TURN = map(math.radians, (3, 600, 120))
_SMALLEST_FLIP, _BRISK_TURN = math.radians(45), math.radians(90)
_FORGETS_SECONDS = 2.0  # after a longer gap, the body may face anywhere
# Points for a fit that lasts throughout, that is the first, and that is the last.
_FOR_LASTING, _FOR_FIRST, _FOR_LAST = 4.0, 0.5, 0.25
_CLEAR_LEAD = 0.5


@dataclass(frozen=True)
class Fits:
    """Each stretch's sound samples, with the number of the fit of each; -1 is between fits."""

    body: Body
    stretches: list[tuple[NDArray[np.intp], NDArray[np.intp]]]

    def likeliest(self) -> Body:
        """The body with only the longest fit of each stretch."""
        return self._keeping(
            [int(np.bincount(fit[fit >= 0]).argmax()) for _, fit in self.stretches]
        )

    def best(self, merit: Doubles) -> Body:
        """The body with only the clearly best fit of each stretch, where there is one.

        `merit` gives each sound sample points for looking right, or NaN.
        """
        points = np.full(len(self.body.times), np.nan)
        points[self.body.sound] = merit
        return self._keeping([_winner(fit, points[samples]) for samples, fit in self.stretches])

    def _keeping(self, winners: list[int | None] | list[int]) -> Body:
        wrong = [s[fit != won] for (s, fit), won in zip(self.stretches, winners, strict=True)]
        return self.body.without(np.concatenate(wrong), PoseFault.FLIPPED)


def find_fits(body: Body) -> Fits:
    sound = body.sound
    rotations, times = body.rotations(sound), body.times[sound]
    spans = np.diff(times)
    quaternions = rotations.as_quat()
    steps = 2 * np.arccos(np.abs((quaternions[:-1] * quaternions[1:]).sum(axis=1)).clip(max=1))
    sudden = steps > np.minimum(_NOISE + _FASTEST_TURN * spans, _LARGEST_UNSEEN_TURN)
    stretches, flips = [], 0
    for part in np.split(np.arange(len(sound)), 1 + np.flatnonzero(spans > _FORGETS_SECONDS)):
        # A tracker's filter spreads a flip over several steps.
        edges = np.diff(sudden[part[:-1]], prepend=False, append=False)
        changes = np.flatnonzero(edges).reshape(-1, 2)
        if (flips := flips + len(changes)) > MAX_FLIPS:
            raise DeckpilotError(
                f"the {body.name} jerks round more than {MAX_FLIPS:,} times; check its markers, "
                "and the units of the angles and of the time"
            )
        stretches.append((sound[part], _number_fits(rotations[part], times[part], changes)))
    return Fits(body, stretches)


def _number_fits(
    rotations: Rotation, times: Doubles, changes: NDArray[np.intp]
) -> NDArray[np.intp]:
    """`changes` holds the samples before and after each sudden turn."""
    fit = np.zeros(len(rotations), np.intp)
    corrections, now = Rotation.identity(1), 0  # what turns each fit into the first
    ends = np.append(changes[:, 0], len(fit))[1:]
    for (before, after), end in zip(changes.tolist(), ends.tolist(), strict=True):
        needed = rotations[after].inv() * rotations[before] * corrections[now]
        misses = (corrections.inv() * needed).magnitude()
        unseen = min(_BRISK_TURN * (times[after] - times[before]), _SMALLEST_FLIP)
        if misses.min() < _SMALLEST_FLIP + unseen * (misses.argmin() != now):
            now = int(misses.argmin())
        else:
            corrections, now = Rotation.concatenate([corrections, needed]), len(corrections)
        fit[before + 1 : after], fit[after : end + 1] = -1, now
    return fit


def _winner(fit: NDArray[np.intp], merit: Doubles) -> int | None:
    judged = (fit >= 0) & ~np.isnan(merit)
    sizes = np.bincount(fit[fit >= 0])
    totals, counts = (np.bincount(fit[judged], w, len(sizes)) for w in (merit[judged], None))
    points = _FOR_LASTING * sizes / len(fit) + totals / np.maximum(counts, 1)
    points[fit[0]] += _FOR_FIRST
    points[fit[-1]] += _FOR_LAST
    best = int(points.argmax())
    return best if (points > points[best] - _CLEAR_LEAD).sum() == 1 else None
