"""Shrinking heights around their holes, the paper's outlier rules, and filling the holes."""

import numpy as np
from PIL import Image

from deckpilot.geopose.pose import Heights, Pixels

_SAN_FERNANDO_CAP, _ATLANTA_LIMIT = 30.0, 40.0  # metres
_ATLANTA_BUILDING_PIXELS = 100


def shrunk_rgb(rgb: Pixels, factor: int) -> Pixels:
    return rgb if factor == 1 else np.asarray(Image.fromarray(rgb).reduce(factor))


def shrunk_heights(heights: Heights, factor: int) -> Heights:
    """Each block's mean over its known heights, so that no-data is never averaged in."""
    if factor == 1:
        return heights
    known = np.isfinite(heights)
    total, share = (
        np.asarray(Image.fromarray(plane.astype(np.float32)).reduce(factor))
        for plane in (np.where(known, heights, 0), known)
    )
    with np.errstate(invalid="ignore"):
        return np.asarray(total / share, np.float32)


def enlarged_heights(heights: Heights, factor: int, shape: tuple[int, ...]) -> Heights:
    if factor == 1:
        return heights
    rows, columns = shape[:2]
    box = (0, 0, columns / factor, rows / factor)
    return np.array(
        Image.fromarray(heights).resize((columns, rows), Image.Resampling.BILINEAR, box)
    )


def without_outliers(heights: Heights, city: str) -> Heights:
    """San Fernando is capped. In Atlanta, a few very high pixels become the image's median."""
    if city == "ARG":
        return np.minimum(heights, np.float32(_SAN_FERNANDO_CAP))
    high = heights > _ATLANTA_LIMIT
    if city == "ATL" and 0 < high.sum() <= _ATLANTA_BUILDING_PIXELS:
        return np.where(high, np.float32(np.nanmedian(heights)), heights)
    return heights


def filled(measured: Heights, predicted: Heights) -> Heights:
    return np.where(np.isnan(measured), predicted, measured)
