"""Where a model's outputs lie on a camera frame, for the report and the live view."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image

from deckpilot import geometry
from deckpilot.host.flight_log.entries import STRONGEST, Result

_HEAD_METRES, _PRESENT, _OPACITY = 0.26, 0.5, 150


class Box(NamedTuple):
    """In the frame's pixels."""

    left: float
    top: float
    width: float
    height: float


class Overlay(NamedTuple):
    caption: str
    crop: Box | None = None
    head: Box | None = None
    shading: NDArray[np.uint8] | None = None  # RGBA, of the frame's size


def overlay(result: Result, size: tuple[int, ...]) -> Overlay:
    if result.pose:
        return _of_pose(result, size)
    if result.shades is not None:
        low, high = np.nanmin(result.shades), np.nanmax(result.shades)
        what = "values" if result.shades.dtype.kind == "f" else "strongest channels"
        shading = _shading(result.shades, result.view, size)
        return Overlay(f"{what} {low:.3g} to {high:.3g}", shading=shading)
    strongest = sorted(result.listed.items(), key=lambda item: -item[1])[:STRONGEST]
    return Overlay("\n".join(f"{name[-24:]} {value:.2f}" for name, value in strongest))


def _of_pose(result: Result, size: tuple[int, ...]) -> Overlay:
    x, y, z, _, presence = result.pose_or_nan
    rim = (size[1] - geometry.FRAME_SIZE[1]) / 2
    crop = Box(rim, rim + result.crop_row, *geometry.INPUT_SIZE[::-1])
    row, column = map(float, geometry.project((x, y, z), result.pitch, result.roll))
    if not (presence > _PRESENT and x > 0 and math.isfinite(row + column)):
        return Overlay("nobody", crop)
    side = _HEAD_METRES * geometry.FOCAL_PIXELS / x
    head = Box(rim + column - side / 2, rim + row - side / 2, side, side)
    return Overlay(f"head {math.hypot(x, y):.2f} m", crop, head)


def _shading(
    shades: NDArray[Any], view: tuple[float, float], size: tuple[int, ...]
) -> NDArray[np.uint8]:
    """Channel 0 is usually the background, so it stays clear."""
    if shades.dtype.kind == "f":
        colours = colormaps["turbo"]((shades - shades.min()) / (np.ptp(shades) or 1), bytes=True)
        colours[..., 3] = _OPACITY
    else:
        colours = colormaps["tab20"](shades * 2 % 19, bytes=True)
        colours[..., 3] = _OPACITY * (shades > 0)
    rows, columns = (max(round(share * side), 1) for share, side in zip(view, size, strict=False))
    whole = Image.new("RGBA", (size[1], size[0]))
    part = Image.fromarray(colours).resize((columns, rows), Image.Resampling.NEAREST)
    whole.paste(part, ((size[1] - columns) // 2, (size[0] - rows) // 2))
    return np.asarray(whole)
