"""The operators that mix many values into each result: linear layers, sums, maxima and softmax."""

import math

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.context import Context, bias_of, layer_name, weights_of
from deckpilot.frontends.onnx.elementwise import add
from deckpilot.frontends.onnx.tracing import Traced
from deckpilot.frontends.walker import Node
from deckpilot.graph import tail
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.maximum import Maximum
from deckpilot.graph.requant import Affine
from deckpilot.graph.window import Window

_POOLS = ("ReduceSum", "ReduceMean", "ReduceMax")


def fully_connected(context: Context, node: Node) -> Traced:
    x, given, name = context.tail.traced(node.inputs[0]), node.attributes, layer_name(node)
    matrix = weights_of(node, 1)
    weights = (matrix if given.get("transB") else matrix.T) * np.float32(given.get("alpha", 1))
    bias = bias_of(node, len(weights)) * np.float32(given.get("beta", 1))
    if given.get("transA") or weights.shape[1:] != x.shape[-1:]:
        raise DeckpilotError("its input is not one row for each image; flatten it first")
    if x.labels.size != x.shape[-1]:
        return _on_each_pixel(
            context, x, Conv(name, weights[..., None, None], Window((1, 1)), Affine.adding(bias))
        )
    # W (features, states) = W_f features + W_s states, and only the first term is integer.
    owners, shape, terms = np.minimum(x.sources, 0), (*x.shape[:-1], len(weights)), []
    for owner in np.unique(owners):
        part, columns = Traced(x.labels.ravel()[owners == owner]), weights[:, owners == owner]
        if owner < 0:
            term = context.features.linear(name, part, columns, bias)
        else:
            term = context.tail.add(tail.Dense(context.tail.vector(part), columns, bias), shape)
        terms.append(Traced(term.labels.reshape(shape)))
        bias = np.zeros_like(bias)
    result = terms[0]
    for term in terms[1:]:
        result = add(context, node, result, term) or context.tail.elementwise("Add", result, term)
    return result


def _on_each_pixel(context: Context, x: Traced, layer: Conv[Affine]) -> Traced:
    """A linear layer on the last axis, which must be a map's channels."""
    features, pixels = context.features, x.labels.reshape(-1, x.shape[-1]).T
    sides = features.shape(x.tensors[0])[1:] if x.tensors else ()
    sides = sides if math.prod(sides) == pixels.shape[1] else (1, pixels.shape[1])
    tensor = features.tensor(layer.name, Traced(pixels.reshape(1, -1, *sides)))
    outputs = features.traced(features.conv(layer, tensor)).labels
    return Traced(outputs.reshape(len(layer.weights), -1).T.reshape(*x.shape[:-1], -1))


def reduce(context: Context, node: Node) -> Traced:
    """The operators whose names start with Reduce or Arg."""
    x, given, name = context.tail.traced(node.inputs[0]), node.attributes, layer_name(node)
    rank, is_index = len(x.shape), node.operator.startswith("Arg")
    listed = [given.get("axis", 0)] if is_index else list(np.ravel(node.given(1, "axes", [])))
    if not listed and given.get("noop_with_empty_axes"):
        return x
    node.expect(select_last_index=0)
    axes = sorted(int(axis) % rank for axis in listed or range(rank))
    if context.feeds_layers(node):
        x = context.features.held(name, x) or x
    groups = _grouped(x, axes)
    result = (
        context.features.reduce(name, node.operator, groups) if node.operator in _POOLS else None
    )
    if result is None and node.operator in _POOLS and context.feeds_windows(node):
        result = _across_channels(context, node, groups)
    if result is None:
        context.allow_float(node, x)
        result = _reduced(context, node.operator, groups)
    kept = result.labels.reshape([1 if n in axes else size for n, size in enumerate(x.shape)])
    return Traced(kept if given.get("keepdims", 1) else kept.squeeze(tuple(axes)))


