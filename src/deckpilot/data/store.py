"""A data set's frames, decoded once into a temporary file, so that training never waits."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.dataset import Dataset
from deckpilot.geometry import FRAME_SIZE, INPUT_SIZE

_ROW_BYTES = FRAME_SIZE[1]


class FrameStore:
    """`crop_rows` holds the first and the last row at which each frame can be cropped."""

    def __init__(
        self, dataset: Dataset, folder: Path, track: Callable[[range], Iterable[int]] = iter
    ) -> None:
        self.dataset = dataset
        self.crop_rows = np.empty((len(dataset), 2), np.int16)
        # In a folder of the caller's, since the system's temporary one may be held in memory.
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        for index in track(range(len(dataset))):
            pixels, top = dataset.frame(index)
            self.crop_rows[index] = top, top + len(pixels) - INPUT_SIZE[0]
            self._seek(index, top)
            if self._file.write(pixels.tobytes()) != pixels.size:
                raise OSError(f"the disk that holds {folder} is full")

    def crops(self, indices: NDArray[np.integer], rows: NDArray[np.integer]) -> NDArray[np.uint8]:
        crops = np.empty((len(indices), *INPUT_SIZE), np.uint8)
        with self._lock:
            for crop, index, row in zip(crops, indices.tolist(), rows.tolist(), strict=True):
                self._seek(index, row)
                self._file.readinto(crop.data)
        return crops

    def _seek(self, index: int, row: int) -> None:
        self._file.seek((index * FRAME_SIZE[0] + row) * _ROW_BYTES)
