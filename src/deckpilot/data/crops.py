"""Pitch augmentation: which 96-row crops of a frame show the person."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deckpilot.geometry import FRAME_SIZE, INPUT_SIZE, Doubles, project

Mask = NDArray[np.bool_]

# Pixels beyond the crop. With the head just above it, the shoulders still give the pose. With the
# head far outside, nobody can be followed. Between the two, neither answer is wrong.
_STILL_PRESENT_ABOVE = 10
_ABSENT_ABOVE, _ABSENT_ELSEWHERE = 30, 10


def head_in_crop(
    pose: NDArray[np.float32], pitch: ArrayLike, roll: ArrayLike, crop_row: ArrayLike
) -> tuple[Doubles, Doubles]:
    """The row and column of the head's centre within the crop; NaN if nobody is in front."""
    row, column = project(pose[..., :3], pitch, roll)
    return row - np.asarray(crop_row), column


def in_view(
    pose: NDArray[np.float32], pitch: ArrayLike, roll: ArrayLike, crop_row: ArrayLike
) -> Mask:
    """Whether the head's centre lies in the crop. All arguments broadcast."""
    return _within(*head_in_crop(pose, pitch, roll, crop_row), 0, 0)


def presence_labels(row: Doubles, column: Doubles) -> tuple[Mask, Mask]:
    """Where a presence output should say yes, and where no, given `head_in_crop`."""
    present = _within(row, column, _STILL_PRESENT_ABOVE, 0)
    return present, ~_within(row, column, _ABSENT_ABOVE, _ABSENT_ELSEWHERE)


def _within(row: Doubles, column: Doubles, above: float, elsewhere: float) -> Mask:
    across = (column >= -elsewhere) & (column <= FRAME_SIZE[1] + elsewhere)
    return across & (row >= -above) & (row <= INPUT_SIZE[0] + elsewhere)
