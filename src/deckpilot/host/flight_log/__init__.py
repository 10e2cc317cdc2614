"""A flight's log: one CSV on one clock. Each row has a `kind`, and fills that kind's columns."""

import csv
import io
import itertools
import math
import re
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, Self

import numpy as np
from PIL import Image

from deckpilot.firmware.messages import Prediction
from deckpilot.host.flight_log.entries import MAX_LISTED_OUTPUTS, Picture, Result, Row, Tap

FORMAT_VERSION = 2
TITLE = "deckpilot flight log"

_POSITION, _ATTITUDE = ("x_m", "y_m", "z_m"), ("pitch_deg", "roll_deg")
KINDS = {
    "event": ("text",),
    "state": (*_POSITION, "yaw_deg", *_ATTITUDE, "battery_v"),
    "attitude": (*_ATTITUDE, "age_s"),
    "prediction": (
        "frame",
        *_POSITION,
        "phi_deg",
        "presence",
        "crop_row",
        "age_s",
        "flags",
        "used",
        *_ATTITUDE,
    ),
    "person": (*_POSITION, "yaw_deg"),  # the filtered estimate, in the drone's world frame
    "setpoint": ("vx_m_s", "vy_m_s", "vz_m_s", "yaw_rate_deg_s"),
    "output": ("value",),  # of the prediction before, if that is no pose
    "value": ("value",),  # the controller's own
    "picture": ("frame", "file"),  # FILE.png, in the folder of frames
    "arrays": ("frame", "file"),  # FILE.npz: all of many outputs
    # The truth, in a rehearsal
    "truth": (*_POSITION, "yaw_deg"),
    "head": (*_POSITION, "yaw_deg"),
    "box": (*_POSITION, "yaw_deg", "length_m", "width_m", "height_m"),
    "score": ("value",),
}
NAMED_KINDS = ("output", "value", "head", "score")
COLUMNS = ("time_s", "kind", *dict.fromkeys(itertools.chain(*KINDS.values())), "name")
_PLACES = {kind: [COLUMNS.index(name) for name in names] for kind, names in KINDS.items()}
_SCALES = {
    kind: [math.degrees(1) if "_deg" in name else 1 for name in names]
    for kind, names in KINDS.items()
}
_FLUSH_SECONDS, _STALL_SECONDS = 0.25, 2.0


def frames_folder(log: Path) -> Path:
    return log.with_name(f"{log.stem}-frames")


def remove_log(log: Path) -> None:
    """With its numbered files. Any others keep their folder, under a new name."""
    log.unlink(missing_ok=True)
    frames = frames_folder(log)
    for file in frames.glob("*"):
        if re.fullmatch(r"\d{6,}\.(png|npz)", file.name):
            file.unlink()
    if any(frames.glob("*")):
        frames.rename(Path(tempfile.mkdtemp(prefix="kept-", dir=log.parent), frames.name))
    elif frames.exists():
        frames.rmdir()


