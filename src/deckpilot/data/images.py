"""Pixels from an image file or a NumPy tensor."""

import os
import re
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from deckpilot.data.deep_images import read_deep, to_8_bits
from deckpilot.errors import DeckpilotError

MAX_PIXELS = 8192 * 8192

# Pillow also reads formats that are programs, such as EPS, so the list is explicit.
_FORMATS = ("PNG", "JPEG", "JPEG2000", "PPM", "BMP", "TIFF", "GIF", "WEBP")
_SUFFIXES = {
    ".npz",
    *(".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pbm", ".pnm", ".bmp"),
    *(".tif", ".tiff", ".gif", ".webp", ".jp2", ".npy"),
}
_KINDS = "PNG, JPEG, PGM, PPM, BMP, TIFF, GIF, WebP or .npy"
_HEADER_BYTES = 4096
_PNG_DEPTH_AT = 24


def find_inputs(folder: Path) -> list[Path]:
    """The images and tensors in `folder` and its subfolders, sorted. There is at least one."""

    def refuse(error: OSError) -> None:
        raise DeckpilotError(f"{error.filename}: {error.strerror}; give a folder of images")

    found, visited = list[Path](), set[str]()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (place := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(place)
        folders[:] = sorted(filter(is_shown, folders))
        paths = (Path(parent, name) for name in sorted(filter(is_shown, names)))
        found += [path for path in paths if path.suffix.lower() in _SUFFIXES]
    if not found:
        raise DeckpilotError(f"{folder} holds no images; put {_KINDS} files in it")
    return sorted(found)


def is_shown(name: str) -> bool:
    """Whether a file or folder is the user's, and not one that a system or an editor keeps."""
    return not name.startswith((".", "__MACOSX"))


def read_pixels(path: Path, channels: int) -> NDArray[np.uint8]:
    """The whole file as upright (C, H, W) pixels, at its own size."""
    if not path.is_file():
        raise DeckpilotError(f"{path} is not a file; give the path of a {_KINDS} file")
    try:
        with warnings.catch_warnings(action="ignore"):
            if path.suffix.lower() == ".npy":
                return tensor_pixels(np.lib.format.open_memmap(path, mode="r"), channels)
            return _read_image(path, channels)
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


def greyed(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(3, H, W) colour pixels as a grey camera would give them, in each channel."""
    grey = Image.fromarray(pixels.transpose(1, 2, 0)).convert("L")
    return np.repeat(np.asarray(grey)[None], len(pixels), axis=0)


def _read_image(path: Path, channels: int) -> NDArray[np.uint8]:
    if channels not in (1, 3):
        raise DeckpilotError(f"the model takes {channels} channels; give a .npy tensor instead")
    # Given a name, Pillow maps a plain TIFF into memory, and then garbles one that it must turn.
    with path.open("rb") as file:
        image = _deep_tiff(path, file) or _decoded(path, file)
    pixels = np.array(image.convert("L" if channels == 1 else "RGB"))
    return pixels.reshape(image.height, image.width, channels).transpose(2, 0, 1)


def _decoded(path: Path, file: IO[bytes]) -> Image.Image:
    file.seek(0)
    header = file.read(_HEADER_BYTES)
    with Image.open(file, formats=_FORMATS) as stored:
        if stored.width * stored.height > MAX_PIXELS:
            raise _too_large()
        is_deep = stored.mode in ("RGB", "RGBA", "LA") and _has_16_bits(stored.format, header)
        if is_deep or stored.format == "JPEG2000":
            pixels = read_deep(path, str(stored.format))
            return _upright(pixels, stored.getexif().get(ExifTags.Base.Orientation))
        bits = getattr(stored, "tag_v2", {}).get(TiffImagePlugin.BITSPERSAMPLE, (16,))[0]
        is_stretched = stored.format == "PPM" and not _has_16_bits(stored.format, header)
        image = ImageOps.exif_transpose(stored)
    # Pillow's own conversion clips these two kinds instead of scaling them.
    if image.mode.startswith("I"):
        white = 2**16 - 1 if is_stretched else 2**bits - 1 if bits < 16 else None
        return Image.fromarray(to_8_bits(np.asarray(image), white))
    return Image.fromarray(_as_pixels(np.asarray(image))) if image.mode == "F" else image


def _has_16_bits(file_format: str | None, header: bytes) -> bool:
    """A PGM or PPM file with a lower maximum states its scale, and Pillow applies that."""
    if file_format == "PPM":
        return re.sub(rb"#[^\r\n]*", b"", header).split()[3:4] == [b"65535"]
    return file_format == "PNG" and header[_PNG_DEPTH_AT] == 16


def _deep_tiff(path: Path, file: IO[bytes]) -> Image.Image | None:
    """A TIFF with several channels of over 8 bits. Pillow cannot even open some."""
    if file.read(4) not in TiffImagePlugin.PREFIXES:
        return None
    file.seek(0)
    header = file.read(16)
    order, is_big = header[:2], b"+" in header[2:4]
    # Pillow knows a BigTIFF only by its little-endian signature.
    tags = TiffImagePlugin.ImageFileDirectory_v2(
        b"II+\0" + header[4:] if is_big else header[:8], order
    )
    file.seek(tags.next)
    tags.load(file)
    bits = int(np.max(tags.get(TiffImagePlugin.BITSPERSAMPLE, 1)))
    if bits <= 8 or (tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) == 1 and not is_big):
        return None
    if tags[TiffImagePlugin.IMAGEWIDTH] * tags[TiffImagePlugin.IMAGELENGTH] > MAX_PIXELS:
        raise _too_large()
    return _upright(_as_pixels(read_deep(path, "TIFF")), tags.get(ExifTags.Base.Orientation))


def _upright(pixels: NDArray[np.uint8], orientation: int | None) -> Image.Image:
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation or 1
    return ImageOps.exif_transpose(image)


def tensor_pixels(stored: NDArray[Any], channels: int) -> NDArray[np.uint8]:
    """As `read_pixels`, for raw pixels as (C, H, W), (H, W, C) or (H, W)."""
    if stored.size > MAX_PIXELS:
        raise _too_large()
    image = stored[0] if stored.ndim == 4 and len(stored) == 1 else stored
    if image.ndim == 3 and image.shape[0] != channels == image.shape[2]:
        image = image.transpose(2, 0, 1)
    if image.ndim < 2 or image.shape[:-2] not in ((channels,), ()) or not image.size:
        raise DeckpilotError(
            f"the tensor's shape is {stored.shape}; save one image as ({channels}, rows, columns)"
        )
    return _as_pixels(np.broadcast_to(image, (channels, *image.shape[-2:])))


def _as_pixels(values: NDArray[Any]) -> NDArray[np.uint8]:
    if values.dtype == np.uint8:
        return np.array(values)
    if values.dtype.kind not in "uif":
        raise DeckpilotError(f"it holds {values.dtype.name} values; save raw 0-255 pixels")
    low, high, rounded = values.min(), values.max(), np.rint(values)
    normalised = high <= 1 and (rounded != values).any()
    if normalised or not 0 <= low <= high <= 255:
        raise DeckpilotError(
            f"its values run from {low:.3g} to {high:.3g}; save raw 0-255 pixels, not normalised"
        )
    return np.asarray(rounded, np.uint8)


def _too_large() -> DeckpilotError:
    return DeckpilotError(
        f"it has more than {MAX_PIXELS:,} pixels; scale it down to the model's input size"
    )
