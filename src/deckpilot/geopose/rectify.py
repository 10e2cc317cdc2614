"""Moving every raised pixel back onto its footprint."""

import numpy as np
from numpy.typing import NDArray

from deckpilot.compiled import compiled
from deckpilot.geopose.pose import Heights, Pixels, Pose

HIDDEN_COLOUR = (70, 90, 130)
_EMPTY = -1.0


def rectified(rgb: Pixels, heights: Heights, pose: Pose) -> Pixels:
    """The view from straight above. Ground that the image does not show has `HIDDEN_COLOUR`."""
    view = np.empty(rgb.shape, np.uint8)
    view[:] = HIDDEN_COLOUR
    _project(heights, *pose.flow, rgb, view)
    return view


def footprint_heights(heights: Heights, pose: Pose) -> Heights:
    """The heights as seen from straight above; hidden and unknown ground is taken to be bare."""
    nothing = np.empty((*heights.shape, 0), np.uint8)
    return np.maximum(_project(np.nan_to_num(heights), *pose.flow, nothing, nothing), 0)


@compiled
def _project(
    heights: Heights, right: float, down: float, rgb: Pixels, view: Pixels
) -> NDArray[np.float32]:
    rows, columns = heights.shape
    highest = np.full((rows, columns), _EMPTY, np.float32)
    for row in range(rows):
        for column in range(columns):
            height = max(heights[row, column], 0)
            y, x = round(row + height * down), round(column + height * right)
            if 0 <= y < rows and 0 <= x < columns and height > highest[y, x]:
                highest[y, x] = height
                for band in range(rgb.shape[2]):
                    view[y, x, band] = rgb[row, column, band]
    # Rounding leaves cracks one pixel wide in roofs.
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            for dy, dx in ((0, 1), (1, 0)):
                around = min(highest[y - dy, x - dx], highest[y + dy, x + dx])
                if around > highest[y, x] + 2 or around > highest[y, x] == _EMPTY:
                    highest[y, x] = around
                    for band in range(rgb.shape[2]):
                        view[y, x, band] = view[y - dy, x - dx, band]
    return highest
