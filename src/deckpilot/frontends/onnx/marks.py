"""The marks of a quantised file: QuantizeLinear and DequantizeLinear.

Between the two, a traced value keeps its real meaning, and its layer is told the grid to end on.
"""

from dataclasses import replace

import numpy as np
from onnx import TensorProto

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.context import Context, layer_name
from deckpilot.frontends.onnx.draft import copying
from deckpilot.frontends.onnx.features import Features, Mark
from deckpilot.frontends.onnx.tracing import Traced, Value
from deckpilot.frontends.walker import Node
from deckpilot.graph.ops.operator import Moving
from deckpilot.graph.tensor import SIGNED, UNSIGNED, Grid


def quantise(context: Context, node: Node) -> Traced:
    """What is float in the tail stays unrounded."""
    if not isinstance(node.inputs[0], Traced):
        raise DeckpilotError("its scale is computed; make it a constant")
    x, features, mark = node.inputs[0], context.features, _mark(node)
    labels = x.labels.flatten()
    for tensor in x.tensors:
        if _mark_of(features, tensor) != mark:
            own, marked = x.sources == ~tensor, _marked(features, layer_name(node), tensor, mark)
            labels[own] = Traced(labels[own]).moved_to(marked).labels
    return Traced(labels.reshape(x.shape))


def dequantise(context: Context, node: Node) -> Value:
    x: Value = node.inputs[0]
    if isinstance(x, Traced):
        return x
    shape = [
        -1 if n == node.attributes.get("axis", 1) % max(x.ndim, 1) else 1 for n in range(x.ndim)
    ]
    scale, zero = (
        part.reshape(shape) if part.size > 1 else part.reshape(())
        for part in (node.given(1), node.given(2, default=np.zeros(1)))
    )
    node.expect(block_size=0)
    return np.asarray((x.astype(np.float64) - zero) * scale, np.float32)


def _mark(node: Node) -> Mark:
    scale, unstated = np.ravel(node.given(1)), node.attributes.get("output_dtype", 0)
    usual = np.zeros(1, np.int8 if unstated == TensorProto.INT8 else np.uint8)
    zero = np.ravel(node.given(2, default=usual))
    if zero.dtype not in (np.int8, np.uint8):
        raise DeckpilotError(f"it stores {zero.dtype} values; quantise activations to 8 bits")
    if np.ptp(scale) or (zero != zero[0]).any() or not 0 < scale[0] < 1e9:
        raise DeckpilotError("an activation needs one positive scale; quantise it for each tensor")
    return Mark(float(scale[0]), int(zero[0]), SIGNED if zero.dtype == np.int8 else UNSIGNED)


def _mark_of(features: Features, tensor: int) -> Mark | None:
    """Moving a tensor's values keeps their mark."""
    links = features.draft.links
    if tensor not in features.marks and isinstance(links[tensor].layer, Moving):
        marks = {_mark_of(features, links.index(source)) for source in links[tensor].sources}
        if len(marks) == 1 and (mark := marks.pop()):
            features.marks[tensor] = mark
    return features.marks.get(tensor)


def _marked(features: Features, name: str, tensor: int, mark: Mark) -> int:
    """Of the two 8-bit types it prefers one whose zero is 0: padding then costs nothing."""
    layer = copying(name, features.shape(tensor).channels)
    above_lowest = mark.zero - mark.bounds.low
    bounds = SIGNED if above_lowest == -SIGNED.low else UNSIGNED
    grid = Grid.of(mark.scale, above_lowest + bounds.low, len(layer.requant.b))
    ending = replace(layer.requant, bounds=bounds, grid=grid)
    marked = features.draft.add(replace(layer, requant=ending), tensor)
    features.marks[marked] = mark
    return marked
