"""What one of NEMO's files does with its last sums: a bias, a choice of columns, a sigmoid."""

import math
from dataclasses import dataclass

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.graph.nemo_layers import Layers, Value
from deckpilot.graph.nemo_nodes import Node, check_size

OPERATORS = ("Gather", "Unsqueeze", "Squeeze", "Sigmoid", "Softmax", "Identity")


@dataclass(frozen=True)
class Floats:
    """A value of the tail, and the shape that ONNX gives it."""

    number: int
    shape: tuple[int, ...]


class Steps:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._steps: list[tail.Step] = []
        self._heads: dict[Value, Floats] = {}
        self._sums = 0

    def apply(self, node: Node) -> Floats:
        x = self._floats(node.inputs[0])
        if node.operator == "Identity":
            return x
        if node.operator == "Sigmoid":
            return Floats(self._add(tail.Unary("Sigmoid", x.number)), x.shape)
        if node.operator in ("Unsqueeze", "Squeeze"):
            change = np.expand_dims if node.operator == "Unsqueeze" else np.squeeze
            axes = tuple(node.given(1, "axes"))
            return Floats(x.number, change(np.broadcast_to(0, x.shape), axes).shape)
        axis = node.attributes.get("axis", 0 if node.operator == "Gather" else 1)
        if len(x.shape) != 2 or x.shape[0] != 1 or axis not in (1, -1):
            raise DeckpilotError("it must work along a fully connected layer's outputs")
        if node.operator == "Gather":
            column = range(x.shape[1])[node.given(1).item()]
            number = self._add(tail.Slice(x.number, column, column + 1))
            return Floats(number, (1, *node.given(1).shape))
        largest = self._add(tail.Reduce("ReduceMax", x.number))
        powers = self._add(tail.Unary("Exp", self._add(tail.Binary("Sub", x.number, largest))))
        total = self._add(tail.Reduce("ReduceSum", powers))
        return Floats(self._add(tail.Binary("Div", powers, total)), x.shape)

    def finish(self, outputs: list[Value | Floats]) -> tail.Tail:
        numbers = tuple(self._floats(output).number for output in outputs)
        if numbers != (tail.Tail(tuple(self._steps)).result,):
            self._add(tail.Concat(numbers))
        return tail.Tail(tuple(self._steps))

    def _floats(self, value: Value | Floats) -> Floats:
        if isinstance(value, Floats):
            return value
        if value not in self._heads:
            size = math.prod(value.shape)
            check_size(size + value.shape.channels**2)
            rest = self._layers.head(value)
            number = self._add(tail.Slice(tail.SUMS, self._sums, self._sums + size))
            self._sums += size
            factors, offsets = (
                np.repeat(part / rest.divisor, size // len(part)).astype(np.float32)
                for part in (rest.k[0], rest.b)
            )
            if (factors != 1).any():
                number = self._add(tail.Binary("Mul", number, self._add(tail.Constant(factors))))
            if offsets.any():
                number = self._add(tail.Binary("Add", number, self._add(tail.Constant(offsets))))
            self._heads[value] = Floats(number, (1, size) if value.flat else (1, *value.shape))
        return self._heads[value]

    def _add(self, step: tail.Step) -> int:
        self._steps.append(step)
        return tail.FIRST_STEP + len(self._steps) - 1
