"""NEMO's integer ONNX files, which hold integers in float tensors, as networks.

Run as ONNX, such a file rounds every product past 2**24. Here it means the exact integers.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.nemo import tail as nemo_tail
from deckpilot.frontends.nemo.layers import Convolution, Layers, Value
from deckpilot.frontends.nemo.nodes import (
    dense_weights,
    per_channel,
    power_of_two,
    whole,
    window_of,
)
from deckpilot.frontends.walker import Node, Walker, check_size, malformed
from deckpilot.graph.ir import IMAGE_TENSOR, Network
from deckpilot.graph.onnx.file import signature_of, split_inputs
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.signature import Quantity, Signature
from deckpilot.graph.tensor import ACTIVATION_MAX, Shape, Tensor
from deckpilot.graph.window import Padding, Window


def is_nemo_model(model: ModelProto) -> bool:
    """Whether it divides and clips, and its convolutions' weights are all whole numbers."""
    nodes = model.graph.node
    if not {"Conv", "Div", "Clip"} <= {node.op_type for node in nodes}:
        return False
    names = {name for node in nodes if node.op_type == "Conv" for name in node.input[1:2]}
    with malformed("its weights"):
        weights = [numpy_helper.to_array(t) for t in model.graph.initializer if t.name in names]
        return bool(weights) and all((np.round(part) == part).all() for part in weights)


def network_from_nemo(model: ModelProto, scaling: nemo_tail.OutputScaling | None = None) -> Network:
    """NEMO keeps the outputs' scale outside the file. Without `scaling`, they are raw integers."""
    shown = signature_of(model)
    image, states = split_inputs(model)
    if states:
        raise DeckpilotError(f"NEMO's models take only an image; remove input {states[0].name!r}")
    reader = _NemoReader(Shape(*shown.image_shape), scaling)
    pixels = Value.of(IMAGE_TENSOR, image.name, reader.layers.shapes[0])
    results = Walker(model).walk({image.name: pixels}, lambda node: [reader.apply(node)])
    with malformed("its outputs"):
        if any(isinstance(result, Value) and any(result.padding) for result in results):
            raise DeckpilotError("one is padded; remove the last Pad node")
        program = reader.steps.finish(results)
    reader.steps.check_scaling()
    units = chain(reader.steps.units, repeat(""))
    outputs = tuple(Quantity(output.name, next(units)) for output in shown.outputs)
    layers = reader.layers
    signature = Signature(shown.image_shape, (), outputs)
    network = Network(signature, tuple(layers.layers), program, tuple(layers.wiring))
    network.prove_no_overflow()
    return network


