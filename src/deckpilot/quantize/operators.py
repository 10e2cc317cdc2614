"""What each computing operator becomes: an integer layer where it can, else float steps."""

import math

import numpy as np
from onnx import GraphProto, NodeProto

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.quantize import nodes, tail_operators
from deckpilot.quantize.features import Features
from deckpilot.quantize.float_network import Floats
from deckpilot.quantize.tail_operators import elementwise
from deckpilot.quantize.tracing import TailBuilder, Traced, Value

# A float operator may stand before a linear layer, which then stays float, on this many features.
MAX_FLOAT_FEATURES = 128

ARITHMETIC = (*tail.UNARY_OPERATORS, *tail.BINARY_OPERATORS)
_BETWEEN_LAYERS = (
    "between layers use Conv, BatchNorm, Relu, ReLU6, pooling, zero padding, linear layers, "
    "sums of two tensors of one shape and scaling by constants"
)
UNSUPPORTED = (
    f"this operator is not supported; {_BETWEEN_LAYERS}, and after the last layer also "
    f"{', '.join(ARITHMETIC)}, Tanh, Softmax, LogSoftmax, sums and slices"
)


class Operators:
    def __init__(
        self, graph: GraphProto, opset: int, features: Features, builder: TailBuilder
    ) -> None:
        self.graph, self.opset, self.features, self.tail = graph, opset, features, builder
        self.nodes = nodes.needed_nodes(graph)
        self.before_windows = nodes.leading_to(nodes.SLIDING, self.nodes)
        self.before_layers = nodes.leading_to(nodes.SLIDING + nodes.FULLY_CONNECTED, self.nodes)

    def compute(self, node: NodeProto, inputs: list[Value]) -> Traced:
        operator, name = node.op_type, nodes.layer_name(node)
        if operator == "Conv":
            weights, *bias = _constants(inputs[1:])
            return self.features.conv(node, inputs[0], weights, _bias(bias, len(weights)))
        if operator in nodes.SLIDING:
            return self.features.pool(node, inputs[0])
        if operator == "Pad":
            padding = nodes.padding_of(node, _constants(inputs[1:]))
            return self.features.pad(name, inputs[0], padding)
        if operator in nodes.FULLY_CONNECTED:
            return self._fully_connected(node, self.tail.traced(inputs[0]), inputs[1:])
        if operator == "BatchNormalization":
            return self._batch_norm(node, self.tail.traced(inputs[0]), _constants(inputs[1:]))
        if operator in nodes.CLIPPING:
            return self._clip(node, inputs)
        if operator in ARITHMETIC:
            return self._arithmetic(node, inputs)
        if operator in nodes.REDUCING:
            return self._reduce(node, self.tail.traced(inputs[0]), _constants(inputs[1:]))
        if operator == "Tanh":
            self._allow_float(node, inputs)
            return tail_operators.tanh(self.tail, self.tail.traced(inputs[0]))
        if operator in ("Softmax", "LogSoftmax"):
            self._allow_float(node, inputs)
            return self._softmax(node, self.tail.traced(inputs[0]))
        raise DeckpilotError(UNSUPPORTED)

    def _stays_integer(self, node: NodeProto, x: Value) -> bool:
        """A vector that no layer reads any more is better off in the tail, unrounded."""
        if (tensor := self.features.whole(x)) is None:
            return False
        return node.output[0] in self.before_layers or self.features.shape(tensor)[1:] != (1, 1)

    def _allow_float(self, node: NodeProto, inputs: list[Value]) -> None:
        features = max(int((x.sources < 0).sum()) for x in inputs if isinstance(x, Traced))
        if (features and node.output[0] in self.before_windows) or (
            features > MAX_FLOAT_FEATURES and node.output[0] in self.before_layers
        ):
            raise DeckpilotError(f"it cannot run in integers; {_BETWEEN_LAYERS}")

    def _fully_connected(self, node: NodeProto, x: Traced, parameters: list[Value]) -> Traced:
        given = nodes.attributes(node)
        matrix, *offset = _constants(parameters)
        weights = (matrix if given.get("transB") else matrix.T) * given.get("alpha", 1.0)
        bias = _bias(offset, len(weights)) * given.get("beta", 1.0)
        if given.get("transA") or weights.shape[1:] != (x.labels.size,):
            raise DeckpilotError("its input is not one row for each image; flatten it first")
        # W (features, states) = W_f features + W_s states, and only the first term is integer.
        owners, shape, terms = np.minimum(x.sources, 0), (*x.shape[:-1], len(weights)), []
        for owner in np.unique(owners):
            part, columns = Traced(x.labels.ravel()[owners == owner]), weights[:, owners == owner]
            if owner < 0:
                term = self.features.linear(nodes.layer_name(node), part, columns, bias)
            else:
                term = self.tail.add(tail.Dense(self.tail.vector(part), columns, bias), shape)
            terms.append(Traced(term.labels.reshape(shape)))
            bias = np.zeros_like(bias)
        result = terms[0]
        for term in terms[1:]:
            result = self._add(node, result, term) or elementwise(self.tail, "Add", result, term)
        return result

    def _batch_norm(self, node: NodeProto, x: Traced, parameters: list[Floats]) -> Traced:
        given = nodes.attributes(node)
        if given.get("training_mode") or len(node.output) > 1:
            raise DeckpilotError("it is in training mode; call model.eval() before exporting")
        shape = (x.shape[1], *(1 for _ in x.shape[2:]))
        scale, shift, mean, variance = (values.reshape(shape) for values in parameters)
        gain = scale / np.sqrt(variance + given.get("epsilon", 1e-5))
        if not np.isfinite(gain).all():
            raise DeckpilotError("a variance is not positive; export the model again")
        offset = shift - gain * mean
        name = nodes.layer_name(node)
        if self._stays_integer(node, x):
            result = self.features.scale(name, x, gain, offset)
            if not result and nodes.only_linear_layers_read(node, self.nodes, self.graph):
                result = self.features.defer_scale(name, x, gain, offset)
            if result:
                return result
        self._allow_float(node, [x])
        return elementwise(self.tail, "Add", elementwise(self.tail, "Mul", x, gain), offset)

    def _clip(self, node: NodeProto, inputs: list[Value]) -> Traced:
        if node.op_type in ("Min", "Max") and not isinstance(inputs[0], Traced):
            inputs = inputs[::-1]
        x, limits = self.tail.traced(inputs[0]), inputs[1:]
        if any(isinstance(limit, Traced) or limit.size != 1 for limit in limits):
            raise DeckpilotError("its limits vary; clip at single constants, as ReLU6 does")
        low, high = nodes.limits_of(node, [limit.item() for limit in _constants(limits)])
        name = nodes.layer_name(node)
        if self._stays_integer(node, x) and (result := self.features.clip(name, x, low, high)):
            return result
        self._allow_float(node, [x])
        return tail_operators.clip(self.tail, x, low, high)

    def _arithmetic(self, node: NodeProto, inputs: list[Value]) -> Traced:
        if result := self._integer_arithmetic(node, inputs):
            return result
        self._allow_float(node, inputs)
        return elementwise(self.tail, node.op_type, *inputs)

    def _integer_arithmetic(self, node: NodeProto, inputs: list[Value]) -> Traced | None:
        if not all(self._stays_integer(node, x) for x in inputs if isinstance(x, Traced)):
            return None
        name, scale = nodes.layer_name(node), self.features.scale
        match node.op_type, *inputs:
            case "Add", Traced() as x, Traced() as y:
                return self._add(node, x, y)
            case "Sub", Traced() as x, Traced() as y:
                negated = scale(name, y, -1, 0)
                return negated and self._add(node, x, negated)
            case "Neg", Traced() as x:
                return scale(name, x, -1, 0)
            case "Sub", np.ndarray() as constant, Traced() as x:
                return scale(name, x, -1, constant)
            case "Sub", Traced() as x, np.ndarray() as constant:
                return scale(name, x, 1, -constant)
            case "Div", Traced() as x, np.ndarray() as constant:
                return scale(name, x, 1 / constant, 0)
            case ("Add" | "Mul", Traced() as x, np.ndarray() as constant) | (
                "Add" | "Mul",
                np.ndarray() as constant,
                Traced() as x,
            ):
                is_sum = node.op_type == "Add"
                return scale(name, x, 1, constant) if is_sum else scale(name, x, constant, 0)
        return None

    def _add(self, node: NodeProto, x: Traced, y: Traced) -> Traced | None:
        name = nodes.layer_name(node)
        return self.features.add(name, x, y) if self._stays_integer(node, x) else None

    def _reduce(self, node: NodeProto, x: Traced, parameters: list[Floats]) -> Traced:
        given, rank = nodes.attributes(node), len(x.shape)
        listed = [int(axis) for axis in (parameters[0].flat if parameters else ())]
        listed = listed or given.get("axes", [])
        if not listed and given.get("noop_with_empty_axes"):
            return x
        axes = sorted(axis % rank for axis in listed or range(rank))
        groups = _grouped(x, axes)
        if (result := self.features.reduce(node, groups)) is None:
            self._allow_float(node, [x])
            result = tail_operators.reduce(self.tail, node.op_type, groups)
        kept = result.labels.reshape([1 if n in axes else size for n, size in enumerate(x.shape)])
        return Traced(kept if given.get("keepdims", 1) else kept.squeeze(tuple(axes)))

    def _softmax(self, node: NodeProto, x: Traced) -> Traced:
        flattens, rank = self.opset < 13, len(x.shape)
        axis = nodes.attributes(node).get("axis", 1 if flattens else -1) % rank
        axes = list(range(axis, rank)) if flattens else [axis]
        result = tail_operators.softmax(self.tail, _grouped(x, axes), node.op_type != "Softmax")
        order = _grouped(Traced.of(0, x.shape), axes).elements
        return Traced(result.labels.ravel()[np.argsort(order)].reshape(x.shape))


def _grouped(x: Traced, axes: list[int]) -> Traced:
    """With one row for each set of elements that differ only along `axes`."""
    last = np.moveaxis(x.labels, axes, range(-len(axes), 0))
    return Traced(last.reshape(-1, math.prod(x.shape[axis] for axis in axes)))


def _constants(values: list[Value]) -> list[Floats]:
    arrays = [value.astype(np.float32) for value in values if not isinstance(value, Traced)]
    if len(arrays) != len(values):
        raise DeckpilotError("its weights are computed from an input; make them constants")
    return arrays


def _bias(given: list[Floats], outputs: int) -> Floats:
    return np.broadcast_to(given[0].ravel() if given else np.float32(0), outputs)
