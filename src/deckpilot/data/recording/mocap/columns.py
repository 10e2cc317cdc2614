"""What the readers of all layouts share."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from deckpilot.data.table import Block, Lines, NoHeaderError, TextTable
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles

MAX_ROWS = 10_000_000
MAX_LINE_CHARACTERS = 2_000_000  # Motive gives each stray marker three columns
_MAX_VALUE = 1e20  # nanoseconds since 1970 stay below it, and squares cannot overflow

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
RADIANS = {"deg": math.pi / 180, "rad": 1.0}


def table_with(file: Lines, *keys: str) -> TextTable | None:
    try:
        return TextTable(file, keys, MAX_LINE_CHARACTERS)
    except NoHeaderError:
        return None


def read_values(blocks: Iterable[Block], names: Sequence[str]) -> tuple[NDArray[np.int_], Doubles]:
    """The rows' numbers, and a column of values for each name."""
    rows, parts = list[int](), list[Doubles]()
    for block in blocks:
        rows += block.rows
        if len(rows) > MAX_ROWS:
            raise DeckpilotError(f"it has more than {MAX_ROWS:,} rows; export a shorter part")
        cells = [_without_nan(block.columns[block.header.index(name)]) for name in names]
        wanted = replace(block, header=names, columns=cells)
        parts.append(np.column_stack([wanted.numbers(name) for name in names]))
    if not rows:
        raise DeckpilotError("it has no rows below its header; export it again")
    values = np.concatenate(parts)
    values[np.abs(values) > _MAX_VALUE] = np.nan  # as is the largest float, for some
    return np.array(rows), values


def _without_nan(cells: Sequence[str]) -> Sequence[str]:
    """Trackers write NaN for a body that they have lost."""
    if "nan" not in "".join(cells).lower():
        return cells
    return ["" if cell.strip().lower() in ("nan", "-nan") else cell for cell in cells]


def quaternions(angles: Doubles, convert: Callable[[Doubles], Rotation]) -> Doubles:
    result = np.full((len(angles), 4), np.nan)
    if (known := ~np.isnan(angles).any(axis=1)).any():
        result[known] = convert(angles[known]).as_quat()
    return result


def no_such_body(name: str, found: Collection[str]) -> DeckpilotError:
    others = ", ".join(repr(other[:40]) for other in sorted(found)[:12]) or "markers"
    return DeckpilotError(
        f"it has no body called {name!r}, only {others}; "
        "name the two with --drone-body and --head-body"
    )
