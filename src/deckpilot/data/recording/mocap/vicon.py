"""The CSV export of Vicon's Tracker and Nexus: sections of a title, a rate, names and units."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TextIO

import numpy as np
from scipy.spatial.transform import Rotation

from deckpilot.data.recording.mocap.body import Body, Up
from deckpilot.data.recording.mocap.columns import (
    MAX_LINE_CHARACTERS,
    METRES,
    RADIANS,
    no_such_body,
    quaternions,
    read_values,
    table_with,
)
from deckpilot.data.table import Block, TextTable, snake_case
from deckpilot.errors import DeckpilotError

USUAL_UP: Up = "z"
_TITLE = re.compile(
    r"\W*(?:(objects|segments)|devices|events|joints|model outputs|trajectories)\W*", re.IGNORECASE
)
_NAME = re.compile(r"(?:global angle\s*)?(?:\(([^)]*)\))?([^:]*)", re.IGNORECASE)
_KNOWN_FORMS = ("", "helical", "quaternion")


class _Section:
    """The lines of the section that holds the poses."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.skipped = file, 0
        while line := file.readline(MAX_LINE_CHARACTERS):
            self.skipped += 1
            if (title := _TITLE.fullmatch(line)) and title.group(1):
                break

    def readline(self, limit: int, /) -> str:
        line = self._file.readline(limit)
        return "" if _TITLE.fullmatch(line) else line


def read(file: TextIO, names: Sequence[str]) -> list[Body] | None:
    section = _Section(file)
    if not (table := table_with(section, "frame")) or len(table.above) < 2:
        return None
    table.renumber(section.skipped)
    rate = Block([section.skipped + 1], ["the rate"], [table.above[0][:1]]).numbers("the rate")[0]
    if not 1 <= rate <= 1e5:
        raise DeckpilotError(f"row {section.skipped + 1} gives no frame rate; export it again")
    turns = [_name_columns(table, name) for name in names]
    blocks = table.blocks()
    if not (first := next(blocks, None)):
        raise DeckpilotError("it has no rows below its header; export it again")
    scales = {"frame": 1.0}
    for name, axes in zip(names, turns, strict=True):
        scales |= dict(_scales(first, name, axes))
    below_units = first.only(range(1, len(first.rows)))
    rows, values = read_values(chain([below_units], blocks), list(scales))
    values *= list(scales.values())
    bodies = []
    for name, own in zip(names, np.hsplit(values[:, 1:], [3 + len(turns[0])]), strict=True):
        turn = own[:, 3:]
        if turn.shape[1] == 3:  # helical angles are a rotation vector
            turn = quaternions(turn, Rotation.from_rotvec)
        pose = np.column_stack([(values[:, 0] - 1) / rate, own[:, :3], turn])
        bodies.append(Body.of(name, rows, pose))
    return bodies


def _name_columns(table: TextTable, name: str) -> str:
    """Put the body's name before its columns', and return the axes of its rotation."""
    cells = [*table.above[-1], *[""] * len(table.header)][: len(table.header)]
    found = set()
    form = owner = ""
    for index, cell in enumerate(cells):
        if cell and (parts := _NAME.match(cell)):  # it stands only over its body's first column
            form, owner = parts.groups("")
        found.add(owner.strip())
        if snake_case(owner) == snake_case(name):
            if snake_case(form) not in _KNOWN_FORMS:
                raise DeckpilotError(f"its angles are {form[:20]!r}; export helical angles")
            table.header[index] = f"{name} {table.header[index]}"
    if f"{name} tx" not in table.header:
        raise no_such_body(name, found - {""})
    return "xyzw" if f"{name} rw" in table.header else "xyz"


def _scales(first: Block, name: str, axes: str) -> Iterator[tuple[str, float]]:
    """The first row holds the units."""
    wanted = [(f"{name} t{axis}", METRES) for axis in "xyz"]
    wanted += [(f"{name} r{axis}", RADIANS if axes == "xyz" else {}) for axis in axes]
    for column, units in wanted:
        if first.header.count(column) != 1:
            raise DeckpilotError(f"its header needs one column for {column}; export one segment")
        unit = first.text(column)[0].lower()
        if units and unit not in units:
            raise DeckpilotError(
                f"row {first.rows[0]}: the unit of {column} is {unit[:20]!r}; "
                f"export it in {' or '.join(units)}"
            )
        yield column, units.get(unit, 1.0)
