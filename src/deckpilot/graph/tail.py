"""The float end of a network: a short program over flat float32 vectors.

Values are numbered. `RESULTS` is what the layers give, `STATES` holds the state inputs in the
signature's order, and step `i` defines value `FIRST_STEP + i`. The last value is the result.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.graph.tensor import Floats, Integers

RESULTS, STATES, FIRST_STEP = 0, 1, 2

# By ONNX's names.
UnaryOperator = Literal[
    "Relu", "Neg", "Sigmoid", "Sin", "Cos", "Atan", "Exp", "Log", "Sqrt", "Abs", "Sign"
]
BinaryOperator = Literal["Add", "Sub", "Mul", "Div"]
UNARY_OPERATORS: tuple[str, ...] = get_args(UnaryOperator)
BINARY_OPERATORS: tuple[str, ...] = get_args(BinaryOperator)

FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "Relu": lambda x: np.maximum(x, 0),
    "Neg": np.negative,
    "Sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "Sin": np.sin,
    "Cos": np.cos,
    "Atan": np.arctan,
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Abs": np.abs,
    "Sign": np.sign,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
}
REDUCTIONS: dict[str, Callable[..., Floats]] = {
    "ReduceSum": np.sum,
    "ReduceMax": np.max,
    "ArgMax": lambda x, axis: np.asarray(np.argmax(x, axis), np.float32),
}


@dataclass(frozen=True, eq=False)
class Constant:
    values: Floats


@dataclass(frozen=True, eq=False)
class Dense:
    source: int
    weights: Floats  # output, input
    bias: Floats


@dataclass(frozen=True)
class Unary:
    operator: UnaryOperator
    source: int


@dataclass(frozen=True)
class Binary:
    """Element by element; an operand of length 1 is repeated."""

    operator: BinaryOperator
    left: int
    right: int


@dataclass(frozen=True)
class Reduce:
    """One value for each of so many equal parts."""

    operator: str  # of REDUCTIONS
    source: int
    parts: int = 1


@dataclass(frozen=True, eq=False)
class Gather:
    source: int
    places: Integers


@dataclass(frozen=True)
class Slice:
    source: int
    start: int
    stop: int


@dataclass(frozen=True)
class Concat:
    sources: tuple[int, ...]


Step = Constant | Dense | Unary | Binary | Reduce | Gather | Slice | Concat


def operands(step: Step) -> tuple[int, ...]:
    match step:
        case Constant():
            return ()
        case Binary():
            return step.left, step.right
        case Concat():
            return step.sources
        case _:
            return (step.source,)


@dataclass(frozen=True, eq=False)
class Tail:
    steps: tuple[Step, ...]

    @property
    def result(self) -> int:
        return FIRST_STEP + len(self.steps) - 1 if self.steps else RESULTS

    def sizes(self, results: int, states: int) -> list[int]:
        """The length of every value, or an error if a step does not suit its operands."""
        sizes = [results, states]
        for index, step in enumerate(self.steps):
            defined = all(0 <= value < len(sizes) and sizes[value] for value in operands(step))
            size = _size(step, [sizes[value] for value in operands(step)]) if defined else 0
            if size <= 0:
                raise DeckpilotError(
                    f"float step {index} ({type(step).__name__}) has operands of the wrong "
                    "length, or constants that are not finite"
                )
            sizes.append(size)
        return sizes

    def run(self, results: Floats, states: Floats) -> Floats:
        """Each array has a row for each image."""
        values, count = [results, states.astype(np.float32)], len(results)
        for step in self.steps:
            given = [values[index] for index in operands(step)]
            match step:
                case Constant():
                    values.append(np.broadcast_to(step.values, (count, len(step.values))))
                case Dense():
                    values.append(given[0] @ step.weights.T + step.bias)
                case Unary() | Binary():
                    values.append(FUNCTIONS[step.operator](*given))
                case Reduce():
                    parts = given[0].reshape(count, step.parts, -1)
                    values.append(REDUCTIONS[step.operator](parts, axis=2))
                case Gather():
                    values.append(given[0][:, step.places])
                case Slice():
                    values.append(given[0][:, step.start : step.stop])
                case Concat():
                    values.append(np.concatenate(given, axis=1))
        return values[self.result]

    def after_scaling(self, scale: Floats, bias: Floats) -> "Tail":
        """The same program on `scale * results + bias`, which its first four steps compute."""
        first = (Constant(scale), Binary("Mul", RESULTS, FIRST_STEP), Constant(bias))
        scaling = (*first, Binary("Add", FIRST_STEP + 1, FIRST_STEP + 2))

        def moved(value: int) -> int:
            scaled = FIRST_STEP + len(scaling) - 1
            return {RESULTS: scaled, STATES: STATES}.get(value, value + len(scaling))

        def renumbered(step: Step) -> Step:
            match step:
                case Constant():
                    return step
                case Binary():
                    return replace(step, left=moved(step.left), right=moved(step.right))
                case Concat():
                    return Concat(tuple(map(moved, step.sources)))
                case _:
                    return replace(step, source=moved(step.source))

        return Tail((*scaling, *map(renumbered, self.steps)))


def _size(step: Step, given: list[int]) -> int:
    """The length of the step's result; 0 if the step is malformed."""
    match step:
        case Constant(values):
            return values.size if values.ndim == 1 and np.isfinite(values).all() else 0
        case Dense(_, weights, bias):
            finite = np.isfinite(weights).all() and np.isfinite(bias).all()
            return bias.size if finite and weights.shape == (*bias.shape, given[0]) else 0
        case Binary():
            return max(given) if min(given) in (1, max(given)) else 0
        case Reduce(_, _, parts):
            return parts if parts > 0 and not given[0] % parts else 0
        case Gather(_, places):
            exist = (
                places.ndim == 1 and places.size and 0 <= places.min() <= places.max() < given[0]
            )
            return places.size if exist else 0
        case Slice(_, start, stop):
            return stop - start if start >= 0 and stop <= given[0] else 0
        case Unary() | Concat():
            return sum(given)
