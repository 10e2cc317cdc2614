"""Operators that work value by value: integer layers where those are needed, else float steps."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx import float_steps
from deckpilot.frontends.onnx.context import (
    FULLY_CONNECTED,
    MARKS,
    Context,
    is_only_read_by,
    layer_name,
    weights_of,
)
from deckpilot.frontends.onnx.features import Joining
from deckpilot.frontends.onnx.tracing import Traced, Value
from deckpilot.frontends.walker import Node
from deckpilot.graph import tail
from deckpilot.graph.ops.maximum import Maximum
from deckpilot.graph.ops.product import Product
from deckpilot.graph.requant import Clip
from deckpilot.graph.tensor import Values

_NO_LIMIT = 1e30
# The layers for operators on two maps that are not functions of one.
ON_TWO_MAPS: dict[str, Joining] = {"Mul": Product, "Max": Maximum}


def _on_arrays(operator: str, *values: Any) -> Any:
    with np.errstate(all="ignore"):  # a table also holds values that never occur
        return tail.FUNCTIONS[operator](*(np.asarray(value, np.float32) for value in values))


Step = Callable[..., Any]  # an operator's name, then its operands


def _hard_sigmoid(do: Step, x: Any, alpha: float, beta: float) -> Any:
    return float_steps.clip(do, do("Add", do("Mul", x, alpha), beta), 0, 1)


def _leaky(do: Step, x: Any, slope: Any) -> Any:
    return do("Sub", do("Relu", x), do("Mul", do("Relu", do("Neg", x)), slope))


def _tanh(do: Step, x: Any) -> Any:
    return do("Sub", do("Mul", do("Sigmoid", do("Add", x, x)), 2), 1)


def _elu(do: Step, x: Any, alpha: float) -> Any:
    below = do("Sub", do("Exp", do("Neg", do("Relu", do("Neg", x)))), 1)
    return do("Add", do("Relu", x), do("Mul", below, alpha))


def _softplus(do: Step, x: Any) -> Any:
    rest = do("Log", do("Add", do("Exp", do("Neg", do("Abs", x))), 1))
    return do("Add", do("Relu", x), rest)


def _gelu(do: Step, x: Any) -> Any:
    """Its usual tanh form, which is within 0.0005 of the exact one."""
    inner = do("Mul", x, do("Add", do("Mul", do("Mul", x, x), 0.0356774), 0.7978846))
    return do("Mul", x, do("Sigmoid", do("Add", inner, inner)))


def _erf(do: Step, x: Any) -> Any:
    """Within 0.0004. Before opset 20, GELU is exported through it."""
    return _tanh(do, do("Mul", x, do("Add", do("Mul", do("Mul", x, x), 0.100911), 1.1283792)))


def _primitive(operator: str) -> Callable[[Step, Any, dict[str, Any]], Any]:
    return lambda do, x, _: do(operator, x)


# Each is written once, and serves both as a table and as steps of the float tail.
CURVES: dict[str, Callable[[Step, Any, dict[str, Any]], Any]] = {
    **{name: _primitive(name) for name in tail.UNARY_OPERATORS if name not in ("Relu", "Neg")},
    "Tanh": lambda do, x, _: _tanh(do, x),
    "LeakyRelu": lambda do, x, given: _leaky(do, x, given.get("alpha", 0.01)),
    "Elu": lambda do, x, given: _elu(do, x, given.get("alpha", 1.0)),
    "HardSigmoid": lambda do, x, a: _hard_sigmoid(do, x, a.get("alpha", 0.2), a.get("beta", 0.5)),
    "HardSwish": lambda do, x, _: do("Mul", x, _hard_sigmoid(do, x, 1 / 6, 0.5)),
    "Softplus": lambda do, x, _: _softplus(do, x),
    "Mish": lambda do, x, _: do("Mul", x, _tanh(do, _softplus(do, x))),
    "Gelu": lambda do, x, _: _gelu(do, x),
    "Erf": lambda do, x, _: _erf(do, x),
    "Reciprocal": lambda do, x, _: do("Div", 1, x),
}


def curve(context: Context, node: Node) -> Traced:
    given, function = node.attributes, CURVES[node.operator]
    return _through(context, node, lambda do, x: function(do, x, given))


def power(context: Context, node: Node) -> Traced:
    exponent = float(node.given(1).item())
    if not math.isfinite(exponent) or (exponent.is_integer() and not 1 <= abs(exponent) <= 4):
        raise DeckpilotError(f"its exponent is {exponent:g}; use a fraction, or 1 to 4")

    def raised(do: Step, x: Any) -> Any:
        if not exponent.is_integer() and abs(exponent) != 0.5:
            return do("Exp", do("Mul", do("Log", x), exponent))
        result = x if exponent.is_integer() else do("Sqrt", x)
        for _ in range(int(abs(exponent)) - 1):
            result = do("Mul", result, x)
        return result if exponent > 0 else do("Div", 1, result)

    return _through(context, node, raised)


def _through(context: Context, node: Node, function: Callable[[Step, Any], Any]) -> Traced:
    if x := context.as_needed_integers(node, node.inputs[0]):
        return context.features.apply(layer_name(node), x, lambda v: function(_on_arrays, v))
    context.allow_float(node, node.inputs[0])
    result: Traced = function(context.tail.elementwise, node.inputs[0])
    return result


def prelu(context: Context, node: Node) -> Traced:
    slopes, x = weights_of(node, 1), context.as_needed_integers(node, node.inputs[0])
    if x and (factors := context.features.per_channel(x, slopes)) is not None:
        own = factors[0, :, None, None] if np.ptp(factors) else factors[0, 0]
        return context.features.apply(layer_name(node), x, lambda v: _leaky(_on_arrays, v, own))
    context.allow_float(node, node.inputs[0])
    result: Traced = _leaky(context.tail.elementwise, node.inputs[0], slopes)
    return result


def batch_norm(context: Context, node: Node) -> Traced:
    x, given, name = context.tail.traced(node.inputs[0]), node.attributes, layer_name(node)
    if given.get("training_mode") or len(node.source.outputs) > 1:
        raise DeckpilotError("it is in training mode; call model.eval() before exporting")
    shape = (x.shape[1], *(1 for _ in x.shape[2:]))
    scale, shift, mean, variance = (weights_of(node, n).reshape(shape) for n in range(1, 5))
    gain = scale / np.sqrt(variance + given.get("epsilon", 1e-5))
    if not np.isfinite(gain).all():
        raise DeckpilotError("a variance is not positive; export the model again")
    offset, do = shift - gain * mean, context.tail.elementwise
    if whole := context.as_integers(node, x):
        result = context.features.scale(name, whole, gain, offset)
        if not result and is_only_read_by(node, FULLY_CONNECTED):
            result = context.features.defer_scale(name, whole, gain, offset)
        if result:
            return result
    context.allow_float(node, x)
    return do("Add", do("Mul", x, gain), offset)


def clip(context: Context, node: Node) -> Traced:
    """Relu, Clip, Min and Max."""
    if node.operator in ("Min", "Max") and not isinstance(node.inputs[0], Traced):
        node.inputs.reverse()
    x, limits = node.inputs[0], [limit for limit in node.inputs[1:] if limit is not None]
    if node.operator in ("Min", "Max") and len(limits) == 1 and isinstance(limits[0], Traced):
        return _extreme(context, node)
    if any(isinstance(limit, Traced) or limit.size != 1 for limit in limits):
        raise DeckpilotError("its limits vary; clip at single constants, as ReLU6 does")
    numbers = [float(limit.item()) for limit in limits]
    low, high = {
        "Min": (-math.inf, min(numbers, default=0)),
        "Clip": (node.given(1, "min", -math.inf), node.given(2, "max", math.inf)),
    }.get(node.operator, (max(numbers, default=0), math.inf))
    low, high = (float(np.ravel(limit)[0]) for limit in (low, high))
    if limits and limits[0].dtype.kind in "iu":  # between the marks of a narrower integer type
        scale, zero = context.features.marks[x.tensors[0]][:2]
        low, high = (low - zero) * scale, (high - zero) * scale
    if not low < high:
        raise DeckpilotError("its limits leave no range; give a minimum below the maximum")
    low, high = low if low > -_NO_LIMIT else -math.inf, high if high < _NO_LIMIT else math.inf
    whole = context.as_integers(node, x)
    if whole and is_only_read_by(node, MARKS):  # whose grid can hold any limits
        result = context.features.scale(layer_name(node), whole, 1, 0, Clip(low, high))
    else:
        result = whole and context.features.clip(layer_name(node), whole, low, high)
    if result:
        return result
    context.allow_float(node, x)
    clipped: Traced = float_steps.clip(context.tail.elementwise, x, low, high)
    return clipped


def _extreme(context: Context, node: Node) -> Traced:
    """Of two computed values, as in TensorFlow's `max(x, 0.1 * x)`."""

    def chosen(do: Step, x: Any, y: Any) -> Any:
        excess = do("Relu", do("Sub", x, y))
        return do("Add", y, excess) if node.operator == "Max" else do("Sub", x, excess)

    if result := _on_two_maps(context, node, lambda a, b: chosen(_on_arrays, a, b)):
        return result
    context.allow_float(node, *node.inputs)
    in_float: Traced = chosen(context.tail.elementwise, *node.inputs)
    return in_float


