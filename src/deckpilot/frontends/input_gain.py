"""What a float graph shows of the scale of its input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from deckpilot.frontends.onnx.context import FULLY_CONNECTED, PASS_THROUGH
from deckpilot.graph.onnx.file import split_inputs

# Networks work on values of about 1. This gain or less brings raw pixels down to those.
SHRINKING = 1 / 30
_MEAN_PIXELS = (16, 240)
_KEEPING = (*PASS_THROUGH, "Cast", "Transpose", "Reshape", "Flatten", "Pad", "Squeeze")
_WEIGHING = ("Conv", *FULLY_CONNECTED)


@dataclass(frozen=True)
class InputGain:
    prepares_pixels: bool  # before any weights, it shrinks its input or subtracts a mean pixel
    suits_pixels: bool  # so it does, or its first weights are so small that they do that


def input_gain(model: ModelProto) -> InputGain:
    """Follows the image for as long as the graph is one chain of linear steps."""
    try:
        with np.errstate(all="ignore"):
            return _follow(model)
    except (ValueError, TypeError, LookupError):  # whoever runs the graph says what is wrong
        return InputGain(False, False)


def constants_of(model: ModelProto) -> dict[str, TensorProto]:
    constants = {tensor.name: tensor for tensor in model.graph.initializer} | {
        node.output[0]: node.attribute[0].t
        for node in model.graph.node
        if node.op_type == "Constant" and node.attribute[0].name == "value"
    }
    for node in model.graph.node:  # PyTorch's way of sharing equal constants
        if node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return constants


def _follow(model: ModelProto) -> InputGain:
    constants = constants_of(model)
    x, gain = split_inputs(model)[0].name, np.ones(1)
    is_weighed = is_centred = prepares = False
    while True:
        readers = [n for n in model.graph.node if x in n.input and n.op_type != "Shape"]
        if len(readers) != 1:
            break
        [node] = readers
        if node.op_type not in _KEEPING:
            if not all(name in constants for name in node.input if name and name != x):
                break
            given = [numpy_helper.to_array(constants[n]) for n in node.input if n in constants]
            if (after := _gain_after(node, x, gain, given)) is None:
                break
            if node.op_type in ("Add", "Sub") and not is_weighed:
                zero = np.abs(given[0]).ravel() / gain
                is_centred |= bool(((zero > _MEAN_PIXELS[0]) & (zero < _MEAN_PIXELS[1])).all())
            gain, is_weighed = after, is_weighed or node.op_type in _WEIGHING
        if not is_weighed:
            prepares = is_centred or bool(gain.max() <= SHRINKING)
        x = node.output[0]
    return InputGain(prepares, prepares or bool(0 < gain.max() <= SHRINKING))


def _gain_after(
    node: NodeProto, x: str, gain: NDArray[Any], given: list[NDArray[Any]]
) -> NDArray[Any] | None:
    """The most that each channel can change for a change of 1 in the input."""
    attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    match node.op_type:
        case "Add" | "Sub":
            return gain
        case "Mul":
            return np.asarray(gain * np.abs(given[0]).ravel())
        case "Div" if node.input[0] == x:
            return np.asarray(gain / np.abs(given[0]).ravel())
        case "BatchNormalization":
            deviation = np.sqrt(given[3] + attributes.get("epsilon", 1e-5))
            return np.asarray(gain * np.abs(given[0]) / deviation)
        case "Conv" | "Gemm" | "MatMul" if node.input[0] == x:
            by_output = node.op_type == "Conv" or attributes.get("transB")
            weights = np.abs(given[0] if by_output else given[0].T)
            return np.asarray(gain.max() * weights.reshape(len(weights), -1).sum(axis=1))
    return None
