"""Opening whatever a user names as MODEL, and saving one without harm to another."""

import zipfile
from pathlib import Path

from onnx import ModelProto

from deckpilot.choices import View
from deckpilot.codegen.manifest import MODEL_FILE
from deckpilot.errors import DeckpilotError, naming
from deckpilot.evaluate.bench import Bench
from deckpilot.frontends.files import SUFFIXES, adopted, read_model
from deckpilot.frontends.nemo import OutputScaling
from deckpilot.frontends.quantised import refuse_foreign_integers
from deckpilot.frontends.scaling import UNSTATED, InputScaling, Numbers, parse_numbers
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import (
    is_integer_model,
    parse_onnx,
    read_bytes,
    save_onnx,
    with_view,
)
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.shipped import model_path


def load_model(
    path: Path,
    view: View | None = None,
    outputs: OutputScaling | None = None,
    scaling: InputScaling = UNSTATED,
) -> ModelProto:
    """A checkpoint, a model file, a build folder's model or `default`, as `read_model` gives it."""
    path = model_path(path)
    if not path.exists():
        raise DeckpilotError(
            f"{path}: there is no such file; "
            "give a checkpoint, an ONNX or TFLite file, or a build folder"
        )
    if path.suffix.lower() in SUFFIXES and not path.is_dir():
        return with_view(read_model(path, scaling, outputs), view)
    model = Bench(path).model if path.is_dir() else _checkpoint(path)
    with naming(path):
        return with_view(adopted(model, scaling, outputs), view)


def _checkpoint(path: Path) -> ModelProto:
    # Imported here so that other files never load torch.
    from deckpilot.train.checkpoint import load_checkpoint
    from deckpilot.train.export import to_onnx

    return to_onnx(load_checkpoint(path))


def output_scaling(scale: Numbers | None, bias: Numbers | None) -> OutputScaling | None:
    if scale is None and bias is None:
        return None
    if scale is None:
        raise DeckpilotError("--output-bias is added after --output-scale; give that too")
    biases = parse_numbers("--output-bias", 0 if bias is None else bias)
    return OutputScaling(parse_numbers("--output-scale", scale), biases)


def load_network(
    path: Path,
    view: View | None = None,
    outputs: OutputScaling | None = None,
    scaling: InputScaling = UNSTATED,
) -> Network:
    """An int8 model in the compiler's own form."""
    model = load_model(path, view, outputs, scaling)
    if not is_integer_model(model):
        with naming(path):
            refuse_foreign_integers(model, scaling)
        raise DeckpilotError(f"{path} is a float model; make it int8 with `deckpilot quantize`")
    with naming(path):
        return network_from_onnx(model)


def export(path: Path, output: Path, outputs: OutputScaling | None = None) -> None:
    """Write any model as one ONNX file: float or int8, as it is."""
    check_onnx_output(output, source=path)
    save_model(load_model(path, outputs=outputs), output)


def check_onnx_output(output: Path, source: Path) -> None:
    if output.suffix.lower() != ".onnx":
        raise DeckpilotError(f"{output}: the output's name must end in .onnx")
    refuse_own_source(output, source)


def refuse_own_source(output: Path, source: Path) -> None:
    source = model_path(source)
    # PyTorch's newer exporter keeps the weights in the second, and a build its model in the third.
    for part in (source, Path(f"{source}.data"), source / MODEL_FILE):
        if output.exists() and part.exists() and output.samefile(part):
            raise DeckpilotError(f"{output} is the input model; give another name for the output")


def save_model(model: ModelProto, path: Path) -> None:
    """A model replaces no checkpoint, and an int8 one no float one: neither could be had back."""
    if path.is_file() and (
        zipfile.is_zipfile(path) or (is_integer_model(model) and _is_source(path))
    ):
        raise DeckpilotError(
            f"{path} holds a model that could not be made again from this one; give another name"
        )
    save_onnx(model, path)


def _is_source(path: Path) -> bool:
    try:
        return not is_integer_model(parse_onnx(read_bytes(path), path.parent))
    except DeckpilotError:
        return False