def _on_two_maps(
    context: Context, node: Node, function: Callable[[Values, Values], Values]
) -> Traced | None:
    features, name = context.features, layer_name(node)
    if not any(context.as_needed_integers(node, x) for x in node.inputs):
        return None
    x, y = (features.held(name, value) for value in node.inputs)
    if not (x and y):
        return None
    table, kind = features.combine(name, function, x, y), ON_TWO_MAPS.get(node.operator)
    return table or (features.join(name, kind, x, y) if kind else None)


def arithmetic(context: Context, node: Node) -> Traced:
    """Add, Sub, Mul, Div and Neg."""
    if result := _integer_arithmetic(context, node):
        return result
    context.allow_float(node, *node.inputs)
    return context.tail.elementwise(node.operator, *node.inputs)


def add(context: Context, node: Node, x: Value, y: Value) -> Traced | None:
    """Of two computed values, if the sum had better be a layer."""
    first, second = context.as_integers(node, x), context.as_integers(node, y)
    return first and second and context.features.add(layer_name(node), first, second)


def _integer_arithmetic(context: Context, node: Node) -> Traced | None:
    features, name, operator = context.features, layer_name(node), node.operator
    computed = [x for x in node.inputs if isinstance(x, Traced)]
    if len(computed) == 2 and operator in ("Mul", "Div"):
        return _on_two_maps(context, node, tail.FUNCTIONS[operator])
    held = [context.as_integers(node, x) if isinstance(x, Traced) else x for x in node.inputs]
    scale = features.scale
    match operator, *held:
        case "Add", Traced() as x, Traced() as y:
            return features.add(name, x, y)
        case "Sub", Traced() as x, Traced() as y:
            negated = scale(name, y, -1, 0)
            return negated and features.add(name, x, negated)
        case "Neg", Traced() as x:
            return scale(name, x, -1, 0)
        case "Sub", np.ndarray() as constant, Traced() as x:
            return scale(name, x, -1, constant)
        case "Sub", Traced() as x, np.ndarray() as constant:
            return scale(name, x, 1, -constant)
        case "Div", Traced() as x, np.ndarray() as constant:
            return scale(name, x, 1 / constant, 0)
        case (("Add" | "Mul"), Traced() as x, np.ndarray() as constant) | (
            ("Add" | "Mul"),
            np.ndarray() as constant,
            Traced() as x,
        ):
            return scale(name, x, 1, constant) if operator == "Add" else scale(name, x, constant, 0)
    return None
