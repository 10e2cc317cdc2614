"""The one way in which the colour camera's mosaic becomes a picture. The deck's app/bayer.h gives
the same bytes.

An upright frame has red at even rows and columns, blue at odd ones, and green between them.
"""

import numpy as np
from numpy.typing import NDArray

from deckpilot.choices import Camera

# A sample is some tiles side by side from the top of a frame, which a binned frame's buffer holds.
SAMPLE_TILES, TILE_SIDE = (2, 8), 38
SAMPLE_ROWS = SAMPLE_TILES[0] * TILE_SIDE + 2
_LIT = (30, 225)
# Of a tile's brightness: how far colours lie apart that are surely colours, or surely none.
_COLOURFUL, _COLOURLESS = 0.05, 0.015
_LEAST_CONTRAST = 0.1


def demosaic(frame: NDArray[np.uint8], *, halved: bool) -> NDArray[np.uint8]:
    """(3, H, W) from (H, W): each colour as the mean of its nearest pixels, halves rounded up.

    `halved` gives one pixel for each 2x2 cell instead, at the scale of a binned frame.
    """
    if halved:
        green = (frame[::2, 1::2].astype(np.uint16) + frame[1::2, ::2] + 1) // 2
        return np.stack([frame[::2, ::2], green.astype(np.uint8), frame[1::2, 1::2]])
    own, across, down, corners = _neighbours(frame)
    picture = np.empty((3, *frame.shape), np.uint8)
    for (row, column), quadruples in {
        (0, 0): (own, (across + down) // 2, corners),
        (0, 1): (across, own, down),
        (1, 0): (down, own, across),
        (1, 1): (corners, (across + down) // 2, own),
    }.items():
        picture[:, row::2, column::2] = [(four[row::2, column::2] + 2) // 4 for four in quadruples]
    return picture


def _neighbours(frame: NDArray[np.uint8]) -> list[NDArray[np.uint16]]:
    """Four times each pixel, and the means beside it, above and below it, and at its corners."""
    around = np.pad(frame, 1, "reflect").astype(np.uint16)
    down = around[:-2] + around[2:]
    across = around[1:-1, :-2] + around[1:-1, 2:]
    return [4 * around[1:-1, 1:-1], 2 * across, 2 * down[:, 1:-1], down[:, :-2] + down[:, 2:]]


def sample_of(frame: NDArray[np.uint8]) -> NDArray[np.int64]:
    """(tiles, 4): each tile's red, its two greens and its blue, in quarters of a level.

    All four are taken around the red pixels, so that a slope of brightness does not part them.
    """
    (rows, columns), reds = SAMPLE_TILES, TILE_SIDE // 2
    around_reds = np.array(_neighbours(frame[:SAMPLE_ROWS]), np.int64)[:, 2::2, 2::2]
    tiles = around_reds[:, :, : columns * reds].reshape(4, rows, reds, columns, reds)
    return np.asarray(tiles.sum(axis=(2, 4)).reshape(4, -1).T // reds**2)


def sensor_of(sample: NDArray[np.int64]) -> Camera | None:
    """None if the scene is too dark, bright or plain to be sure."""
    levels = sample / 4
    lit = levels[(levels.mean(axis=1) > _LIT[0]) & (levels.max(axis=1) < _LIT[1])]
    if len(lit) < len(levels) / 2:
        return None
    brightness = lit.mean(axis=1)
    spread, greens = np.ptp(lit, axis=1) / brightness, np.abs(lit[:, 1] - lit[:, 2]) / brightness
    # Stripes in a grey frame part the two greens as much as the rest.
    if np.mean((spread > _COLOURFUL) & (greens < spread / 4)) >= 1 / 4:
        return Camera.COLOUR
    # A plain wall may be neutral by chance. Several unlike things all are only to a grey sensor.
    is_varied = np.ptp(brightness) > _LEAST_CONTRAST * brightness.mean()
    return Camera.GREY if is_varied and np.mean(spread < _COLOURLESS) >= 7 / 8 else None
