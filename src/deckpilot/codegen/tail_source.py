"""The float tail as C, in rounds that each end in a barrier.

In a round, every core computes the single numbers for itself. Then the cores share one loop for
each length of vector. Only what another loop reads is stored.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.float_values import Integers, Value, needed_values, placed
from deckpilot.codegen.layout import WORD, Layout
from deckpilot.codegen.stages import LayerStage
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ir import Network

# Each kind's function in `network_float.h`, and what its results are called.
_WORDS = {
    "Relu": ("relu", "rectified"),
    "Neg": ("negative", "negated"),
    "Sigmoid": ("sigmoid", "sigmoid"),
    "Sin": ("sine", "sine"),
    "Cos": ("cosine", "cosine"),
    "Atan": ("arc_tangent", "angle"),
    "Exp": ("exponential", "power"),
    "Log": ("natural_logarithm", "logarithm"),
    "Sqrt": ("square_root", "root"),
    "Abs": ("absolute", "magnitude"),
    "Sign": ("sign", "sign"),
    "Add": ("plus", "sum"),
    "Sub": ("minus", "difference"),
    "Mul": ("times", "product"),
    "Div": ("over", "quotient"),
    "ReduceSum": ("total", "total"),
    "ReduceMax": ("largest", "largest"),
    "ArgMax": ("place_of_largest", "place"),
    "SumShares": ("total_of_share", "totals"),
    "MaxShares": ("largest_of_share", "maxima"),
    "Dense": ("dense", "linear"),
    "Table": ("", "looked_up"),
    "Gather": ("", "picked"),
    "Concat": ("", "joined"),
    "Softmax": ("softmax", "shares"),
    "Repeat": ("", "repeated"),
    "Integers": ("", "integer"),
}
_IN_MEMORY = ("Constant", "States", "View")
_ARRAYS = ("Concat", "Softmax")  # which exist only as a whole
_LONGEST_NESTED = 44  # characters of an expression that gets no name
# These bound what the compiler may keep on a core's small stack.
_MOST_IN_ROUND, _MOST_KEPT_NUMBERS = 56, 32


@dataclass
class TailSource:
    """The stored vectors lie in L1."""

    floats: int = 0
    constants: dict[str, list[str]] = field(default_factory=dict)
    tables: dict[str, list[int]] = field(default_factory=dict)
    logits: dict[str, list[list[int]]] = field(default_factory=dict)
    declarations: list[str] = field(default_factory=list)
    rounds: list[list[str]] = field(default_factory=list)

    @property
    def l1_bytes(self) -> int:
        """At least a word, by which the plan knows that there is a tail."""
        return max(self.floats, bool(self.rounds)) * WORD

    @property
    def l2_bytes(self) -> int:
        """An estimate, from what builds take for the functions and for each line."""
        numbers = WORD * sum(map(len, self.constants.values()))
        numbers += 2 * WORD * sum(map(len, self.logits.values()))
        return numbers + 1500 * bool(self.rounds) + 50 * sum(map(len, self.rounds))


def write_tail(network: Network, results: Sequence[Integers]) -> TailSource:
    bounded = list(zip(results, (network.bounds[n] for n in network.results), strict=True))
    return _Writer(needed_values(network.tail, bounded, len(network.signature.states))).source


def listed(count: int, element: str) -> Integers:
    """`element` is C, with braces where a value's index goes."""
    return Integers(count, lambda start, _: element.format(_index(start)))


def results_of(network: Network, stages: Sequence[LayerStage]) -> list[Integers]:
    """For `write_tail`, as the stages leave them in the arrays `result_<stage>`."""
    results, givers = [], {stage.last_layer + 1: n for n, stage in enumerate(stages)}
    for index in (givers[tensor] for tensor in network.results):
        layout, array = stages[index].output, f"result_{index}"
        count = layout.shape.channels * layout.shape.height * layout.shape.width
        if stages[index].shares_input:
            results.append(listed(count, f"head_sum({array}, {{}})"))
        else:
            results.append(Integers(count, partial(_in_map, array, layout)))
    return results


def _in_map(array: str, layout: Layout, start: int, size: int) -> str:
    pixels = layout.shape.height * layout.shape.width
    step, (channel, pixel) = layout.pixel_bytes // layout.dtype.itemsize, divmod(start, pixels)
    if pixels == 1:
        return f"{array}[{_index(start)}]"
    if pixel + size <= pixels:
        return f"{array}[{_index(pixel * step + channel, f'i * {step}')}]"
    index = f"({_index(start)})" if start else "i"
    return f"{array}[{index} % {pixels} * {step} + {index} / {pixels}]"


