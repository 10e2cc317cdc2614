"""A log's rows and files as the entries that the flight told."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from deckpilot.data.images import read_pixels
from deckpilot.data.recording import TIME
from deckpilot.errors import DeckpilotError
from deckpilot.host.flight_log import KINDS, NAMED_KINDS, frames_folder
from deckpilot.host.flight_log.entries import Entry, Picture, Result, Row
from deckpilot.host.flight_log.reader import LoggedFlight, Series

_ROW_KINDS = ("state", "person", "setpoint", "truth", "box")


class Replay:
    """A file that is missing or damaged is left out, since logs travel without their frames."""

    def __init__(self, flight: LoggedFlight) -> None:
        self._flight, self._folder = flight, frames_folder(flight.path)
        self.pictures = _numbered(flight.series["picture"])
        self._arrays = {frame: file for _, frame, file in _numbered(flight.series["arrays"])}
        self._results = {result.frame: result for result in _results(flight)}

    def result(self, frame: int) -> Result | None:
        result = self._results.get(frame)
        if result and frame in self._arrays:
            with (
                suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
                np.load(self._file(self._arrays[frame], ".npz")) as arrays,
            ):
                shades, (rows, columns) = arrays["shades"], arrays["view"].clip(0, 1).tolist()
                if shades.ndim == 2 and shades.size and shades.dtype.kind in "uf":
                    return replace(result, shades=shades, view=(rows, columns))
        return result

    def picture(self, time: float, frame: int, file: int) -> Picture | None:
        with suppress(DeckpilotError):
            return Picture(time, frame, read_pixels(self._file(file, ".png"), 1)[0])
        return None

    def entries(self) -> Iterator[Entry]:
        """In order of time. Files are read as their turn comes."""
        flight = self._flight
        rows = [Row(time, "event", (), text) for time, text in flight.events]
        rows += [row for kind in _ROW_KINDS for row in _rows(kind, flight.series[kind])]
        for kind in set(NAMED_KINDS) - {"output"}:
            rows += [r for name, one in flight.named[kind].items() for r in _rows(kind, one, name)]
        due: list[tuple[float, Row | Callable[[], Entry | None]]] = [(r.time, r) for r in rows]
        due += [(one.time, partial(self.result, frame)) for frame, one in self._results.items()]
        due += [(place[0], partial(self.picture, *place)) for place in self.pictures]
        for _, item in sorted(due, key=lambda pair: pair[0]):
            if entry := item if isinstance(item, Row) else item():
                yield entry

    def _file(self, number: int, suffix: str) -> Path:
        return self._folder / f"{number:06d}{suffix}"


def _numbered(series: Series) -> list[tuple[float, int, int]]:
    rows = np.column_stack([series[TIME], series["frame"], series["file"]])
    whole = rows[np.isfinite(rows).all(axis=1)].tolist()
    return [(time, int(frame), int(file)) for time, frame, file in whole]


def _rows(kind: str, series: Series, name: str = "") -> list[Row]:
    columns = [np.radians(series[c]) if "_deg" in c else series[c] for c in KINDS[kind]]
    rows = np.column_stack([series[TIME], *columns]).tolist()
    return [Row(time, kind, tuple(values), name) for time, *values in rows]


def _results(flight: LoggedFlight) -> Iterator[Result]:
    listed = dict[float, dict[str, float]]()
    for name, series in flight.named["output"].items():
        for time, value in zip(series[TIME].tolist(), series["value"].tolist(), strict=True):
            listed.setdefault(time, {})[name] = value
    for row in _rows("prediction", flight.series["prediction"]):
        frame, x, y, z, phi, presence, crop_row, *_, pitch, roll = row.values
        if math.isfinite(frame + crop_row):
            pose = [x, y, z, phi, presence] if math.isfinite(presence) else None
            outputs = listed.get(row.time, {})
            yield Result(row.time, int(frame), pitch, roll, int(crop_row), pose, outputs)