def _across_channels(context: Context, node: Node, groups: Traced) -> Traced | None:
    """Each pixel's channels as one value, as in spatial attention."""
    features, name = context.features, layer_name(node)
    if (tensor := features.whole(groups)) is None:
        return None
    channels, rows, columns = features.shape(tensor)
    pixels = groups.elements.reshape(groups.shape) % (rows * columns)
    if groups.shape[1] != channels or np.ptp(pixels, axis=1).any():
        return None
    if node.operator != "ReduceMax":
        gain = np.array([1 / channels if node.operator == "ReduceMean" else 1], np.float32)
        ones = np.ones((1, channels, 1, 1), np.float32)
        tensor = features.conv(Conv(name, ones, Window((1, 1)), Affine(gain, 0 * gain)), tensor)
    while (count := features.shape(tensor).channels) > 1:
        labels, half = features.traced(tensor).labels, -(-count // 2)
        halves = (features.tensor(name, Traced(x)) for x in (labels[:, :half], labels[:, -half:]))
        tensor = features.draft.add(Maximum(name, Affine.adding(np.zeros(half, "f"))), *halves)
    return Traced(features.traced(tensor).labels.ravel()[pixels[:, 0]])


def softmax(context: Context, node: Node) -> Traced:
    """And LogSoftmax."""
    x, flattens, do = context.tail.traced(node.inputs[0]), node.opset < 13, context.tail.elementwise
    context.allow_float(node, x)
    axis = node.attributes.get("axis", 1 if flattens else -1) % len(x.shape)
    axes = list(range(axis, len(x.shape))) if flattens else [axis]
    groups = _grouped(x, axes)
    lowered = do("Sub", groups, _reduced(context, "ReduceMax", groups))
    powers = do("Exp", lowered)
    total = _reduced(context, "ReduceSum", powers)
    is_plain = node.operator == "Softmax"
    result = do("Div", powers, total) if is_plain else do("Sub", lowered, do("Log", total))
    order = _grouped(Traced.of(0, x.shape), axes).elements
    return Traced(result.labels.ravel()[np.argsort(order)].reshape(x.shape))


def layer_norm(context: Context, node: Node) -> Traced:
    x, given, do = context.tail.traced(node.inputs[0]), node.attributes, context.tail.elementwise
    context.allow_float(node, x)
    groups = _grouped(x, list(range(given.get("axis", -1) % len(x.shape), len(x.shape))))
    centred = do("Sub", groups, _reduced(context, "ReduceMean", groups))
    variance = _reduced(context, "ReduceMean", do("Mul", centred, centred))
    factor = do("Div", 1, do("Sqrt", do("Add", variance, given.get("epsilon", 1e-5))))
    standard = Traced(do("Mul", centred, factor).labels.reshape(x.shape))
    return do("Add", do("Mul", standard, weights_of(node, 1)), node.given(2, default=0))


def _reduced(context: Context, operator: str, groups: Traced) -> Traced:
    """Each row of `groups` as one float value."""
    builder, (rows, length) = context.tail, groups.shape
    do = builder.elementwise
    if operator == "ReduceMean":
        return do("Div", _reduced(context, "ReduceSum", groups), length)
    if operator == "ReduceL2":
        return do("Sqrt", _reduced(context, "ReduceSum", do("Mul", groups, groups)))
    if operator == "ReduceMin":
        return do("Neg", _reduced(context, "ReduceMax", do("Neg", groups)))
    if operator == "ArgMin":
        return _reduced(context, "ArgMax", do("Neg", groups))
    return builder.add(tail.Reduce(operator, builder.vector(groups), rows), (rows, 1))


def _grouped(x: Traced, axes: list[int]) -> Traced:
    """With one row for each set of elements that differ only along `axes`."""
    last = np.moveaxis(x.labels, axes, range(-len(axes), 0))
    return Traced(last.reshape(-1, math.prod(x.shape[axis] for axis in axes)))
