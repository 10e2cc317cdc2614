"""The integer network: 8-bit layers, heads that give 32-bit sums, then a float tail.

Tensors are numbered: 0 is the image, and layer `i` gives tensor `i + 1`. Constructing a `Network`
checks it, so every one in the program is legal.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.signature import GreyEffect, Signature
from deckpilot.graph.tail import Tail

IMAGE_TENSOR = 0
ACTIVATION_MAX = 255


class Bounds(NamedTuple):
    low: int
    high: int


UNSIGNED, SIGNED = Bounds(0, ACTIVATION_MAX), Bounds(-128, 127)
WIDE = Bounds(0, 2 * ACTIVATION_MAX)  # NEMO leaves the sum of two branches unclipped
SUMS = Bounds(-(2**31), 2**31 - 1)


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
    """`clip((k * accumulator + b) >> shift)`, with one `k` and `b` for each channel."""

    k: NDArray[np.int64]
    b: NDArray[np.int64]
    shift: int
    bounds: Bounds = UNSIGNED  # clipping to UNSIGNED is also the ReLU


@dataclass(frozen=True, eq=False)
class Conv:
    """Convolution, then requantisation to UNSIGNED or SIGNED.

    A hidden fully connected layer is a `Conv` whose window covers its whole input, and average
    pooling is a depthwise one with equal weights.
    """

    name: str
    weights: NDArray[np.int8]  # output channel, input channel (1 if depthwise), row, column
    window: Window
    requant: Requant
    depthwise: bool = False
    # Each channel's padding, where zeros would be wrong: on an image whose mean was subtracted.
    fill: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class MaxPool:
    """Padding never wins."""

    name: str
    window: Window


@dataclass(frozen=True, eq=False)
class Sum:
    """`clip((k[0] * first + k[1] * second + b) >> shift)`: a residual addition.

    With one source, it rescales or rectifies a tensor. No source may be the image.
    """

    name: str
    requant: Requant  # k is (sources, channels), and the bounds may be WIDE


@dataclass(frozen=True, eq=False)
class Head:
    """A convolution whose 32-bit sums go to the tail, as floats, channel by channel.

    With weights as large as its input, it is a fully connected layer.
    """

    name: str
    weights: NDArray[np.int8]  # output channel, input channel, row, column
    stride: tuple[int, int] = (1, 1)
    padding: Padding = Padding()

    @property
    def window(self) -> Window:
        return Window((self.weights.shape[2], self.weights.shape[3]), self.stride, self.padding)


Layer = Conv | MaxPool | Sum | Head


@dataclass(frozen=True, eq=False)
class Network:
    """The tail's sums are those of all heads, one after another."""

    signature: Signature
    layers: tuple[Layer, ...]
    tail: Tail
    wiring: tuple[tuple[int, ...], ...] = ()  # the tensors that each layer reads; a chain if empty
    grey_effect: GreyEffect | None = None  # where it was calibrated on colour images

    def __post_init__(self) -> None:
        if not self.layers or not isinstance(self.layers[-1], Head):
            raise DeckpilotError("the integer layers must end in a head")
        sums = sum(math.prod(self.shapes[index + 1]) for index in self.heads)
        read = {tensor for sources in self.sources for tensor in sources}
        for index, layer in enumerate(self.layers):
            if (index + 1 in read) == isinstance(layer, Head):
                raise DeckpilotError(f"layer {layer.name!r} is unused, or a head that layers read")
        produced = self.tail.sizes(sums, len(self.signature.states))[self.tail.result]
        if produced != len(self.signature.outputs):
            raise DeckpilotError(
                f"the model computes {produced} outputs but describes {len(self.signature.outputs)}"
            )

    @cached_property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        sources = self.wiring or tuple((index,) for index in range(len(self.layers)))
        in_order = all(0 <= n <= index for index, read in enumerate(sources) for n in read)
        if len(sources) != len(self.layers) or not in_order or not all(sources):
            raise DeckpilotError("each layer must read tensors that come before it")
        return sources

    @property
    def heads(self) -> list[int]:
        return [index for index, layer in enumerate(self.layers) if isinstance(layer, Head)]

    @cached_property
    def bounds(self) -> tuple[Bounds, ...]:
        """Of each tensor."""
        bounds = [UNSIGNED]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            if isinstance(layer, MaxPool):
                bounds.append(bounds[sources[0]])
            else:
                bounds.append(SUMS if isinstance(layer, Head) else layer.requant.bounds)
        return tuple(bounds)

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """Of each tensor."""
        shapes = [Shape(*self.signature.image_shape)]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            shapes.append(output_shape(layer, *(shapes[n] for n in sources)))
            reads_image = IMAGE_TENSOR in sources
            if isinstance(layer, Sum):
                _require(layer, not reads_image, "it cannot read the image")
            elif isinstance(layer, MaxPool):
                _require(layer, self.bounds[sources[0]] != WIDE, "its input must be clipped")
            elif isinstance(layer, Conv):
                _require(layer, reads_image or not layer.fill, "only the image has a fill value")
        return tuple(shapes)

    @property
    def macs(self) -> int:
        """Integer multiply-accumulates, counting those with padding as the literature does."""
        return sum(map(layer_macs, self.layers, self.shapes[1:]))


