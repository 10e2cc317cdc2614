"""Opening any tool's model file as one ONNX graph with our form of input."""

from contextlib import suppress
from pathlib import Path

from onnx import ModelProto

from deckpilot.errors import DeckpilotError, naming
from deckpilot.frontends.inputs import with_usual_input
from deckpilot.frontends.nemo import OutputScaling, is_nemo_model, network_from_nemo
from deckpilot.frontends.quantised import is_quantised, network_from_quantised
from deckpilot.frontends.scaling import UNSTATED, InputScaling
from deckpilot.frontends.tflite import is_tflite, tflite_to_onnx
from deckpilot.graph.onnx.file import (
    is_integer_model,
    is_ours,
    parse_onnx,
    read_bytes,
    signature_of,
)
from deckpilot.graph.onnx.write import network_to_onnx

SUFFIXES = (".onnx", ".tflite", ".lite")


def read_model(
    path: Path, scaling: InputScaling = UNSTATED, outputs: OutputScaling | None = None
) -> ModelProto:
    """A float graph, or our integer form of a quantised one. Only the latter takes in `scaling`."""
    with naming(path):
        data = read_bytes(path)
        as_tflite = is_tflite(data) or path.suffix.lower() != ".onnx"
        model = tflite_to_onnx(data) if as_tflite else parse_onnx(data, path.parent)
        return adopted(model, scaling, outputs)


def adopted(model: ModelProto, scaling: InputScaling, outputs: OutputScaling | None) -> ModelProto:
    if is_nemo := not is_ours(model) and is_nemo_model(model):
        model = network_to_onnx(network_from_nemo(model, outputs))
    if outputs and not is_nemo:
        raise DeckpilotError(
            "only NEMO's own files take --output-scale and --output-bias; leave them out"
        )
    if not is_ours(model):
        model = with_usual_input(model)
        # One that the compiler cannot take still runs. `refuse_foreign_integers` tells why.
        with suppress(DeckpilotError):
            if is_quantised(model):
                return network_to_onnx(network_from_quantised(model, scaling))
    signature_of(model)
    return scaling.on_pixels(model) if is_integer_model(model) else model