def _index(start: int, index: str = "i") -> str:
    return f"{start} + {index}" if start else index


def _reads_alongside(reader: Value, operand: Value) -> bool:
    """Whether a core needs only the operand's elements that it can compute itself."""
    takes_elements = reader.is_elementwise or reader.kind in ("Concat", "Repeat")
    return takes_elements and operand.kind not in _ARRAYS


def _rounds(values: list[Value], readers: dict[Value, list[Value]]) -> dict[Value, int]:
    """Each value comes as early as it can, or else with its only reader."""
    rounds, counts = dict[Value, int](), Counter[int]()
    for value in values:
        earliest = (
            rounds[operand]
            + (operand.kind not in _IN_MEMORY and not _reads_alongside(value, operand))
            for operand in value.operands
        )
        when = max(earliest, default=0)
        while value.kind not in _IN_MEMORY and counts[when] >= _MOST_IN_ROUND:
            when += 1
        rounds[value] = when
        counts[when] += value.kind not in _IN_MEMORY
    for value in reversed(values):
        if value.kind not in _IN_MEMORY and len(readers[value]) == 1:
            [reader] = readers[value]
            if _reads_alongside(reader, value) and counts[rounds[reader]] < _MOST_IN_ROUND:
                counts[rounds[value]] -= 1
                counts[rounds[reader]] += 1
                rounds[value] = rounds[reader]
    return rounds


