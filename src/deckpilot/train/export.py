"""A PyTorch model as a float ONNX graph."""

import io
import warnings

import onnx
import torch

from deckpilot.graph.onnx_file import BATCH, IMAGE, OPSET, OUTPUT, describe
from deckpilot.train.frontnet import Frontnet


def to_onnx(model: Frontnet) -> onnx.ModelProto:
    """The model as it behaves in eval mode, for any batch size, with its signature recorded."""
    signature = model.signature
    inputs = [IMAGE, *(state.name for state in signature.states)]
    shapes = [signature.image_shape, *[(1,)] * len(signature.states)]
    device = next(model.parameters()).device
    buffer = io.BytesIO()
    # The tracing exporter warns that it is the older one, but it takes a fraction of the newer
    # one's time and needs no further package.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(torch.zeros(1, *shape, device=device) for shape in shapes),
            buffer,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=[OUTPUT],
            dynamic_axes={name: {0: BATCH} for name in [*inputs, OUTPUT]},
            opset_version=OPSET,
            do_constant_folding=False,  # keeps the parameters' names
            dynamo=False,
        )
    exported = onnx.load_from_string(buffer.getvalue())
    # Shape inference loses track of the output's length in the geometric head.
    exported.graph.output[0].type.tensor_type.shape.dim[1].dim_value = len(signature.outputs)
    describe(exported, signature)
    return exported
