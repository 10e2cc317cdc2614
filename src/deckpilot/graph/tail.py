"""The float end of a network: a short program over flat float32 vectors.

Values are numbered. `SUMS` is the head's output, `STATES` holds the state inputs in the
signature's order, and step `i` defines value `FIRST_STEP + i`. The last value is the result.
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError

SUMS, STATES, FIRST_STEP = 0, 1, 2

# By ONNX's names.
UnaryOperator = Literal[
    "Relu", "Neg", "Sigmoid", "Sin", "Cos", "Atan", "Exp", "Sqrt", "Abs", "Sign"
]
BinaryOperator = Literal["Add", "Sub", "Mul", "Div"]
UNARY_OPERATORS: tuple[str, ...] = get_args(UnaryOperator)
BINARY_OPERATORS: tuple[str, ...] = get_args(BinaryOperator)


@dataclass(frozen=True, eq=False)
class Constant:
    values: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Dense:
    source: int
    weights: NDArray[np.float32]  # output, input
    bias: NDArray[np.float32]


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
    operator: Literal["ReduceSum", "ReduceMax"]
    source: int


@dataclass(frozen=True)
class Slice:
    source: int
    start: int
    stop: int


@dataclass(frozen=True)
class Concat:
    sources: tuple[int, ...]


Step = Constant | Dense | Unary | Binary | Reduce | Slice | Concat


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
        return FIRST_STEP + len(self.steps) - 1 if self.steps else SUMS

    def sizes(self, sums: int, states: int) -> list[int]:
        """The length of every value, or an error if a step does not suit its operands."""
        sizes = [sums, states]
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
        case Reduce():
            return 1
        case Slice(_, start, stop):
            return stop - start if start >= 0 and stop <= given[0] else 0
        case Unary() | Concat():
            return sum(given)
