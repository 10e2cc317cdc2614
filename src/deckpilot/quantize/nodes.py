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
MOVING = (
    *("Flatten", "Reshape", "Squeeze", "Unsqueeze"),
    *("Transpose", "Slice", "Split", "Gather", "Concat"),
)
SLIDING = ("Conv", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
CLIPPING = ("Relu", "Clip", "Min", "Max")
REDUCING = ("ReduceSum", "ReduceMean", "ReduceMax")
# What exporters also use to work out shapes, paddings and missing biases.
ON_CONSTANTS = (
    *("Constant", "ConstantOfShape", "Expand", "Cast", "CastLike"),
    *("Pow", "Reciprocal", "Floor", "Ceil", "Mod", "Equal", "Where"),
)
_NO_LIMIT = 1e30


def needed_nodes(graph: GraphProto) -> list[NodeProto]:
    """The nodes that some output depends on, in the graph's order."""
    wanted = {output.name for output in graph.output}
    needed = []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(filter(None, node.input))
            needed.append(node)
    return needed[::-1]


def leading_to(operators: tuple[str, ...], nodes: Sequence[NodeProto]) -> set[str]:
    """The tensors whose values reach one of `operators`."""
    names: set[str] = set()
    for node in reversed(nodes):
        if node.op_type in operators or (
            node.op_type != "Shape" and names.intersection(node.output)
        ):
            names.update(filter(None, node.input))
    return names


def only_linear_layers_read(
    writer: NodeProto, nodes: Sequence[NodeProto], graph: GraphProto
) -> bool:
    names = {writer.output[0]}
    for reader in nodes:
        if reader.op_type != "Shape" and names.intersection(reader.input):
            if reader.op_type in PASS_THROUGH + MOVING:
                names.update(reader.output)
            elif reader.op_type not in FULLY_CONNECTED:
                return False
    return names.isdisjoint(output.name for output in graph.output)


def attributes(node: NodeProto) -> dict[str, Any]:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}


def layer_name(node: NodeProto) -> str:
    """The PyTorch module's name where the weights keep it, else the node's."""
    if len(node.input) > 1 and node.input[1].endswith(".weight"):
        return str(node.input[1]).removesuffix(".weight")
    name = node.name.removesuffix(f"/{node.op_type}").strip("/").replace("/", ".")
    return name or node.output[0]


def window_of(node: NodeProto, size: Sequence[int], shape: Shape) -> Window:
    """The window of a convolution or a pooling on an input of `shape`."""
    given = attributes(node)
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
    if len(pads) != 4 or min(pads) < 0:
        raise DeckpilotError("its padding is negative or not 2-D; export the model again")
    return Window((int(size[0]), int(size[1])), (rows, columns), Padding(*pads))


def with_ceiling(window: Window, shape: Shape) -> Window:
    """`ceil_mode` as more padding: a last window may overhang, if it starts within the input."""
    before, after = window.padding[:2], list(window.padding[2:])
    for axis, side in enumerate(shape[1:]):
        span, stride, end = window.size[axis], window.stride[axis], before[axis] + side
        start = math.ceil((end + after[axis] - span) / stride) * stride
        if start < end:
            after[axis] = max(after[axis], start + span - end)
    return Window(window.size, window.stride, Padding(*before, *after))


def padding_of(node: NodeProto, parameters: Sequence[NDArray[Any]]) -> Padding:
    """Of a Pad node, whose parameters were attributes before opset 11."""
    given = attributes(node) | _named_inputs(node, ("pads", "value", "axes"), parameters)
    pads = np.zeros((2, 4), int)
    pads[:, np.array(given.get("axes", range(4)), int)] = np.reshape(given["pads"], (2, -1))
    zeros = given.get("mode", b"constant") == b"constant" and not np.any(given.get("value", 0))
    if not zeros or pads[:, :2].any() or pads.min() < 0:
        raise DeckpilotError("only zeros can be added, as rows and columns; pad with those")
    return Padding(*map(int, pads[:, 2:].flat))


def limits_of(node: NodeProto, parameters: Sequence[float]) -> tuple[float, float]:
    """Of any operator in `CLIPPING`."""
    match node.op_type:
        case "Clip":
            given = attributes(node) | _named_inputs(node, ("min", "max"), parameters)
        case "Min":
            given = {"max": min(parameters)}
        case _:
            given = {"min": max(parameters, default=0)}
    low, high = given.get("min", -math.inf), given.get("max", math.inf)
    if not low < high:
        raise DeckpilotError("its limits leave no range; give a minimum below the maximum")
    return low if low > -_NO_LIMIT else -math.inf, high if high < _NO_LIMIT else math.inf


def _named_inputs(node: NodeProto, keys: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    """`values` are the inputs after the first, without those that the node leaves out."""
    present = [key for key, name in zip(keys, node.input[1:], strict=False) if name]
    return dict(zip(present, values, strict=True))


def evaluate(node: NodeProto, opset: int, inputs: Sequence[Any]) -> list[NDArray[Any]]:
    """The node's outputs, by onnx's own implementation of the operator."""
    if node.op_type in ("ConstantOfShape", "Expand"):
        check_size(math.prod(map(int, inputs[-1])) * np.size(inputs[0]))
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
