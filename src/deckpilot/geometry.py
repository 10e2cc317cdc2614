"""The camera and the network's crop of it. Sizes are (rows, columns)."""

import numpy as np
from numpy.typing import NDArray

FRAME_SIZE = (160, 160)
INPUT_SIZE = (96, 160)
CENTRE_CROP_ROW = (FRAME_SIZE[0] - INPUT_SIZE[0]) // 2

# The Himax HM01B0 gives its whole array or a window of it, each with or without 2x2 binning.
SENSOR_SIZES = ((324, 324), (244, 324))
BINNED_SIZES = ((162, 162), (122, 162))


def bin_2x2(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The mean of each 2x2 block of a (C, H, W) image, halves rounded up."""
    channels, rows, columns = image.shape
    blocks = image.reshape(channels, rows // 2, 2, columns // 2, 2)
    return np.asarray((blocks.sum(axis=(2, 4)) + 2) // 4, np.uint8)


def reductions(image: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
    """A (C, H, W) image, then each smaller form that it takes on the deck's way to a network."""
    stages = [image]
    if stages[-1].shape[1:] in SENSOR_SIZES:
        stages.append(bin_2x2(stages[-1]))
    if stages[-1].shape[1:] in BINNED_SIZES:
        stages.append(stages[-1][:, 1:-1, 1:-1])
    if len(stages) > 1 or image.shape[1:] == FRAME_SIZE:
        top = (stages[-1].shape[1] - INPUT_SIZE[0]) // 2
        stages.append(stages[-1][:, top : top + INPUT_SIZE[0]])
    if stages[-1].shape[1:] == INPUT_SIZE:
        stages.append(bin_2x2(stages[-1]))
    return stages
