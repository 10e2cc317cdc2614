"""What one of NEMO's files does with its last sums: a bias, a choice of columns, a sigmoid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.nemo.layers import Layers, Value
from deckpilot.frontends.walker import Node, check_size
from deckpilot.graph import tail
from deckpilot.graph.signature import OF_RAW, RAW

OPERATORS = ("Gather", "Unsqueeze", "Squeeze", "Sigmoid", "Softmax", "Identity")


@dataclass(frozen=True)
class FloatValue:
    """A value of the tail, and the shape that ONNX gives it."""

    number: int
    shape: tuple[int, ...]
    unit: str = RAW


@dataclass(frozen=True)
class OutputScaling:
    """The last layer's real values are `scale * integer + bias`: one number, or one for each."""

    scale: Sequence[float]
    bias: Sequence[float] = (0.0,)

    def __post_init__(self) -> None:
        if not (np.abs([*self.scale, *self.bias]) < 1e30).all() or not all(self.scale):
            raise DeckpilotError("the output's scale and bias must be finite, and the scale not 0")

    def check_count(self, values: int) -> None:
        if {len(self.scale), len(self.bias)} - {1, values}:
            raise DeckpilotError(
                f"the last layer gives {values} values; give --output-scale and --output-bias "
                "one number, or one for each"
            )

    def between(self, start: int, stop: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return np.resize(self.scale, stop)[start:], np.resize(self.bias, stop)[start:]


class Steps:
    def __init__(self, layers: Layers, scaling: OutputScaling | None) -> None:
        self.units: list[str] = []  # of each output, once finished
        self._layers, self._scaling = layers, scaling
        self._steps: list[tail.Step] = []
        self._heads: dict[Value, FloatValue] = {}
        self._sums = 0

    def check_scaling(self) -> None:
        if self._scaling:
            self._scaling.check_count(self._sums)

    def apply(self, node: Node) -> FloatValue:
        x = self._floats(node.inputs[0])
        if node.operator == "Identity":
            return x
        if node.operator == "Sigmoid":
            return FloatValue(self._add(tail.Unary("Sigmoid", x.number)), x.shape, OF_RAW)
        if node.operator in ("Unsqueeze", "Squeeze"):
            change = np.expand_dims if node.operator == "Unsqueeze" else np.squeeze
            axes = tuple(node.given(1, "axes"))
            return replace(x, shape=change(np.broadcast_to(0, x.shape), axes).shape)
        axis = node.attributes.get("axis", 0 if node.operator == "Gather" else 1)
        if len(x.shape) != 2 or x.shape[0] != 1 or axis not in (1, -1):
            raise DeckpilotError("it must work along a fully connected layer's outputs")
        if node.operator == "Gather":
            column = range(x.shape[1])[node.given(1).item()]
            number = self._add(tail.Slice(x.number, column, column + 1))
            return FloatValue(number, (1, *node.given(1).shape), x.unit)
        largest = self._add(tail.Reduce("ReduceMax", x.number))
        powers = self._add(tail.Unary("Exp", self._add(tail.Binary("Sub", x.number, largest))))
        total = self._add(tail.Reduce("ReduceSum", powers))
        return FloatValue(self._add(tail.Binary("Div", powers, total)), x.shape, OF_RAW)

    def finish(self, outputs: list[Value | FloatValue]) -> tail.Tail:
        results = list(map(self._floats, outputs))
        self.units = [
            "" if self._scaling else x.unit for x in results for _ in range(math.prod(x.shape))
        ]
        numbers = tuple(result.number for result in results)
        if numbers != (tail.Tail(tuple(self._steps)).result,):
            self._add(tail.Concat(numbers))
        return tail.Tail(tuple(self._steps))

    def _floats(self, value: Value | FloatValue) -> FloatValue:
        if isinstance(value, FloatValue):
            return value
        if value not in self._heads:
            size = math.prod(value.shape)
            check_size(size + value.shape.channels**2)
            rest = self._layers.head(value)
            number = self._add(tail.Slice(tail.RESULTS, self._sums, self._sums + size))
            self._sums += size
            factors, offsets = (
                np.repeat(part / rest.divisor, size // len(part)).astype(np.float32)
                for part in (rest.k[0], rest.b)
            )
            if self._scaling:
                scale, bias = self._scaling.between(self._sums - size, self._sums)
                factors, offsets = (
                    (factors * scale).astype("f"),
                    (offsets * scale + bias).astype("f"),
                )
            if (factors != 1).any():
                number = self._add(tail.Binary("Mul", number, self._add(tail.Constant(factors))))
            if offsets.any():
                number = self._add(tail.Binary("Add", number, self._add(tail.Constant(offsets))))
            self._heads[value] = FloatValue(number, (1, size) if value.flat else (1, *value.shape))
        return self._heads[value]

    def _add(self, step: tail.Step) -> int:
        self._steps.append(step)
        return tail.FIRST_STEP + len(self._steps) - 1
