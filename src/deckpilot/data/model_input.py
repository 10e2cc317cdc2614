"""From a picture to what a model takes, as on the deck."""

import numpy as np
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.choices import Camera, View
from deckpilot.data.bayer import demosaic, sample_of, sensor_of
from deckpilot.data.images import greyed
from deckpilot.data.resizing import resize
from deckpilot.geometry import CENTRE_CROP_ROW, FRAME_SIZE, INPUT_SIZE, bin_2x2

CROP_SHAPES = ((1, *INPUT_SIZE), (1, INPUT_SIZE[0] // 2, INPUT_SIZE[1] // 2))


def through_camera(
    picture: NDArray[np.uint8], shape: tuple[int, int, int], view: View, camera: Camera | None
) -> NDArray[np.uint8]:
    """A (C, H, W) picture in the channels of a network of this shape, as that camera's deck has it.

    A grey picture of the sensor's size is the colour camera's mosaic. With no camera stated, it is
    one only for a colour model, and only if its pixels show it.
    """
    if len(picture) not in (1, 3):
        return picture
    is_raw = picture.shape[1:] in geometry.SENSOR_SIZES and (picture == picture[0]).all()
    if is_raw and camera is None and shape[0] == 3:
        camera = Camera.COLOUR if sensor_of(sample_of(picture[0])) is Camera.COLOUR else None
    if is_raw and camera is Camera.COLOUR:
        halved = geometry.capture_size(shape[1:], view) in geometry.BINNED_SIZES
        picture = demosaic(picture[0], halved=halved)
    if len(picture) == 3 and (shape[0] == 1 or camera is Camera.GREY):
        picture = greyed(picture)[: shape[0]]
    return picture


def network_input(
    picture: NDArray[np.uint8], size: tuple[int, int], view: View, crop_row: int = CENTRE_CROP_ROW
) -> NDArray[np.uint8]:
    """What a network of this input size sees of a (C, H, W) picture of any size.

    `crop_row` moves the crop of Frontnet's sizes.
    """
    if picture.shape[1:] == size:
        return picture
    frame = geometry.capture_size(size, view)
    if view is View.MIDDLE and size in geometry.POSE_INPUT_SIZES:
        return _pose_crop(picture, size, crop_row)
    if frame in geometry.BINNED_SIZES and picture.shape[1:] in geometry.SENSOR_SIZES:
        picture = bin_2x2(picture)  # as the sensor does
    if view is View.WHOLE:
        return resize(picture, size)
    # A frame without its rim is at the camera's scale already.
    is_trimmed = frame in geometry.BINNED_SIZES and picture.shape[2] == FRAME_SIZE[1]
    width = FRAME_SIZE[1] if is_trimmed else (frame or size)[1]
    return _middle(_covering(picture, size[0], width), size)


def _pose_crop(
    picture: NDArray[np.uint8], size: tuple[int, int], crop_row: int
) -> NDArray[np.uint8]:
    if picture.shape[1:] not in (*geometry.SENSOR_SIZES, *geometry.BINNED_SIZES):
        picture = _covering(picture, *INPUT_SIZE)
        picture = _middle(picture, (min(picture.shape[1], FRAME_SIZE[0]), FRAME_SIZE[1]))
    return next(s for s in geometry.reductions(picture, crop_row) if s.shape[1:] == size)


def _covering(picture: NDArray[np.uint8], rows: int, columns: int) -> NDArray[np.uint8]:
    """In its own proportions, just large enough to cover that size."""
    # A strip is cut first, or it would be enlarged along all its length.
    longest = 2 * min(picture.shape[1:]) * -(-max(rows, columns) // min(rows, columns))
    picture = _middle(picture, (min(picture.shape[1], longest), min(picture.shape[2], longest)))
    scale = max(rows / picture.shape[1], columns / picture.shape[2])
    return resize(picture, (round(picture.shape[1] * scale), round(picture.shape[2] * scale)))


def _middle(picture: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    top, left = (picture.shape[1] - size[0]) // 2, (picture.shape[2] - size[1]) // 2
    return picture[:, top : top + size[0], left : left + size[1]]


def crop_rows(pixels: NDArray[np.uint8], top: int) -> range:
    """The rows of the 160-row frame at which a crop of these pixels can start."""
    return range(top, top + len(pixels) - INPUT_SIZE[0] + 1)


def model_input(
    pixels: NDArray[np.uint8], start: int, shape: tuple[int, int, int]
) -> NDArray[np.uint8]:
    """The crop from row `start` of `pixels`, in one of `CROP_SHAPES`."""
    crop = pixels[None, start : start + INPUT_SIZE[0]]
    return crop if crop.shape == shape else bin_2x2(crop)
