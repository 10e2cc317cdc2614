"""A motion-capture CSV: the drone's and the head's poses over time, in a frame with z up."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.table import Block, Table
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import Doubles

MAX_ROWS = 10_000_000
MAX_SECONDS = 24 * 3600
MAX_GAP_SECONDS = 0.11  # a little more than a 10 Hz file needs
# Further than this in one step is a jump to other markers, and no movement.
_JUMP_METRES, _JUMP_METRES_A_SECOND = 0.1, 10.0

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
_RADIANS = {"deg": math.pi / 180, "rad": 1.0}
_BODIES = ("drone", "head")


@dataclass(frozen=True)
class Track:
    """Samples in order of time. `angles` is yaw, and pitch and roll too where they are known."""

    times: Doubles
    position: Doubles
    angles: Doubles

    def at(self, times: Doubles) -> tuple[Doubles, Doubles]:
        """Position and angles, interpolated. They are NaN outside the track and in its gaps."""
        after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        span = self.times[after] - self.times[after - 1]
        step = np.linalg.norm(self.position[after] - self.position[after - 1], axis=1)
        known: NDArray[np.bool_] = (self.times[0] <= times) & (times <= self.times[-1])
        known &= (span <= MAX_GAP_SECONDS) & (step <= _JUMP_METRES + _JUMP_METRES_A_SECOND * span)
        columns = (*self.position.T, *np.unwrap(self.angles, axis=0).T)
        values = np.column_stack([np.interp(times, self.times, column) for column in columns])
        values[~known] = np.nan
        return values[:, :3], values[:, 3:]


def read_mocap(path: Path) -> tuple[Track, Track]:
    """The drone's track and the head's."""
    with naming(path), path.open(encoding="utf-8-sig", newline="") as file:
        table = _table(file)
        with naming(f"row {table.header_row}"):
            scales = _column(table.header, "time", _SECONDS)
            bodies = [_body_columns(table.header, body) for body in _BODIES]
        scales |= bodies[0] | bodies[1]
        rows, values = _read_values(table, list(scales))
        rows, values = _in_order(rows, values * list(scales.values()))
        columns = dict(zip(scales, values.T, strict=True))
        _check_yaw_units(rows, columns)
        drone, head = (
            _track(body, rows, values[:, 0], np.column_stack([columns[name] for name in names]))
            for body, names in zip(_BODIES, bodies, strict=True)
        )
    return drone, head


def _table(file: TextIO) -> Table:
    errors = []
    for unit in _SECONDS:
        file.seek(0)
        try:
            return Table(file, f"time_{unit}")
        except DeckpilotError as error:
            errors.append(error)
    raise errors[0]


def _column(header: Sequence[str], quantity: str, units: Mapping[str, float]) -> dict[str, float]:
    """The quantity's column, with the factor that makes it seconds, metres or radians."""
    spellings = {f"{quantity}_{unit}".rstrip("_"): scale for unit, scale in units.items()}
    found = [name for name in header if name in spellings]
    if len(found) > 1:
        raise DeckpilotError(f"{' and '.join(found)} both give {quantity}; keep one")
    if not found:
        cause = f"{quantity} has no unit" if quantity in header else f"nothing gives {quantity}"
        raise DeckpilotError(f"{cause}; name a column {' or '.join(spellings)}")
    return {found[0]: spellings[found[0]]}


def _body_columns(header: Sequence[str], body: str) -> dict[str, float]:
    wanted: list[tuple[str, Mapping[str, float]]] = [(axis, _METRES) for axis in "xyz"]
    if any(f"{body}_q{part}" in header for part in "xyzw"):
        wanted += [(f"q{part}", {"": 1.0}) for part in "xyzw"]
    else:
        wanted += [("yaw", _RADIANS)]
    columns: dict[str, float] = {}
    for quantity, units in wanted:
        columns |= _column(header, f"{body}_{quantity}", units)
    return columns


