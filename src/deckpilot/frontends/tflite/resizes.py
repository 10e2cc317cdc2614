"""Resizing, on the very places at which TFLite's kernels sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.frontends.tflite.layer import TfliteLayer
from deckpilot.frontends.tflite.maps import channels_first, channels_last
from deckpilot.frontends.tflite.moves import sliced
from deckpilot.frontends.tflite.writer import OnnxValue, require

_FRACTIONS = 1024  # of a pixel, in which the int8 bilinear kernel counts its stride


def _sizes(layer: TfliteLayer, x: OnnxValue) -> list[tuple[int, int]]:
    """The old and new height, and the old and new width."""
    new = layer.integers(1, "size", 2)
    require(x.rank == 4, "its input is no feature map")
    require(all(0 < n < 1 << 16 for n in (*new, *x.shape[1:3])), "its size cannot be right")
    return list(zip(x.shape[1:3], new, strict=True))


def _spans(layer: TfliteLayer, old: int, new: int) -> tuple[int, int]:
    """Two lengths whose ratio is the stride from one sample to the next."""
    return (old - 1, new - 1) if layer.option("AlignCorners") and new > 1 else (old, new)


def _resized(layer: TfliteLayer, x: OnnxValue, grid: str, **options: str) -> OnnxValue:
    sizes = [x.shape[0], x.shape[3], *(new for _, new in _sizes(layer, x))]
    x = channels_first(layer, x)
    y = layer.node("Resize", x, None, None, sizes, coordinate_transformation_mode=grid, **options)
    return channels_last(layer, y)


def bilinear(layer: TfliteLayer) -> OnnxValue:
    x, grid = layer.real(), "half_pixel" if layer.option("HalfPixelCenters") else "asymmetric"
    spans = [_spans(layer, old, new) for old, new in _sizes(layer, x)]
    if layer.result.type == "int8" and any(_FRACTIONS * old % new for old, new in spans):
        strides = [(_FRACTIONS * old + new // 2) // new for old, new in spans]
        return _bilinear_by_strides(layer, x, grid, strides)
    grid = "align_corners" if layer.option("AlignCorners") else grid
    return _resized(layer, x, grid, mode="linear")


def _bilinear_by_strides(
    layer: TfliteLayer, x: OnnxValue, grid: str, strides: list[int]
) -> OnnxValue:
    """A rounded stride drifts by several steps across a map, so the Resize must drift alike.

    ONNX works out the result's size from the stride. Where that comes out short, the last pixel
    is repeated first; where long, the rest is cut off.
    """
    sizes, scales = _sizes(layer, x), [np.float32(1), np.float32(1)]
    for axis, ((old, new), stride) in enumerate(zip(sizes, strides, strict=True), 1):
        scale = np.float32(_FRACTIONS / stride if stride else new)
        scales.append(np.nextafter(scale, np.float32(np.inf)))  # lest a whole size be rounded down
        needed = -(-new * stride // _FRACTIONS)
        if needed > old:
            x = layer.node(
                "Gather", x, layer.constant(np.arange(needed).clip(0, old - 1)), axis=axis
            )
    x, factors = channels_first(layer, x), layer.constant(scales)
    y = layer.node("Resize", x, None, factors, coordinate_transformation_mode=grid, mode="linear")
    kept = {axis: range(new) for axis, (_, new) in enumerate(sizes, 1)}
    return sliced(layer, channels_last(layer, y), kept)


def nearest(layer: TfliteLayer) -> OnnxValue:
    """A Resize if pixels are simply repeated. Else Gathers, since runtimes break ties unalike."""
    x = layer.real()
    picks = [(_nearest_pixels(layer, old, new), old) for old, new in _sizes(layer, x)]
    if all(np.array_equal(pick, np.arange(old).repeat(pick.size // old)) for pick, old in picks):
        return _resized(layer, x, "asymmetric", mode="nearest", nearest_mode="floor")
    for axis, (pick, _) in enumerate(picks, 1):
        x = layer.node("Gather", x, layer.constant(pick), axis=axis)
    return x


def _nearest_pixels(layer: TfliteLayer, old: int, new: int) -> NDArray[Any]:
    old_span, new_span = _spans(layer, old, new)
    places = np.arange(new, dtype=np.float32) + (0.5 if layer.option("HalfPixelCenters") else 0)
    places *= np.float32(old_span) / np.float32(new_span)
    rounding = 0.5 if layer.option("AlignCorners") else 0
    return np.minimum((places.astype(np.float64) + rounding).astype(np.int64), old - 1)
