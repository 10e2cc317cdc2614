"""What a data set's `labels.csv` and `dataset.json` hold, and writing them."""

import csv
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.files import FolderKind, replacing_file

LABELS_FILE = "labels.csv"
DESCRIPTION_FILE = "dataset.json"
FORMAT_VERSION = 1
DATA_SET = FolderKind("data set", LABELS_FILE, (), bulk="images")
HEADER = (
    *("image", "x_m", "y_m", "z_m", "phi_deg", "pitch_deg", "roll_deg"),
    *("subject", "room", "crop_row"),
)

# A column of degrees that stays below this looks like radians.
SMALL_DEGREES = {"phi_deg": math.tau, "pitch_deg": 1.0, "roll_deg": 1.0}

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ", "'")


class Label(NamedTuple):
    """One frame, in metres and radians. `pose` is (x, y, z, phi), or None with nobody there."""

    image: str
    pose: Sequence[float] | NDArray[np.floating[Any]] | None
    pitch: float = 0.0
    roll: float = 0.0
    subject: str = ""
    room: str = ""
    crop_row: int | None = None


def write_labels(folder: Path, rows: Iterable[Label], recipe: Mapping[str, object]) -> int:
    """Write both files, a row at a time, and return the number of rows."""
    count, largest = 0, [0.0] * len(SMALL_DEGREES)
    with replacing_file(folder / LABELS_FILE) as labels:
        with labels.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(HEADER)
            for row in rows:
                phi = 0.0 if row.pose is None else row.pose[3]
                angles = [math.degrees(angle) for angle in (phi, row.pitch, row.roll)]
                largest = [max(pair) for pair in zip(largest, map(abs, angles), strict=True)]
                writer.writerow(_cells(row, angles))
                count += 1
        small = [
            name
            for (name, limit), value in zip(SMALL_DEGREES.items(), largest, strict=True)
            if 0 < round(value, 4) <= limit
        ]
        description = {"version": FORMAT_VERSION, "recipe": dict(recipe), "small_angles": small}
        with replacing_file(folder / DESCRIPTION_FILE) as path:
            path.write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
    return count


def read_description(folder: Path) -> dict[str, Any]:
    """`dataset.json`, with defaults for what it leaves out."""
    path = folder / DESCRIPTION_FILE
    defaults = {"version": 1, "recipe": {}, "added": [], "small_angles": []}
    if not path.is_file():
        return defaults
    try:
        description: dict[str, Any] = defaults | json.loads(path.read_bytes())
        description |= {key: list(description[key]) for key in ("added", "small_angles")}
    except (ValueError, TypeError, RecursionError) as error:
        raise DeckpilotError(f"{path} is damaged; correct its JSON or delete it") from error
    if description["version"] != FORMAT_VERSION:
        raise DeckpilotError(
            f"{path} is of format version {description['version']!r} and this deckpilot reads "
            f"{FORMAT_VERSION}; upgrade deckpilot"
        )
    return description


def _cells(row: Label, angles: Sequence[float]) -> list[object]:
    pose = [""] * 4 if row.pose is None else [f"{v:.4f}" for v in (*row.pose[:3], angles[0])]
    # Either prefix keeps a spreadsheet from running the cell; "./" also leaves a path the same.
    return [
        _as_text(row.image, "./"),
        *pose,
        *(f"{angle:.4f}" for angle in angles[1:]),
        *(_as_text(name, "'") for name in (row.subject, row.room)),
        row.crop_row,
    ]


def _as_text(text: str, prefix: str) -> str:
    return prefix + text if text.startswith(_FORMULA_STARTS) else text
