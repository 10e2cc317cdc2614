"""The operators that stay float, in terms of the tail's few steps."""

import math
from typing import Any

import numpy as np

from deckpilot.graph import tail
from deckpilot.quantize.tracing import TailBuilder, Traced, Value

_LOG_ROOTS = 5


def elementwise(builder: TailBuilder, operator: Any, *given: Value | float) -> Traced:
    inputs = [value if isinstance(value, Traced) else np.asarray(value) for value in given]
    shape = np.broadcast_shapes(*(value.shape for value in inputs))
    operands = []
    for value in inputs:
        if math.prod(value.shape) in (1, math.prod(shape)):
            operands.append(builder.vector(value))
        elif isinstance(value, Traced):
            operands.append(builder.vector(Traced(np.broadcast_to(value.labels, shape))))
        else:
            operands.append(builder.vector(np.broadcast_to(value, shape)))
    if operator in tail.UNARY_OPERATORS:
        return builder.add(tail.Unary(operator, *operands), shape)
    return builder.add(tail.Binary(operator, *operands), shape)


def tanh(builder: TailBuilder, x: Traced) -> Traced:
    half = elementwise(builder, "Sigmoid", elementwise(builder, "Add", x, x))
    return elementwise(builder, "Sub", elementwise(builder, "Add", half, half), 1)


def clip(builder: TailBuilder, x: Traced, low: float, high: float) -> Traced:
    if low == 0:
        x = elementwise(builder, "Relu", x)
    elif low > -math.inf:
        shortfall = elementwise(builder, "Relu", elementwise(builder, "Sub", low, x))
        x = elementwise(builder, "Add", x, shortfall)
    if high < math.inf:
        excess = elementwise(builder, "Relu", elementwise(builder, "Sub", x, high))
        x = elementwise(builder, "Sub", x, excess)
    return x


def reduce(builder: TailBuilder, operator: Any, groups: Traced) -> Traced:
    """Each row of `groups` as one value."""
    if operator == "ReduceMean":
        return elementwise(builder, "Div", reduce(builder, "ReduceSum", groups), groups.shape[1])
    steps = (tail.Reduce(operator, builder.vector(Traced(row))) for row in groups.labels)
    return Traced(np.stack([builder.add(step, (1,)).labels for step in steps]))


def softmax(builder: TailBuilder, groups: Traced, logarithm: bool) -> Traced:
    """Of each row of `groups`."""
    rows = []
    for x in map(Traced, groups.labels[:, None]):
        lowered = elementwise(builder, "Sub", x, reduce(builder, "ReduceMax", x))
        powers = elementwise(builder, "Exp", lowered)
        total = reduce(builder, "ReduceSum", powers)
        if logarithm:
            rows.append(elementwise(builder, "Sub", lowered, _log(builder, total)).labels)
        else:
            rows.append(elementwise(builder, "Div", powers, total).labels)
    return Traced(np.concatenate(rows))


def _log(builder: TailBuilder, x: Traced) -> Traced:
    """For 1 <= x <= 10,000: `log r = 2 (r - 1) / (r + 1)` on a high root, then a Halley step."""

    def contrast(a: Traced, b: Traced | float, factor: float) -> Traced:
        difference, total = (elementwise(builder, operator, a, b) for operator in ("Sub", "Add"))
        return elementwise(builder, "Mul", elementwise(builder, "Div", difference, total), factor)

    root = x
    for _ in range(_LOG_ROOTS):
        root = elementwise(builder, "Sqrt", root)
    guess = contrast(root, 1, 2 * 2**_LOG_ROOTS)
    return elementwise(builder, "Add", guess, contrast(x, elementwise(builder, "Exp", guess), 2))
