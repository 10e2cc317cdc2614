"""PULP-Frontnet's pickles as data sets."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deckpilot import geometry
from deckpilot.data.adding import NewFrame, add_frames, check_extendable
from deckpilot.data.label_reader import MAX_METRES
from deckpilot.data.labels import Label
from deckpilot.data.pickled_frame import PickledFrame, numbers
from deckpilot.errors import DeckpilotError, naming
from deckpilot.files import file_digest
from deckpilot.geometry import INPUT_SIZE, LAST_CROP_ROW, Doubles

Meaning = Literal["pitch", "crop-row", "ignore"]

_SIZES = (INPUT_SIZE, geometry.FRAME_SIZE, *geometry.BINNED_SIZES, *geometry.SENSOR_SIZES)


@dataclass(frozen=True)
class ImportResult:
    frames: int
    p_column: Meaning | None  # None if there is no such column


def import_pickle(
    source: Path,
    output: Path,
    p_column: Meaning | None = None,
    track: Callable[[range], Iterable[int]] = iter,
) -> ImportResult:
    """`p_column` says what the column `p` holds; without it, the values have to show that."""
    check_extendable(output)
    with naming(source):
        recording = _Recording(source, p_column)
    recipe = {"command": "import", "source": source.name, "p_column": recording.p_column}
    digest = str(file_digest(source))[:16]
    frames = add_frames(output, recording.frames(track), recipe, digest, subject="")
    return ImportResult(frames, recording.p_column)


class _Recording:
    def __init__(self, source: Path, p_column: Meaning | None) -> None:
        self._source, frame = source, PickledFrame(source)
        for name in ("x", "y", *["p"] * (p_column in ("pitch", "crop-row"))):
            if name not in frame.names:
                raise DeckpilotError(
                    f"it has no column {name!r}, only {str(frame.names)[:200]}; "
                    "give a PULP-Frontnet pickle, with images in x and poses in y"
                )
        self._images = frame.column("x")
        self._poses = _column(frame, "y", (MAX_METRES,) * 3 + (math.tau,))
        if not self._images or len(self._images) != len(self._poses):
            raise DeckpilotError("it has no complete rows; give a pickle with frames in it")
        self._size = _image_size(frame)
        zeros = np.zeros(len(self._images))
        # `r` turned the image anticlockwise, in degrees, as lowering the right side does.
        self._roll = np.radians(_column(frame, "r", (90,))[:, 0]) if "r" in frame.names else zeros
        self.p_column, p = p_column if "p" in frame.names else None, zeros
        if "p" in frame.names and p_column != "ignore":
            p = _column(frame, "p", (math.inf,))[:, 0]
            self.p_column = _meaning(p, self._size == INPUT_SIZE, p_column)
        # The recordings' pitch is ROS's, which like ours is positive with the nose down.
        self._pitch = p if self.p_column == "pitch" else zeros
        self._crop_rows = p if self.p_column == "crop-row" else None

    def frames(self, track: Callable[[range], Iterable[int]]) -> Iterator[NewFrame]:
        for index in track(range(len(self._images))):
            with naming(f"{self._source}: column x, index {index}"):
                pixels = _pixels(numbers(self._images[index]), self._size)
            Image.fromarray(pixels).save(png := io.BytesIO(), "PNG", compress_level=1)
            crop_row = None if self._crop_rows is None else int(self._crop_rows[index])
            pose, pitch, roll = self._poses[index], self._pitch[index], self._roll[index]
            yield NewFrame(index, png.getvalue(), Label("", pose, pitch, roll, crop_row=crop_row))


def _column(frame: PickledFrame, name: str, limits: tuple[float, ...]) -> Doubles:
    cells = frame.column(name)
    values = np.empty((len(cells), len(limits)))
    for index, cell in enumerate(cells):
        with naming(f"column {name}, index {index}"):
            row = numbers(cell).ravel()
            if row.size != len(limits):
                raise DeckpilotError(f"it has {row.size} values, not {len(limits)}; correct it")
            if not (np.isfinite(row) & (np.abs(row) <= limits)).all():
                raise DeckpilotError(
                    f"{row.tolist()} is not finite or is in the wrong unit; correct or drop the row"
                )
            values[index] = row
    return values


def _image_size(frame: PickledFrame) -> tuple[int, int]:
    """Only the first row gives the size. Without those columns, the first image does."""
    if {"h", "w", "c"} <= set(frame.names):
        shape = [
            float(v) for n in "hwc" for cell in frame.column(n)[:1] for v in numbers(cell).flat
        ]
    else:
        shape = [*numbers(frame.column("x")[0]).shape, 1][:3]
    for size in _SIZES:
        if shape == [*size, 1]:
            return size
    raise DeckpilotError(
        f"its images' height, width and channels are {', '.join(f'{n:g}' for n in shape)}; give "
        "grey 160x96 crops or whole frames, from which the 80x48 model trains too"
    )


def _meaning(p: Doubles, cropped: bool, stated: Meaning | None) -> Meaning:
    """Recordings keep the pitch in `p`, and the crop scripts overwrite it with their offset."""
    possible: list[Meaning] = []
    if np.abs(p).max() <= math.pi / 2:
        possible.append("pitch")
    if cropped and ((p % 1 == 0) & (p >= 0) & (p <= LAST_CROP_ROW)).all():
        possible.append("crop-row")
    if stated:
        possible = [stated] if stated in possible else []
    if len(possible) == 1:
        return possible[0]
    span = f"its column p runs from {p.min():g} to {p.max():g}"
    if possible:
        raise DeckpilotError(
            f"{span}, which may be a pitch in radians or a crop's first row; "
            "give --p-column pitch or --p-column crop-row"
        )
    wanted = {"pitch": "a pitch in radians", "crop-row": "a 96-row crop's first row (0 to 64)"}
    raise DeckpilotError(
        f"{span}, which is not {wanted[stated] if stated else ' or '.join(wanted.values())}; "
        "correct it, or give --p-column ignore"
    )


def _pixels(values: NDArray[Any], size: tuple[int, int]) -> NDArray[np.uint8]:
    if values.squeeze().shape not in (size, (math.prod(size),)):
        raise DeckpilotError(f"the image's shape is {values.shape}, not {size}; drop the row")
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= 255 or (values.dtype.kind == "f" and 0 < high <= 1):
        raise DeckpilotError(f"its pixels run from {low:g} to {high:g}; save raw 0-255 pixels")
    return np.asarray(np.rint(values), np.uint8).reshape(size)
