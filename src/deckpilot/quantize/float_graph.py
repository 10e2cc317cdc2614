"""From a float ONNX graph to a `FloatNetwork`, or to a refusal that names the node."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.graph import ir, tail
from deckpilot.graph.onnx_file import (
    is_integer_model,
    one_line,
    signature_of,
    single_shape,
    split_inputs,
)
from deckpilot.quantize import nodes
from deckpilot.quantize.chain import Chain
from deckpilot.quantize.float_network import FloatConv, FloatNetwork, Floats
from deckpilot.quantize.tracing import TailBuilder, Traced, Value

_UNARY, _BINARY = tail.UNARY_OPERATORS, tail.BINARY_OPERATORS
_MOVING = (*nodes.RESHAPING, "Transpose", "Slice", "Split", "Gather", "Concat")
_FOLDABLE = (*_MOVING, *_UNARY, *_BINARY, "Constant", "Cast")
_UNSUPPORTED = (
    "this operator is not supported; use a chain of Conv, BatchNorm, Relu, MaxPool and linear "
    f"layers, and after the last of those {', '.join(_UNARY + _BINARY)}, Softmax, sums and slices"
)


def read_float_graph(model: ModelProto) -> FloatNetwork:
    if is_integer_model(model):
        raise DeckpilotError("the model is already quantised; give its float form")
    with np.errstate(all="ignore"):  # values that are not finite are refused by name
        return _Reader(model).read()


class _Reader:
    def __init__(self, model: ModelProto) -> None:
        self.graph = model.graph
        self.signature = signature_of(model)
        self.opset = max(
            (entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")),
            default=1,
        )
        self.nodes = nodes.needed_nodes(model.graph)
        self.stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self.chain = Chain(ir.Shape(*self.signature.image_shape))
        self.tail = TailBuilder(len(self.signature.states))
        image, states = split_inputs(model)
        self.values: dict[str, Value] = {image.name: self.chain.features}
        start = 0
        for state in states:
            self.values[state.name] = traced = Traced.of(tail.STATES, single_shape(state), start)
            start += traced.labels.size

    def read(self) -> FloatNetwork:
        for node in self.nodes:
            place = f"node {node.name or node.output[0]!r} ({node.op_type[:40]!r})"
            try:
                results = self._apply(node, [self._value(name) for name in node.input if name])
            except DeckpilotError as error:
                raise DeckpilotError(f"{place}: {error}") from error
            except Exception as error:  # attributes or shapes that the operator does not allow
                raise DeckpilotError(
                    f"{place} is malformed ({one_line(error)}); export the model again"
                ) from error
            self.values.update(zip(node.output, results, strict=False))

        outputs = [self.tail.traced(self._value(output.name)) for output in self.graph.output]
        result = Traced(np.concatenate([output.labels.ravel() for output in outputs]))
        if self.chain.head is None or result.has_features:
            raise DeckpilotError(
                "an output does not come from a linear layer; end the network with one"
            )
        head, positions = self.chain.head, self.chain.head_positions
        self.tail.close_head(len(head.bias) * positions)
        steps = self.tail.finish(result)
        return FloatNetwork(self.signature, tuple(self.chain.hidden), head, positions, steps)

    def _value(self, name: str) -> Value:
        if name not in self.values:
            if name not in self.stored:
                raise DeckpilotError(f"tensor {name!r} is not supported; use the first output only")
            try:
                self.values[name] = numpy_helper.to_array(self.stored[name])
            except (ValueError, TypeError, KeyError) as error:
                raise DeckpilotError(f"tensor {name!r} is damaged; export it again") from error
        value = self.values[name]
        if (
            not isinstance(value, Traced)
            and value.dtype.kind == "f"
            and not np.isfinite(value).all()
        ):
            raise DeckpilotError(
                f"tensor {name!r} holds NaN or infinite values; "
                "use weights from before training diverged"
            )
        return value

    def _apply(self, node: NodeProto, inputs: list[Value]) -> list[Value]:
        operator = node.op_type if node.domain in ("", "ai.onnx") else ""
        if operator in nodes.PASS_THROUGH:
            return inputs[:1]
        if operator == "Shape":
            given = nodes.attributes(node)
            return [np.array(inputs[0].shape[given.get("start") : given.get("end")], np.int64)]
        if operator in _FOLDABLE and not any(isinstance(value, Traced) for value in inputs):
            return list(nodes.evaluate(node, self.opset, inputs))
        if operator in _MOVING:
            return self._move(node, inputs)
        if operator in ("Conv", "MaxPool"):
            return [self._slide(node, inputs[0], _constants(inputs[1:]))]
        if operator in nodes.FULLY_CONNECTED:
            return [self._fully_connected(node, self.tail.traced(inputs[0]), inputs[1:])]
        if operator == "BatchNormalization":
            return [self._batch_norm(node, self.tail.traced(inputs[0]), _constants(inputs[1:]))]
        if operator == "Relu" and isinstance(inputs[0], Traced) and inputs[0].has_features:
            self.chain.require_features(inputs[0])
            self.chain.add_relu()
            return [Traced.of(self.chain.source, inputs[0].shape)]
        if operator in _UNARY + _BINARY:
            return [self._elementwise(operator, *inputs)]
        if operator in ("ReduceSum", "ReduceMax", "Softmax"):
            return [self._reduce(operator, node, inputs)]
        raise DeckpilotError(_UNSUPPORTED)

    def _move(self, node: NodeProto, inputs: list[Value]) -> list[Value]:
        moved = len(inputs) if node.op_type == "Concat" else 1
        labels = [self.tail.traced(value).labels for value in inputs[:moved]]
        if any(isinstance(value, Traced) for value in inputs[moved:]):
            raise DeckpilotError("its indices or shape are computed; make them constants")
        return list(map(Traced, nodes.evaluate(node, self.opset, labels + inputs[moved:])))

    def _slide(self, node: NodeProto, x: Value, parameters: list[Floats]) -> Traced:
        chain, name, given = self.chain, nodes.layer_name(node), nodes.attributes(node)
        chain.require_features(x)
        if x.shape != (1, *chain.shape):
            raise DeckpilotError("its input is reshaped; reshape only before a linear layer")
        if node.op_type == "MaxPool":
            window = nodes.window_of(node, given["kernel_shape"], chain.shape)
            chain.add_pool(ir.MaxPool(name, window))
        elif given.get("group", 1) != 1:
            raise DeckpilotError("grouped convolutions are not supported; use groups=1")
        else:
            weights = parameters[0]
            window = nodes.window_of(node, weights.shape[2:], chain.shape)
            layer = FloatConv(name, weights, _bias(parameters[1:], len(weights)), window)
            if nodes.is_last_conv(node, self.nodes):
                return chain.add_sliding_head(layer)
            chain.add_conv(layer)
        return chain.features

    def _fully_connected(self, node: NodeProto, x: Traced, parameters: list[Value]) -> Traced:
        given = nodes.attributes(node)
        matrix, *offset = _constants(parameters)
        weights = (matrix if given.get("transB") else matrix.T) * given.get("alpha", 1.0)
        bias = _bias(offset, len(weights)) * given.get("beta", 1.0)
        if given.get("transA") or weights.shape[1:] != (x.labels.size,):
            raise DeckpilotError("its input is not one row for each image; flatten it first")
        shape = (*x.shape[:-1], len(weights))
        is_feature = x.sources < 0
        if not is_feature.any():
            return self.tail.add(tail.Dense(self.tail.vector(x), weights, bias), shape)

        features, others = (Traced(x.labels.ravel()[part]) for part in (is_feature, ~is_feature))
        layer = self.chain.as_conv(nodes.layer_name(node), features, weights[:, is_feature], bias)
        if is_feature.all() and not self.chain.head and nodes.is_hidden_layer(node, self.nodes):
            self.chain.add_conv(layer)
            return Traced.of(self.chain.source, shape)
        result = Traced(self.chain.add_to_head(layer).labels.reshape(shape))
        if is_feature.all():
            return result
        # W (features, states) = W_f features + W_s states, and only the first term is integer.
        dense = tail.Dense(self.tail.vector(others), weights[:, ~is_feature], np.zeros_like(bias))
        return self._elementwise("Add", result, self.tail.add(dense, shape))

    def _batch_norm(self, node: NodeProto, x: Traced, parameters: list[Floats]) -> Traced:
        given = nodes.attributes(node)
        if given.get("training_mode") or len(node.output) > 1:
            raise DeckpilotError("it is in training mode; call model.eval() before exporting")
        scale, shift, mean, variance = (values.reshape(x.shape[1]) for values in parameters)
        gain = scale / np.sqrt(variance + given.get("epsilon", 1e-5))
        if not np.isfinite(gain).all():
            raise DeckpilotError("a variance is not positive; export the model again")
        if not x.has_features:
            scaled = self._elementwise("Mul", x, gain)
            return self._elementwise("Add", scaled, shift - gain * mean)
        self.chain.require_features(x)
        if len(gain) != self.chain.shape.channels:
            raise DeckpilotError("its input is reshaped; reshape only before a linear layer")
        self.chain.fold(gain, shift - gain * mean)
        return Traced.of(self.chain.source, x.shape)

    def _reduce(self, operator: Any, node: NodeProto, inputs: list[Value]) -> Traced:
        x = self.tail.traced(inputs[0])
        source = self.tail.vector(x)
        # Run on ones, the operator shows its result's shape, and whether it spans all of x.
        [probe] = nodes.evaluate(node, self.opset, [np.ones(x.shape, np.float32), *inputs[1:]])
        if not (np.isclose(probe.sum(), 1) if operator == "Softmax" else probe.size == 1):
            raise DeckpilotError("it works on several rows at once; apply it to one vector")
        if operator != "Softmax":
            return self.tail.add(tail.Reduce(operator, source), probe.shape)
        largest = self.tail.add(tail.Reduce("ReduceMax", source), (1,))
        powers = self._elementwise("Exp", self._elementwise("Sub", x, largest))
        total = self.tail.add(tail.Reduce("ReduceSum", self.tail.vector(powers)), (1,))
        return self._elementwise("Div", powers, total)

    def _elementwise(self, operator: Any, *inputs: Value) -> Traced:
        operands = [self.tail.vector(value) for value in inputs]
        shape = np.broadcast_shapes(*(value.shape for value in inputs))
        if any(np.prod(value.shape) not in (1, np.prod(shape)) for value in inputs):
            raise DeckpilotError("it broadcasts along two axes; use vectors and scalars only")
        if operator in _UNARY:
            return self.tail.add(tail.Unary(operator, *operands), shape)
        return self.tail.add(tail.Binary(operator, *operands), shape)


def _constants(values: list[Value]) -> list[Floats]:
    arrays = [value.astype(np.float32) for value in values if not isinstance(value, Traced)]
    if len(arrays) != len(values):
        raise DeckpilotError("its weights are computed from an input; make them constants")
    return arrays


def _bias(given: list[Floats], outputs: int) -> Floats:
    return np.broadcast_to(given[0].ravel() if given else np.float32(0), outputs)
