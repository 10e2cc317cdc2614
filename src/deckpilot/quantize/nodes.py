"""Reading single nodes of a float ONNX graph: their order, attributes and plain evaluation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, ValueInfoProto, helper
from onnx.reference import ReferenceEvaluator

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import Padding, Shape, Window

MAX_TENSOR_VALUES = 2**24
FULLY_CONNECTED = ("Gemm", "MatMul")
PASS_THROUGH = ("Identity", "Dropout")
RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def needed_nodes(graph: GraphProto) -> list[NodeProto]:
    """The nodes that some output depends on, in the graph's order."""
    wanted = {output.name for output in graph.output}
    needed = []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(filter(None, node.input))
            needed.append(node)
    return needed[::-1]


def is_hidden_layer(node: NodeProto, nodes: Sequence[NodeProto]) -> bool:
    """Whether a fully connected layer feeds a ReLU, and that only further such layers."""
    first = _readers(node, nodes, (*PASS_THROUGH, "BatchNormalization"))
    if [reader.op_type for reader in first] != ["Relu"]:
        return False
    second = _readers(first[0], nodes, (*PASS_THROUGH, *RESHAPING, "Concat"))
    return bool(second) and all(reader.op_type in FULLY_CONNECTED for reader in second)


def is_last_conv(node: NodeProto, nodes: Sequence[NodeProto]) -> bool:
    """Whether no integer layer follows a convolution, so that its raw sums go to the tail."""
    later = [other.op_type for other in nodes[nodes.index(node) + 1 :]]
    readers = _readers(node, nodes, (*PASS_THROUGH, *RESHAPING))
    integer = ("Relu", "BatchNormalization", *FULLY_CONNECTED)
    return not {"Conv", "MaxPool", *FULLY_CONNECTED} & set(later) and not any(
        reader.op_type in integer for reader in readers
    )


def _readers(
    writer: NodeProto, nodes: Sequence[NodeProto], through: tuple[str, ...]
) -> list[NodeProto]:
    names, found = {writer.output[0]}, []
    for reader in nodes:
        if reader.op_type != "Shape" and names.intersection(reader.input):
            if reader.op_type in through:
                names.add(reader.output[0])
            else:
                found.append(reader)
    return found


def attributes(node: NodeProto) -> dict[str, Any]:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}


def layer_name(node: NodeProto) -> str:
    """The PyTorch module's name where the weights keep it, else the node's."""
    if len(node.input) > 1 and node.input[1].endswith(".weight"):
        return str(node.input[1]).removesuffix(".weight")
    name = node.name.removesuffix(f"/{node.op_type}").strip("/").replace("/", ".")
    return name or node.op_type


def window_of(node: NodeProto, size: Sequence[int], shape: Shape) -> Window:
    """The window of a Conv or MaxPool node on an input of `shape`."""
    given = attributes(node)
    if len(size) != 2 or set(given.get("dilations", [1])) != {1}:
        raise DeckpilotError("only 2-D windows without dilation are supported; use one of those")
    rows, columns = given.get("strides", (1, 1))
    pads = given.get("pads", (0, 0, 0, 0))
    mode = given.get("auto_pad", b"NOTSET")
    if mode in (b"SAME_UPPER", b"SAME_LOWER"):
        totals = [
            max((math.ceil(side / stride) - 1) * stride + span - side, 0)
            for side, stride, span in zip(shape[1:], (rows, columns), size, strict=True)
        ]
        small, large = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
        pads = small + large if mode == b"SAME_UPPER" else large + small
    if given.get("ceil_mode"):
        raise DeckpilotError("ceil_mode is not supported; pool with ceil_mode=False")
    return Window((int(size[0]), int(size[1])), (rows, columns), Padding(*pads))


def evaluate(node: NodeProto, opset: int, inputs: Sequence[Any]) -> list[NDArray[Any]]:
    """The node's outputs, by onnx's own implementation of the operator."""
    feed = dict(zip(filter(None, node.input), inputs, strict=True))
    given = [ValueInfoProto(name=name) for name in feed]
    wanted = [ValueInfoProto(name=name) for name in node.output]
    # Given a bare node, the evaluator would ignore the opset.
    graph = helper.make_graph([node], "node", given, wanted)
    evaluator = ReferenceEvaluator(graph, opsets={"": opset})
    outputs = [np.asarray(output) for output in evaluator.run(None, feed)]
    check_size(sum(output.size for output in outputs))
    return outputs


def check_size(values: int) -> None:
    if values > MAX_TENSOR_VALUES:
        raise DeckpilotError(
            f"it works on more than {MAX_TENSOR_VALUES:,} values, far more than GAP8 holds; "
            "use a smaller network"
        )
