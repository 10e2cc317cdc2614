"""A PyTorch model as a float ONNX graph."""

import io
import warnings
from collections.abc import Sequence

import onnx
import torch
from torch import nn

from deckpilot.errors import DeckpilotError
from deckpilot.graph.onnx.file import BATCH, IMAGE, OPSET, OUTPUT, describe, one_line
from deckpilot.train.frontnet import Frontnet


def to_onnx(model: Frontnet) -> onnx.ModelProto:
    """The model as it behaves in eval mode, for any batch size, with its signature recorded."""
    signature = model.signature
    states = [state.name for state in signature.states]
    exported = _traced(model, signature.image_shape, states, batched=[IMAGE, *states, OUTPUT])
    # Shape inference loses track of the output's length in the geometric head.
    exported.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(signature.outputs)
    describe(exported, signature)
    return exported


def module_to_onnx(
    module: nn.Module, image_shape: tuple[int, int, int] | None, states: Sequence[str]
) -> onnx.ModelProto:
    """Any module, as it behaves in eval mode, for one image at a time."""
    if isinstance(module, Frontnet):
        return to_onnx(module)
    if not isinstance(module, nn.Module) or image_shape is None or len(image_shape) != 3:
        raise DeckpilotError("give a file, or a module and its image's (channels, rows, columns)")
    try:
        exported = _traced(module, image_shape, states, batched=[])
    except (RuntimeError, TypeError, ValueError) as error:
        raise DeckpilotError(
            f"PyTorch cannot export the module ({one_line(error)}); check its inputs' shapes"
        ) from error
    # The tracer gives numbers as names to the outputs after the first.
    names = {old.name: f"{OUTPUT}{n}" for n, old in enumerate(exported.graph.output[1:], 2)}
    for node in exported.graph.node:
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
    for output in exported.graph.output:
        output.name = names.get(output.name, output.name)
    return exported


def _traced(
    module: nn.Module, image_shape: Sequence[int], states: Sequence[str], batched: Sequence[str]
) -> onnx.ModelProto:
    device = next((parameter.device for parameter in module.parameters()), None)
    shapes, buffer = [image_shape, *[(1,)] * len(states)], io.BytesIO()
    # The tracing exporter warns that it is the older one, but it takes a fraction of the newer
    # one's time and needs no further package.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(torch.zeros(1, *shape, device=device) for shape in shapes),
            buffer,  # type: ignore[arg-type]
            input_names=[IMAGE, *states],
            output_names=[OUTPUT],
            dynamic_axes={name: {0: BATCH} for name in batched},
            opset_version=OPSET,
            do_constant_folding=False,  # keeps the parameters' names
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())
