"""An integer model with the same results from float operators, which onnxruntime runs faster.

Floats hold whole numbers exactly, up to 2^24 in float32 and 2^53 in float64. What could pass those
stays as it is.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from deckpilot.graph.onnx.parts import Writer
from deckpilot.graph.requant import FLOAT32_INTEGERS
from deckpilot.graph.tensor import ACTIVATION_MAX

# What `Requant.write` makes of one term, for unsigned and for signed outputs.
_REQUANTS = [["Cast", "Mul", "Add", *lift, "Div", "Cast", "Clip"] for lift in ([], ["Sub"])]
_LARGEST_OFFSET = 2**51


def in_floats(model: ModelProto) -> ModelProto:
    rewriter, changed = _Rewriter(model), ModelProto()
    changed.CopyFrom(model)
    del changed.graph.node[:], changed.graph.initializer[:]
    changed.graph.node.extend(rewriter.graph.nodes)
    read = {name for node in changed.graph.node for name in node.input}
    constants = *model.graph.initializer, *rewriter.graph.constants
    changed.graph.initializer.extend(tensor for tensor in constants if tensor.name in read)
    return changed


class _Rewriter:
    def __init__(self, model: ModelProto) -> None:
        self.graph = Writer("", [], [])
        self._stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in model.graph.node:
            for name in node.input:
                self._readers[name].append(node)
        replaced: set[str] = set()
        for node in model.graph.node:
            if node.op_type == "ConvInteger" and (sums := self._convolved(node)):
                chain = self._requantised(node.output[0], sums)
                replaced.update(step.output[0] for step in chain)
                if not chain:
                    self.graph.cast(sums, np.int32, node.output[0])
            elif node.output[0] not in replaced:
                self.graph.nodes.append(node)

    def _constant(self, name: str) -> NDArray[np.float64]:
        return numpy_helper.to_array(self._stored[name]).astype(np.float64)

    def _convolved(self, node: NodeProto) -> str | None:
        x, *given = node.input
        if len(given) > 2 or not all(name in self._stored for name in given):
            return None
        weights, *zero = map(self._constant, given)
        largest = ACTIVATION_MAX * np.abs(weights).reshape(len(weights), -1).sum(axis=1).max()
        if largest >= FLOAT32_INTEGERS:
            return None
        graph = self.graph.under(f"{node.output[0]}/floats")
        x = graph.cast(x, np.float32, "input")
        for value in zero:
            x = graph.node("Sub", [x, graph.constant("zero", value, np.float32)], "centred")
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        return graph.node("Conv", [x, graph.constant("weights", weights, np.float32)], **attributes)

    def _requantised(self, name: str, sums: str) -> list[NodeProto]:
        """The nodes that it stands in for, if the sums go to a requantisation and nowhere else."""
        chain: list[NodeProto] = []
        while len(self._readers[name]) == 1 and len(chain) < len(_REQUANTS[1]):
            chain += self._readers[name]
            name = chain[-1].output[0]
            if chain[-1].op_type == "Clip":
                break
        operands = [operand for step in chain for operand in step.input[1:]]
        if (
            [step.op_type for step in chain] not in _REQUANTS
            or not all(operand in self._stored for operand in operands)
            or chain[0].attribute[0].i != TensorProto.INT64
        ):
            return []
        k, b, *floor, divisor, low, high = map(self._constant, operands)
        b = b - sum(floor)
        is_shift = (np.frexp(divisor)[0] == 0.5).all() and low == 0
        if not is_shift or np.abs(k).max() > FLOAT32_INTEGERS or np.abs(b).max() > _LARGEST_OFFSET:
            return []
        graph = self.graph.under(f"{name}/floats")
        x = graph.cast(sums, np.float64, "sums")
        x = graph.node("Mul", [x, graph.constant("k", k / divisor, np.float64)], "scaled")
        x = graph.node("Add", [x, graph.constant("b", b / divisor, np.float64)], "total")
        limits = graph.constant("min", low, np.float64), graph.constant("max", high, np.float64)
        x = graph.cast(graph.node("Clip", [x, *limits], "clipped"), np.int32, "whole")
        self.graph.cast(x, np.float32, name)
        return chain
