"""An integer network as ONNX, in standard operators that give exactly the reference's integers."""

import json
from dataclasses import asdict

import numpy as np
from onnx import ModelProto, TensorProto, helper

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.graph.ir import Conv, Network, Sum
from deckpilot.graph.onnx_file import BATCH, IMAGE, OPSET, OUTLINE_KEY, OUTPUT, describe
from deckpilot.graph.onnx_layers import Graph, write_layer

GREY_EFFECT_KEY = "deckpilot.grey"
_IR_VERSION = 8  # the one that came with OPSET


def layer_output_name(index: int) -> str:
    """The tensor (N, C, H, W) that layer `index` gives."""
    return f"layer/{index}"


def value_name(value: int) -> str:
    """The tensor (N, length) that holds a value of the float tail."""
    return f"tail/{value}"


def network_to_onnx(network: Network) -> ModelProto:
    signature = network.signature
    states = [state.name for state in signature.states]
    graph = Graph()
    tensors = [graph.node("Cast", [IMAGE], "layer/pixels", to=TensorProto.UINT8)]
    for index, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
        inputs = [(tensors[tensor], network.bounds[tensor]) for tensor in sources]
        tensors.append(write_layer(graph, layer, inputs, layer_output_name(index)))
    sums = [graph.node("Flatten", [tensors[n + 1]], f"tail/sums{n}") for n in network.heads]
    x = graph.node("Concat", sums, "tail/sums", axis=1)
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
    ports: list[tuple[str, tuple[int, ...]]] = [(IMAGE, signature.image_shape)]
    ports += [(name, (1,)) for name in states]
    declared = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [BATCH, *shape])
        for name, shape in [*ports, (OUTPUT, (len(signature.outputs),))]
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "network", declared[:-1], declared[-1:], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="deckpilot",
    )
    describe(model, signature)
    model.metadata_props.add(key=OUTLINE_KEY, value=_outline(network))
    if network.grey_effect:
        model.metadata_props.add(key=GREY_EFFECT_KEY, value=json.dumps(asdict(network.grey_effect)))
    return model


def _outline(network: Network) -> str:
    """What the reader needs besides the weights. It checks the graph against this."""
    entries = []
    for layer, sources in zip(network.layers, network.sources, strict=True):
        entry: dict[str, object] = {
            "kind": type(layer).__name__,
            "name": layer.name,
            "reads": sources,
        }
        if not isinstance(layer, Sum):
            entry["window"] = layer.window.size, layer.window.stride, layer.window.padding
        if isinstance(layer, Conv | Sum):
            entry |= {"shift": layer.requant.shift, "bounds": layer.requant.bounds}
        if isinstance(layer, Conv):
            entry |= {"depthwise": layer.depthwise, "fill": layer.fill}
        entries.append(entry)
    return json.dumps(entries, default=int)


def _write_tail(graph: Graph, program: tail.Tail) -> None:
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
