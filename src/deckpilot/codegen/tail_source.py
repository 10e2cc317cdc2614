"""The float tail as C. Steps that do not depend on each other share the cores and one barrier."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.layout import WORD
from deckpilot.codegen.stages import LayerStage
from deckpilot.gap8.chip import CORES
from deckpilot.graph import tail
from deckpilot.graph.ir import Network

_EXPRESSIONS = {
    "Relu": "{0} < 0.0f ? 0.0f : {0}",
    "Neg": "-({0})",
    "Sigmoid": "1.0f / (1.0f + __builtin_expf(-{0}))",
    "Sin": "__builtin_sinf({0})",
    "Cos": "__builtin_cosf({0})",
    "Atan": "arc_tangent({0})",
    "Exp": "__builtin_expf({0})",
    "Sqrt": "__builtin_sqrtf({0})",
    "Abs": "__builtin_fabsf({0})",
    "Sign": "(float)(({0} > 0.0f) - ({0} < 0.0f))",
    "Add": "{0} + {1}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "Div": "{0} / {1}",
}
_REDUCTIONS = {"ReduceSum": "total", "ReduceMax": "largest", "ArgMax": "place_of_largest"}
_NOUNS = {"Add": "sum", "Sub": "difference", "Mul": "product", "Div": "quotient", "Neg": "minus"}


@dataclass
class TailSource:
    """The computed vectors lie in L1."""

    floats: int = 0
    constants: dict[str, list[str]] = field(default_factory=dict)
    tables: dict[str, list[int]] = field(default_factory=dict)
    declarations: list[str] = field(default_factory=list)
    rounds: list[list[str]] = field(default_factory=list)

    @property
    def l1_bytes(self) -> int:
        return self.floats * WORD


def write_tail(network: Network, sums: Sequence[tuple[int, str]]) -> TailSource:
    """`sums` gives, for each result, its number of values and the C expression of value `i`."""
    return _Writer(network, sums).source


def results_of(network: Network, stages: Sequence[LayerStage]) -> list[tuple[int, str]]:
    """For `write_tail`, as the stages leave them in the arrays `result_<stage>`."""
    results, givers = [], {stage.last_layer + 1: n for n, stage in enumerate(stages)}
    for index in (givers[tensor] for tensor in network.results):
        layout, array = stages[index].output, f"result_{index}"
        channels, pixels = layout.shape.channels, layout.shape.height * layout.shape.width
        step = layout.pixel_bytes // layout.dtype.itemsize
        sliding = f"{array}[i % {pixels} * {step} + i / {pixels}]" if pixels > 1 else f"{array}[i]"
        shared = f"head_sum({array}, i)"
        results.append((channels * pixels, shared if stages[index].shares_input else sliding))
    return results


class _Writer:
    def __init__(self, network: Network, sums: Sequence[tuple[int, str]]) -> None:
        total = sum(count for count, _ in sums)
        self.sizes = network.tail.sizes(total, len(network.signature.states))
        self.source = TailSource()
        self.places = {tail.STATES: ("states", 0)}  # each value's C array, and its start there
        self.ready = {tail.STATES: 0}  # the first round that may read each value
        self.literals: dict[int, str] = {}
        self.dealt: dict[int, int] = {}  # elements given to the cores so far, by round

        steps = dict(enumerate(network.tail.steps, tail.FIRST_STEP))
        needed = {network.tail.result}
        for value in reversed(steps):
            if value in needed:
                needed.update(tail.operands(steps[value]))
        if tail.RESULTS in needed:
            name, start = self.allocate(tail.RESULTS, 0, "integers"), 0
            for count, expression in sums:
                self.assign(0, count, f"{name}[{start} + i] = (float){expression};")
                start += count
        for value in sorted(needed & steps.keys()):
            self.step(value, steps[value])
        result = network.tail.result
        self.assign(self.ready[result], self.sizes[result], f"outputs[i] = {self.element(result)};")
        named = set(re.findall(r"\w+", str(self.source.rounds)))
        self.source.constants = {k: v for k, v in self.source.constants.items() if k in named}

    def step(self, value: int, step: tail.Step) -> None:
        operands = tail.operands(step)
        when = max((self.ready[operand] for operand in operands), default=0)
        match step:
            case tail.Constant():
                self.places[value] = (self.constant(f"constant_{value}", step.values), 0)
                self.ready[value] = 0
                if len(step.values) == 1:
                    self.literals[value] = _literal(step.values[0])
            case tail.Gather():
                self.source.tables[f"places_{value}"] = step.places.tolist()
                array, start = self.places[step.source]
                self.compute(value, when, "picked", f"{array}[{start} + places_{value}[i]]")
            case tail.Slice():
                array, start = self.places[step.source]
                self.places[value], self.ready[value] = (array, start + step.start), when
            case tail.Dense():
                weights = self.constant(f"weights_{value}", step.weights)
                bias = self.constant(f"bias_{value}", step.bias)
                (array, start), size = self.places[step.source], self.sizes[step.source]
                row = f"&{weights}[i * {size}], &{array}[{start}], {size}"
                self.compute(value, when, "linear", f"dense({bias}[i], {row})")
            case tail.Unary() | tail.Binary():
                elements = map(self.element, operands)
                noun = _NOUNS.get(step.operator, step.operator.lower())
                self.compute(value, when, noun, _EXPRESSIONS[step.operator].format(*elements))
            case tail.Reduce():
                (array, start), size = self.places[step.source], self.sizes[step.source]
                function, size = _REDUCTIONS[step.operator], size // step.parts
                first = f"{start} + i * {size}" if step.parts > 1 else start
                self.compute(value, when, function, f"{function}(&{array}[{first}], {size})")
            case tail.Concat():
                name, start = self.allocate(value, when, "joined"), 0
                for part in operands:
                    copy = f"{name}[{start} + i] = {self.element(part)};"
                    self.assign(when, self.sizes[part], copy)
                    start += self.sizes[part]

    def element(self, value: int) -> str:
        array, start = self.places[value]
        if self.sizes[value] == 1:
            return self.literals.get(value, f"{array}[{start}]")
        return f"{array}[{start} + i]" if start else f"{array}[i]"

    def constant(self, name: str, values: NDArray[np.float32]) -> str:
        self.source.constants[name] = list(map(_literal, values.ravel()))
        return name

    def allocate(self, value: int, when: int, noun: str) -> str:
        name = f"{noun}_{value}"
        self.source.declarations.append(f"float *const {name} = floats + {self.source.floats};")
        self.source.floats += self.sizes[value]
        self.places[value], self.ready[value] = (name, 0), when + 1
        return name

    def compute(self, value: int, when: int, noun: str, expression: str) -> None:
        name = self.allocate(value, when, noun)
        self.assign(when, self.sizes[value], f"{name}[i] = {expression};")

    def assign(self, when: int, count: int, statement: str) -> None:
        rounds, dealt = self.source.rounds, self.dealt.get(when, 0)
        rounds.extend([] for _ in range(when + 1 - len(rounds)))
        rounds[when].append(f"SHARED_LOOP(i, {count}, {dealt % CORES}) {statement}")
        self.dealt[when] = dealt + count


def _literal(number: np.float32) -> str:
    """The fewest digits that give the same float back."""
    return f"{np.float32(number)!s}f"