def _read_values(table: Table, names: Sequence[str]) -> tuple[NDArray[np.int_], Doubles]:
    rows, parts = list[int](), list[Doubles]()
    for block in map(_without_nan, table.blocks()):
        rows += block.rows
        if len(rows) > MAX_ROWS:
            raise DeckpilotError(f"it has more than {MAX_ROWS:,} rows; export a shorter part")
        parts.append(np.column_stack([block.numbers(name) for name in names]))
    if not rows:
        raise DeckpilotError("it has no rows below its header; export it again")
    return np.array(rows), np.concatenate(parts)


def _without_nan(block: Block) -> Block:
    """Trackers write NaN for a body that they have lost."""
    columns = [["" if c.strip().lower() == "nan" else c for c in cells] for cells in block.columns]
    return replace(block, columns=columns)


def _in_order(rows: NDArray[np.int_], values: Doubles) -> tuple[NDArray[np.int_], Doubles]:
    for row in rows[np.isnan(values[:, 0])]:
        raise DeckpilotError(f"row {row}: the time is empty; correct it or delete the row")
    order = values[:, 0].argsort(kind="stable")
    rows, values = rows[order], values[order]
    if values[-1, 0] - values[0, 0] > MAX_SECONDS:
        raise DeckpilotError(
            f"rows {rows[0]} and {rows[-1]} are more than a day apart; check the time's unit"
        )
    repeated = np.diff(values[:, 0]) == 0
    for index in np.flatnonzero(repeated & np.diff(np.nan_to_num(values), axis=0).any(axis=1)):
        raise DeckpilotError(
            f"rows {rows[index]} and {rows[index + 1]} have the same time and different poses; "
            "save the times with more digits"
        )
    kept = np.append(True, ~repeated)
    return rows[kept], values[kept]


def _check_yaw_units(rows: NDArray[np.int_], columns: Mapping[str, Doubles]) -> None:
    sizes = {name: np.abs(np.nan_to_num(v)) for name, v in columns.items() if "_yaw_" in name}
    for name, size in sizes.items():
        for row in rows[size > 4 * math.tau] if name.endswith("_rad") else ():
            raise DeckpilotError(
                f"row {row}: {name} is too large for radians; if these are degrees, end it in _deg"
            )
    # A person who faces the drone is half a turn from it, so both cannot stay near 0.
    degrees = [math.degrees(size.max()) for name, size in sizes.items() if name.endswith("_deg")]
    if len(degrees) == len(_BODIES) and 0 < max(degrees) <= math.tau:
        raise DeckpilotError("both yaw columns are as small as radians; end their names in _rad")


def _track(body: str, rows: NDArray[np.int_], times: Doubles, values: Doubles) -> Track:
    position, turn = values[:, :3], values[:, 3:]
    is_quaternion = turn.shape[1] > 1
    # Zeros are the other way in which trackers write a lost body.
    seen = ~np.isnan(values).any(axis=1) & values.any(axis=1)
    if is_quaternion:
        seen &= turn.any(axis=1)
    # A drone on a stand may well define the origin, but then it never leaves it.
    if body == "drone" and not np.nan_to_num(values).any():
        seen = ~np.isnan(values).any(axis=1)
    if seen.sum() < 2:
        raise DeckpilotError(f"fewer than two rows have the {body}'s whole pose; export it again")
    turn = turn[seen]
    if is_quaternion:
        for row in rows[seen][np.abs(np.hypot.reduce(turn, axis=1) - 1) > 0.05]:
            raise DeckpilotError(
                f"row {row}: the {body}'s quaternion is not of length 1; correct it"
            )
        turn = _yaw_pitch_roll(turn)
    return Track(times[seen], position[seen], turn)


def _yaw_pitch_roll(quaternions: Doubles) -> Doubles:
    x, y, z, w = quaternions.T / np.linalg.norm(quaternions, axis=1)
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    return np.column_stack([yaw, np.arcsin(np.clip(2 * (w * y - x * z), -1, 1)), roll])
