"""Folders of real photographs: backgrounds without people, and people whose heads are marked."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deckpilot.data.images import find_inputs, read_pixels
from deckpilot.data.others import MAX_PEOPLE
from deckpilot.data.table import TextTable
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import FOCAL_PIXELS, FRAME_SIZE, Doubles, is_panorama, rotation

HEADS_FILE = "heads.csv"
MAX_PHOTOGRAPHS = 100_000
_LEAST_SIDE = 32
_PHOTOGRAPH_SIDE, _PANORAMA_SIDE = 512, 2048  # the camera resolves nothing finer
_VIEWS_IN_A_PANORAMA, _VIEWS_OF_A_HEAD = 6, 40
_ZOOMS = (0.35, 1.4)  # of a photograph's longer side, in frames


class Backgrounds(Sequence[NDArray[np.uint8]]):
    """Grey pixels, read when they are asked for. A panorama counts as several photographs."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self.paths = [path for folder in folders for path in find_inputs(folder)]
        if len(self.paths) > MAX_PHOTOGRAPHS:
            raise DeckpilotError(f"there are over {MAX_PHOTOGRAPHS:,} backgrounds; give fewer")
        self._drawn = [
            path
            for path in self.paths
            for _ in range(_VIEWS_IN_A_PANORAMA if is_panorama(_background(path).shape) else 1)
        ]

    def __len__(self) -> int:
        return len(self._drawn)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:  # type: ignore[override]
        return _background(self._drawn[index])


@lru_cache(512)
def _background(path: Path) -> NDArray[np.uint8]:
    pixels = read_pixels(path, 1)[0]
    if min(pixels.shape) < _LEAST_SIDE:
        raise DeckpilotError(f"{path} is under {_LEAST_SIDE} pixels a side; remove it")
    image = Image.fromarray(pixels)
    image.thumbnail((_PANORAMA_SIDE if is_panorama(pixels.shape) else _PHOTOGRAPH_SIDE,) * 2)
    return np.array(image)


class HeadViews:
    """Frames cut from photographs of one person each, at many sizes and places.

    `heads.csv` gives each head's centre but no distance, so `people` holds only directions.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with naming(folder / HEADS_FILE):
            self._paths, self._heads = _read_heads(folder)
        count, random = len(self._paths) * _VIEWS_OF_A_HEAD, np.random.default_rng(0)
        self.pitch, self.roll = np.zeros((2, count), np.float32)
        self._zooms = np.exp(random.uniform(np.log(_ZOOMS[0]), np.log(_ZOOMS[1]), count))
        self._turns = random.normal(0, 0.07, count)
        self._places = random.uniform((8, 8), (FRAME_SIZE[1] - 8, 100), (count, 2))
        left, up = (np.array(FRAME_SIZE[::-1]) / 2 - self._places).T / FOCAL_PIXELS
        self.people = np.full((count, MAX_PEOPLE, 4), np.nan, np.float32)
        self.people[:, 0] = np.column_stack([np.ones(count), left, up, np.zeros(count)]) * 1.2

    def __len__(self) -> int:
        return len(self.people)

    def frame(self, index: int) -> tuple[NDArray[np.uint8], int]:
        """As `Dataset.frame`. Beyond the photograph, its edges are drawn out."""
        path, head = self._paths[index // _VIEWS_OF_A_HEAD], self._heads[index // _VIEWS_OF_A_HEAD]
        pixels = _grey(path)
        if not ((head >= 0) & (head <= pixels.shape[::-1])).all():
            raise DeckpilotError(
                f"{self.folder / HEADS_FILE}: the head of {path.name} is outside the image; "
                "give pixels from the top left corner"
            )
        scale = FRAME_SIZE[1] * self._zooms[index] / max(pixels.shape)
        size = [max(round(side * scale), 1) for side in pixels.shape[::-1]]
        scaled = np.asarray(Image.fromarray(pixels).resize((size[0], size[1])))
        margin = 2 * FRAME_SIZE[0]
        centre = head * size / pixels.shape[::-1] + margin
        turn = rotation(self._turns[index], 0, 0)[:2, :2]
        mapping = np.column_stack([turn, centre - turn @ self._places[index]]).ravel().tolist()
        view = Image.fromarray(np.pad(scaled, margin, "edge")).transform(
            FRAME_SIZE[::-1], Image.Transform.AFFINE, mapping, Image.Resampling.BICUBIC
        )
        return np.asarray(view), 0


def _read_heads(folder: Path) -> tuple[list[Path], Doubles]:
    paths, heads = list[Path](), list[Doubles]()
    with (folder / HEADS_FILE).open(encoding="utf-8-sig", newline="") as file:
        for block in TextTable(file, key="image").blocks():
            places = np.column_stack([block.numbers("head_x"), block.numbers("head_y")])
            for row, name, head in zip(block.rows, block.text("image"), places, strict=True):
                if np.isnan(head).any():
                    raise DeckpilotError(f"row {row}: give head_x and head_y, in pixels")
                paths.append(folder / name.replace("\\", "/"))
                heads.append(head)
            if len(paths) > MAX_PHOTOGRAPHS:
                raise DeckpilotError(f"it has over {MAX_PHOTOGRAPHS:,} rows; give fewer")
    if not paths:
        raise DeckpilotError("it has no rows below its header; add one for each image")
    return paths, np.array(heads)


@lru_cache(1)
def _grey(path: Path) -> NDArray[np.uint8]:
    return np.asarray(read_pixels(path, 1)[0])