def layer_macs(layer: Layer, output: Shape) -> int:
    multiplies = isinstance(layer, Conv | Head)
    return layer.weights.size * output.height * output.width if multiplies else 0  # type: ignore[union-attr]


def output_shape(layer: Layer, shape: Shape, *others: Shape) -> Shape:
    """The shape that `layer` makes of its inputs, or an error if they do not suit it."""
    if isinstance(layer, Sum):
        _require(layer, others in ((), (shape,)), "it adds at most two tensors, of one shape")
        _check_requant(layer, (1 + len(others), shape.channels), (UNSIGNED, SIGNED, WIDE))
        return shape
    _require(layer, not others, "it takes one input")
    channels = shape.channels
    if not isinstance(layer, MaxPool):
        weights, depthwise = layer.weights, isinstance(layer, Conv) and layer.depthwise
        _require(layer, weights.dtype == np.int8 and weights.size, "it needs int8 weights")
        leading = (channels, 1) if depthwise else (len(weights), channels)
        _require(
            layer,
            weights.ndim == 4 and weights.shape == (*leading, *layer.window.size),
            f"weights of shape {weights.shape} do not suit an input of {tuple(shape)}",
        )
        channels = len(weights)
    window = layer.window
    _require(layer, min(*window.size, *window.stride) > 0, "window and stride must be positive")
    _require(
        layer,
        all(0 <= pad < size for pad, size in zip(window.padding, window.size * 2, strict=True)),
        "padding must be at least 0 and smaller than the window",
    )
    _require(
        layer, min(window.positions(shape)) > 0, f"the window exceeds an input of {tuple(shape)}"
    )
    if isinstance(layer, Conv):
        _check_requant(layer, (channels,), (UNSIGNED, SIGNED))
        bytes_only = all(0 <= value <= ACTIVATION_MAX for value in layer.fill)
        _require(layer, bytes_only and len(layer.fill) in (0, shape.channels), "its fill is wrong")
    return Shape(channels, *window.positions(shape))


def _check_requant(
    layer: Conv | Sum, k_shape: tuple[int, ...], allowed: tuple[Bounds, ...]
) -> None:
    requant = layer.requant
    fits = requant.k.shape == k_shape and requant.b.shape == k_shape[-1:]
    _require(layer, fits, "it needs one k and one b for each channel")
    _require(layer, 0 <= requant.shift < 32, "the requantisation shift must be 0 to 31")
    _require(layer, requant.bounds in allowed, f"it cannot give values of {tuple(requant.bounds)}")


def _require(layer: Layer, condition: object, problem: str) -> None:
    if not condition:
        raise DeckpilotError(f"layer {layer.name!r}: {problem}")
