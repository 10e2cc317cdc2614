"""A data set's optional `others.csv`: the people in each frame besides the nearest."""

import csv
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.dataset import Dataset
from deckpilot.data.table import TextTable
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import Doubles

OTHERS_FILE = "others.csv"
MAX_PEOPLE = 4
_POSE = ("x_m", "y_m", "z_m", "phi_deg")


@contextmanager
def writing_others(folder: Path) -> Iterator[Callable[[str, Sequence[Doubles]], None]]:
    """Yields a function that takes an image's name and its other people's poses."""
    with (folder / OTHERS_FILE).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("image", *_POSE))
        yield lambda image, poses: writer.writerows(
            (image, *(f"{value:.4f}" for value in (x, y, z, math.degrees(phi))))
            for x, y, z, phi in poses
        )


def everybody(dataset: Dataset) -> NDArray[np.float32]:
    """(N, MAX_PEOPLE, 4) poses, the nearest first, and NaN where there are no more people."""
    people = np.full((len(dataset), MAX_PEOPLE, len(_POSE)), np.nan, np.float32)
    people[:, 0] = dataset.pose
    if (path := dataset.folder / OTHERS_FILE).is_file():
        with naming(path):
            others = _read(path)
        for index in range(len(dataset) if others else 0):
            poses = others.get(dataset.image_path(index), [])
            nearest = sorted(poses, key=lambda pose: math.hypot(*pose[:2]))[: MAX_PEOPLE - 1]
            people[index, 1 : 1 + len(nearest)] = np.reshape(nearest, (-1, len(_POSE)))
    order = np.hypot(people[..., 0], people[..., 1]).argsort(axis=1, kind="stable")
    return np.take_along_axis(people, order[..., None], axis=1)


def _read(path: Path) -> dict[Path, list[Doubles]]:
    others = defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for block in TextTable(file, key="image").blocks():
            poses = np.column_stack([block.numbers(name) for name in _POSE])
            poses[:, 3] = np.radians(poses[:, 3])
            for row, image, pose in zip(block.rows, block.text("image"), poses, strict=True):
                if np.isnan(pose).any():
                    raise DeckpilotError(f"row {row}: give each of {', '.join(_POSE)}")
                others[path.parent / image.replace("\\", "/")].append(pose)
    return others
