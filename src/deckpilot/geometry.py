"""Frames, signs, the camera and the network's crop of it. Sizes are (rows, columns).

x is forward, y left and z up. Yaw turns left, pitch looks down and roll lowers the right side.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deckpilot.choices import View
from deckpilot.errors import DeckpilotError

Doubles = NDArray[np.float64]

FRAME_SIZE = (160, 160)
INPUT_SIZE = (96, 160)
POSE_INPUT_SIZES = (INPUT_SIZE, (INPUT_SIZE[0] // 2, INPUT_SIZE[1] // 2))
CENTRE_CROP_ROW = (FRAME_SIZE[0] - INPUT_SIZE[0]) // 2
LAST_CROP_ROW = FRAME_SIZE[0] - INPUT_SIZE[0]
FOCAL_PIXELS = 87.5  # the pinhole that fits motion-capture labels of real 160-pixel frames
PAPER_RADIANS_PER_ROW = math.radians(17 / 32)

# The Himax HM01B0 gives its whole array or a window of it, each with or without 2x2 binning.
SENSOR_SIZES = ((324, 324), (244, 324))
BINNED_SIZES = ((162, 162), (122, 162))


def bin_2x2(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The mean of each 2x2 block of a (C, H, W) image, halves rounded up."""
    rows = np.add(image[:, ::2], image[:, 1::2], dtype=np.uint16)
    return np.asarray((rows[..., ::2] + rows[..., 1::2] + 2) // 4, np.uint8)


def reductions(
    image: NDArray[np.uint8], crop_row: int = CENTRE_CROP_ROW
) -> list[NDArray[np.uint8]]:
    """A (C, H, W) image, then each smaller form that it takes on the deck's way to a network."""
    stages = [image]
    if stages[-1].shape[1:] in SENSOR_SIZES:
        stages.append(bin_2x2(stages[-1]))
    if stages[-1].shape[1:] in BINNED_SIZES:
        stages.append(stages[-1][:, 1:-1, 1:-1])
    rows, columns = stages[-1].shape[1:]
    if columns == FRAME_SIZE[1] and INPUT_SIZE[0] < rows <= FRAME_SIZE[0]:
        top = crop_row - (FRAME_SIZE[0] - rows) // 2
        if not 0 <= top <= rows - INPUT_SIZE[0]:
            raise DeckpilotError(f"a crop from row {crop_row} leaves the frame; move it inwards")
        stages.append(stages[-1][:, top : top + INPUT_SIZE[0]])
    if stages[-1].shape[1:] == INPUT_SIZE:
        stages.append(bin_2x2(stages[-1]))
    return stages


def capture_size(input_size: tuple[int, int], view: View) -> tuple[int, int] | None:
    """The frame that the deck captures for a network: binned if its input fits into that."""
    if _fits(input_size, BINNED_SIZES[0] if view is View.WHOLE else FRAME_SIZE):
        return BINNED_SIZES[0]
    return min((size for size in SENSOR_SIZES if _fits(input_size, size)), default=None)


def _fits(inner: tuple[int, ...], outer: tuple[int, ...]) -> bool:
    return inner[0] <= outer[0] and inner[1] <= outer[1]


def rotation(yaw: ArrayLike, pitch: ArrayLike, roll: ArrayLike) -> Doubles:
    """(..., 3, 3) matrices that take a body's own axes to the level frame."""
    angles = np.array(np.broadcast_arrays(yaw, pitch, roll), np.float64)
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
    rows = [
        [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
        [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
        [-sp, cp * sr, cp * cr],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def turned(x: float, y: float, angle: float) -> tuple[float, float]:
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * x - sin * y, sin * x + cos * y


def project(position: ArrayLike, pitch: ArrayLike, roll: ArrayLike) -> tuple[Doubles, Doubles]:
    """The (row, column) in the 160x160 frame of level-frame points (..., 3).

    Pixel edges are whole numbers. A point behind the camera gives NaN.
    """
    in_camera = np.einsum("...ji,...j->...i", rotation(0, pitch, roll), np.asarray(position))
    forward, left, up = np.moveaxis(in_camera, -1, 0)
    scale = FOCAL_PIXELS / np.where(forward > 0, forward, np.nan)
    return FRAME_SIZE[0] / 2 - up * scale, FRAME_SIZE[1] / 2 - left * scale


def paper_pitch(pitch: ArrayLike, crop_row: ArrayLike) -> Doubles:
    """The pitch that the paper ascribes to a crop: 17 degrees more for 32 rows further down."""
    return np.asarray(pitch + (np.asarray(crop_row) - CENTRE_CROP_ROW) * PAPER_RADIANS_PER_ROW)


def is_panorama(size: tuple[int, ...]) -> bool:
    """Whether an image of these rows and columns is taken as equirectangular."""
    return size[1] == 2 * size[0]


def wrap_angle(angle: ArrayLike) -> Doubles:
    """The same direction, in -pi..pi."""
    return np.asarray((np.asarray(angle) + math.pi) % math.tau - math.pi)


def relative_pose(head: Doubles, heading: float, drone: Doubles, yaw: float) -> Doubles:
    """A person's (x, y, z, phi) from their head and heading and the drone's, in the world."""
    position = rotation(yaw, 0, 0).T @ (head - drone)
    return np.append(position, wrap_angle(heading - yaw - math.pi))
