"""The paper's own measures, with angles taken round the circle. None is the challenge's score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.geometry import Doubles, wrap_angle
from deckpilot.geopose.pose import Heights
from deckpilot.geopose.score import Sums

_RESAMPLES = 1000
_CENTIMETRES = 2**16


class Errors(NamedTuple):
    median: float  # the paper's MAD
    mean: float
    r2: float


def pose_misses(predicted: Doubles, true: Doubles) -> tuple[Doubles, Doubles]:
    """Absolute errors of scale and angle, from rows of (scale, angle)."""
    return abs(predicted[:, 0] - true[:, 0]), abs(wrap_angle(predicted[:, 1] - true[:, 1]))


def pose_errors(predicted: Doubles, true: Doubles) -> tuple[Errors, Errors]:
    """Of scale and of angle. R² compares with always answering the mean, or the mean direction."""
    mean = np.array([[true[:, 0].mean(), np.angle(np.exp(1j * true[:, 1]).sum())]])
    scale, angle = (
        Errors(
            float(np.median(miss)),
            float(miss.mean()),
            1 - float(miss @ miss) / max(float(spread @ spread), 1e-12),
        )
        for miss, spread in zip(pose_misses(predicted, true), pose_misses(mean, true), strict=True)
    )
    return scale, angle


def r2_intervals(predicted: Doubles, true: Doubles, places: Sequence[str]) -> list[list[float]]:
    """95% intervals for scale and angle. Whole places are resampled: their images are alike."""
    groups = [np.flatnonzero(np.array(places) == place) for place in sorted(set(places))]
    scores = []
    for draw in np.random.default_rng(0).integers(len(groups), size=(_RESAMPLES, len(groups))):
        rows = np.concatenate([groups[index] for index in draw])
        scores.append([errors.r2 for errors in pose_errors(predicted[rows], true[rows])])
    return [list(map(float, pair)) for pair in np.percentile(scores, [2.5, 97.5], axis=0).T]


class HeightErrors:
    """Pooled over any number of images in constant memory. The median is to the centimetre."""

    def __init__(self) -> None:
        self._sums, self._total = Sums(), 0.0
        self._counts: NDArray[np.int64] = np.zeros(_CENTIMETRES, np.int64)

    def add(self, predicted: Heights, true: Heights) -> None:
        known = np.isfinite(true)
        values = true[known].astype(np.float64)
        miss = abs(predicted[known] - values)
        self._sums += Sums(len(values), *map(float, (values.sum(), values @ values, miss @ miss)))
        self._total += float(miss.sum())
        centimetres = np.rint(100 * miss).clip(max=_CENTIMETRES - 1).astype(int)
        self._counts += np.bincount(centimetres, minlength=_CENTIMETRES)

    def result(self) -> Errors:
        median = int(np.searchsorted(self._counts.cumsum(), self._sums.count / 2)) / 100
        return Errors(median, self._total / max(self._sums.count, 1), self._sums.r2)


def multidimensional_scaling(codes: Doubles, rounds: int = 50) -> Doubles:
    """Points in the plane whose distances follow the codes': classical MDS, refined by SMACOF."""
    centred = codes - codes.mean(0)
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    points, wanted = left[:, :2] * sizes[:2], _distances(centred)
    for _ in range(rounds):
        now = _distances(points)
        pull = np.divide(wanted, now, out=np.zeros_like(now), where=now > 1e-6)
        points = (pull.sum(1)[:, None] * points - pull @ points) / len(points)
    return np.asarray(points)


def _distances(points: Doubles) -> Doubles:
    squares = (points**2).sum(1)
    return np.asarray(np.sqrt((squares[:, None] + squares - 2 * points @ points.T).clip(0)))
