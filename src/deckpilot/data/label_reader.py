"""From `labels.csv` to compact arrays in metres and radians, or to an error that names the row."""

import difflib
import math
import os
import re
from array import array
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.labels import DESCRIPTION_FILE, LABELS_FILE, SMALL_DEGREES
from deckpilot.data.table import Block, TextTable, name_key
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import CENTRE_CROP_ROW, LAST_CROP_ROW, wrap_angle

MAX_ROWS = 20_000_000
MAX_METRES = 30
NO_SUBJECT = 0

_POSE = ("x", "y", "z", "phi")
_ANGLE_UNITS = ("deg", "degrees", "rad", "radians")
_UNITS = dict.fromkeys("xyz", ("m",)) | dict.fromkeys(("phi", "pitch", "roll"), _ANGLE_UNITS)
_MAX_DEGREES = {"phi": 360, "pitch": 90, "roll": 90}
_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(?:^|/)\.\.(?:/|$)")


class LabelColumns:
    """`values` is (N, 6): x, y, z, phi, pitch and roll. Subjects are numbered as they appear."""

    def __init__(self, folder: Path, small_angles: Collection[str]) -> None:
        self._prefix = os.path.join(folder, "")
        # These grow in place, so that nothing is held twice.
        self._names, self._name_ends = bytearray(), array("q", [0])
        values, subjects, crop_rows, self._rows = array("f"), array("i"), array("b"), array("i")
        codes = {"": NO_SUBJECT}
        with (folder / LABELS_FILE).open(encoding="utf-8-sig", newline="") as file:
            table = TextTable(file, key="image")
            self._columns = find_columns(table.header, table.header_row)
            for block in table.blocks():
                self._rows.extend(block.rows)
                if len(self._rows) > MAX_ROWS:
                    raise DeckpilotError(f"it has more than {MAX_ROWS:,} rows; split the data set")
                values.frombytes(self._read_values(block).tobytes())
                crop_rows.frombytes(_read_crop_rows(block).tobytes())
                names = block.text("subject")
                known = {n: codes.setdefault(name_key(n), len(codes)) for n in dict.fromkeys(names)}
                subjects.extend(map(known.__getitem__, names))
                self._add_images(block)
        if not values:
            raise DeckpilotError("it has no rows below its header; add one for each image")
        self.values = np.frombuffer(values, np.float32).reshape(-1, len(_UNITS))
        self.subject = np.frombuffer(subjects, np.int32)
        self.crop_row = np.frombuffer(crop_rows, np.int8)
        self._fill_attitude()
        self._convert_angles(small_angles)

    def image(self, index: int) -> str:
        return self._names[self._name_ends[index] : self._name_ends[index + 1]].decode()

    def row(self, index: int) -> int:
        return self._rows[index]

    def _add_images(self, block: Block) -> None:
        for row, cell in zip(block.rows, block.text("image"), strict=True):
            name = cell.replace("\\", "/")
            if (name[:1] == "/" or ":" in name or ".." in name) and _OUTSIDE.search(name):
                raise DeckpilotError(
                    f"row {row}: {cell[:200]!r} is not a path within the data set; put the image "
                    "in its folder and give the path from there"
                )
            if not os.path.isfile(self._prefix + name):
                raise DeckpilotError(
                    f"row {row}: the image {cell[:200]!r} is missing; restore it or delete the row"
                )
            self._names += name.encode()
            self._name_ends.append(len(self._names))

    def _read_values(self, block: Block) -> NDArray[np.float32]:
        values = np.full((len(block.rows), len(_UNITS)), np.nan)
        for quantity, column in zip(_UNITS, values.T, strict=True):
            if quantity in self._columns:
                column[:] = block.numbers(self._columns[quantity])
                _check_range(quantity, self._columns[quantity], column, block.rows)
        empty = np.isnan(values[:, : len(_POSE)])
        for index in np.flatnonzero(empty.any(axis=1) != empty.all(axis=1)).tolist():
            raise DeckpilotError(
                f"row {block.rows[index]}: {self._columns[_POSE[empty[index].argmax()]]} is empty; "
                "give all of x, y, z and phi, or none of them if nobody is there"
            )
        return values.astype(np.float32)

    def _fill_attitude(self) -> None:
        somebody = ~np.isnan(self.values[:, 0])
        for quantity, column in zip(("pitch", "roll"), self.values.T[4:], strict=True):
            empty = np.isnan(column)
            if (empty & somebody).any() and not empty.all():
                raise DeckpilotError(
                    f"row {self.row(int((empty & somebody).argmax()))}: {self._columns[quantity]} "
                    "is empty, unlike in other rows; write 0 for a level camera"
                )
            column[empty] = 0

    def _convert_angles(self, small_angles: Collection[str]) -> None:
        for quantity, column in zip(_MAX_DEGREES, self.values.T[3:], strict=True):
            name = self._columns.get(quantity, "")
            if "_deg" not in name:
                continue
            small = not (np.abs(column) > SMALL_DEGREES[f"{quantity}_deg"]).any()
            # Nobody writes radians as whole numbers only.
            if small and name not in small_angles and (fractions := column % 1 > 0).any():
                index = int(fractions.argmax())
                raise DeckpilotError(
                    f"row {self.row(index)}: {name} is {column[index]:g}, and the whole column is "
                    f"as small as radians; name it {quantity}_rad, or if these are degrees put "
                    f'"small_angles": ["{name}"] in {DESCRIPTION_FILE}'
                )
            np.radians(column, out=column)
        phi = self.values[:, 3]
        beyond = np.abs(phi) > np.float32(math.pi)
        phi[beyond] = wrap_angle(phi[beyond])


