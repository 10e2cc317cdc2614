"""An integer network as ONNX, in standard operators that give exactly its integers."""

import json
from dataclasses import asdict

import numpy as np
from onnx import ModelProto, TensorProto, helper

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.graph.ir import IMAGE_TENSOR, Network
from deckpilot.graph.onnx.file import (
    BATCH,
    FORMAT_VERSION,
    IMAGE,
    OPSET,
    OUTLINE_KEY,
    OUTPUT,
    describe,
)
from deckpilot.graph.onnx.parts import Named, Writer
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.tensor import SUMS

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
    graph = Writer("", [], [])
    tensors = [graph.cast(IMAGE, np.uint8, "layer/pixels")]
    for index, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
        inputs = [Named(tensors[n], network.tensors[n]) for n in sources]
        tensors.append(layer.write(graph.under(layer_output_name(index)), *inputs))
    sums = []
    for n in network.results:
        is_head = network.bounds[n] == SUMS
        wide = tensors[n] if is_head else graph.cast(tensors[n], np.int32, f"tail/wide{n - 1}")
        sums.append(graph.node("Flatten", [wide], f"tail/sums{n - 1}"))
    x = graph.node("Concat", sums, "tail/sums", axis=1)
    graph.node("Cast", [x], value_name(tail.RESULTS), to=TensorProto.FLOAT)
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
    describe(model, signature, 1 if _suits_version_1(network) else FORMAT_VERSION)
    model.metadata_props.add(key=OUTLINE_KEY, value=_outline(network))
    if network.grey_effect:
        model.metadata_props.add(key=GREY_EFFECT_KEY, value=json.dumps(asdict(network.grey_effect)))
    return model


def _suits_version_1(network: Network) -> bool:
    """If not, a release that lacks one of its operators asks to be upgraded."""
    for (layer, inputs, _), sources in zip(network.steps(), network.sources, strict=True):
        if isinstance(layer, Conv):
            suits = not layer.window.is_dilated and (
                layer.depthwise or layer.groups(inputs[0]) == 1
            )
        elif isinstance(layer, Sum):
            suits = IMAGE_TENSOR not in sources
        else:
            suits = isinstance(layer, Head | MaxPool)
        if not suits:
            return False
    heads = tuple(n for n, bounds in enumerate(network.bounds) if bounds == SUMS)
    ends_in_heads = network.results == heads and len(network.layers) in heads
    return ends_in_heads and not any(
        isinstance(step, tail.Gather)
        or (isinstance(step, tail.Reduce) and _has_parts(step))
        or (isinstance(step, tail.Unary) and step.operator == "Log")
        for step in network.tail.steps
    )


def _has_parts(step: tail.Reduce) -> bool:
    return step.parts > 1 or step.operator == "ArgMax"


def _outline(network: Network) -> str:
    """What the reader needs besides the weights. It checks the graph against this."""
    entries = [
        {"kind": type(layer).__name__, "name": layer.name, "reads": sources} | layer.outline()
        for layer, sources in zip(network.layers, network.sources, strict=True)
    ]
    for place, tensor in enumerate(network.ends):
        entries[tensor - 1]["result"] = place
    return json.dumps(entries, default=int)


def _write_tail(graph: Writer, program: tail.Tail) -> None:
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
            case tail.Gather():
                places = graph.constant(f"{name}/places", step.places)
                graph.node("Gather", [*inputs, places], name, axis=1)
            case tail.Reduce() if _has_parts(step):
                _write_parts(graph.under(name), step, *inputs)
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


def _write_parts(graph: Writer, step: tail.Reduce, x: str) -> None:
    inputs = [graph.node("Reshape", [x, graph.constant("parts", [0, step.parts, -1])], "divided")]
    axes: dict[str, object] = {"axis": 2} if step.operator == "ArgMax" else {"axes": [2]}
    if step.operator == "ReduceSum":
        inputs, axes = [*inputs, graph.constant("axes", [2])], {}
    graph.cast(graph.node(step.operator, inputs, "reduced", keepdims=0, **axes), np.float32)
