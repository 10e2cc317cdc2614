"""Quantising a trained float model, and measuring what that cost."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx import read_graph
from deckpilot.frontends.quantised import refuse_foreign_integers
from deckpilot.frontends.scaling import RAW_PIXELS, InputScaling, ScalingWarning
from deckpilot.geometry import CENTRE_CROP_ROW
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import is_integer_model
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.signature import CROP_ROW, Quantity, Signature
from deckpilot.quantize.calibration import Calibration, calibrate
from deckpilot.quantize.memory import check_memory

STATE_RANGE = 0.3  # as a pitch in radians, the 17 degrees that the models are trained for
# Signs of a missing input scale. Trained layers give values near 1, and ReLU6 seldom clips them.
_SUSPECT_SATURATION, _SUSPECT_PEAK = 0.5, 100


@dataclass(frozen=True)
class OutputError:
    """The absolute difference between the integer and the float model, in the output's unit."""

    output: Quantity
    mean: float
    max: float
    spread: float  # the standard deviation of the float model's output on the same images


def quantize(
    model: ModelProto, images: NDArray[np.uint8], scaling: InputScaling = RAW_PIXELS
) -> Network:
    """The int8 form of a float model, calibrated on `images` (N, C, H, W) of raw pixels.

    The result takes raw pixels too. A `ScalingWarning` says if `scaling` looks wrong.
    """
    network = read_float_graph(scaling.on_pixels(model))
    check_images(images, network.signature)
    return quantize_calibrated(calibrate(network, images))


def read_float_graph(model: ModelProto) -> Network:
    if is_integer_model(model):
        raise DeckpilotError("the model is already quantised; give its float form")
    refuse_foreign_integers(model)
    network = read_graph(model)
    check_memory(network)
    return network


def quantize_calibrated(calibration: Calibration) -> Network:
    if calibration.network.signature.takes_pictures and (symptom := _scaling_symptom(calibration)):
        warnings.warn(
            f"{symptom}, so the model may expect smaller inputs; if it was trained on pixels "
            "from 0 to 1, give --input-scale 1/255, and any --mean and --std",
            ScalingWarning,
            stacklevel=2,
        )
    return calibration.rounded()


def _scaling_symptom(calibration: Calibration) -> str:
    for seen in calibration.layers:
        if seen.saturated > _SUSPECT_SATURATION:
            return (
                f"{seen.saturated:.0%} of the active outputs of layer {seen.layer.name!r} saturate"
            )
    peaks = [np.median(seen.peak) for seen in calibration.hidden]
    if peaks and min(peaks[:2]) > _SUSPECT_PEAK:
        return f"the first layers give values of around {peaks[0]:,.0f}"
    return ""


def measure_error(
    model: ModelProto,
    network: Network,
    images: NDArray[Any],
    scaling: InputScaling = RAW_PIXELS,
) -> tuple[OutputError, ...]:
    """Each output's error on `images`, with the states swept over `STATE_RANGE` on either side."""
    signature = network.signature
    check_images(images, signature)
    states = swept_states(signature, len(images))
    exact = Session(scaling.on_pixels(model)).run(images, states)
    errors = np.abs(
        exact - Session(network_to_onnx(network), is_quick=True).run(as_bytes(images), states)
    )
    return tuple(
        OutputError(output, float(error.mean()), float(error.max()), float(values.std()))
        for output, error, values in zip(signature.outputs, errors.T, exact.T, strict=True)
    )


def swept_states(signature: Signature, count: int) -> NDArray[np.float32]:
    sweep = np.linspace(-STATE_RANGE, STATE_RANGE, count, dtype=np.float32)
    states = np.repeat(sweep[:, None], len(signature.states), axis=1)
    states[:, [state == CROP_ROW for state in signature.states]] = CENTRE_CROP_ROW
    return states


def as_bytes(images: NDArray[Any]) -> NDArray[np.uint8]:
    return images if images.dtype == np.uint8 else np.rint(images).clip(0, 255).astype(np.uint8)


def check_images(images: NDArray[Any], signature: Signature) -> None:
    suits = images.dtype == np.uint8 or (signature.own_input and images.dtype == np.float32)
    if not suits or images.shape[1:] != signature.image_shape or not len(images):
        raise DeckpilotError(
            f"the images are {images.dtype} of shape {images.shape}; "
            f"give at least one uint8 image of shape {signature.image_shape}"
        )
