"""The official metric of the Overhead Geopose Challenge.

For each city, one R² over all its known heights and one over the flow that they imply, whose two
components share a mean. The score is the mean of the two, averaged over the cities.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.geopose import formats
from deckpilot.geopose.catalogue import city_of
from deckpilot.geopose.pose import Heights, Pose
from deckpilot.geopose.units import Unit
from deckpilot.report.progress import tracked

_GUARD = 1e-4  # the official scorer adds it to every divisor
_UNITS_APART = 25


@dataclass(frozen=True)
class Sums:
    """All that an R² needs. Those of several images add up."""

    count: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    squared_error: float = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def r2(self) -> float:
        mean = self.total / (self.count + _GUARD)
        spread = self.squares - 2 * mean * self.total + self.count * mean**2
        return 1 - self.squared_error / (spread + _GUARD)


@dataclass(frozen=True)
class CityScore:
    score: float
    height_r2: float | None
    flow_r2: float | None


@dataclass(frozen=True)
class Score:
    score: float
    cities: dict[str, CityScore]
    warnings: list[str]


class Tally:
    def __init__(self) -> None:
        self.heights: dict[str, Sums] = defaultdict(Sums)
        self._flow: dict[str, Sums] = defaultdict(Sums)
        self._zeroed: set[str] = set()
        self.warnings: list[str] = []

    def add(
        self, city: str, heights: Heights, pose: Pose, true_heights: Heights, true_pose: Pose
    ) -> None:
        known = np.isfinite(true_heights)
        true, predicted = (plane[known].astype(np.float64) for plane in (true_heights, heights))

        def sums(factor: float, true_factor: float) -> Sums:
            values = true * true_factor
            error = np.nansum(np.square(predicted * factor - values))
            return Sums(len(values), float(values.sum()), float(values @ values), float(error))

        self.heights[city] += sums(1, 1)
        for factors in zip(pose.flow, true_pose.flow, strict=True):
            self._flow[city] += sums(*factors)

    def zero(self, city: str, reason: str) -> None:
        self._zeroed.add(city)
        self.warnings.append(f"{reason}, so {city} scores 0")

    def result(self) -> Score:
        cities = dict.fromkeys(self._zeroed, CityScore(0.0, None, None))
        for city in self.heights.keys() - self._zeroed:
            heights, flow = self.heights[city].r2, self._flow[city].r2
            cities[city] = CityScore((heights + flow) / 2, heights, flow)
        mean = sum(city.score for _, city in sorted(cities.items())) / len(cities)
        return Score(mean, dict(sorted(cities.items())), self.warnings)


def score(
    predictions: Path,
    truth: Path,
    unit: Unit | None = None,
    *,
    predicted_unit: Unit | None = None,
    true_unit: Unit | None = None,
) -> Score:
    """Both are folders of AGL and VFLOW files. `unit` is for those whose own is unclear."""
    for folder in (predictions, truth):
        if not any(folder.glob("*_VFLOW*.json")):
            raise DeckpilotError(f"{folder} holds no *_VFLOW.json; give a folder that does")
    found = [*truth.glob("[!.]*_VFLOW*.json"), *truth.glob("[!.]*_AGL*.tif")]
    tally = Tally()
    for label in tracked(sorted({formats.sibling(path, "VFLOW") for path in found}), "scoring"):
        try:
            _score_image(tally, predictions / label.name, label, unit, (predicted_unit, true_unit))
        except formats.UnitError as error:
            hint = "or --pred-unit and --truth-unit where they differ"
            raise DeckpilotError(f"{error}, {hint}") from error
    return tally.result()


def _score_image(
    tally: Tally,
    label: Path,
    true_label: Path,
    unit: Unit | None,
    stated: tuple[Unit | None, Unit | None],
) -> None:
    city = city_of(label.name)
    path, true_path = formats.sibling(label, "AGL"), formats.sibling(true_label, "AGL")
    true_unit = stated[1] or _true_unit(true_label, unit)
    true_pose = formats.read_pose(true_label, true_unit)
    if missing := [file for file in (path, label) if not file.is_file()]:
        return tally.zero(city, f"{missing[0]} is missing")
    formats.check_shapes(path, true_path)
    own_unit = stated[0] or formats.unit_of(path, None if formats.is_16_bit(path) else unit)
    pose = formats.read_pose(label, own_unit)
    if pose is None or true_pose is None:
        return tally.zero(city, f"{true_label if pose else label} holds NaN")
    heights = formats.read_heights(path, own_unit)
    true_heights = formats.read_heights(true_path, true_unit)
    if _in_other_units((heights, pose), (true_heights, true_pose)):
        raise formats.UnitError(
            f"{path} and {true_path} differ by about 100 times in height and in scale; check --unit"
        )
    if gaps := np.count_nonzero(np.isnan(heights) & ~np.isnan(true_heights)):
        tally.warnings.append(f"{path} lacks {gaps:,} heights, which the metric counts as right")
    tally.add(city, heights, pose, true_heights, true_pose)


def _true_unit(label: Path, given: Unit | None) -> Unit:
    """The challenge's own files stay in centimetres when `given` is meant for the predictions."""
    heights = formats.sibling(label, "AGL")
    if formats.is_16_bit(heights):
        with suppress(formats.UnitError):
            formats.read_pose(label, Unit.CM)
            return Unit.CM
    return formats.unit_of(heights, given)


def _in_other_units(*both: tuple[Heights, Pose]) -> bool:
    """The wrong unit multiplies the heights by what it divides the scale by."""
    (low, steep), (high, flat) = sorted(
        (float(np.fmax.reduce(heights, None, initial=0)), abs(pose.scale)) for heights, pose in both
    )
    return 0 < _UNITS_APART * low < high and 0 < _UNITS_APART * flat < steep
