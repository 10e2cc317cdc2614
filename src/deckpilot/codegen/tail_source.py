"""The float tail as C. Steps that do not depend on each other share the cores and one barrier."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.layout import WORD
from deckpilot.codegen.stages import Stage
from deckpilot.gap8.chip import CORES
from deckpilot.graph import tail
from deckpilot.graph.ir import SUMS, Network

_EXPRESSIONS = {
    "Relu": "{0} < 0.0f ? 0.0f : {0}",
    "Neg": "-{0}",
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


@dataclass
class TailSource:
    """The computed vectors lie in L1."""

    floats: int = 0
    constants: dict[str, list[str]] = field(default_factory=dict)
    declarations: list[str] = field(default_factory=list)
    rounds: list[list[str]] = field(default_factory=list)

    @property
    def l1_bytes(self) -> int:
        return self.floats * WORD


def write_tail(network: Network, sums: Sequence[tuple[int, str]]) -> TailSource:
    """`sums` gives, for each head, its number of outputs and the C expression of output `i`."""
    return _Writer(network, sums).source


def sums_of(stages: Sequence[Stage]) -> list[tuple[int, str]]:
    """For `write_tail`, as the stages leave them in the arrays `sums_<stage>`."""
    sums = []
    for index, stage in enumerate(stages):
        if stage.output.bounds == SUMS:
            channels, rows, columns = stage.output.shape
            pixels, step = rows * columns, stage.output.pixel_bytes // WORD
            sliding = f"sums_{index}[i % {pixels} * {step} + i / {pixels}]"
            sums.append(
                (
                    channels * pixels,
                    f"head_sum(sums_{index}, i)" if stage.is_dense_head else sliding,
                )
            )
    return sums


class _Writer:
    def __init__(self, network: Network, sums: Sequence[tuple[int, str]]) -> None:
        total = sum(count for count, _ in sums)
        self.sizes = network.tail.sizes(total, len(network.signature.states))
        self.source = TailSource()
        self.places = {tail.STATES: ("states", 0)}  # each value's C array, and its start there
        self.ready = {tail.STATES: 0}  # the first round that may read each value
        self.dealt: dict[int, int] = {}  # elements given to the cores so far, by round

        steps = dict(enumerate(network.tail.steps, tail.FIRST_STEP))
        needed = {network.tail.result}
        for value in reversed(steps):
            if value in needed:
                needed.update(tail.operands(steps[value]))
        if tail.SUMS in needed:
            name, start = self.allocate(tail.SUMS, 0), 0
            for count, expression in sums:
                self.assign(0, count, f"{name}[{start} + i] = (float){expression};")
                start += count
        for value in sorted(needed & steps.keys()):
            self.step(value, steps[value])
        result = network.tail.result
        self.assign(self.ready[result], self.sizes[result], f"outputs[i] = {self.element(result)};")

    def step(self, value: int, step: tail.Step) -> None:
        operands = tail.operands(step)
        when = max((self.ready[operand] for operand in operands), default=0)
        match step:
            case tail.Constant():
                self.places[value] = (self.constant(f"constant_{value}", step.values), 0)
                self.ready[value] = 0
            case tail.Slice():
                array, start = self.places[step.source]
                self.places[value], self.ready[value] = (array, start + step.start), when
            case tail.Dense():
                weights = self.constant(f"weights_{value}", step.weights)
                bias = self.constant(f"bias_{value}", step.bias)
                (array, start), size = self.places[step.source], self.sizes[step.source]
                row = f"&{weights}[i * {size}], &{array}[{start}], {size}"
                self.compute(value, when, f"dense({bias}[i], {row})")
            case tail.Unary() | tail.Binary():
                elements = map(self.element, operands)
                self.compute(value, when, _EXPRESSIONS[step.operator].format(*elements))
            case tail.Reduce():
                (array, start), size = self.places[step.source], self.sizes[step.source]
                function = "total" if step.operator == "ReduceSum" else "largest"
                self.compute(value, when, f"{function}(&{array}[{start}], {size})")
            case tail.Concat():
                name, start = self.allocate(value, when), 0
                for part in operands:
                    copy = f"{name}[{start} + i] = {self.element(part)};"
                    self.assign(when, self.sizes[part], copy)
                    start += self.sizes[part]

    def element(self, value: int) -> str:
        array, start = self.places[value]
        if self.sizes[value] == 1:
            return f"{array}[{start}]"
        return f"{array}[{start} + i]" if start else f"{array}[i]"

    def constant(self, name: str, values: NDArray[np.float32]) -> str:
        # Nine significant digits always give the same float back.
        self.source.constants[name] = [f"{number:.8e}f" for number in values.ravel()]
        return name

    def allocate(self, value: int, when: int) -> str:
        name = f"value_{value}"
        self.source.declarations.append(f"float *const {name} = floats + {self.source.floats};")
        self.source.floats += self.sizes[value]
        self.places[value], self.ready[value] = (name, 0), when + 1
        return name

    def compute(self, value: int, when: int, expression: str) -> None:
        self.assign(when, self.sizes[value], f"{self.allocate(value, when)}[i] = {expression};")

    def assign(self, when: int, count: int, statement: str) -> None:
        rounds, dealt = self.source.rounds, self.dealt.get(when, 0)
        rounds.extend([] for _ in range(when + 1 - len(rounds)))
        rounds[when].append(f"SHARED_LOOP(i, {count}, {dealt % CORES}) {statement}")
        self.dealt[when] = dealt + count
