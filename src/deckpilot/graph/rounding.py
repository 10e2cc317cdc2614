"""Rounding a layer's weights to int8, with the least change to what it gives on typical inputs."""

import numpy as np
from numpy.typing import NDArray

from deckpilot.graph.tensor import Doubles, Floats

WEIGHT_MAX = 127
# Inputs are correlated within groups of at most this many, which bounds time and memory.
GROUP_SIZE = 1152
# The share of the mean input variance that is taken to be uncorrelated, so that rounding does not
# rely on correlations peculiar to the calibration images.
DAMPING = 0.1


class Moments:
    """Running sums of the values under a layer's window, in the order of its flattened weights."""

    def __init__(self, correlates: bool = True) -> None:
        self._count, self._correlates = 0, correlates
        self._products: list[Doubles] = []

    def add(self, rows: Floats, *, correlated: bool) -> None:
        """Each row is one window, or without `correlated` any mean of windows."""
        if not self._count:  # sums of products about 0 would cancel badly in float32
            self._origin, self._sum = rows.mean(axis=0), np.zeros(rows.shape[1])
            starts = range(0, rows.shape[1] * correlated * self._correlates, GROUP_SIZE)
            self._groups = [slice(start, start + GROUP_SIZE) for start in starts]
            self._products = [np.zeros((len(self._sum[group]),) * 2) for group in self._groups]
        rows = rows - self._origin
        self._count += len(rows)
        self._sum += rows.sum(axis=0, dtype=np.float64)
        for group, products in zip(self._groups, self._products, strict=True):
            products += rows[:, group].T @ rows[:, group]

    @property
    def mean(self) -> Doubles:
        return np.asarray(self._origin + self._sum / self._count)

    @property
    def covariances(self) -> list[tuple[slice, Doubles]]:
        offset = self._sum / self._count
        return [
            (group, products / self._count - np.outer(offset[group], offset[group]))
            for group, products in zip(self._groups, self._products, strict=True)
        ]


class Rounder:
    """Rounds one layer's weights, with the scales of its input channels folded into them."""

    def __init__(
        self, weights: Floats, bias: Floats, moments: Moments, input_scale: Doubles, largest: int
    ) -> None:
        scale = np.repeat(input_scale, weights[0, 0].size)

        def by_output(values: Doubles) -> Doubles:
            by_group = values.reshape(-1, weights[0].size)
            return (
                by_group.repeat(len(weights) // len(by_group), 0) if len(by_group) > 1 else by_group
            )

        self._shape, self._bias = weights.shape, bias
        self._weights = weights.reshape(len(weights), -1) * by_output(scale)
        self._mean = by_output(moments.mean / scale).T
        self._groups = [
            (group, _feedback(covariance / np.outer(scale[group], scale[group])))
            for group, covariance in moments.covariances
        ]
        self.finest_step: Doubles = np.abs(self._weights).max(axis=1) / largest

    def round(self, step: Doubles, compensate: bool = True) -> tuple[NDArray[np.int8], Doubles]:
        """Weights in units of each channel's `step`, and the bias that keeps the mean output.

        Each weight makes up for the errors of those rounded before it, as far as their inputs are
        correlated (Frantar et al., GPTQ).
        """
        exact = (self._weights / step[:, None]).T.copy()
        rounded = exact.round()
        for group, feedback in self._groups if compensate else ():
            wanted, chosen, errors = exact[group], rounded[group], np.zeros_like(exact[group])
            for index, shares in enumerate(feedback):
                target = wanted[index] + shares[:index] @ errors[:index]
                chosen[index] = target.round().clip(-WEIGHT_MAX, WEIGHT_MAX)
                errors[index] = wanted[index] - chosen[index]
        bias = self._bias + step * (self._mean * (exact - rounded)).sum(axis=0)
        return np.ascontiguousarray(rounded.T, np.int8).reshape(self._shape), bias


def _feedback(covariance: Doubles) -> Doubles:
    """Row i: the share of each earlier input's rounding error that input i takes over."""
    damped = covariance + np.eye(len(covariance)) * (DAMPING * covariance.diagonal().mean() + 1)
    factor = np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]
    return np.ascontiguousarray((factor / factor.diagonal()).T)
