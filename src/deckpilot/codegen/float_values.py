"""The float tail as the values that the chip must compute, with needless work taken out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.gap8.chip import CORES
from deckpilot.graph import tail
from deckpilot.graph.tensor import Bounds

_SHORTEST_SHARED = 3 * CORES  # values of a reduction that all cores take part in
_MOST_REPEATED = 4  # operations that a slice computes for itself, so as to read no stored vector
_SHORTEST_INTEGER_SOFTMAX = 64
_LOGIT_POINT, _LOGIT_SHIFTS = 23, range(17, 32)  # with fewer bits, a large sum's error would show
_LINE_TOLERANCE = 4e-6  # of a table that only scales
_MOST_TABLES = 4  # of 1 KiB each


class Integers(NamedTuple):
    """One result of the layers."""

    size: int
    element: Callable[[int, int], str]  # C for value `i` of a slice, given its start and length


class Lookup(NamedTuple):
    source: Integers
    bounds: Bounds
    floats: bytes  # one for each byte


class Logits(NamedTuple):
    """`logit_t` in `network_float.h`."""

    source: Integers
    terms: NDArray[np.int64]  # a scale and a bias for each integer, or for all
    shift: int


@dataclass(frozen=True, eq=False)
class Value:
    """`kind` is an element-wise operator or a reduction of the tail, or one of these:

    Constant, States; Integers, a slice of the result `data`; Table, a function of such
    a slice; View, a slice of a stored vector; Repeat, of one number; Gather, Concat, Dense;
    Softmax, of scaled integers;
    SumShares and MaxShares, a reduction of each core's share.
    """

    kind: str
    size: int
    operands: tuple["Value", ...] = field(default=(), repr=False)
    data: Any = None
    start: int = 0
    work: int = 0  # element-wise operations since the last stored vectors

    @property
    def is_elementwise(self) -> bool:
        return self.kind in tail.FUNCTIONS

    def equals(self, number: float) -> bool:
        return self.kind == "Constant" and self.size == 1 and bool(self.data[0] == number)


def needed_values(
    program: tail.Tail, results: Sequence[tuple[Integers, Bounds]], states: int
) -> list[Value]:
    """Each comes after its operands, and the last is the result."""
    values = _ordered(_Simplifier(results, has_tables=True).run(program, states))
    if len({value.data.floats for value in values if value.kind == "Table"}) > _MOST_TABLES:
        return _ordered(_Simplifier(results, has_tables=False).run(program, states))
    return values


def _ordered(result: Value) -> list[Value]:
    done: dict[Value, None] = {}
    path = [result]
    while path:
        if operand := next((v for v in path[-1].operands if v not in done), None):
            path.append(operand)
        else:
            done[path.pop()] = None
    return list(done)


class _Simplifier:
    """A vector whose elements are all equal may come out as one number."""

    def __init__(self, results: Sequence[tuple[Integers, Bounds]], *, has_tables: bool) -> None:
        self.results, self.has_tables, self.bounds = results, has_tables, dict(results)
        self.known: dict[object, Value] = {}

    def run(self, program: tail.Tail, states: int) -> Value:
        sizes = program.sizes(sum(result.size for result, _ in self.results), states)
        results = [Value("Integers", result.size, data=result) for result, _ in self.results]
        values = [self.joined(results), Value("States", states)]
        for step, size in zip(program.steps, sizes[tail.FIRST_STEP :], strict=True):
            given = [values[number] for number in tail.operands(step)]
            if not isinstance(step, tail.Unary | tail.Binary | tail.Slice):
                given = list(map(self.spread, given, (sizes[n] for n in tail.operands(step))))
            values.append(self.step(step, size, given))
        return self.spread(values[program.result], sizes[program.result])

    def step(self, step: tail.Step, size: int, given: list[Value]) -> Value:
        match step:
            case tail.Constant():
                return self.constant(step.values)
            case tail.Unary() | tail.Binary():
                return self.computed(step.operator, *given)
            case tail.Slice():
                return self.sliced(given[0], step.start, size)
            case tail.Concat():
                return self.joined(given)
            case tail.Reduce():
                return self.reduced(step.operator, given[0], size)
            case tail.Gather():
                return Value("Gather", size, tuple(given), step.places)
            case tail.Dense():
                return Value("Dense", size, tuple(given), step)

    def once(self, value: Value) -> Value:
        data = value.data.tobytes() if isinstance(value.data, np.ndarray) else value.data
        key = value.kind, value.size, value.operands, data, value.start
        return self.known.setdefault(key, value)

    def constant(self, numbers: NDArray[Any]) -> Value:
        numbers = numbers.astype(np.float32)
        numbers = numbers if np.ptp(numbers.view(np.uint32)) else numbers[:1]
        return self.once(Value("Constant", len(numbers), data=numbers))

    def spread(self, value: Value, size: int) -> Value:
        return value if value.size == size else Value("Repeat", size, (value,))

    def joined(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        return self.once(Value("Concat", sum(part.size for part in parts), tuple(parts)))

    def sliced(self, value: Value, start: int, size: int) -> Value:
        if value.size in (1, size):
            return value
        if value.kind == "Constant":
            return self.constant(value.data[start : start + size])
        if value.kind in ("Integers", "Table", "View"):
            return self.once(replace(value, size=size, start=value.start + start))
        if value.kind == "Concat":
            for first, part in placed(value):
                is_inside = first <= start and start + size <= first + part.size
                if is_inside and part.kind != "Concat":
                    return self.sliced(part, start - first, size)
        # Single elements are better computed side by side, as the vector that they are part of.
        if value.is_elementwise and value.work <= _MOST_REPEATED and size > 1:
            operands = tuple(self.sliced(operand, start, size) for operand in value.operands)
            return self.computed(value.kind, *operands)
        return self.once(Value("View", size, (value,), start=start))

    def computed(self, operator: str, *operands: Value) -> Value:
        first, last, size = operands[0], operands[-1], max(value.size for value in operands)
        if all(value.kind == "Constant" for value in operands):
            return self.constant(_evaluated(operator, [value.data for value in operands]))
        if operator == "Mul" and first.equals(1):
            return last
        if (operator in ("Mul", "Div") and last.equals(1)) or (
            operator == "Add" and last.equals(0) and _lacks_negative_zero(first)
        ):
            return first
        if last.kind == "Constant" and _are_results(first):
            parts = (
                self.spread(
                    self.computed(operator, part, self.sliced(last, at, part.size)), part.size
                )
                for at, part in placed(first)
            )
            return self.joined(list(parts))
        if table := self.tabulated(operator, operands):
            return table
        if operator == "Div" and size > CORES and _is_softmax(first, last):
            return _integer_softmax(first.operands[0].operands[0]) or self.computed(
                "Mul", first, self.computed("Div", self.constant(np.ones(1)), last)
            )
        work = 1 + sum(value.work for value in operands if value.size > 1)
        return self.once(Value(operator, size, operands, work=work))

    def tabulated(self, operator: str, operands: Sequence[Value]) -> Value | None:
        """A function of one byte and of numbers is looked up."""
        sources, columns = set(), []
        for value in operands:
            bounds = self.bounds[value.data] if value.kind == "Integers" else None
            if bounds and bounds.high - bounds.low == 255 and self.has_tables:
                sources.add((value.data, value.start, value.size))
                columns.append(_levels(bounds))
            elif value.kind == "Table":
                sources.add((value.data.source, value.start, value.size))
                columns.append(np.frombuffer(value.data.floats, np.float32))
            elif value.kind == "Constant" and value.size == 1:
                columns.append(value.data)
            else:
                return None
        if len(sources) != 1:
            return None
        [(source, start, size)] = sources
        lookup = Lookup(source, self.bounds[source], _evaluated(operator, columns).tobytes())
        return self.once(Value("Table", size, data=lookup, start=start))

    def reduced(self, operator: str, source: Value, parts: int) -> Value:
        if parts >= CORES or source.size // parts < _SHORTEST_SHARED:
            return self.once(Value(operator, parts, (source,)))
        kind = "SumShares" if operator == "ReduceSum" else "MaxShares"
        shares = self.once(Value(kind, parts * CORES, (source,)))
        operands = (source, shares) if operator == "ArgMax" else (shares,)
        return self.once(Value(operator, parts, operands))


def placed(joined: Value) -> Iterator[tuple[int, Value]]:
    """A concatenation's parts, each after its start."""
    starts = accumulate((part.size for part in joined.operands), initial=0)
    return zip(starts, joined.operands, strict=False)


