"""The integer network: a chain of 8-bit layers, one linear head, then a float tail.

Constructing a value checks it, so every `Network` in the program is a legal one.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.signature import Signature
from deckpilot.graph.tail import Tail

ACTIVATION_MAX = 255


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


class Padding(NamedTuple):
    """In ONNX's order."""

    top: int = 0
    left: int = 0
    bottom: int = 0
    right: int = 0


@dataclass(frozen=True)
class Window:
    """How a convolution or a pooling slides over its input. Pairs are (rows, columns)."""

    size: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: Padding = Padding()

    def positions(self, shape: Shape) -> tuple[int, int]:
        top, left, bottom, right = self.padding
        return (
            (shape.height + top + bottom - self.size[0]) // self.stride[0] + 1,
            (shape.width + left + right - self.size[1]) // self.stride[1] + 1,
        )


@dataclass(frozen=True, eq=False)
class Requant:
    """`clip((k * accumulator + b) >> shift, 0, 255)`, with `k >= 0` and `b` for each channel."""

    k: NDArray[np.int64]
    b: NDArray[np.int64]
    shift: int


@dataclass(frozen=True, eq=False)
class Conv:
    """Convolution with zero padding, then requantisation, which includes the ReLU.

    A hidden fully connected layer is a `Conv` whose window covers its whole input.
    """

    name: str
    weights: NDArray[np.int8]  # output channel, input channel, row, column
    window: Window
    requant: Requant


@dataclass(frozen=True, eq=False)
class MaxPool:
    name: str
    window: Window


@dataclass(frozen=True, eq=False)
class Head:
    """The last layer. The tail receives its 32-bit sums as floats, channel by channel.

    It slides over its input without padding; with weights as large as that, it is fully connected.
    """

    name: str
    weights: NDArray[np.int8]  # output, then the input's channel, row, column

    @property
    def window(self) -> Window:
        return Window((self.weights.shape[2], self.weights.shape[3]))


Layer = Conv | MaxPool | Head


@dataclass(frozen=True, eq=False)
class Network:
    signature: Signature
    layers: tuple[Layer, ...]
    tail: Tail

    def __post_init__(self) -> None:
        heads = [layer for layer in self.layers if isinstance(layer, Head)]
        if heads != list(self.layers[-1:]) or not heads:
            raise DeckpilotError("the integer layers must end in one layer without a ReLU")
        produced = self.tail.sizes(math.prod(self.shapes[-1]), len(self.signature.states))
        if produced[self.tail.result] != len(self.signature.outputs):
            raise DeckpilotError(
                f"the model computes {produced[self.tail.result]} outputs "
                f"but describes {len(self.signature.outputs)}"
            )

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """The image's shape, then each layer's output shape."""
        shapes = [Shape(*self.signature.image_shape)]
        for layer in self.layers:
            shapes.append(output_shape(layer, shapes[-1]))
        return tuple(shapes)

    @property
    def macs(self) -> int:
        """Integer multiply-accumulates, counting those with padding as the literature does."""
        return sum(map(layer_macs, self.layers, self.shapes[1:]))


def layer_macs(layer: Layer, output: Shape) -> int:
    return 0 if isinstance(layer, MaxPool) else layer.weights.size * output.height * output.width


def output_shape(layer: Layer, shape: Shape) -> Shape:
    """The shape that `layer` makes of `shape`, or an error if the two do not suit each other."""

    def require(condition: object, problem: str) -> None:
        if not condition:
            raise DeckpilotError(f"layer {layer.name!r}: {problem}")

    channels = shape.channels
    if not isinstance(layer, MaxPool):
        require(layer.weights.dtype == np.int8 and layer.weights.size, "it needs int8 weights")
        require(
            layer.weights.ndim == 4 and layer.weights.shape[1:] == (channels, *layer.window.size),
            f"weights of shape {layer.weights.shape} do not suit an input of {tuple(shape)}",
        )
        channels = len(layer.weights)

    window = layer.window
    require(min(*window.size, *window.stride) > 0, "window and stride must be positive")
    require(
        all(0 <= pad < size for pad, size in zip(window.padding, window.size * 2, strict=True)),
        "padding must be at least 0 and smaller than the window",
    )
    require(min(window.positions(shape)) > 0, f"the window exceeds an input of {tuple(shape)}")
    if isinstance(layer, Conv):
        k, b = layer.requant.k, layer.requant.b
        require(k.shape == b.shape == (channels,), "it needs one k and one b for each channel")
        require(k.min() >= 0, "requantisation factors must not be negative")
        require(0 <= layer.requant.shift < 32, "the requantisation shift must be 0 to 31")
    return Shape(channels, *window.positions(shape))