class _NemoReader:
    def __init__(self, image: Shape, scaling: nemo_tail.OutputScaling | None) -> None:
        self.layers = Layers(image)
        self.steps = nemo_tail.Steps(self.layers, scaling)
        self._windowed: dict[str, Callable[[Node, Value], Any]] = {
            "Conv": self._conv,
            "MaxPool": self._pool,
            "AveragePool": self._pool,
            "Pad": self._pad,
        }
        self._others: dict[str, Callable[[Node, Value], Any]] = {
            "Gemm": self._dense,
            "MatMul": self._dense,
            "Mul": lambda node, x: x.scaled(per_channel(node.given(1), x)),
            "Add": self._add,
            "Div": self._divide,
            "Floor": lambda _, x: x.floored(),
            "Cast": self._cast,
            "Clip": self._clip,
            "Flatten": self._flatten,
            "Reshape": self._flatten,
            "Shape": lambda _, x: np.array([1, math.prod(x.shape)] if x.flat else [1, *x.shape]),
            "Identity": lambda _, x: x,
        }

    def apply(self, node: Node) -> Any:
        computed = [x for x in node.inputs if isinstance(x, Value | nemo_tail.FloatValue)]
        if node.operator in ("Mul", "Add") and isinstance(node.inputs[0], np.ndarray):
            node.inputs.reverse()
        x = next(iter(node.inputs), None)
        if isinstance(x, Value) and node.operator in self._windowed and not x.flat:
            return self._windowed[node.operator](node, x)
        if any(isinstance(value, Value) and any(value.padding) for value in computed):
            raise DeckpilotError("its input is padded; pad only before a convolution or a pooling")
        if isinstance(x, Value) and node.operator in self._others:
            return self._others[node.operator](node, x)
        if computed and node.operator in nemo_tail.OPERATORS:
            return self.steps.apply(node)
        raise DeckpilotError(
            "it is not supported here; use convolutions, BatchNorm, ReLU, pooling, additions and "
            "linear layers, and at the end only a sigmoid or a softmax"
        )

    def _product(self, node: Node, product: Convolution, flat: bool = False) -> Value:
        count, window = len(product.weights), product.window
        shape = self.layers.shapes[product.tensor]
        if product.depthwise:
            shape = shape._replace(channels=1)
        head = Head(node.name, product.weights, window.stride, window.padding)
        shape = head.output(Tensor(shape)).shape
        value = Value.of(product, node.name, shape, flat)
        bias = np.broadcast_to(whole(node.given(2, default=0)).ravel(), count)
        return value.plus(bias.astype(object), node.name)

    def _conv(self, node: Node, x: Value) -> Value:
        weights, depthwise = dense_weights(node, x.shape.channels)
        window = window_of(node, weights.shape[2:], x)
        # A layer's padding must be smaller than its window, which a rim of zero weights widens.
        rim = 1 + max(pad - size for pad, size in zip(window.padding, window.size * 2, strict=True))
        if rim > 0:
            check_size(*weights.shape[:2], *(size + 2 * rim for size in window.size))
            weights = np.pad(weights, [(0, 0), (0, 0), (rim, rim), (rim, rim)])
            padding = Padding(*(pad + rim for pad in window.padding))
            window = Window((weights.shape[2], weights.shape[3]), window.stride, padding)
        return self._product(node, Convolution(self.layers.tensor(x), weights, window, depthwise))

    def _dense(self, node: Node, x: Value) -> Value:
        node.expect(alpha=1, beta=1, transA=0)
        matrix = whole(node.given(1), 8).astype(np.int8)
        if not x.flat or matrix.ndim != 2:
            raise DeckpilotError("it must multiply a flat input by a matrix; flatten before it")
        matrix = matrix if node.attributes.get("transB") else matrix.T
        weights = np.ascontiguousarray(matrix).reshape(len(matrix), *x.shape)
        return self._product(
            node, Convolution(self.layers.tensor(x), weights, Window(x.shape[1:])), True
        )

    def _pool(self, node: Node, x: Value) -> Value:
        node.expect(ceil_mode=0, dilations=[1, 1])
        window, source = window_of(node, node.attributes["kernel_shape"], x), self.layers.tensor(x)
        if node.operator == "MaxPool":  # no input is negative, so zeros never win either
            tensor = self.layers.add(MaxPool(node.name, window), source)
            return Value.of(tensor, node.name, self.layers.shapes[tensor])
        if window.padding != x.padding and not node.attributes.get("count_include_pad"):
            raise DeckpilotError("it leaves padding out of its average; set count_include_pad")
        check_size(x.shape.channels, *window.size)
        ones = np.ones((x.shape.channels, 1, *window.size), np.int8)
        sums = self._product(node, Convolution(source, ones, window, depthwise=True))
        return sums.scaled(1, math.prod(window.size))

    def _pad(self, node: Node, x: Value) -> Value:
        node.expect(mode="constant")
        before, after = whole(node.given(1, "pads")).reshape(2, 4).tolist()
        pads = before[2:] + after[2:]
        if any(before[:2] + after[:2]) or min(pads) < 0 or node.given(2, "value", 0):
            raise DeckpilotError("it must add rows and columns of zeros")
        plain = Value.of(self.layers.tensor(x), x.name, x.shape)
        return replace(plain, padding=Padding(*map(sum, zip(x.padding, pads, strict=True))))

    def _add(self, node: Node, x: Value) -> Value:
        other = node.inputs[1]
        return x.plus(other if isinstance(other, Value) else per_channel(other, x), node.name)

    def _divide(self, node: Node, x: Value) -> Value:
        # An integer Div truncates, which is a floor wherever the result is kept: from 0 up.
        divisor = node.given(1)
        quotient = x.scaled(1, power_of_two(divisor))
        return quotient if divisor.dtype.kind == "f" else quotient.floored()

    def _cast(self, node: Node, x: Value) -> Value:
        if node.attributes["to"] in (TensorProto.FLOAT, TensorProto.DOUBLE):
            return x
        node.expect(to=TensorProto.INT64)
        return x.floored()

    def _clip(self, node: Node, x: Value) -> Value:
        lowest, highest = float(node.given(1, "min", -1)), float(node.given(2, "max", math.inf))
        if lowest != 0 or highest not in range(1, ACTIVATION_MAX + 1):
            raise DeckpilotError(
                f"it clips from {lowest:g} to {highest:g}; use activations of at most 8 bits"
            )
        return Value.of(self.layers.clipped(x, int(highest)), x.name, x.shape, x.flat)

    def _flatten(self, node: Node, x: Value) -> Value:
        node.expect(axis=1)
        size = math.prod(x.shape)
        flat_shapes = ([1, size], [1, -1], [-1, size], [0, -1])
        if node.operator == "Reshape" and node.given(1).tolist() not in flat_shapes:
            raise DeckpilotError("it must flatten to (batch, length); use torch.flatten(x, 1)")
        return replace(x, flat=True)
