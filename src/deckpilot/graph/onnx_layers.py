"""Each integer layer as standard ONNX operators that give exactly the reference's integers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from deckpilot.graph.ir import (
    ACTIVATION_MAX,
    SIGNED,
    UNSIGNED,
    WIDE,
    Bounds,
    Conv,
    Head,
    Layer,
    MaxPool,
    Requant,
    Sum,
    Window,
)

_TYPES = {UNSIGNED: TensorProto.UINT8, SIGNED: TensorProto.INT8, WIDE: TensorProto.INT16}


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def constant(self, name: str, values: ArrayLike, dtype: type[np.generic] = np.int64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name


def write_layer(graph: Graph, layer: Layer, inputs: Sequence[tuple[str, Bounds]], name: str) -> str:
    x, bounds = inputs[0]
    match layer:
        case MaxPool():
            return graph.node("MaxPool", [x], name, **_attributes(layer.window))
        case Head():
            return graph.node("Identity", [_convolve(graph, layer, x, bounds, name)], name)
        case Conv():
            return _requantise(
                graph, [_convolve(graph, layer, x, bounds, name)], layer.requant, name
            )
        case Sum():
            return _requantise(graph, [tensor for tensor, _ in inputs], layer.requant, name)


def _convolve(graph: Graph, layer: Conv | Head, x: str, bounds: Bounds, name: str) -> str:
    """ConvInteger serves heads too: onnxruntime's MatMulInteger saturates on AVX2 processors."""
    weights, attributes = (
        graph.constant(f"{name}/weights", layer.weights, np.int8),
        _attributes(layer.window),
    )
    if isinstance(layer, Conv) and layer.depthwise:
        attributes["group"] = len(layer.weights)

    def number(key: str, values: ArrayLike) -> str:
        return graph.constant(f"{name}/{key}", values, np.int32)

    def product(x: str, part: str, *zero_point: str) -> str:
        x = graph.node("Cast", [x], f"{name}/{part}/bytes", to=TensorProto.UINT8)
        return graph.node("ConvInteger", [x, weights, *zero_point], f"{name}/{part}", **attributes)

    fill = layer.fill if isinstance(layer, Conv) else ()
    if bounds == UNSIGNED and not fill:
        return product(x, "sums")
    x = graph.node("Cast", [x], f"{name}/input", to=TensorProto.INT32)
    if fill:
        (top, left, bottom, right), values = (
            attributes.pop("pads"),
            number("fill", np.reshape(fill, (-1, 1, 1))),
        )
        pads = graph.constant(f"{name}/pads", [0, 0, top, left, 0, 0, bottom, right])
        x = graph.node(
            "Pad", [graph.node("Sub", [x, values], f"{name}/centred"), pads], f"{name}/padded"
        )
        return product(graph.node("Add", [x, values], f"{name}/filled"), "sums")
    if bounds == SIGNED:
        x = graph.node("Sub", [x, number("lowest", SIGNED.low)], f"{name}/raised")
        return product(x, "sums", graph.constant(f"{name}/zero", -SIGNED.low, np.uint8))
    low = graph.node("Min", [x, number("byte", ACTIVATION_MAX)], f"{name}/clipped_input")
    excess = graph.node("Sub", [x, low], f"{name}/excess_input")
    return graph.node(
        "Add", [product(low, "clipped_sums"), product(excess, "excess")], f"{name}/sums"
    )


def _requantise(graph: Graph, terms: Sequence[str], requant: Requant, name: str) -> str:
    x = graph.constant(f"{name}/b", requant.b[:, None, None])
    for index, (term, k) in enumerate(
        zip(terms, requant.k.reshape(len(terms), -1, 1, 1), strict=True)
    ):
        term = graph.node("Cast", [term], f"{name}/term{index}", to=TensorProto.INT64)
        term = graph.node(
            "Mul", [term, graph.constant(f"{name}/k{index}", k)], f"{name}/scaled{index}"
        )
        x = graph.node("Add", [term, x], f"{name}/total{index}")
    # Div truncates where a shift floors, so the lowest output is first moved to 0.
    low, high = requant.bounds
    if low:
        x = graph.node(
            "Sub", [x, graph.constant(f"{name}/floor", low << requant.shift)], f"{name}/lifted"
        )
    x = graph.node(
        "Div", [x, graph.constant(f"{name}/divisor", 1 << requant.shift)], f"{name}/shifted"
    )
    x = graph.node("Cast", [x], f"{name}/real", to=TensorProto.FLOAT)
    limits = [
        graph.constant(f"{name}/{key}", at, np.float32)
        for key, at in (("min", 0), ("max", high - low))
    ]
    x = graph.node("Clip", [x, *limits], f"{name}/clipped")
    if low:
        x = graph.node(
            "Add", [x, graph.constant(f"{name}/low", low, np.float32)], f"{name}/lowered"
        )
    return graph.node("Cast", [x], name, to=_TYPES[requant.bounds])


def _attributes(window: Window) -> dict[str, Any]:
    return {
        "kernel_shape": list(window.size),
        "strides": list(window.stride),
        "pads": list(window.padding),
    }