def _evaluated(operator: str, operands: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
    with np.errstate(all="ignore"):
        return tail.FUNCTIONS[operator](*(numbers.astype(np.float32) for numbers in operands))


def _are_results(value: Value) -> bool:
    """Whether it joins a few of the layers' results, perhaps scaled, which may each be a table."""
    return (
        value.kind == "Concat"
        and len(value.operands) <= CORES
        and all(part.kind in ("Integers", "Table") or _is_scaled(part) for part in value.operands)
    )


def _is_scaled(value: Value) -> bool:
    return value.kind == "Mul" and [v.kind for v in value.operands] == ["Integers", "Constant"]


def _lacks_negative_zero(value: Value) -> bool:
    """Adding 0 would make that positive, and so change the sign of an infinite quotient."""
    return value.kind == "Integers" or (_is_scaled(value) and (value.operands[1].data > 0).all())


def _integer_softmax(scores: Value) -> Value | None:
    """If the scores are a layer's scaled integers, they need never be floats."""
    bias, shifts = np.zeros(1), _LOGIT_SHIFTS
    if scores.size < _SHORTEST_INTEGER_SOFTMAX:
        return None
    if scores.kind == "Add" and scores.operands[1].kind == "Constant":
        scores, bias = scores.operands[0], scores.operands[1].data
    if _is_scaled(scores) and scores.size == scores.operands[0].size > 1:
        integers, scale = scores.operands[0], scores.operands[1].data
        source = integers.data
    elif scores.kind == "Table" and scores.size > 1:
        integers, source, shifts = scores, scores.data.source, range(_LOGIT_SHIFTS.stop)
        table = np.frombuffer(scores.data.floats, np.float32).astype(float)
        if not np.isfinite(table).all():
            return None
        line = np.polyfit(levels := _levels(scores.data.bounds), table, 1)
        if np.abs(np.polyval(line, levels) - table).max() > _LINE_TOLERANCE:
            return None
        scale, bias = line[:1], bias + line[1]
    else:
        return None
    for shift in reversed(shifts):
        terms = np.column_stack(np.broadcast_arrays(scale.astype(float) * 2**shift, bias))
        terms = np.round(terms * 2**_LOGIT_POINT / np.log(2))
        if np.abs(terms).max() < 2**31:
            logits = Logits(source, terms.astype(np.int64), shift)
            return Value("Softmax", integers.size, data=logits, start=integers.start)
    return None


def _levels(bounds: Bounds) -> NDArray[np.float64]:
    """What each byte stands for."""
    return np.roll(np.arange(bounds.low, bounds.high + 1.0), bounds.low)


def _is_softmax(powers: Value, total: Value) -> bool:
    """Then the total is 1 or more, and its reciprocal is as good a number."""

    def reduces(value: Value, operator: str, source: Value) -> bool:
        if value.kind != operator or value.size > 1:
            return False
        [read] = value.operands
        return source is (read.operands[0] if read.kind.endswith("Shares") else read)

    if powers.kind != "Exp" or powers.operands[0].kind != "Sub":
        return False
    scores, peak = powers.operands[0].operands
    return reduces(total, "ReduceSum", powers) and reduces(peak, "ReduceMax", scores)
