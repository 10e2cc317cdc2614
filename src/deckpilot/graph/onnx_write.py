"""An integer network as ONNX, in standard operators that give exactly the reference's integers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.graph.ir import ACTIVATION_MAX, Conv, Layer, MaxPool, Network, Window
from deckpilot.graph.onnx_file import BATCH, IMAGE, OPSET, OUTPUT, describe

_IR_VERSION = 8  # the one that came with OPSET


def layer_output_name(index: int) -> str:
    """The tensor (N, C, H, W) that layer `index` gives: uint8, and int32 for the head."""
    return f"layer/{index}"


def value_name(value: int) -> str:
    """The tensor (N, length) that holds a value of the float tail."""
    return f"tail/{value}"


def network_to_onnx(network: Network) -> ModelProto:
    signature = network.signature
    states = [state.name for state in signature.states]
    graph = _Graph()
    x = graph.node("Cast", [IMAGE], "layer/pixels", to=TensorProto.UINT8)
    for index, layer in enumerate(network.layers):
        x = _write_layer(graph, layer, x, layer_output_name(index))
    x = graph.node("Flatten", [x], "tail/sums")
    graph.node("Cast", [x], value_name(tail.SUMS), to=TensorProto.FLOAT)
    if states:
        graph.node("Concat", states, value_name(tail.STATES), axis=1)
    _write_tail(graph, network.tail)
    graph.node("Identity", [value_name(network.tail.result)], OUTPUT)

    taken = {"", IMAGE, *(node.name for node in graph.nodes), *(t.name for t in graph.constants)}
    for name in states:
        if name in taken:
            raise DeckpilotError(f"a state input cannot be called {name!r} here; rename it")
        taken.add(name)
    inputs = [(IMAGE, signature.image_shape), *((name, (1,)) for name in states)]
    declared = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [BATCH, *shape])
        for name, shape in [*inputs, (OUTPUT, (len(signature.outputs),))]
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "network", declared[:-1], declared[-1:], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="deckpilot",
    )
    describe(model, signature)
    return model


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def constant(self, name: str, values: ArrayLike, dtype: type[np.generic] = np.int64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name


def _write_layer(graph: _Graph, layer: Layer, x: str, name: str) -> str:
    # The layer's own name need not be unique, as a node's must, so it is the node's description.
    if isinstance(layer, MaxPool):
        return graph.node("MaxPool", [x], name, doc_string=layer.name, **_window(layer.window))
    # ConvInteger serves the head too: onnxruntime's MatMulInteger saturates on AVX2 processors.
    inputs = [x, graph.constant(f"{name}/weights", layer.weights, np.int8)]
    if not isinstance(layer, Conv):
        return graph.node("ConvInteger", inputs, name, doc_string=layer.name)
    x = graph.node(
        "ConvInteger", inputs, f"{name}/sums", doc_string=layer.name, **_window(layer.window)
    )
    x = graph.node("Cast", [x], f"{name}/wide", to=TensorProto.INT64)
    k = graph.constant(f"{name}/k", layer.requant.k[:, None, None])
    b = graph.constant(f"{name}/b", layer.requant.b[:, None, None])
    divisor = graph.constant(f"{name}/divisor", 1 << layer.requant.shift)
    x = graph.node("Mul", [x, k], f"{name}/scaled")
    x = graph.node("Add", [x, b], f"{name}/biased")
    # Div truncates where a shift floors, but only below 0, and all that is clipped to 0.
    x = graph.node("Div", [x, divisor], f"{name}/shifted")
    bounds = [graph.constant(f"{name}/min", 0), graph.constant(f"{name}/max", ACTIVATION_MAX)]
    x = graph.node("Clip", [x, *bounds], f"{name}/clipped")
    return graph.node("Cast", [x], name, to=TensorProto.UINT8)


def _window(window: Window) -> dict[str, list[int]]:
    return {
        "kernel_shape": list(window.size),
        "strides": list(window.stride),
        "pads": list(window.padding),
    }


def _write_tail(graph: _Graph, program: tail.Tail) -> None:
    column = "tail/column_shape"  # (N, 1), which gives each constant its batch axis
    if any(isinstance(step, tail.Constant) for step in program.steps):
        batch = graph.node("Shape", [IMAGE], "tail/batch", end=1)
        graph.node("Concat", [batch, graph.constant("tail/one", [1])], column, axis=0)
    for value, step in enumerate(program.steps, tail.FIRST_STEP):
        name, inputs = value_name(value), [value_name(source) for source in tail.operands(step)]
        match step:
            case tail.Constant():
                values = graph.constant(f"{name}/values", step.values, np.float32)
                graph.node("Expand", [values, column], name)
            case tail.Dense():
                weights = graph.constant(f"{name}/weights", step.weights, np.float32)
                bias = graph.constant(f"{name}/bias", step.bias, np.float32)
                graph.node("Gemm", [*inputs, weights, bias], name, transB=1)
            case tail.Unary() | tail.Binary():
                graph.node(step.operator, inputs, name)
            case tail.Reduce("ReduceSum"):
                graph.node(step.operator, [*inputs, graph.constant(f"{name}/axes", [1])], name)
            case tail.Reduce():
                graph.node(step.operator, inputs, name, axes=[1])
            case tail.Slice():
                bounds = {"start": step.start, "stop": step.stop, "axis": 1}
                inputs += [graph.constant(f"{name}/{key}", [at]) for key, at in bounds.items()]
                graph.node("Slice", inputs, name)
            case tail.Concat():
                graph.node("Concat", inputs, name, axis=1)
