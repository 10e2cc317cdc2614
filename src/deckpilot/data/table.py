"""A CSV file as people and spreadsheets save it, read in blocks of rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError

MAX_LINE_CHARACTERS = 100_000
_HEADER_WITHIN_LINES = 50
_BLOCK_ROWS = 256
_DELIMITERS = ",;\t|"
_SPELLINGS = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "_": "?"})


@dataclass(frozen=True)
class Block:
    rows: Sequence[int]  # as a spreadsheet numbers them
    header: Sequence[str]
    columns: Sequence[Sequence[str]]

    def text(self, name: str) -> list[str]:
        """Empty cells if there is no such column."""
        if name not in self.header:
            return [""] * len(self.rows)
        return list(map(str.strip, self.columns[self.header.index(name)]))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Finite values, and NaN for empty cells."""
        cells = self.text(name)
        joined = "".join(cells)
        plain = cells
        if "," in joined or "_" in joined or not joined.isascii():
            plain = [cell.translate(_SPELLINGS) for cell in cells]
        try:
            values = np.array([cell or "nan" for cell in plain], np.float64)
        except ValueError:
            values = np.array([_number_or_nan(cell) for cell in plain])
        for index in np.flatnonzero(~np.isfinite(values)).tolist():
            if cells[index]:
                raise DeckpilotError(
                    f"row {self.rows[index]}: {name} is {cells[index][:40]!r}, not a finite "
                    "number; correct it or delete the row"
                )
        return values


class Table:
    """The header is the first line with a column called `key`. Its names are made snake_case."""

    def __init__(self, file: TextIO, key: str) -> None:
        lines = _lines(file)
        for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), 1):
            for delimiter in _DELIMITERS:
                names = [_snake_case(name) for name in line.split(delimiter)]
                if key in names and len(names) > 1:
                    self._records = csv.reader(
                        chain([line], lines),
                        delimiter=delimiter,
                        skipinitialspace=True,
                        strict=True,
                    )
                    self.header_row = self._row = number
                    self.header = [_snake_case(name) for name in next(self._read(1), [])]
                    return
        raise DeckpilotError(
            f"no header names an {key!r} column; start the file with the columns' names, "
            "separated by commas"
        )

    def blocks(self) -> Iterator[Block]:
        """The rows below the header that are not empty."""
        width, exact = len(self.header), False
        while True:
            start, rows, kept = self._row, [], []
            for record in self._read(_BLOCK_ROWS):
                if "".join(record).strip():
                    exact |= len(record) == width
                    rows.append(self._row - 1)
                    kept.append(record if len(record) == width else self._fitted(record, exact))
            if kept:
                yield Block(rows, self.header, list(zip(*kept, strict=True)))
            if self._row == start:
                return

    def _read(self, count: int) -> Iterator[list[str]]:
        try:
            for record in islice(self._records, count):
                self._row += 1
                yield record
        except csv.Error as error:
            raise DeckpilotError(
                f"row {self._row} is not valid CSV ({error}); look for an unclosed quote"
            ) from error

    def _fitted(self, record: list[str], others_fit: bool) -> list[str]:
        width = len(self.header)
        # Among rows that fit, even an empty extra cell means that the others have shifted.
        shifted = others_fit and len(record) > width and record[1].strip()
        if shifted or "".join(record[width:]).strip():
            raise DeckpilotError(
                f"row {self._row - 1} has {len(record)} cells and the header {width}; name every "
                "column, and quote cells that hold the separator"
            )
        return (record + [""] * width)[:width]


def _lines(file: TextIO) -> Iterator[str]:
    try:
        while line := file.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise DeckpilotError(
                    f"a line has {MAX_LINE_CHARACTERS:,} characters or more; save it as CSV"
                )
            yield line
    except UnicodeDecodeError as error:
        raise DeckpilotError("it is not UTF-8 text; save it as 'CSV UTF-8'") from error


def _snake_case(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower().replace("°", " deg")))


def _number_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
