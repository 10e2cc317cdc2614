"""What a few seeds say: an estimate, and its 95% confidence interval."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Interval(NamedTuple):
    """The ends are NaN if there are too few values."""

    middle: float
    low: float = math.nan
    high: float = math.nan

    def __format__(self, spec: str) -> str:
        ends = "" if math.isnan(self.low) else f" ({self.low:{spec}} to {self.high:{spec}})"
        return "-" if math.isnan(self.middle) else f"{self.middle:{spec}}{ends}"


def mean_interval(values: ArrayLike) -> Interval:
    """By Student's t."""
    numbers = np.asarray(values, float)
    mean, count = float(numbers.mean()), len(numbers)
    if count < 2:
        return Interval(mean)
    half = float(stats.t.ppf(0.975, count - 1) * numbers.std(ddof=1) / math.sqrt(count))
    return Interval(mean, mean - half, mean + half)


def median_interval(values: ArrayLike) -> Interval:
    """From the values' ranks, so that it suits any distribution. It needs six."""
    numbers = np.asarray(values, float)
    ends = stats.quantile_test(numbers).confidence_interval()
    return Interval(float(np.median(numbers)), *map(float, ends))
