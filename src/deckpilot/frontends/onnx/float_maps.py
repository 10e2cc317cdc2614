"""Windows over small maps in the float tail: a second input's, or the shares of a softmax."""

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.tracing import TailBuilder, Traced, Value
from deckpilot.frontends.walker import check_size
from deckpilot.graph import tail
from deckpilot.graph.tensor import Floats, Integers, Shape
from deckpilot.graph.window import Padding, Window

_OUTSIDE = -1  # which is no label of the tail's


def is_one(x: Value) -> bool:
    is_map = len(x.shape) in (3, 4) and x.shape[0] == 1
    return is_map and isinstance(x, Traced) and not x.tensors


def conv(builder: TailBuilder, x: Traced, window: Window, weights: Floats, bias: Floats) -> Traced:
    patches = _filled(builder, _patches(x, window))
    groups, sides, taps = len(patches) // weights.shape[1], patches.shape[1:3], weights[0].size
    by_group = np.moveaxis(patches.reshape(groups, 1, -1, *patches.shape[1:]), 2, 4)
    products = builder.elementwise(
        "Mul",
        Traced(by_group.reshape(groups, 1, *sides, taps)),
        weights.reshape(groups, -1, 1, 1, taps),
    )
    sums = _reduced(builder, "ReduceSum", products.labels.reshape(-1, *sides, taps), x)
    offsets = bias.reshape(-1, *(1 for _ in x.shape[2:]))
    return builder.elementwise("Add", sums, offsets) if bias.any() else sums


def max_pool(builder: TailBuilder, x: Traced, window: Window) -> Traced:
    patches = _patches(x, window)
    inside = np.where(patches == _OUTSIDE, patches.max(axis=-1, keepdims=True), patches)
    return _reduced(builder, "ReduceMax", inside, x)


def average_pool(builder: TailBuilder, x: Traced, window: Window, counted: Padding) -> Traced:
    """`counted` is the part of the padding that counts as zeros."""
    sums = _reduced(builder, "ReduceSum", _filled(builder, _patches(x, window)), x)
    ones = np.ones_like(_as_map(x.labels))
    ones = np.pad(ones, [(0, 0), (0, 0), *np.reshape(counted, (2, 2)).T], constant_values=1)
    beyond = Padding(*np.subtract(window.padding, counted))
    counts = Window(window.size, window.stride, beyond).views(ones).sum(axis=(4, 5))
    return builder.elementwise("Div", sums, counts[..., 0].reshape(sums.shape[2:]))


def _as_map(labels: Integers) -> Integers:
    return labels.reshape(1, labels.shape[1], -1, labels.shape[-1])


def _patches(x: Traced, window: Window) -> Integers:
    """The labels under the window, as (C, rows, columns, taps)."""
    labels = _as_map(x.labels)
    shape = Shape(*labels.shape[1:])
    if problem := window.problem(shape):
        raise DeckpilotError(f"its {problem.removeprefix('the ')}; change its window")
    check_size(shape.channels, *np.add(shape[1:], window.extent).tolist(), *window.size)
    views = window.views(labels, _OUTSIDE)[0].transpose(2, 0, 1, 3, 4)
    return np.asarray(views.reshape(*views.shape[:3], -1))


def _filled(builder: TailBuilder, patches: Integers) -> Integers:
    if patches.min() > _OUTSIDE:
        return patches
    return np.where(patches == _OUTSIDE, builder.traced(np.zeros(1, np.float32)).labels, patches)


def _reduced(builder: TailBuilder, operator: str, terms: Integers, like: Traced) -> Traced:
    """Along the last axis of (C, rows, columns, taps), without the single row of a 1-D map."""
    channels, rows, columns, _ = terms.shape
    step = tail.Reduce(operator, builder.vector(Traced(terms)), channels * rows * columns)
    return builder.add(step, (1, channels, *(rows, columns)[4 - len(like.shape) :]))
