"""The operators that become integer layers, on traced feature maps."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import MaxPool, Padding, Shape, Window
from deckpilot.quantize import nodes
from deckpilot.quantize.draft import Draft
from deckpilot.quantize.float_network import (
    UNCLIPPED,
    Clip,
    FloatConv,
    Floats,
    FloatSum,
    uniform_conv,
)
from deckpilot.quantize.tracing import Traced, Value

# A global pooling of more goes by rows and then by columns, so that its window fits in L1.
MAX_POOLED_VALUES = 24 * 1024


class Features:
    """A method that may give None does so where the integer layers cannot do as it asks."""

    def __init__(self, image_shape: Shape) -> None:
        self.draft = Draft(image_shape)
        self._padded: dict[int, tuple[int, Padding]] = {}
        self._deferred: dict[int, tuple[int, Floats]] = {}

    def shape(self, tensor: int) -> Shape:
        return self.draft.tensors[tensor].shape

    def traced(self, tensor: int) -> Traced:
        return Traced.of_features(tensor, (1, *self.shape(tensor)))

    def whole(self, x: Value) -> int | None:
        """The tensor of which `x` is all, in any order."""
        if not isinstance(x, Traced) or len(tensors := x.tensors) != 1 or x.sources.max() >= 0:
            return None
        return tensors[0] if x.labels.size == math.prod(self.shape(tensors[0])) else None

    def conv(self, node: NodeProto, x: Value, weights: Floats, bias: Floats) -> Traced:
        tensor, given = self._feature_map(x), nodes.attributes(node)
        if weights.ndim != 4:
            raise DeckpilotError("only 2-D convolutions are supported; use Conv2d")
        groups, channels = given.get("group", 1), self.shape(tensor).channels
        if weights.shape[1] * groups != channels or len(weights) % groups or not weights.size:
            raise DeckpilotError(f"its weights do not suit {channels} channels; export it again")
        depthwise = 1 < groups == channels == len(weights)
        dense = _dense_kernel(weights, 1 if depthwise else groups, *given.get("dilations", (1, 1)))
        window = nodes.window_of(node, dense.shape[2:], self.shape(tensor))
        conv = FloatConv(nodes.layer_name(node), dense, bias, window, depthwise)
        return self.traced(self._add_conv(conv, tensor))

    def pool(self, node: NodeProto, x: Value) -> Traced:
        tensor, given = self._feature_map(x), nodes.attributes(node)
        shape, name = self.shape(tensor), nodes.layer_name(node)
        if set(given.get("dilations", [1])) != {1}:
            raise DeckpilotError("pooling with dilation is not supported; use dilation=1")
        window = nodes.window_of(node, given.get("kernel_shape", shape[1:]), shape)
        covering = nodes.with_ceiling(window, shape) if given.get("ceil_mode") else window
        if "Max" in node.op_type:
            return self.traced(self._pool(name, tensor, covering, None))
        if covering != window or (any(window.padding) and not given.get("count_include_pad")):
            raise DeckpilotError(
                "its windows average different numbers of values; "
                "use count_include_pad=True and ceil_mode=False"
            )
        return self.traced(self._pool(name, tensor, window, 1 / math.prod(window.size)))

    def reduce(self, node: NodeProto, groups: Traced) -> Traced | None:
        """Each row of `groups` as one value, if they are a map's channels, rows or columns."""
        if (tensor := self.whole(groups)) is None:
            return None
        channels, rows, columns = shape = self.shape(tensor)
        channel, row, column = np.unravel_index(groups.elements.reshape(groups.shape), shape)
        size = (rows if np.ptp(row, 1).any() else 1, columns if np.ptp(column, 1).any() else 1)
        if np.ptp(channel, 1).any() or groups.shape[1] != math.prod(size):
            return None
        weight = {"ReduceMax": None, "ReduceSum": 1, "ReduceMean": 1 / math.prod(size)}
        pooled = self._pool(nodes.layer_name(node), tensor, Window(size), weight[node.op_type])
        labels = self.traced(pooled).labels.reshape(channels, rows // size[0], -1)
        return Traced(labels[channel[:, 0], row[:, 0] // size[0], column[:, 0] // size[1]])

    def pad(self, name: str, x: Value, padding: Padding) -> Traced:
        tensor = self._feature_map(x)
        copy = uniform_conv(name, self.shape(tensor).channels, Window((1, 1), (1, 1), padding))
        padded = self.draft.add(copy, tensor)
        self._padded[padded] = tensor, padding
        return self.traced(padded)

    def linear(self, name: str, x: Traced, weights: Floats, bias: Floats) -> Traced:
        """A fully connected layer on elements of one tensor, which may come in any order."""
        [tensor] = x.tensors
        shape = self.shape(tensor)
        nodes.check_size(len(weights) * math.prod(shape))
        placed = np.zeros((math.prod(shape), len(weights)), np.float32)
        if len(np.unique(x.elements)) == x.labels.size:
            placed[x.elements] = weights.T
        else:
            np.add.at(placed, x.elements, weights.T)
        if tensor in self._deferred:
            tensor, (gain, offset) = self._deferred[tensor]
            placed, bias = placed * gain[:, None], bias + offset @ placed
        conv = FloatConv(name, placed.T.reshape(-1, *shape), bias, Window(shape[1:]))
        return self.traced(self.draft.add(conv, tensor))

    def scale(
        self, name: str, x: Traced, gain: ArrayLike, offset: ArrayLike, clip: Clip = UNCLIPPED
    ) -> Traced | None:
        """`clip(gain * x + offset)`, where both are the same all over each channel."""
        shapes = x.shape, np.shape(gain), np.shape(offset)
        if (tensor := self.whole(x)) is None or np.broadcast_shapes(*shapes) != x.shape:
            return None
        channels, rows, columns = self.shape(tensor)
        channel, factors = x.elements // (rows * columns), np.zeros((2, channels), np.float32)
        for factor, given in zip(factors, (gain, offset), strict=True):
            factor[channel] = spread = np.broadcast_to(np.asarray(given, "f"), x.shape).ravel()
            if not np.array_equal(factor[channel], spread):
                return None
        return x.moved_to(self.draft.add(FloatSum(name, factors[:1], factors[1], clip), tensor))

    def defer_scale(self, name: str, x: Traced, gain: Floats, offset: Floats) -> Traced | None:
        """`gain * x + offset`, element by element. Only `linear` may read it, and applies it."""
        tensor, copy = self.whole(x), self.scale(name, x, 1, 0)
        if tensor is None or copy is None or tensor in self._deferred:
            return None
        factors = np.zeros((2, x.labels.size), np.float32)
        factors[:, x.elements] = [np.broadcast_to(f, x.shape).ravel() for f in (gain, offset)]
        self._deferred[copy.tensors[0]] = tensor, factors
        return copy

    def clip(self, name: str, x: Traced, low: float, high: float) -> Traced | None:
        if low in (0, -math.inf):
            return self.scale(name, x, 1, 0, Clip(low, high))
        raised = self.scale(name, x, 1, -low, Clip(0, high - low))
        return raised and self.scale(name, raised, 1, low)

    def add(self, name: str, x: Traced, y: Traced) -> Traced | None:
        first, second = self.whole(x), self.whole(y)
        if first is None or second is None or self.shape(first) != self.shape(second):
            return None
        if x.shape != y.shape or not np.array_equal(x.elements, y.elements):
            return None
        gains = np.ones((2, self.shape(first).channels), np.float32)
        return x.moved_to(self.draft.add(FloatSum(name, gains, 0 * gains[0]), first, second))

    def _feature_map(self, x: Value) -> int:
        tensor = self.whole(x)
        if tensor is not None and self.traced(tensor).equals(x):
            return tensor
        raise DeckpilotError(
            "its input is cropped, joined, rearranged or made from a state; give it one layer's "
            "whole output, join branches by adding them, and join states at a linear layer"
        )

    def _add_conv(self, conv: FloatConv, tensor: int) -> int:
        tensor, earlier = self._padded.get(tensor, (tensor, Padding()))
        padding = Padding(*map(sum, zip(earlier, conv.window.padding, strict=True)))
        return self.draft.add(replace(conv, window=replace(conv.window, padding=padding)), tensor)

    def _pool(self, name: str, tensor: int, window: Window, weight: float | None) -> int:
        """The maximum if there is no `weight`."""
        channels, rows, columns = shape = self.shape(tensor)
        if window == Window((1, 1)):
            return tensor
        is_global = window.size == (rows, columns) and not any(window.padding)
        if is_global and min(rows, columns) > 1 and math.prod(shape) > MAX_POOLED_VALUES:
            tensor = self._pool(f"{name}.rows", tensor, Window((1, columns)), weight)
            return self._pool(name, tensor, Window((rows, 1)), None if weight is None else 1)
        if weight is None:
            if any(pad >= size for pad, size in zip(window.padding, window.size * 2, strict=True)):
                raise DeckpilotError(
                    "its padding is as large as its window; use less, or opset 11 for ceil_mode"
                )
            return self.draft.add(MaxPool(name, window), tensor)
        nodes.check_size(channels * math.prod(window.size))
        return self._add_conv(uniform_conv(name, channels, window, weight), tensor)


def _dense_kernel(weights: Floats, groups: int, row_step: int, column_step: int) -> Floats:
    """Groups and dilation spelled out with zeros."""
    outputs, inputs, rows, columns = weights.shape
    size = (rows - 1) * row_step + 1, (columns - 1) * column_step + 1
    nodes.check_size(outputs * inputs * groups * math.prod(size))
    dense = np.zeros((groups, outputs // groups, groups, inputs, *size), np.float32)
    for group, part in enumerate(np.split(weights, groups)):
        dense[group, :, group, :, ::row_step, ::column_step] = part
    return dense.reshape(outputs, -1, *size)
