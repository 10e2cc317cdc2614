"""CSV files that grow a row at a time, whose writer may have been killed within a row."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from deckpilot.data.table import Block, TextTable
from deckpilot.errors import DeckpilotError

MAX_BYTES = 1 << 30
TIME = "time_s"


def whole_rows(path: Path, columns: Sequence[str]) -> Iterator[Block]:
    """The rows, less a last one that was cut short. The header must name each of `columns` once."""
    if path.stat().st_size > MAX_BYTES:
        raise DeckpilotError(f"it is larger than {MAX_BYTES >> 30} GiB; give a part of it")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DeckpilotError("it is not UTF-8 text; save it as 'CSV UTF-8'") from error
    table = TextTable(io.StringIO(text), TIME)
    if not text.endswith("\n"):
        before, _, last = text.rpartition("\n")
        cells = max(len(next(csv.reader([last[:10_000]], delimiter=mark))) for mark in ",;\t|")
        if cells < len(table.header):
            table = TextTable(io.StringIO(before), TIME)
    for name in columns:
        if table.header.count(name) != 1:
            raise DeckpilotError(
                f"row {table.header_row}: the header needs one column {name}; "
                "give the file with the columns that deckpilot wrote"
            )
    return table.blocks()
