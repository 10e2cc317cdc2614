"""Opening whatever a user names as MODEL."""

from pathlib import Path

from onnx import ModelProto

from deckpilot.codegen.manifest import MODEL_FILE, Manifest
from deckpilot.errors import DeckpilotError, naming
from deckpilot.graph.ir import Network
from deckpilot.graph.nemo import is_nemo_model, network_from_nemo
from deckpilot.graph.onnx_file import is_integer_model, load_onnx, save_onnx
from deckpilot.graph.onnx_read import network_from_onnx
from deckpilot.graph.onnx_write import network_to_onnx
from deckpilot.shipped import model_path


def load_model(path: Path) -> ModelProto:
    """A checkpoint, an ONNX file, a build folder's model or `default`, as an ONNX graph.

    One of NEMO's integer files is rewritten in our form, in which onnxruntime is exact.
    """
    path = model_path(path)
    if not path.exists():
        raise DeckpilotError(
            f"{path}: there is no such file; give a checkpoint, an ONNX file or a build folder"
        )
    if path.is_dir():
        Manifest.load(path)
        return load_onnx(path / MODEL_FILE)
    if path.suffix.lower() == ".onnx":
        model = load_onnx(path)
        with naming(path):
            return network_to_onnx(network_from_nemo(model)) if is_nemo_model(model) else model
    # Imported here so that ONNX files never load torch.
    from deckpilot.train.checkpoint import load_checkpoint
    from deckpilot.train.export import to_onnx

    return to_onnx(load_checkpoint(path))


def load_network(path: Path) -> Network:
    """An int8 model in the compiler's own form."""
    model = load_model(path)
    if not is_integer_model(model):
        raise DeckpilotError(f"{path} is a float model; make it int8 with `deckpilot quantize`")
    with naming(path):
        return network_from_onnx(model)


def export(path: Path, output: Path) -> None:
    """Write any model as one ONNX file: float or int8, as it is."""
    check_onnx_output(output, source=path)
    save_onnx(load_model(path), output)


def check_onnx_output(output: Path, source: Path) -> None:
    if output.suffix.lower() != ".onnx":
        raise DeckpilotError(f"{output}: the output's name must end in .onnx")
    if output.exists() and source.exists() and output.samefile(source):
        raise DeckpilotError(f"{output} is the input model; give another name for the output")
