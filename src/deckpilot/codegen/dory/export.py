"""A network as the files that DORY's NEMO front end reads."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from deckpilot.codegen.dory.limits import DoryLayer, dory_layers
from deckpilot.files import FolderKind, replacing_folder
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import save_onnx
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.tensor import ACTIVATION_MAX
from deckpilot.graph.window import Window

CONFIG_FILE, ONNX_FILE = "dory_config.json", "model_int.onnx"
# DORY plans for 512,000 bytes of L2. Half is left to the code, FreeRTOS and the camera's frames.
ARENA_BYTES = RESERVED_BYTES = 256_000
_OPSET, _IR_VERSION = 9, 4
_EXPORT_FOLDER = FolderKind(
    "DORY export", CONFIG_FILE, ('"BNRelu_bits"', '"code reserved space"'), ("out_layer*.txt",)
)


def export_dory(network: Network, folder: Path) -> None:
    """The integer layers only: DORY cannot express the float tail."""
    layers = dory_layers(network)
    with replacing_folder(folder, _EXPORT_FOLDER) as staging:
        write_inputs(layers, network.signature.image_shape, staging)


def write_inputs(
    layers: list[DoryLayer], image_shape: tuple[int, int, int], folder: Path
) -> list[NDArray[Any]]:
    """Returns the golden tensors: the image, then each layer's output, flat in HWC order."""
    save_onnx(_model(layers, image_shape), folder / ONNX_FILE)
    config = {"onnx_file": ONNX_FILE, "BNRelu_bits": 64, "code reserved space": RESERVED_BYTES}
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=2) + "\n", "utf-8")
    tensors = [golden_image(image_shape)[None]]
    for step in layers:
        tensors.append(step.layer.run(*(tensors[n] for n in step.sources)))
    golden = [tensor[0].transpose(1, 2, 0).ravel() for tensor in tensors]
    names = ["input.txt", *(f"out_layer{index}.txt" for index in range(len(layers)))]
    for name, values in zip(names, golden, strict=True):
        (folder / name).write_text("".join(f"{value},\n" for value in values.tolist()), "utf-8")
    return golden


def golden_image(shape: tuple[int, int, int]) -> NDArray[np.uint8]:
    channels, rows, columns = np.indices(shape)
    blocks = rows // 8 * 37 + columns // 8 * 101 + channels * 59
    return np.asarray((blocks + rows * columns // 16) % 256, np.uint8)


class _Graph:
    """DORY needs tensors named by growing numbers, and knows weights by their names."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = str(len(self.nodes) + 1)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def stored(self, kind: str, values: ArrayLike, dtype: type[np.generic]) -> str:
        name = f"node{len(self.nodes) + 1}.{kind}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def scalar(self, operator: str, x: str, value: int, dtype: type[np.generic] = np.int64) -> str:
        constant = self.node("Constant", value=numpy_helper.from_array(np.array(value, dtype)))
        return self.node(operator, x, constant)

    def clipped(self, x: str, shift: int) -> str:
        x = self.scalar("Div", self.scalar("Mul", x, 1), 1 << shift)
        x = self.node("Cast", x, to=TensorProto.FLOAT)
        return self.node("Clip", x, min=0.0, max=float(ACTIVATION_MAX))


def _model(layers: list[DoryLayer], image_shape: tuple[int, int, int]) -> ModelProto:
    graph, tensors = _Graph(), ["0"]
    for step in layers:
        tensors.append(_write_layer(graph, step, tensors))
    last = layers[-1]
    shapes = {"0": image_shape, tensors[-1]: last.output[:1] if last.is_dense else last.output}
    image, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *shape])
        for name, shape in shapes.items()
    )
    return helper.make_model(
        helper.make_graph(graph.nodes, "network", [image], [output], graph.weights),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="deckpilot",
    )


def _write_layer(graph: _Graph, step: DoryLayer, tensors: list[str]) -> str:
    layer, x = step.layer, tensors[step.sources[0]]
    if isinstance(layer, MaxPool):
        return graph.node("MaxPool", x, **_attributes(layer.window))
    if isinstance(layer, Sum):
        # DORY gives the first factor to the tensor that it kept aside, which is the earlier one.
        terms = [
            graph.scalar("Mul", tensors[source], k, np.float32)
            for source, k in sorted(zip(step.sources, layer.requant.k[:, 0], strict=True))
        ]
        # It replaces the sum's own shift with that of the clipping, so that is where ours goes.
        total = graph.node("Floor", graph.scalar("Div", graph.node("Add", *terms), 1, np.float32))
        return graph.clipped(graph.node("Cast", total, to=TensorProto.INT64), layer.requant.shift)
    assert isinstance(layer, Conv | Head)
    if step.is_dense:  # not Gemm, whose weights DORY would transpose when they are square
        matrix = layer.weights.reshape(len(layer.weights), -1).T
        x = graph.node("Flatten", x, axis=1)
        x = graph.node("MatMul", x, graph.stored("weight", matrix, np.float32))
    else:
        group = len(layer.weights) if isinstance(layer, Conv) and layer.depthwise else 1
        weights = graph.stored("weight", layer.weights, np.float32)
        x = graph.node(
            "Conv", x, weights, group=group, dilations=[1, 1], **_attributes(layer.window)
        )
    if not isinstance(layer, Conv):
        return x
    # NEMO casts after these two, but float32 would round constants of more than 24 bits.
    x = graph.node("Cast", x, to=TensorProto.INT64)
    spread = (1, -1) if step.is_dense else (1, -1, 1, 1)
    x = graph.node("Mul", x, graph.stored("kappa", layer.requant.k.reshape(spread), np.int64))
    x = graph.node("Add", x, graph.stored("lamda", layer.requant.b.reshape(spread), np.int64))
    return graph.clipped(x, layer.requant.shift)


def _attributes(window: Window) -> dict[str, Any]:
    return {"kernel_shape": window.size, "strides": window.stride, "pads": window.padding}
