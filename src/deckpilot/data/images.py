"""A model's input from an image file or a NumPy tensor."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from deckpilot import geometry
from deckpilot.errors import DeckpilotError

MAX_PIXELS = 4096 * 4096

# Pillow also reads formats that are programs, such as EPS, so the list is explicit.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "TIFF", "GIF", "WEBP")
_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pbm", ".pnm", ".bmp"),
    *(".tif", ".tiff", ".gif", ".webp", ".npy"),
}
_KINDS = "PNG, JPEG, PGM, PPM, BMP, TIFF, GIF, WebP or .npy"
_CAMERA_SIZES = (
    geometry.INPUT_SIZE,
    geometry.FRAME_SIZE,
    *geometry.BINNED_SIZES,
    *geometry.SENSOR_SIZES,
)


def find_inputs(folder: Path) -> list[Path]:
    """The images and tensors directly in `folder`, sorted by name. There is at least one."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise DeckpilotError(f"{folder}: {error.strerror}; give a folder of images") from error
    found = [
        path
        for path in entries
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and not path.is_dir()
    ]
    if not found:
        raise DeckpilotError(f"{folder} holds no images; put {_KINDS} files directly in it")
    return found


def load_input(
    path: Path, image_shape: tuple[int, int, int], crop_row: int = geometry.CENTRE_CROP_ROW
) -> NDArray[np.uint8]:
    """The file as (C, H, W) pixels of `image_shape`; camera frames are reduced as on the deck."""
    if not path.is_file():
        raise DeckpilotError(f"{path} is not a file; give the path of a {_KINDS} file")
    try:
        with warnings.catch_warnings(action="ignore"):
            read = _read_tensor if path.suffix.lower() == ".npy" else _read_image
            pixels = read(path, image_shape[0])
        return _reduce(pixels, image_shape, crop_row)
    except DeckpilotError as error:
        raise DeckpilotError(f"{path}: {error}") from error
    except PermissionError as error:
        raise DeckpilotError(f"{path}: {error.strerror}; make the file readable") from error
    except Image.DecompressionBombError as error:
        raise DeckpilotError(f"{path}: {_too_large()}") from error
    except Exception as error:  # the decoders raise many types for a damaged file
        raise DeckpilotError(
            f"{path} is damaged, or is not a {_KINDS} file; copy or save it again"
        ) from error


def array_input(values: NDArray[Any], image_shape: tuple[int, int, int]) -> NDArray[np.uint8]:
    """As `load_input`, for a tensor in memory."""
    return _reduce(_from_tensor(values, image_shape[0]), image_shape, geometry.CENTRE_CROP_ROW)


def _read_image(path: Path, channels: int) -> NDArray[np.uint8]:
    if channels not in (1, 3):
        raise DeckpilotError(f"the model takes {channels} channels; give a .npy tensor instead")
    with Image.open(path, formats=_FORMATS) as stored:
        if stored.width * stored.height > MAX_PIXELS:
            raise _too_large()
        image = ImageOps.exif_transpose(stored)
    # Pillow's own conversion clips these two kinds instead of scaling them.
    if image.mode.startswith("I"):
        image = Image.fromarray(_from_16_bits(np.asarray(image)))
    elif image.mode == "F":
        image = Image.fromarray(_as_pixels(np.asarray(image)))
    pixels = np.array(image.convert("L" if channels == 1 else "RGB"))
    return pixels.reshape(image.height, image.width, channels).transpose(2, 0, 1)


def _read_tensor(path: Path, channels: int) -> NDArray[np.uint8]:
    return _from_tensor(np.lib.format.open_memmap(path, mode="r"), channels)


def _from_tensor(stored: NDArray[Any], channels: int) -> NDArray[np.uint8]:
    if stored.size > MAX_PIXELS:
        raise _too_large()
    if stored.ndim == 3 and stored.shape[0] != channels == stored.shape[2]:
        stored = stored.transpose(2, 0, 1)
    if stored.ndim < 2 or stored.shape[:-2] not in ((channels,), (1, channels), ()):
        raise DeckpilotError(
            f"the tensor's shape is {stored.shape}; save one image as ({channels}, rows, columns)"
        )
    return _as_pixels(np.broadcast_to(stored, (1, channels, *stored.shape[-2:]))[0])


def _from_16_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    if values.min() < 0 or 0 < values.max() <= 255 or values.max() > 65535:
        raise DeckpilotError(
            f"its values, {values.min()} to {values.max()}, are not on the scale of a 16-bit "
            "image; save it with 8 bits a pixel"
        )
    return np.asarray(values >> 8, np.uint8)


def _as_pixels(values: NDArray[Any]) -> NDArray[np.uint8]:
    if values.dtype.kind not in "uif":
        raise DeckpilotError(f"it holds {values.dtype.name} values; save raw 0-255 pixels")
    low, high, rounded = values.min(), values.max(), np.rint(values)
    normalised = high <= 1 and (rounded != values).any()
    if normalised or not 0 <= low <= high <= 255:
        raise DeckpilotError(
            f"its values run from {low:.3g} to {high:.3g}; save raw 0-255 pixels, not normalised"
        )
    return np.asarray(rounded, np.uint8)


def _reduce(
    pixels: NDArray[np.uint8], shape: tuple[int, int, int], crop_row: int
) -> NDArray[np.uint8]:
    # A data set asks for whole frames, which are among the reductions.
    stages = [
        *geometry.reductions(pixels, crop_row),
        geometry.network_input(pixels, shape[1:], crop_row),
    ]
    for stage in stages:
        if stage is not None and stage.shape == shape:
            return np.ascontiguousarray(stage)
    blanks = (np.zeros((1, *size), np.uint8) for size in dict.fromkeys([shape[1:], *_CAMERA_SIZES]))
    usable = [b.shape[1:] for b in blanks if geometry.network_input(b, shape[1:]) is not None]
    raise DeckpilotError(
        f"the image is {pixels.shape[2]}x{pixels.shape[1]}; this model takes "
        + " or ".join(f"{columns}x{rows}" for rows, columns in usable)
    )


def _too_large() -> DeckpilotError:
    return DeckpilotError(
        f"it has more than {MAX_PIXELS:,} pixels; scale it down to the model's input size"
    )
