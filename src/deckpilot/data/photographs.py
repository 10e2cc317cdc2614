"""Folders of real photographs: backgrounds without people, and people whose heads are marked."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from deckpilot.data.images import _SUFFIXES, _read_image
from deckpilot.errors import DeckpilotError

MAX_PHOTOGRAPHS = 100_000
_LEAST_SIDE = 32
_PHOTOGRAPH_SIDE, _PANORAMA_SIDE = 512, 2048  # the camera resolves nothing finer
_VIEWS_IN_A_PANORAMA = 6


class Backgrounds(Sequence[NDArray[np.uint8]]):
    """Grey pixels, read when they are asked for. A panorama counts as several photographs."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self.paths = [path for folder in folders for path in _images_in(folder)]
        if len(self.paths) > MAX_PHOTOGRAPHS:
            raise DeckpilotError(f"there are over {MAX_PHOTOGRAPHS:,} backgrounds; give fewer")
        self._drawn = [
            path
            for path in self.paths
            for _ in range(_VIEWS_IN_A_PANORAMA if _is_panorama(_background(path).shape) else 1)
        ]

    def __len__(self) -> int:
        return len(self._drawn)

    def __getitem__(self, index: int) -> NDArray[np.uint8]:  # type: ignore[override]
        return _background(self._drawn[index])


def _is_panorama(size: tuple[int, ...]) -> bool:
    return size[1] == 2 * size[0]


def _images_in(folder: Path) -> list[Path]:
    return [p for p in sorted(folder.rglob("*")) if p.suffix.lower() in _SUFFIXES]


@lru_cache(512)
def _background(path: Path) -> NDArray[np.uint8]:
    pixels = _read_image(path, 1)[0]
    if min(pixels.shape) < _LEAST_SIDE:
        raise DeckpilotError(f"{path} is under {_LEAST_SIDE} pixels a side; remove it")
    image = Image.fromarray(pixels)
    image.thumbnail((_PANORAMA_SIDE if _is_panorama(pixels.shape) else _PHOTOGRAPH_SIDE,) * 2)
    return np.array(image)
