"""From a data set's frame to what a pose model takes."""

import numpy as np
from numpy.typing import NDArray

from deckpilot.geometry import INPUT_SIZE, bin_2x2

CROP_SHAPES = ((1, *INPUT_SIZE), (1, INPUT_SIZE[0] // 2, INPUT_SIZE[1] // 2))


def crop_rows(pixels: NDArray[np.uint8], top: int) -> range:
    """The rows of the 160-row frame at which a crop of these pixels can start."""
    return range(top, top + len(pixels) - INPUT_SIZE[0] + 1)


def model_input(
    pixels: NDArray[np.uint8], start: int, shape: tuple[int, int, int]
) -> NDArray[np.uint8]:
    """The crop from row `start` of `pixels`, in one of `CROP_SHAPES`."""
    crop = pixels[None, start : start + INPUT_SIZE[0]]
    return crop if crop.shape == shape else bin_2x2(crop)
