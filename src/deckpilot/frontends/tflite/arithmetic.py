"""Operators that compute alike in any layout: products, reductions and functions of each value."""

import math
from functools import reduce

from deckpilot.frontends.tflite.layer import TfliteLayer
from deckpilot.frontends.tflite.moves import axis_of, converted, reshaped, transposed
from deckpilot.frontends.tflite.writer import LayerError, OnnxValue, require


def unary(layer: TfliteLayer, *ops: str) -> OnnxValue:
    return reduce(lambda x, op: layer.node(op, x), ops, layer.real())


def binary(layer: TfliteLayer, op: str) -> OnnxValue:
    return layer.activated(layer.node(op, layer.real(0), layer.real(1)))


def add_all(layer: TfliteLayer) -> OnnxValue:
    return reduce(lambda total, x: layer.node("Add", total, x), layer.all_real())


def squared(layer: TfliteLayer, x: OnnxValue) -> OnnxValue:
    return layer.node("Mul", x, x)


def floor_divide(layer: TfliteLayer) -> OnnxValue:
    a, b = layer.real(0), layer.real(1)
    exact = "float32" if a.dtype.kind == "f" else "float64"
    quotient = layer.node("Div", converted(layer, a, exact), converted(layer, b, exact))
    return converted(layer, layer.node("Floor", quotient), a.dtype.name)


def leaky_relu(layer: TfliteLayer) -> OnnxValue:
    return layer.node("LeakyRelu", layer.real(), alpha=float(layer.option("Alpha")))


def prelu(layer: TfliteLayer) -> OnnxValue:
    x, slopes = layer.real(0), layer.real(1)
    pairs = zip(slopes.shape[::-1], x.shape[::-1], strict=False)
    fits = slopes.rank <= x.rank and all(slope in (1, size) for slope, size in pairs)
    require(fits, "its slopes do not fit its input")
    return layer.node("PRelu", x, slopes)


def gelu(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()

    def by(op: str, y: OnnxValue, number: float) -> OnnxValue:
        return layer.node(op, y, layer.constant(number, x.dtype))

    if layer.option("Approximate"):
        inner = layer.node("Mul", x, by("Add", by("Mul", squared(layer, x), 0.044715), 1))
        curve = layer.node("Tanh", by("Mul", inner, math.sqrt(2 / math.pi)))
    else:
        curve = layer.node("Erf", by("Mul", x, math.sqrt(0.5)))
    return layer.node("Mul", by("Mul", x, 0.5), by("Add", curve, 1))


def softmax(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()
    if layer.option("Beta") != 1:
        x = layer.node("Mul", x, layer.constant(layer.option("Beta"), "float32"))
    return along_last_axis(layer, "Softmax", x)


def along_last_axis(layer: TfliteLayer, op: str, x: OnnxValue) -> OnnxValue:
    return layer.activated(layer.node(op, x, axis=axis_of(-1, x.rank)))


def reduction(layer: TfliteLayer, op: str) -> OnnxValue:
    x, keep = layer.real(), int(layer.option("KeepDims"))
    axes = sorted({axis_of(axis, x.rank) for axis in layer.integers(1, "axes")})
    if not axes:
        return x
    if op == "ReduceSum":
        return layer.node(op, x, axes, keepdims=keep)
    return layer.node(op, x, axes=axes, keepdims=keep)


def position(layer: TfliteLayer, op: str) -> OnnxValue:
    x = layer.real()
    axis = axis_of(layer.integers(1, "axis", 1)[0], x.rank)
    return converted(layer, layer.node(op, x, axis=axis, keepdims=0), layer.result.type)


def fully_connected(layer: TfliteLayer) -> OnnxValue:
    if layer.option("WeightsFormat"):
        raise LayerError("its weights are shuffled for ARM processors")
    x, w = layer.real(), layer.weights(1, (0, 1), 0)
    rows = reshaped(layer, x, [-1, w.shape[1]])
    y = layer.activated(layer.node("Gemm", rows, w, *layer.bias(2, w.shape[0]), transB=1))
    return reshaped(layer, y, [*x.shape[:-1], w.shape[0]]) if layer.option("KeepNumDims") else y


def matrix_product(layer: TfliteLayer) -> OnnxValue:
    factors = []
    for place, swapped in enumerate(("AdjX", "AdjY")):
        x = layer.real(place)
        require(x.rank >= 2, "its inputs are no matrices")
        order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        factors.append(transposed(layer, x, order) if layer.option(swapped) else x)
    return layer.node("MatMul", *factors)
