"""The one way in which a picture is resized. The deck's app/picture.c gives the same bytes.

Each new pixel is the mean of `SAMPLES` evenly spaced points of the stretch that it covers, with
halves rounded up: first along the rows, then along the columns.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

SAMPLE_BITS = 7  # so that a weight fits a byte
SAMPLES = 1 << SAMPLE_BITS


def resize(image: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    """A (C, H, W) image at `size`, as (rows, columns)."""
    if image.shape[1:] == size:
        return image
    (rows, down), (columns, across) = map(_matrix, image.shape[1:], size)
    sampled = image.take(rows, axis=1).take(columns, axis=2)
    # The sums are whole numbers that float32 holds exactly.
    narrow = np.floor(sampled.astype(np.float32) @ across.T + 0.5)
    return np.asarray(down @ narrow + 0.5, np.uint8)


def sampled_pixels(length: int, new_length: int) -> NDArray[np.int64]:
    """(new_length, SAMPLES): the old pixel on which each point of each new pixel falls."""
    points = 2 * np.arange(new_length * SAMPLES, dtype=np.int64) + 1
    return (points * length // (2 * len(points))).reshape(new_length, SAMPLES)


@lru_cache(maxsize=16)
def _matrix(length: int, new_length: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The old pixels that count, and their weight in each new one."""
    used, places = np.unique(sampled_pixels(length, new_length), return_inverse=True)
    counts = [np.bincount(row, minlength=len(used)) for row in places.reshape(new_length, -1)]
    return used, np.divide(counts, SAMPLES, dtype=np.float32)
