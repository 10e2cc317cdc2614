"""A model that another tool quantised, in our integer form with its own weights and scales."""

from dataclasses import replace

import numpy as np
from onnx import ModelProto, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.input_gain import constants_of, input_gain
from deckpilot.frontends.inputs import first_mark
from deckpilot.frontends.onnx import read_graph
from deckpilot.frontends.onnx.marked import as_integers
from deckpilot.frontends.scaling import UNSTATED, InputScaling
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import signature_of
from deckpilot.graph.tensor import ACTIVATION_MAX, Doubles

# What pictures are usually scaled to, as the real values of black and white.
_USUAL_RANGES = ((0, 255), (0, 1), (-1, 1), (-128, 127))
_SAME, _NEAR, _LEAST_USED = 0.006, 0.03, 0.5  # as shares of such a range
_UNREADABLE = ("DynamicQuantizeLinear", "ConvInteger", "MatMulInteger", "MatMulNBits")


def is_quantised(model: ModelProto) -> bool:
    """Whether it stores activations as integers. With integer weights alone it is a float model."""
    operators = {node.op_type for node in model.graph.node}
    if operators.intersection(_UNREADABLE):
        raise DeckpilotError(
            "another tool quantised it dynamically, so it has no fixed scales; "
            "quantise it statically, or give the float file to `deckpilot quantize`"
        )
    weights = {tensor.name for tensor in model.graph.initializer}
    return any(
        n.op_type == "QuantizeLinear" and n.input[0] not in weights for n in model.graph.node
    )


def refuse_foreign_integers(model: ModelProto, scaling: InputScaling = UNSTATED) -> None:
    """For a model that is not in our integer form: if it is quantised, say what prevented that."""
    if is_quantised(model):
        if signature_of(model).own_input:
            network_from_quantised(model, scaling)
        raise DeckpilotError("another tool quantised it; give its scaling as it is loaded")


def network_from_quantised(model: ModelProto, scaling: InputScaling) -> Network:
    """`model` has the usual input. Its bytes become pixels where a scaling is given or evident.

    Otherwise they are the file's own integers, and the model takes tensors but no pictures.
    """
    signature = signature_of(model)
    own, is_picture = signature.own_input, signature.could_be_picture
    assert own
    mark = first_mark(model, own.name)
    takes_bytes = mark is None and (own.dtype == "uint8" or input_gain(model).suits_pixels)
    if scaling.scale is not None or takes_bytes:
        to_real, is_picture = replace(scaling, scale=scaling.scale or 1), True
    elif mark and not scaling.is_stated:
        scale, above_lowest = mark[0], int(mark[1]) - int(np.iinfo(mark[1].dtype).min)
        to_real = InputScaling(scale, scale * above_lowest)
        is_picture &= not (above_lowest and _is_symmetric(model))
        if is_picture:
            to_real, is_picture = _for_pixels(to_real, scale * (np.array([0, 255]) - above_lowest))
    else:
        to_real = scaling  # which asks for the scale
    gain, offset = to_real.gain_and_offset(signature.image_shape[0])
    network = as_integers(read_graph(to_real.in_front_of(model)))
    # The file's own tensor is real values, or integers that stand for them.
    step, zero = (mark[0], int(mark[1])) if mark and own.dtype != "float32" else (1.0, 0)
    to_bytes = (
        tuple((part / gain).tolist()) for part in (np.full_like(gain, step), offset - step * zero)
    )
    own = replace(own, gain=next(to_bytes), offset=next(to_bytes), takes_pictures=is_picture)
    return replace(network, signature=replace(signature, own_input=own))


def _is_symmetric(model: ModelProto) -> bool:
    """Whether all activations have one zero point. A range of -1 to 1 may then hold 0 to 1."""
    constants = constants_of(model)
    zeros = [
        constants.get(node.input[2]) if len(node.input) > 2 else None
        for node in model.graph.node
        if node.op_type == "QuantizeLinear" and node.input[0] not in constants
    ]
    return len({numpy_helper.to_array(z).tobytes()[:1] for z in zeros if z is not None}) <= 1


def _for_pixels(own: InputScaling, ends: Doubles) -> tuple[InputScaling, bool]:
    """From bytes to real values, and whether those bytes are pixels.

    The range of the input shows how pictures were scaled, as far as they reached black and white.
    """
    for black, white in _USUAL_RANGES:
        low, high = (ends - black) / (white - black)
        error = max(abs(low), abs(high - 1))
        if error < _SAME:
            return own, True
        if error < _NEAR or (black == 0 and abs(low) < _NEAR and _LEAST_USED < high < 1):
            return InputScaling((white - black) / ACTIVATION_MAX, -black), True
    return own, False
