"""A CSV file as people and spreadsheets save it, read in blocks of rows."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError

MAX_LINE_CHARACTERS = 100_000
_HEADER_WITHIN_LINES = 50
_BLOCK_ROWS = 256
_DELIMITERS = ",;\t|"
_SPELLINGS = str.maketrans({",": ".", "\N{MINUS SIGN}": "-", "_": "?"})


class Lines(Protocol):
    def readline(self, limit: int, /) -> str: ...


class NoHeaderError(DeckpilotError):
    pass


@dataclass(frozen=True)
class Block:
    rows: Sequence[int]  # as a spreadsheet numbers them
    header: Sequence[str]
    columns: Sequence[Sequence[str]]

    def only(self, indices: Sequence[int]) -> Self:
        rows = [self.rows[index] for index in indices]
        return replace(self, rows=rows, columns=[[c[i] for i in indices] for c in self.columns])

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


class TextTable:
    """The header is the first line with a column called `key`. Its names are made snake_case.

    `above` holds the cells of the rows before it that are not empty.
    """

    def __init__(
        self, file: Lines, key: str | Sequence[str], longest_line: int = MAX_LINE_CHARACTERS
    ) -> None:
        keys = [key] if isinstance(key, str) else key
        lines, passed = _lines(file, longest_line), list[str]()
        for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES), 1):
            for delimiter in _DELIMITERS:
                names = [snake_case(name) for name in line.split(delimiter)]
                if len(names) > 1 and not set(keys).isdisjoint(names):
                    self._records = csv.reader(
                        chain([line], lines),
                        delimiter=delimiter,
                        skipinitialspace=True,
                        strict=True,
                    )
                    self.header_row = self._row = number
                    self.header = [snake_case(name) for name in next(self._read(1), [])]
                    self._passed, self.delimiter = passed, delimiter
                    return
            passed.append(line)
        raise NoHeaderError(
            f"no header names a column {keys[0]!r}; start the file with the columns' names, "
            "separated by commas"
        )

    @property
    def above(self) -> list[list[str]]:
        try:
            rows = [next(csv.reader([line], delimiter=self.delimiter)) for line in self._passed]
        except csv.Error as error:
            raise DeckpilotError(f"its header is not valid CSV ({error}); save it again") from error
        return [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]

    def renumber(self, skipped: int) -> None:
        """For a table that starts after `skipped` rows of its file."""
        self.header_row += skipped
        self._row += skipped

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


def _lines(file: Lines, longest: int) -> Iterator[str]:
    try:
        while line := file.readline(longest):
            if len(line) == longest:
                raise DeckpilotError(f"a line has {longest:,} characters or more; save it as CSV")
            yield line
    except UnicodeDecodeError as error:
        raise DeckpilotError("it is not UTF-8 text; save it as 'CSV UTF-8'") from error


def snake_case(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower().replace("°", " deg")))


def name_key(name: str) -> str:
    """The same for all the ways in which one name gets typed or saved."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    visible = "".join(c for c in folded if unicodedata.category(c) != "Cf").lstrip("'")
    words = " ".join(visible.replace("_", " ").replace("-", " ").split())
    # Spreadsheets and pandas turn 01 into 1, and 1 into 1.0.
    return re.sub(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", words) or name


def _number_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
