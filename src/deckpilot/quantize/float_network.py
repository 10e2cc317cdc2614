"""A network of the integer one's form, but with float weights: what rounding starts from."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from deckpilot.graph import tail
from deckpilot.graph.ir import MaxPool, Shape, Window
from deckpilot.graph.signature import Signature

Floats = NDArray[np.float32]

# The tail's first steps turn the heads' sums into real values; this value is their result.
HEAD_OUTPUT = tail.FIRST_STEP + 3


class Clip(NamedTuple):
    low: float = -math.inf  # or 0
    high: float = math.inf


UNCLIPPED, RELU = Clip(), Clip(0)


@dataclass(frozen=True, eq=False)
class FloatConv:
    """A convolution with BatchNorm folded in. A fully connected layer's window is its input."""

    name: str
    weights: Floats  # output channel, input channel (1 if depthwise), row, column
    bias: Floats
    window: Window
    depthwise: bool = False
    clip: Clip = UNCLIPPED
    fill: tuple[int, ...] = ()

    @property
    def is_uniform(self) -> bool:
        """Whether each output is a multiple of a plain sum, as in average pooling."""
        return self.depthwise and bool((self.weights == self.weights[..., :1, :1]).all())


@dataclass(frozen=True, eq=False)
class FloatSum:
    name: str
    gains: Floats  # source, channel
    bias: Floats
    clip: Clip = UNCLIPPED


FloatLayer = FloatConv | FloatSum | MaxPool


@dataclass(frozen=True, eq=False)
class FloatNetwork:
    """Tensors are numbered as in the integer network. The layers from `first_head` on are heads."""

    signature: Signature
    layers: tuple[FloatLayer, ...]
    sources: tuple[tuple[int, ...], ...]
    shapes: tuple[Shape, ...]  # of each tensor
    first_head: int
    steps: tuple[tail.Step, ...]  # the tail's steps after `HEAD_OUTPUT`

    @property
    def head_positions(self) -> list[int]:
        """How many sums each channel of each head gives."""
        shapes = self.shapes[self.first_head + 1 :]
        return [shape.height * shape.width for shape in shapes for _ in range(shape.channels)]

    def whole_tail(self, scale: Floats, bias: Floats) -> tail.Tail:
        """The whole tail, where the heads' real outputs are `scale * sums + bias`, sum by sum."""
        dequantise = (
            tail.Constant(scale),
            tail.Binary("Mul", tail.SUMS, tail.FIRST_STEP),
            tail.Constant(bias),
            tail.Binary("Add", tail.FIRST_STEP + 1, tail.FIRST_STEP + 2),
        )
        return tail.Tail((*dequantise, *self.steps))


def never_negative(layer: FloatLayer, sources_never_are: bool) -> bool:
    if isinstance(layer, MaxPool):
        return sources_never_are
    factors = layer.weights if isinstance(layer, FloatConv) else layer.gains
    keeps_sign = sources_never_are and factors.min() >= 0 and layer.bias.min() >= 0
    return layer.clip.low == 0 or bool(keeps_sign)


def uniform_conv(name: str, channels: int, window: Window, weight: float = 1) -> FloatConv:
    weights = np.full((channels, 1, *window.size), weight, np.float32)
    return FloatConv(name, weights, np.zeros(channels, np.float32), window, depthwise=True)


def windows(x: Floats, window: Window, fill: ArrayLike = 0) -> Floats:
    """A view (N, rows, columns, C, window rows, window columns) of `x` (N, H, W, C)."""
    (top, left, bottom, right), (count, rows, columns, channels) = window.padding, x.shape
    padded = x
    if any(window.padding):
        padded = np.empty((count, top + rows + bottom, left + columns + right, channels), x.dtype)
        padded[:] = fill
        padded[:, top : top + rows, left : left + columns] = x
    views = sliding_window_view(padded, window.size, axis=(1, 2))
    return views[:, :: window.stride[0], :: window.stride[1]]
