"""From a model's file and a data set or a folder of inputs to an int8 ONNX file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.choices import View
from deckpilot.data.dataset import LABELS_FILE, Dataset
from deckpilot.data.images import find_inputs
from deckpilot.data.model_input import CROP_SHAPES, crop_rows, model_input
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.feeding import feed_of
from deckpilot.evaluate.models import check_onnx_output, load_model, save_model
from deckpilot.frontends.scaling import UNSTATED, InputScaling
from deckpilot.graph.onnx.file import is_integer_model
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.signature import Signature
from deckpilot.quantize.checked import QuantizeResult, fed_signature, quantize_checked
from deckpilot.quantize.post_training import read_float_graph

MAX_CALIBRATION_IMAGES = 512


def quantize_file(
    path: Path,
    calibration: Path,
    output: Path,
    *,
    finetune: bool = False,
    scaling: InputScaling = UNSTATED,
    view: View | None = None,
    narrow: bool = False,
) -> QuantizeResult:
    check_onnx_output(output, source=path)
    model = load_model(path, view)
    if is_integer_model(model):
        raise DeckpilotError(f"{path} is int8 already; give it to `deckpilot build`")
    with naming(path):
        read_float_graph(model)  # before any image is loaded
    images = calibration_images(calibration, fed_signature(model, scaling))
    with naming(path):
        network, result = quantize_checked(
            model, images, scaling, finetune=finetune, widen=not narrow
        )
    save_model(network_to_onnx(network), output)
    return result


def calibration_images(folder: Path, signature: Signature) -> NDArray[Any]:
    """At most `MAX_CALIBRATION_IMAGES`, evenly spread. A data set's are cropped at varied rows."""
    shape, view = signature.image_shape, signature.view
    if not (folder / LABELS_FILE).exists() or shape not in CROP_SHAPES or view is View.WHOLE:
        files = find_inputs(folder)
        return np.stack([feed_of(files[n], signature).image for n in _spread(len(files))])
    dataset, random = Dataset(folder), np.random.default_rng(0)
    return np.stack(
        [
            model_input(pixels, int(random.integers(len(crop_rows(pixels, top)))), shape)
            for pixels, top in map(dataset.frame, _spread(len(dataset)))
        ]
    )


def _spread(count: int) -> list[int]:
    return [round(n) for n in np.linspace(0, count - 1, min(count, MAX_CALIBRATION_IMAGES))]
