"""A flight's log: one CSV on one clock. Each row has a `kind`, and fills that kind's columns."""

import csv
import io
import itertools
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Self

FORMAT_VERSION = 1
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
    ),
    "person": (*_POSITION, "yaw_deg"),  # the filtered estimate, in the drone's world frame
    "setpoint": ("vx_m_s", "vy_m_s", "vz_m_s", "yaw_rate_deg_s"),
}
COLUMNS = ("time_s", "kind", *dict.fromkeys(itertools.chain(*KINDS.values())))
_PLACES = {kind: [COLUMNS.index(name) for name in names] for kind, names in KINDS.items()}
_SCALES = {
    kind: [math.degrees(1) if "_deg" in name else 1 for name in names]
    for kind, names in KINDS.items()
}
_FLUSH_SECONDS, _STALL_SECONDS = 0.25, 2.0


class FlightLog:
    """Never replaces a file: `path` gets a number if it is taken. Writing never waits or raises.

    If the disk fails, `problem` says why, and the file keeps its whole rows.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            self.path = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
            with suppress(FileExistsError):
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

    def record(self, time: float, kind: str, *values: float) -> None:
        """The kind's columns in order. Angles are given in radians."""
        cells = [
            str(value) if type(value) is int else f"{scale * value:.5g}"
            for scale, value in zip(_SCALES[kind], values, strict=True)
        ]
        self._add(time, kind, cells)

    def _flush(self) -> None:
        data = self._rows.getvalue().encode()
        self._rows.seek(0)
        self._rows.truncate()
        self._hand_over(data)

    def _hand_over(self, data: bytes) -> None:
        self._waiting.append((monotonic(), self._disk.submit(self._write, data)))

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

    def _add(self, time: float, kind: str, cells: Sequence[str]) -> None:
        row = [f"{time:.4f}", kind] + [""] * (len(COLUMNS) - 2)
        for place, cell in zip(_PLACES[kind], cells, strict=True):
            row[place] = cell
        self._writer.writerow(row)
        if kind == "event" or time - self._flushed > _FLUSH_SECONDS:
            self._flushed = time
            self._flush()
