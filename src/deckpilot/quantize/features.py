"""Inputs that are not pictures, such as spectrograms: choosing the bytes that stand for them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from deckpilot.frontends.scaling import InputScaling
from deckpilot.graph.onnx.file import describe, signature_of
from deckpilot.graph.signature import Signature
from deckpilot.graph.tensor import ACTIVATION_MAX, Floats

_HEADROOM, _LEAST_SHARE = 0.1, 0.1  # of a channel's span, and of the usual channel's


def are_features(inputs: NDArray[np.generic], signature: Signature) -> bool:
    """Whether these are a model's own values. Raw pixels might still be meant to be scaled."""
    if inputs.dtype.kind != "f":
        return False
    values = inputs.astype(np.float32, copy=False)
    are_bytes = np.array_equal(values, np.rint(values).clip(0, ACTIVATION_MAX))
    return not (are_bytes and signature.could_be_picture)


def on_bytes(model: ModelProto, inputs: Floats) -> tuple[ModelProto, Floats]:
    """The float model with a scaling from bytes in front, and the inputs as unrounded bytes."""
    signature = signature_of(model)
    low, high = inputs.min(axis=(0, 2, 3)), inputs.max(axis=(0, 2, 3))
    span = np.maximum(high - low, _LEAST_SHARE * (np.median(high - low) or 1))
    margin = (span * (1 + 2 * _HEADROOM) - (high - low)) / 2
    low, high = np.where(low >= 0, np.maximum(low - margin, 0), low - margin), high + margin
    if signature.image_shape[1:] != (1, 1):  # padding is zeros
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    scale = (high - low).astype(np.float64) / ACTIVATION_MAX
    zero = np.round(-low / scale)
    scaled = InputScaling(scale.tolist(), (scale * zero).tolist()).in_front_of(model)
    assert signature.own_input
    gain, offset = tuple((1 / scale).tolist()), tuple(zero.tolist())
    own = replace(signature.own_input, gain=gain, offset=offset, takes_pictures=False)
    describe(scaled, replace(signature, own_input=own))
    return scaled, (inputs / scale[:, None, None] + zero[:, None, None]).astype(np.float32)
