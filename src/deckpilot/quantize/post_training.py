"""Quantising a trained float model, and measuring what that cost."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from deckpilot.errors import DeckpilotError
from deckpilot.geometry import CENTRE_CROP_ROW
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx_write import network_to_onnx
from deckpilot.graph.session import Session
from deckpilot.graph.signature import CROP_ROW, Quantity, Signature
from deckpilot.quantize.calibration import Calibration, LayerStatistics, calibrate
from deckpilot.quantize.float_graph import read_float_graph
from deckpilot.quantize.float_network import FloatNetwork
from deckpilot.quantize.rounding import round_network
from deckpilot.quantize.scaling import RAW_PIXELS, InputScaling, ScalingWarning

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
    return quantize_calibrated(network, calibrate(network, images))


def quantize_calibrated(network: FloatNetwork, calibration: Calibration) -> Network:
    statistics = calibration.layers
    if symptom := _scaling_symptom(network, statistics):
        warnings.warn(
            f"{symptom}, so the model may expect smaller inputs; if it was trained on pixels "
            "from 0 to 1, give --input-scale 1/255, and any --mean and --std",
            ScalingWarning,
            stacklevel=2,
        )
    return round_network(network, statistics)


def _scaling_symptom(network: FloatNetwork, statistics: Mapping[int, LayerStatistics]) -> str:
    for index, seen in statistics.items():
        if seen.saturated > _SUSPECT_SATURATION:
            name = network.layers[index].name
            return f"{seen.saturated:.0%} of the active outputs of layer {name!r} saturate"
    peaks = [
        np.median(seen.output_peak) for n, seen in statistics.items() if n < network.first_head
    ]
    if peaks and min(peaks[:2]) > _SUSPECT_PEAK:
        return f"the first layers give values of around {peaks[0]:,.0f}"
    return ""


def measure_error(
    model: ModelProto,
    network: Network,
    images: NDArray[np.uint8],
    scaling: InputScaling = RAW_PIXELS,
) -> tuple[OutputError, ...]:
    """Each output's error on `images`, with the states swept over `STATE_RANGE` on either side."""
    signature = network.signature
    check_images(images, signature)
    states = swept_states(signature, len(images))
    exact = Session(scaling.on_pixels(model)).run(images, states)
    errors = np.abs(exact - Session(network_to_onnx(network)).run(images, states))
    return tuple(
        OutputError(output, float(error.mean()), float(error.max()), float(values.std()))
        for output, error, values in zip(signature.outputs, errors.T, exact.T, strict=True)
    )


def swept_states(signature: Signature, count: int) -> NDArray[np.float32]:
    sweep = np.linspace(-STATE_RANGE, STATE_RANGE, count, dtype=np.float32)
    states = np.repeat(sweep[:, None], len(signature.states), axis=1)
    states[:, [state == CROP_ROW for state in signature.states]] = CENTRE_CROP_ROW
    return states


def check_images(images: NDArray[np.uint8], signature: Signature) -> None:
    if images.dtype != np.uint8 or images.shape[1:] != signature.image_shape or not len(images):
        raise DeckpilotError(
            f"the images are {images.dtype} of shape {images.shape}; "
            f"give at least one uint8 image of shape {signature.image_shape}"
        )
