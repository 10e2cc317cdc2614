"""The marks of a quantised file: QuantizeLinear and DequantizeLinear.

Between the two, a traced value keeps its real meaning, and its layer is told the grid to end on.
"""

from dataclasses import replace

import numpy as np
from onnx import TensorProto

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx import float_steps
from deckpilot.frontends.onnx.context import Context, layer_name
from deckpilot.frontends.onnx.draft import scaling
from deckpilot.frontends.onnx.features import Features, Mark
from deckpilot.frontends.onnx.tracing import Traced, Value
from deckpilot.frontends.walker import Node
from deckpilot.graph.ops.operator import Moving
from deckpilot.graph.tensor import SIGNED, UNSIGNED, Grid

_BOUNDED = ("Softmax", "Sigmoid", "Tanh")


def quantise(context: Context, node: Node) -> Traced:
    """What is float in the tail stays unrounded, but is clipped: the range may stand for a ReLU."""
    if not isinstance(node.inputs[0], Traced):
        raise DeckpilotError("its scale is computed; make it a constant")
    x, features, mark = node.inputs[0], context.features, _mark(node)
    changed = [tensor for tensor in x.tensors if mark_of(features, tensor) != mark]
    x = _replaced(x, {n: _marked(features, layer_name(node), n, mark) for n in changed})
    loose = [n for n in np.unique(x.sources[x.sources >= 0]) if (n, mark) not in context.clipped]
    labels, own = x.labels.flatten(), np.isin(x.sources, loose)
    if loose and not any(source.op_type in _BOUNDED for source in node.source.predecessors()):
        ends = (np.array(mark.bounds) - mark.zero) * mark.scale
        labels[own] = float_steps.clip(context.tail.elementwise, Traced(labels[own]), *ends).labels
    context.clipped.update((n, mark) for n in np.unique(Traced(labels[own]).sources))
    return Traced(labels.reshape(x.shape))


def dequantise(context: Context, node: Node) -> Value:
    x: Value = node.inputs[0]
    if isinstance(x, Traced):
        return _reinterpreted(context.features, node, x)
    shape = [
        -1 if n == node.attributes.get("axis", 1) % max(x.ndim, 1) else 1 for n in range(x.ndim)
    ]
    scale, zero = (
        part.reshape(shape) if part.size > 1 else part.reshape(())
        for part in (node.given(1), node.given(2, default=np.zeros(1)))
    )
    node.expect(block_size=0)
    return np.asarray((x.astype(np.float64) - zero) * scale, np.float32)


def _reinterpreted(features: Features, node: Node, x: Traced) -> Traced:
    """Integers may be read with another scale than they were written with."""
    read, copies = _mark(node), {}
    for tensor in x.tensors:
        written = mark_of(features, tensor)
        if written and written[:2] != read[:2]:
            meaning = read.scale / written.scale, (written.zero - read.zero) * read.scale
            mark = read._replace(bounds=written.bounds)
            copies[tensor] = _marked(features, layer_name(node), tensor, mark, *meaning)
    return _replaced(x, copies)


def _replaced(x: Traced, tensors: dict[int, int]) -> Traced:
    labels = x.labels.flatten()
    for old, new in tensors.items():
        own = x.sources == ~old
        labels[own] = Traced(labels[own]).moved_to(new).labels
    return Traced(labels.reshape(x.shape))


def _mark(node: Node) -> Mark:
    scale, unstated = np.ravel(node.given(1)), node.attributes.get("output_dtype", 0)
    usual = np.zeros(1, np.int8 if unstated == TensorProto.INT8 else np.uint8)
    zero = np.ravel(node.given(2, default=usual))
    if zero.dtype not in (np.int8, np.uint8):
        raise DeckpilotError(f"it stores {zero.dtype} values; quantise activations to 8 bits")
    if np.ptp(scale) or (zero != zero[0]).any() or not 0 < scale[0] < 1e9:
        raise DeckpilotError("an activation needs one positive scale; quantise it for each tensor")
    return Mark(float(scale[0]), int(zero[0]), SIGNED if zero.dtype == np.int8 else UNSIGNED)


def mark_of(features: Features, tensor: int) -> Mark | None:
    """Moving a tensor's values keeps their mark."""
    links = features.draft.links
    if tensor not in features.marks and isinstance(links[tensor].layer, Moving):
        marks = {mark_of(features, links.index(source)) for source in links[tensor].sources}
        if len(marks) == 1 and (mark := marks.pop()):
            features.marks[tensor] = mark
    return features.marks.get(tensor)


def _marked(
    features: Features, name: str, tensor: int, mark: Mark, gain: float = 1, offset: float = 0
) -> int:
    """Of the two 8-bit types it prefers one whose zero is 0: padding then costs nothing."""
    channels = features.shape(tensor).channels
    layer = scaling(name, np.full(channels, gain, "f"), np.full(channels, offset, "f"))
    above_lowest = mark.zero - mark.bounds.low
    bounds = SIGNED if above_lowest == -SIGNED.low else UNSIGNED
    grid = Grid.of(mark.scale, above_lowest + bounds.low, channels)
    ending = replace(layer.requant, bounds=bounds, grid=grid)
    marked = features.draft.add(replace(layer, requant=ending), tensor)
    features.marks[marked] = mark
    return marked
