"""Logging what any model on the deck puts out."""

import csv
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.messages import Prediction
from deckpilot.host.connection import POLL_SECONDS, Connection
from deckpilot.host.deck import Deck
from deckpilot.host.results import ResultLink

FORMAT_VERSION = 2
_OWN_COLUMNS = {"format": "u1", "build": "S19", "time_s": "<f8", "frame": "<u4", "flags": "u1"}


def listen(connection: Connection, path: Path | None, seconds: float = math.inf) -> int:
    """Write a new file with a row for each prediction, until the time is up or Ctrl-C.

    It is a CSV, or an array of records if its name ends in .npy. Returns the number of rows. Each
    reaches the disk at once, as soon as the names are known.
    """
    if path and path.exists():
        raise DeckpilotError(f"{path} exists already; give the name of a new file")
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    results, deck, start, rows = connection.results, connection.conversation, time.monotonic(), 0
    table = path and (_Records if path.suffix.lower() == ".npy" else _Csv)(path, results, deck)
    with suppress(KeyboardInterrupt):
        while (now := time.monotonic() - start) < (seconds if rows else results.patience):
            for arrival in connection.poll():
                if isinstance(arrival, Prediction) and deck.status:
                    if table:
                        table.add(_Row(deck.status.build_id, now, arrival))
                    rows += 1
            if table and deck.has_settled_names:
                table.write()
            time.sleep(POLL_SECONDS)
    if table:
        table.write()
    if not rows:
        raise results.silence()
    return table.rows if table else rows


def column_names(names: Sequence[str], count: int) -> list[str]:
    """The model's own, where they are distinct and no spreadsheet takes them for a formula."""
    columns, taken = [], set(_OWN_COLUMNS)
    for index in range(count):
        name = " ".join(names[index].split()) if index < len(names) else ""
        while not name or name[0] in "=+-@" or name.casefold() in taken:
            name = f"output_{index}_{name}".rstrip("_")
        columns.append(name)
        taken.add(name.casefold())
    return columns


class _Row(NamedTuple):
    build_id: int
    time: float
    prediction: Prediction

    @property
    def own_values(self) -> tuple[object, ...]:
        build = f"id {self.build_id:016x}"  # as text, or a spreadsheet may read a number
        frame, flags = self.prediction.frame, self.prediction.flags
        return FORMAT_VERSION, build, f"{self.time:.4f}", frame, flags


class _Table(ABC):
    def __init__(self, path: Path, results: ResultLink, deck: Deck) -> None:
        self.rows = 0
        self._path, self._results, self._deck, self._waiting = path, results, deck, list[_Row]()

    def add(self, row: _Row) -> None:
        self._waiting.append(row)
        self.rows += 1

    def write(self) -> None:
        is_first, rows, self._waiting = len(self._waiting) == self.rows, self._waiting, []
        if rows:
            self._append(rows, is_first)

    @abstractmethod
    def _append(self, rows: list[_Row], is_first: bool) -> None: ...

    def _maps(self) -> dict[str, tuple[int, ...]]:
        """Each one's name and shape, if the outputs are the values of maps."""
        shapes = [] if self._results.model else self._results.map_shapes
        names = column_names(self._deck.output_names or (), len(shapes))
        return dict(zip(names, shapes, strict=True))


class _Csv(_Table):
    def _append(self, rows: list[_Row], is_first: bool) -> None:
        with self._path.open("x" if is_first else "a", encoding="utf-8", newline="") as file:
            if is_first:
                names = column_names(self._names(), len(rows[0].prediction.outputs))
                csv.writer(file).writerow([*_OWN_COLUMNS, *names])
            for row in rows:
                # One format for a whole row is fastest, and numbers need no quotes.
                values = (*row.own_values, *row.prediction.outputs.tolist())
                outputs = ",%.9g" * len(row.prediction.outputs)
                file.write(f"%s,%s,%s,%s,%s{outputs}\r\n" % values)

    def _names(self) -> Sequence[str]:
        if not self._results.is_long:
            return self._deck.output_names or ()
        if self._results.model:
            return self._results.model.names
        return [
            "_".join(map(str, (name, *place)))
            for name, shape in self._maps().items()
            for place in product(*map(range, shape))
        ]


class _Records(_Table):
    """NumPy's header leaves room for the number of rows to grow."""

    _dtype: np.dtype[Any]
    _written = 0

    def _append(self, rows: list[_Row], is_first: bool) -> None:
        if is_first:
            shapes = self._maps() or {"outputs": rows[0].prediction.outputs.shape}
            fields = [(_ascii(name), "<f4", shape) for name, shape in shapes.items()]
            self._dtype = np.dtype([*_OWN_COLUMNS.items(), *fields])
        own = np.dtype(list(_OWN_COLUMNS.items()))
        records = [np.array(row.own_values, own).tobytes() + row.prediction.rest for row in rows]
        if any(len(record) != self._dtype.itemsize for record in records):
            raise DeckpilotError("the deck has been flashed with another build; start again")
        with self._path.open("xb" if is_first else "r+b") as file:
            # The header never counts a row that is not there yet.
            self._write_header(file)
            file.seek(self._written * self._dtype.itemsize, os.SEEK_CUR)
            file.writelines(records)
            self._written += len(records)
            file.seek(0)
            self._write_header(file)

    def _write_header(self, file: BinaryIO) -> None:
        header = {"descr": self._dtype.descr, "fortran_order": False, "shape": (self._written,)}
        np.lib.format.write_array_header_1_0(file, header)


def _ascii(name: str) -> str:
    return name.encode("unicode_escape").decode()
