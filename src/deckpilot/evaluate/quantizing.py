"""From a model's file and a data set or a folder of inputs to an int8 ONNX file."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.dataset import LABELS_FILE, Dataset
from deckpilot.data.images import find_inputs, load_input
from deckpilot.data.model_input import CROP_SHAPES, crop_rows, model_input
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.models import check_onnx_output, load_model
from deckpilot.graph.onnx_file import is_integer_model, save_onnx
from deckpilot.graph.onnx_write import network_to_onnx
from deckpilot.quantize.finetune_result import Comparison
from deckpilot.quantize.float_graph import read_float_graph
from deckpilot.quantize.post_training import OutputError, measure_error, quantize
from deckpilot.quantize.scaling import RAW_PIXELS, InputScaling, ScalingWarning

MAX_CALIBRATION_IMAGES = 512


@dataclass(frozen=True)
class QuantizeResult:
    images: int
    errors: tuple[OutputError, ...]  # on the calibration images
    finetuning: Comparison | None
    warnings: tuple[str, ...]


def quantize_file(
    path: Path,
    calibration: Path,
    output: Path,
    *,
    finetune: bool = False,
    scaling: InputScaling = RAW_PIXELS,
) -> QuantizeResult:
    check_onnx_output(output, source=path)
    model = load_model(path)
    if is_integer_model(model):
        raise DeckpilotError(f"{path} is int8 already; give it to `deckpilot build`")
    with naming(path):
        model = scaling.on_pixels(model)
        signature = read_float_graph(model).signature  # any refusal comes before the images load
    images = calibration_images(calibration, signature.image_shape)
    with naming(path), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ScalingWarning)
        if finetune:
            from deckpilot.quantize import finetune as finetuning  # only this loads torch

            network, comparison = finetuning.finetune(model, images)
        else:
            network, comparison = quantize(model, images), None
        errors = measure_error(model, network, images)
    save_onnx(network_to_onnx(network), output)
    doubts = tuple(str(found.message) for found in caught if found.category is ScalingWarning)
    return QuantizeResult(len(images), errors, comparison, doubts)


def calibration_images(folder: Path, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
    """At most `MAX_CALIBRATION_IMAGES`, evenly spread. A data set's are cropped at varied rows."""
    if not (folder / LABELS_FILE).exists():
        files = find_inputs(folder)
        return np.stack([load_input(files[index], shape) for index in _spread(len(files))])
    dataset = Dataset(folder)
    chosen = _spread(len(dataset))
    if shape not in CROP_SHAPES:
        return np.stack([load_input(dataset.image_path(index), shape) for index in chosen])
    random = np.random.default_rng(0)
    return np.stack(
        [
            model_input(pixels, int(random.integers(len(crop_rows(pixels, top)))), shape)
            for pixels, top in map(dataset.frame, chosen)
        ]
    )


def _spread(count: int) -> list[int]:
    return [round(n) for n in np.linspace(0, count - 1, min(count, MAX_CALIBRATION_IMAGES))]