class FlightLog:
    """Never replaces a file: `path` gets a number if it is taken. Writing never waits or raises.

    If the disk fails, `problem` says why, and the file keeps its whole rows. `tap` is told all too.
    """

    def __init__(self, path: Path, tap: Tap | None = None) -> None:
        self._tap, self._files = tap, itertools.count()
        path.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            self.path = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
            with suppress(FileExistsError):
                if not frames_folder(self.path).exists():
                    self._file = self.path.open("xb", buffering=0)
                    break
        self._error: OSError | None = None
        self._disk = ThreadPoolExecutor(1)  # a slow disk must not hold up the flight
        self._waiting = deque[tuple[float, Future[None]]]()
        self._rows = io.StringIO()
        self._writer = csv.writer(self._rows, lineterminator="\n")
        self._writer.writerow(COLUMNS)
        self._flushed = -math.inf
        self.event(0.0, f"{TITLE} {FORMAT_VERSION}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()
        self._disk.shutdown()
        self._file.close()

    @property
    def problem(self) -> str | None:
        while self._waiting and self._waiting[0][1].done():
            self._waiting.popleft()
        if self._error:
            return self._error.strerror or str(self._error)
        if self._waiting and monotonic() - self._waiting[0][0] > _STALL_SECONDS:
            return "the disk has stalled"
        return None

    def event(self, time: float, text: str) -> None:
        """`text` starts with a word of ours, so a spreadsheet never takes it for a formula."""
        self._add(time, "event", [" ".join(text.split())])
        if self._tap:
            self._tap(Row(time, "event", (), text))

    def record(self, time: float, kind: str, *values: float, name: str = "") -> None:
        """The kind's columns in order. Angles are given in radians."""
        self._record(time, kind, values, name)
        if self._tap:
            self._tap(Row(time, kind, values, name))

    def result(self, result: Result, prediction: Prediction, age: float, used: bool) -> None:
        time, frame = result.time, result.frame
        details = result.crop_row, age, prediction.flags, int(used), result.pitch, result.roll
        self._record(time, "prediction", (frame, *result.pose_or_nan, *details))
        for name, value in result.listed.items():
            self._record(time, "output", (value,), name)
        if len(prediction.outputs) > MAX_LISTED_OUTPUTS or result.shades is not None:
            arrays: dict[str, Any] = {"outputs": prediction.outputs}
            if result.shades is not None:
                arrays |= {"shades": result.shades, "view": result.view}
            self._attach(time, "arrays", frame, ".npz", partial(np.savez, **arrays))
        if self._tap:
            self._tap(result)

    def picture(self, picture: Picture) -> None:
        save = partial(Image.fromarray(picture.pixels).save, compress_level=1)
        self._attach(picture.time, "picture", picture.frame, ".png", save)
        if self._tap:
            self._tap(picture)

    def _attach(
        self, time: float, kind: str, frame: int, suffix: str, save: Callable[[Path], None]
    ) -> None:
        number = next(self._files)
        self._later(partial(self._save, save, frames_folder(self.path) / f"{number:06d}{suffix}"))
        self._record(time, kind, (frame, number))

    def _save(self, save: Callable[[Path], None], path: Path) -> None:
        try:
            path.parent.mkdir(exist_ok=True)
            save(path)
        except OSError as error:
            self._error = self._error or error

    def _record(self, time: float, kind: str, values: Sequence[float], name: str = "") -> None:
        digits = 7 if kind in NAMED_KINDS else 5
        cells = [
            str(value) if type(value) is int else f"{scale * value:.{digits}g}"
            for scale, value in zip(_SCALES[kind], values, strict=True)
        ]
        self._add(time, kind, cells, name)

    def _is_flush_due(self, time: float) -> bool:
        return time - self._flushed > _FLUSH_SECONDS

    def _flush(self) -> None:
        data = self._rows.getvalue().encode(errors="replace")
        self._rows.seek(0)
        self._rows.truncate()
        self._later(partial(self._write, data))

    def _later(self, job: Callable[[], None]) -> None:
        self._waiting.append((monotonic(), self._disk.submit(job)))

    def _write(self, data: bytes) -> None:
        if self._error:
            return
        whole = self._file.tell()
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._error = error
            with suppress(OSError):
                self._file.truncate(whole)

    def _add(self, time: float, kind: str, cells: Sequence[str], name: str = "") -> None:
        row = [f"{time:.4f}", kind] + [""] * (len(COLUMNS) - 2)
        for place, cell in zip(_PLACES[kind], cells, strict=True):
            row[place] = cell
        if name := " ".join(name.split()):
            row[-1] = f"_{name}" if name[0] in "=+-@" else name  # or a spreadsheet would compute it
        self._writer.writerow(row)
        if kind == "event" or self._is_flush_due(time):
            self._flushed = time
            self._flush()
