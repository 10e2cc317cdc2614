"""deckpilot's own layouts: a row for each moment, or a row for each body at each moment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.recording.mocap.body import Body, Up
from deckpilot.data.recording.mocap.columns import (
    METRES,
    RADIANS,
    SECONDS,
    no_such_body,
    read_values,
    table_with,
)
from deckpilot.data.table import Block, TextTable, snake_case
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import Doubles

USUAL_UP: Up = "z"
_BODY = "body"

_Scales = dict[str, float]  # by column, the factor that makes it seconds, metres or radians
_Part = tuple[_Scales, NDArray[np.int_], Doubles]  # one body's columns, rows and values


def read(file: TextIO, names: Sequence[str]) -> list[Body] | None:
    if not (table := table_with(file, *(f"time_{unit}" for unit in SECONDS))):
        return None
    wide = _BODY not in table.header or any(c.startswith("drone_x") for c in table.header)
    parts = (_side_by_side if wide else _row_by_row)(table, names)
    _check_yaw_units(parts)
    return [
        Body.of(name, rows, values * list(scales.values()))
        for name, (scales, rows, values) in zip(names, parts, strict=True)
    ]


def _side_by_side(table: TextTable, names: Sequence[str]) -> list[_Part]:
    with naming(f"row {table.header_row}"):
        bodies = [_body_columns(table.header, f"{snake_case(name)}_") for name in names]
    columns = list(bodies[0] | bodies[1])
    rows, values = read_values(table.blocks(), columns)
    return [(body, rows, values[:, [columns.index(name) for name in body]]) for body in bodies]


def _row_by_row(table: TextTable, names: Sequence[str]) -> list[_Part]:
    with naming(f"row {table.header_row}"):
        choices = [_body_columns(table.header, "")]
        if "qw" in table.header and any(name.startswith("yaw_") for name in table.header):
            choices.append(_body_columns([n for n in table.header if n[:1] != "q"], ""))
    wanted, owners, found = list(map(snake_case, names)), list[str](), dict[str, str]()

    def of_both() -> Iterator[Block]:
        for block in table.blocks():
            cells = block.text(_BODY)
            found.update({cell: snake_case(cell) for cell in set(cells) - found.keys()})
            kept = [index for index, cell in enumerate(cells) if found[cell] in wanted]
            owners.extend(found[cells[index]] for index in kept)
            yield block.only(kept)
        for name in names if found else ():
            if snake_case(name) not in found.values():
                raise no_such_body(name, found)

    columns = list(choices[0] | choices[-1])
    rows, values = read_values(of_both(), columns)
    parts = []
    for name in wanted:
        own = np.array(owners) == name
        has_turn = np.isfinite(values[own, len(choices[0]) - 1]).any()
        scales = choices[0] if has_turn else choices[-1]
        parts.append((scales, rows[own], values[own][:, [columns.index(c) for c in scales]]))
    return parts


def _body_columns(header: Sequence[str], prefix: str) -> _Scales:
    wanted: list[tuple[str, Mapping[str, float]]] = [(axis, METRES) for axis in "xyz"]
    if any(f"{prefix}q{part}" in header for part in "xyzw"):
        wanted += [(f"q{part}", {"": 1.0}) for part in "xyzw"]
    else:
        wanted += [("yaw", RADIANS)]
    columns = _column(header, "time", SECONDS)
    for quantity, units in wanted:
        columns |= _column(header, prefix + quantity, units)
    return columns


def _column(header: Sequence[str], quantity: str, units: Mapping[str, float]) -> _Scales:
    spellings = {f"{quantity}_{unit}".rstrip("_"): scale for unit, scale in units.items()}
    found = [name for name in header if name in spellings]
    if len(found) > 1:
        raise DeckpilotError(f"{' and '.join(found)} both give {quantity}; keep one")
    if not found:
        cause = f"{quantity} has no unit" if quantity in header else f"nothing gives {quantity}"
        raise DeckpilotError(f"{cause}; name a column {' or '.join(spellings)}")
    return {found[0]: spellings[found[0]]}


def _check_yaw_units(parts: Sequence[_Part]) -> None:
    degrees = []
    for scales, rows, values in parts:
        name, size = list(scales)[-1], np.abs(np.nan_to_num(values[:, -1]))
        for row in rows[size > 4 * math.tau] if name.endswith("_rad") else ():
            raise DeckpilotError(
                f"row {row}: {name} is too large for radians; if these are degrees, end it in _deg"
            )
        degrees += [size.max()] * name.endswith("_deg")
    # A person who faces the drone is half a turn from it, so both cannot stay near 0.
    if len(degrees) == len(parts) and 0 < max(degrees) <= math.tau:
        raise DeckpilotError("both yaws are as small as radians; end their columns' names in _rad")