class _Writer:
    def __init__(self, values: list[Value]) -> None:
        if values[-1].kind not in _ARRAYS:
            values = [*values, Value("Concat", values[-1].size, (values[-1],))]
        self.readers: dict[Value, list[Value]] = defaultdict(list)
        for value in values:
            for operand in value.operands:
                self.readers[operand].append(value)
        self.rounds, self.source = _rounds(values, self.readers), TailSource()
        self.numbers = {value: number for number, value in enumerate(values)}
        self.arrays = {values[-1]: "outputs"}
        self.at_hand: dict[Value, str] = {}  # C for each value that is not stored
        self.kept = 0  # numbers that stay at hand in later rounds
        self.loops: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        self.dealt = Counter[int]()  # numbers given to single cores so far, by round
        for value in values:
            if value.kind == "Concat":
                self.join(value)
            elif value.kind == "Softmax":
                self.softmax(value)
            elif value.kind not in _IN_MEMORY:
                self.compute(value)
        self.source.rounds = [self.lines(when) for when in sorted(self.loops)]

    def lines(self, when: int) -> list[str]:
        loops, dealt = self.loops[when], self.dealt[when]
        lines = loops.pop(1, [])
        for size, body in loops.items():
            lines += [f"SHARED_LOOP(i, {size}, {dealt % CORES}) {{"]
            lines += [*(f"    {line}" for line in body), "}"]
            dealt += size
        return lines

    def join(self, value: Value) -> None:
        name, when = self.arrays.get(value) or self.allocate(value), self.rounds[value]
        for start, part in placed(value):
            target, guard = f"{name}[{_index(start)}]", ""
            if part.size == 1:
                target, guard = f"{name}[{start}]", f"if (core == {self.dealt[when] % CORES}) "
                self.dealt[when] += 1
            self.loops[when][part.size].append(f"{guard}{target} = {self.element(part)};")

    def softmax(self, value: Value) -> None:
        name, number = self.arrays.get(value) or self.allocate(value), self.numbers[value]
        source, terms, shift = value.data
        powers, logits = f"powers_{number}", f"logits_{number}"
        self.source.logits[logits] = terms.tolist()
        self.reserve("int32_t", powers, 2 * (value.size + CORES))
        logit = f"{logits}[{'i' if len(terms) > 1 else 0}]"
        sums = source.element(value.start, value.size)
        self.loops[self.rounds[value]][1] += [
            f"SHARED_LOOP(i, {value.size}, 0)",
            f"    keep_power(&{powers}[2 * i], {sums}, &{logit}, {shift});",
            f"softmax({name}, {powers}, {value.size}, core, gap8_barrier);",
        ]

    def compute(self, value: Value) -> None:
        when, readers, text = self.rounds[value], self.readers[value], self.expression(value)
        if value.size == 1:
            text = re.sub(r"\bi\b", "0", re.sub(r" \+ i( \* \d+)?(?=[\])])", "", text))
        body = self.loops[when][value.size]
        is_stored = not all(_reads_alongside(reader, value) for reader in readers)
        if any(self.rounds[reader] > when for reader in readers) and not is_stored:
            is_stored = value.size > 1 or self.kept == _MOST_KEPT_NUMBERS
            self.kept += not is_stored
        # A number is computed before the loops that use it.
        is_direct = len(readers) == 1 and self.rounds[readers[0]] == when
        is_direct &= readers[0].size == value.size or readers[0].kind == "Concat"
        if is_stored:
            target = f"{self.allocate(value)}[{'i' if value.size > 1 else 0}]"
            body.append(f"{target} = {text};")
        elif is_direct and (len(text) <= _LONGEST_NESTED or readers[0].kind == "Concat"):
            self.at_hand[value] = text
        else:
            self.at_hand[value] = self.name(value)
            body.append(f"const float {self.name(value)} = {text};")

    def expression(self, value: Value) -> str:
        function = _WORDS[value.kind][0]
        if value.kind == "Integers":
            return f"from_integer({value.data.element(value.start, value.size)})"
        if value.kind == "Table":
            table = self.constant("table", value, np.frombuffer(value.data.floats, np.float32))
            return f"{table}[(uint8_t){value.data.source.element(value.start, value.size)}]"
        source = value.operands[0]
        if value.kind == "Repeat":
            return self.element(source)
        if value.is_elementwise:
            return f"{function}({', '.join(map(self.element, value.operands))})"
        if value.kind == "Gather":
            self.source.tables[places := f"places_{self.numbers[value]}"] = value.data.tolist()
            return self.stored(source, f"{places}[i]")
        if value.kind == "Dense":
            weights = self.constant("weights", value, value.data.weights)
            bias = self.constant("bias", value, value.data.bias)
            row = f"&{weights}[i * {source.size}], &{self.stored(source)}, {source.size}"
            return f"dense({bias}[i], {row})"
        return self.reduction(function, value, source)

    def reduction(self, function: str, value: Value, source: Value) -> str:
        is_share = value.kind.endswith("Shares")
        parts, part = (value.size // CORES, f"i / {CORES}") if is_share else (value.size, "i")
        count = source.size // parts
        values = f"&{self.stored(source, f'{part} * {count}' if parts > 1 else '')}, {count}"
        if is_share:
            return f"{function}({values}, i % {CORES})"
        if len(value.operands) > 1:
            return (
                f"place_among_shares({values}, &{self.stored(value.operands[1], f'i * {CORES}')})"
            )
        return f"{function}({values})"

    def element(self, value: Value) -> str:
        if value.kind == "Constant" and value.size == 1:
            return _literal(value.data[0])
        if value in self.at_hand:
            return self.at_hand[value]
        return self.stored(value, "i" if value.size > 1 else "")

    def stored(self, value: Value, index: str = "") -> str:
        start = 0
        if value.kind == "View":
            start, [value] = value.start, value.operands
        if value.kind == "Constant":
            array = self.constant("constant", value, value.data)
        else:
            array = "states" if value.kind == "States" else self.arrays[value]
        return f"{array}[{_index(start, index) if index else start}]"

    def name(self, value: Value) -> str:
        return f"{_WORDS[value.kind][1]}_{self.numbers[value]}"

    def constant(self, noun: str, value: Value, numbers: NDArray[np.float32]) -> str:
        literals, constants = list(map(_literal, numbers.ravel())), self.source.constants
        same = (name for name, known in constants.items() if known == literals)
        constants[name := next(same, f"{noun}_{self.numbers[value]}")] = literals
        return name

    def allocate(self, value: Value) -> str:
        self.arrays[value] = name = self.name(value)
        self.reserve("float", name, value.size)
        return name

    def reserve(self, kind: str, name: str, words: int) -> None:
        place = f"{f'({kind} *)' * (kind != 'float')}floats + {self.source.floats}"
        self.source.declarations.append(f"{kind} *const {name} = {place};")
        self.source.floats += words


def _literal(number: np.float32) -> str:
    """The fewest digits that give the same float back."""
    if np.isnan(number):
        return '__builtin_nanf("")'
    return f"{np.float32(number)!s}f".replace("inff", "__builtin_inff()")
