"""From a model's file and a folder of inputs to an int8 ONNX file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deckpilot.data.images import find_inputs, load_input
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.models import check_onnx_output, load_model
from deckpilot.graph.onnx_file import is_integer_model, save_onnx, signature_of
from deckpilot.graph.onnx_write import network_to_onnx
from deckpilot.quantize.post_training import OutputError, measure_error, quantize

MAX_CALIBRATION_IMAGES = 512


@dataclass(frozen=True)
class QuantizeResult:
    images: int
    errors: tuple[OutputError, ...]  # on the calibration images


def quantize_file(path: Path, calibration: Path, output: Path) -> QuantizeResult:
    """Of a large folder, an evenly spread `MAX_CALIBRATION_IMAGES` are used."""
    check_onnx_output(output, source=path)
    files = find_inputs(calibration)
    model = load_model(path)
    if is_integer_model(model):
        raise DeckpilotError(f"{path} is int8 already; give it to `deckpilot build`")
    chosen = np.linspace(0, len(files) - 1, min(len(files), MAX_CALIBRATION_IMAGES)).round()
    shape = signature_of(model).image_shape
    images = np.stack([load_input(files[int(index)], shape) for index in chosen])
    with naming(path):
        network = quantize(model, images)
        errors = measure_error(model, network, images)
    save_onnx(network_to_onnx(network), output)
    return QuantizeResult(len(images), errors)
