"""Adding layers for what is done to traced feature maps."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deckpilot.frontends.onnx.draft import Draft, scaling, summing
from deckpilot.frontends.onnx.maps import Maps
from deckpilot.frontends.onnx.tracing import Traced
from deckpilot.frontends.walker import check_size
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.ops.pixels import FILLED, Pixels
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.ops.table import Curve, Table
from deckpilot.graph.requant import UNCLIPPED, Affine, Clip
from deckpilot.graph.tensor import Bounds, Floats, Values
from deckpilot.graph.window import Padding, Window

# A global pooling of more goes by rows and then by columns, so that its window fits in L1.
MAX_POOLED_VALUES = 24 * 1024
_LONGEST_CURVE = 16  # operators that one table may stand for

Joining = Callable[[str, Affine], Operator]  # a layer on two maps, which may come in either order


class Mark(NamedTuple):
    """How a file stores a tensor."""

    scale: float
    zero: int
    bounds: Bounds


class Features(Maps):
    """A method that may give None does so where the integer layers cannot do as it asks."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._padded: dict[int, tuple[int, Padding]] = {}
        self._deferred: dict[int, tuple[int, Floats]] = {}
        # For a tensor, the earlier ones of which it is a function, value by value, latest first.
        self._curves: dict[int, dict[int, Curve]] = {}
        self.marks: dict[int, Mark] = {}  # of the tensors that the file itself quantises

    def conv(self, conv: Conv[Affine], tensor: int) -> int:
        """Zeros that were added to the tensor become the layer's own padding."""
        tensor, earlier = self._padded.get(tensor, (tensor, Padding()))
        padding = Padding(*map(sum, zip(earlier, conv.window.padding, strict=True)))
        if any(pad >= side for pad, side in zip(padding, conv.window.extent * 2, strict=True)):
            tensor, padding = self.pad(conv.name, tensor, padding), Padding()
        return self.draft.add(replace(conv, window=replace(conv.window, padding=padding)), tensor)

    def pad(self, name: str, tensor: int, padding: Padding) -> int:
        (top, left, bottom, right), (channels, rows, columns) = padding, self.shape(tensor)
        check_size(channels, top + rows + bottom, left + columns + right)
        picks = (
            np.pad(np.arange(side), pads, constant_values=FILLED)
            for side, pads in ((rows, (top, bottom)), (columns, (left, right)))
        )
        padded = self.draft.add(Pixels(name, next(picks), next(picks)), tensor)
        self._padded[padded] = tensor, padding
        return padded

    def pool(self, name: str, tensor: int, window: Window, weight: float | None) -> int:
        """The maximum if there is no `weight`."""
        channels, rows, columns = shape = self.shape(tensor)
        if window == Window((1, 1)):
            return tensor
        is_global = window.size == (rows, columns) and not any(window.padding)
        if is_global and min(rows, columns) > 1 and math.prod(shape) > MAX_POOLED_VALUES:
            by_row = weight and 1 / columns
            tensor = self.pool(f"{name}.rows", tensor, Window((1, columns)), by_row)
            return self.pool(name, tensor, Window((rows, 1)), weight and weight * columns)
        if weight is None:
            return self.draft.add(MaxPool(name, window), tensor)
        check_size(channels, *window.size)
        return self.conv(summing(name, channels, window, weight), tensor)

    def reduce(self, name: str, operator: str, groups: Traced) -> Traced | None:
        """Each row of `groups` as one value, if they are a map's channels, rows or columns."""
        if (tensor := self.whole(groups)) is None:
            return None
        channels, rows, columns = shape = self.shape(tensor)
        channel, row, column = np.unravel_index(groups.elements.reshape(groups.shape), shape)
        size = (rows if np.ptp(row, 1).any() else 1, columns if np.ptp(column, 1).any() else 1)
        if np.ptp(channel, 1).any() or groups.shape[1] != math.prod(size):
            return None
        weight = {"ReduceMax": None, "ReduceSum": 1, "ReduceMean": 1 / math.prod(size)}[operator]
        pooled = self.pool(name, tensor, Window(size), weight)
        labels = self.traced(pooled).labels.reshape(channels, rows // size[0], -1)
        return Traced(labels[channel[:, 0], row[:, 0] // size[0], column[:, 0] // size[1]])

    def linear(self, name: str, x: Traced, weights: Floats, bias: Floats) -> Traced:
        """A fully connected layer on elements of one tensor, which may come in any order."""
        [tensor] = x.tensors
        shape = self.shape(tensor)
        check_size(len(weights), *shape)
        placed = np.zeros((math.prod(shape), len(weights)), np.float32)
        if np.bincount(x.elements).max() == 1:
            placed[x.elements] = weights.T
        else:
            np.add.at(placed, x.elements, weights.T)
        if tensor in self._deferred:
            tensor, (gain, offset) = self._deferred[tensor]
            placed, bias = placed * gain[:, None], bias + offset @ placed
        conv = Conv(name, placed.T.reshape(-1, *shape), Window(shape[1:]), Affine.adding(bias))
        return self.traced(self.draft.add(conv, tensor))

    def per_channel(self, x: Traced, *constants: ArrayLike) -> Floats | None:
        """Each constant that broadcasts over a whole tensor, if it is uniform in a channel."""
        shapes = x.shape, *map(np.shape, constants)
        if (tensor := self.whole(x)) is None or np.broadcast_shapes(*shapes) != x.shape:
            return None
        channels, rows, columns = self.shape(tensor)
        factors = np.zeros((len(constants), channels), np.float32)
        for factor, given in zip(factors, constants, strict=True):
            if np.size(given) == 1:
                factor[:] = np.ravel(given)
                continue
            channel = x.elements // (rows * columns)
            factor[channel] = spread = np.broadcast_to(np.asarray(given, "f"), x.shape).ravel()
            if not np.array_equal(factor[channel], spread):
                return None
        return factors

    def scale(
        self, name: str, x: Traced, gain: ArrayLike, offset: ArrayLike, clip: Clip = UNCLIPPED
    ) -> Traced | None:
        """`clip(gain * x + offset)`, where both are the same all over each channel."""
        if (factors := self.per_channel(x, gain, offset)) is None:
            return None
        layer, [tensor] = scaling(name, factors[0], factors[1], clip), x.tensors
        scaled = self.draft.add(layer, tensor)
        if not np.ptp(factors, axis=1).any():
            self._note_curve(
                scaled, tensor, scaling(name, factors[0, :1], factors[1, :1], clip).run
            )
        return x.moved_to(scaled)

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

    def apply(self, name: str, x: Traced, curve: Curve) -> Traced:
        """A function of each value of a whole tensor."""
        [tensor] = x.tensors
        result = self.draft.add(Table(name, curve), tensor)
        self._note_curve(result, tensor, curve)
        return x.moved_to(result)

    def combine(
        self, name: str, function: Callable[[Values, Values], Values], x: Traced, y: Traced
    ) -> Traced | None:
        """One table, if both whole tensors are functions of a third: `x * sigmoid(x)`, say."""
        if x.shape != y.shape or not np.array_equal(x.elements, y.elements):
            return None
        firsts, seconds = (self._curves_of(value.tensors[0]) for value in (x, y))
        if (root := next((tensor for tensor in firsts if tensor in seconds), None)) is None:
            return None
        first, second = firsts[root], seconds[root]
        return self.apply(name, x.moved_to(root), lambda v: function(first(v), second(v)))

    def add(self, name: str, x: Traced, y: Traced) -> Traced | None:
        if not (pair := self._aligned(x, y)):
            return None
        x, first, second = pair
        if self.shape(second) != self.shape(first):
            spread = np.broadcast_to(self.traced(second).labels, (1, *self.shape(first)))
            second = self.tensor(name, Traced(spread))
        gains = np.ones((2, self.shape(first).channels), np.float32)
        return x.moved_to(self.draft.add(Sum(name, Affine(gains, 0 * gains[0])), first, second))

    def join(self, name: str, kind: Joining, x: Traced, y: Traced) -> Traced | None:
        if not (pair := self._aligned(x, y)):
            return None
        x, first, second = pair
        bias = np.zeros(self.shape(first).channels, np.float32)
        return x.moved_to(self.draft.add(kind(name, Affine.adding(bias)), first, second))

    def _aligned(self, x: Traced, y: Traced) -> tuple[Traced, int, int] | None:
        """The larger value and both tensors, if the smaller one is repeated over the larger."""
        x, y = sorted((x, y), key=lambda value: -value.labels.size)
        first, second, shape = self.whole(x), self.whole(y), np.broadcast_shapes(x.shape, y.shape)
        if first is None or second is None or math.prod(shape) != x.labels.size:
            return None
        sides = zip(self.shape(second), self.shape(first), strict=True)
        if not all(side in (1, whole) for side, whole in sides):
            return None
        partners = np.broadcast_to(self.traced(second).labels[0], self.shape(first)).ravel()
        if not np.array_equal(partners[x.elements], np.broadcast_to(y.labels, shape).ravel()):
            return None
        return Traced(x.labels.reshape(shape)), first, second

    def _curves_of(self, tensor: int) -> dict[int, Curve]:
        return {tensor: lambda values: values} | self._curves.get(tensor, {})

    def _note_curve(self, result: int, tensor: int, curve: Curve) -> None:
        def after(inner: Curve) -> Curve:
            return lambda values: curve(inner(values))

        earlier = list(self._curves_of(tensor).items())[:_LONGEST_CURVE]
        self._curves[result] = {root: after(inner) for root, inner in earlier}
