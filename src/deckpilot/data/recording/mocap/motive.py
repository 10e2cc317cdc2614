"""The CSV export of OptiTrack's Motive, whose header has a row each for type, name and quantity."""

from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import TextIO

import numpy as np
from scipy.spatial.transform import Rotation

from deckpilot.data.recording.mocap.body import Body, Up
from deckpilot.data.recording.mocap.columns import (
    no_such_body,
    quaternions,
    read_values,
    table_with,
)
from deckpilot.data.table import snake_case
from deckpilot.errors import DeckpilotError

USUAL_UP: Up = "y"
_METRES = {"meters": 1.0, "centimeters": 1e-2, "millimeters": 1e-3}
_EULER_ORDERS = ["".join(order) for order in permutations("xyz")]
_RIGID_BODY = "rigid_body"


def read(file: TextIO, names: Sequence[str]) -> list[Body] | None:
    if not (table := table_with(file, "frame")):
        return None
    above = [list(map(snake_case, row)) for row in table.above]
    settings = dict(pair for row in above if "format_version" in row for pair in pairwise(row))
    if not settings:
        return None
    first = next((i for i, row in enumerate(above[:-2]) if _RIGID_BODY in row), None)
    if first is None:
        raise DeckpilotError("it holds no rigid bodies; export it with them, and with its header")
    unit, order = settings.get("length_units", ""), settings.get("rotation_type", "")
    if unit not in _METRES or order not in ("quaternion", *_EULER_ORDERS):
        raise DeckpilotError(
            f"its Length Units are {unit[:20]!r} and its Rotation Type is {order[:20]!r}; "
            "export it in meters, with quaternions"
        )
    described = list(zip(above[first], above[first + 1], above[-1], table.header, strict=False))
    for index, (kind, *parts) in enumerate(described):
        if kind == _RIGID_BODY:
            table.header[index] = " ".join(parts)
    found = {name for kind, name, *_ in described if kind == _RIGID_BODY}
    quantities = [f"position {axis}" for axis in "xyz"]
    quantities += [f"rotation {axis}" for axis in ("xyzw" if order == "quaternion" else order)]
    columns = ["time" if "time" in table.header else "time_seconds"]
    for name in names:
        if snake_case(name) not in found:
            raise no_such_body(name, found)
        columns += [f"{snake_case(name)} {quantity}" for quantity in quantities]
    for column in columns:
        if table.header.count(column) != 1:
            raise DeckpilotError(f"its header needs one column for {column}; export it again")
    rows, values = read_values(table.blocks(), columns)
    bodies = []
    for name, own in zip(names, np.hsplit(values[:, 1:], len(names)), strict=True):
        turn = own[:, 3:]
        if order != "quaternion":  # about the body's own axes, which SciPy writes in capitals
            turn = quaternions(turn, lambda a: Rotation.from_euler(order.upper(), a, degrees=True))
        pose = np.column_stack([values[:, 0], own[:, :3] * _METRES[unit], turn])
        bodies.append(Body.of(name, rows, pose))
    return bodies