def find_columns(header: Sequence[str], row: int) -> dict[str, str]:
    """The name of each quantity's column."""
    spellings = {q: [f"{q}_{unit}" for unit in units] for q, units in _UNITS.items()}
    spellings |= {name: [name] for name in ("image", "subject", "crop_row")}
    others = [name for name in header if not any(name in names for names in spellings.values())]
    columns = {}
    for quantity, names in spellings.items():
        found = [name for name in header if name in names]
        if len(found) > 1:
            raise DeckpilotError(f"row {row}: {' and '.join(found)} both give {quantity}; keep one")
        if found:
            columns[quantity] = found[0]
            continue
        wanted = " or ".join(names[::2])
        if quantity in others:
            raise DeckpilotError(f"row {row}: the column {quantity} has no unit; name it {wanted}")
        near = [name for name in others if quantity in name.split("_") and quantity in _UNITS]
        for name in near + difflib.get_close_matches(names[0], others, cutoff=0.85):
            raise DeckpilotError(
                f"row {row}: there is a column {name[:40]}, but no {wanted}; convert or rename it"
            )
        if quantity in _POSE:
            raise DeckpilotError(f"row {row}: the header has no column {wanted}; add it")
    return columns


def _check_range(
    quantity: str, name: str, values: NDArray[np.float64], rows: Sequence[int]
) -> None:
    limit: float
    if quantity not in _MAX_DEGREES:
        limit, remedy = MAX_METRES, "give metres, not millimetres or centimetres"
    elif "_deg" in name:
        limit, remedy = _MAX_DEGREES[quantity], "give the angle in degrees"
    else:
        limit = math.radians(_MAX_DEGREES[quantity]) + 1e-3
        remedy = f"if these are degrees, name the column {quantity}_deg"
    for index in np.flatnonzero(np.abs(values) > limit).tolist():
        raise DeckpilotError(
            f"row {rows[index]}: {name} is {values[index]:g}, beyond ±{limit:.3g}; {remedy}"
        )


def _read_crop_rows(block: Block) -> NDArray[np.int8]:
    if not any(block.text("crop_row")):
        return np.full(len(block.rows), CENTRE_CROP_ROW, np.int8)
    values = np.nan_to_num(block.numbers("crop_row"), nan=CENTRE_CROP_ROW)
    for index in np.flatnonzero(
        (values < 0) | (values > LAST_CROP_ROW) | (values % 1 > 0)
    ).tolist():
        raise DeckpilotError(
            f"row {block.rows[index]}: crop_row is {values[index]:g}; give a whole number of "
            f"pixels from 0 to {LAST_CROP_ROW}"
        )
    return values.astype(np.int8)
