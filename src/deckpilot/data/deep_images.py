"""Images of more than 8 bits a sample, which Pillow clips or cuts to their high byte."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError

_FULL = 2**16 - 1
_SENSOR_BITS = (10, 11, 12, 14)
# A picture whose brightest sample lies this near a depth's top is taken to be of that depth.
_NEAR_THE_TOP = 7 / 8
_GDAL_DRIVERS = {"PNG": "PNG", "PPM": "PNM", "TIFF": "GTiff", "JPEG2000": "JP2OpenJPEG"}


def to_8_bits(values: NDArray[Any], white: int | None = None) -> NDArray[np.uint8]:
    """Integer samples on the scale of 0 to 255. `white` is their top, where the file states it."""
    low, high = int(values.min()), int(values.max())
    if low < 0 or high > _FULL:
        raise _unknown_scale(low, high)
    white = white or _white_of(values)
    if white == _FULL:
        return np.asarray(values >> 8, np.uint8)
    return np.asarray(np.rint(values * np.float32(255 / white)).clip(0, 255), np.uint8)


def _white_of(values: NDArray[Any]) -> int:
    """Cameras store 10 to 14 bits in 16, mostly without saying so."""
    high = int(values.max(initial=0, where=values != _FULL))  # that value often marks no data
    # Samples that were shifted or stretched to fill 16 bits leave gaps between their levels.
    if high >= 2 ** _SENSOR_BITS[-1] or not (values % 256).any() or not (values % 257).any():
        return _FULL
    for bits in _SENSOR_BITS:
        if _NEAR_THE_TOP * 2**bits <= high < 2**bits:
            return int(2**bits - 1)
    raise _unknown_scale(int(values.min()), high)


def _unknown_scale(low: int, high: int) -> DeckpilotError:
    return DeckpilotError(
        f"its values, {low} to {high}, are not on the scale of a 16-bit image, and do not show "
        "how many of the 16 bits are used; save it with 8 bits a pixel"
    )


def read_deep(path: Path, file_format: str) -> NDArray[Any]:
    """Pixels as (H, W, 3) or (H, W), without transparency. Floats stay as they are."""
    try:
        import rasterio
    except ImportError:
        raise DeckpilotError(
            "it is a JPEG 2000 or has several channels of 16 bits; save it as a PNG with 8 bits, "
            "or install deckpilot[geopose]"
        ) from None
    with (
        rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
        rasterio.open(path.resolve(), driver=_GDAL_DRIVERS[file_format]) as image,
    ):
        bands = np.moveaxis(image.read([1, 2, 3]), 0, -1) if image.count >= 3 else image.read(1)
        bits = int(image.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8 * bands.itemsize))
    if bands.dtype.kind == "f":
        return np.asarray(bands)
    return to_8_bits(bands, 2**bits - 1 if bits < 16 else None)
