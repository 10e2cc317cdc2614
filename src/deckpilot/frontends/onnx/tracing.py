"""Following a float graph's values element by element, for a batch of one image.

A computed tensor is an array of labels, each naming one element of one value. Operators that only
move elements (Flatten, Slice, Concat and so on) run on the labels themselves, so that all their
forms in all opsets come out right without being spelled out here.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.draft import Draft
from deckpilot.frontends.walker import check_size
from deckpilot.graph import tail

MAX_STEPS = 1000
_ELEMENT_BITS = 32
_MOST_RUNS = 8  # of neighbouring elements, beyond which a vector is gathered by a table


@dataclass(frozen=True, eq=False)
class Traced:
    """Sources from 0 up are the tail's values; negative ones are the integer layers' outputs."""

    labels: NDArray[np.int64]

    @classmethod
    def of(cls, source: int, shape: tuple[int, ...], start: int = 0) -> "Traced":
        elements = start + np.arange(np.prod(shape, dtype=np.int64))
        return cls(((source << _ELEMENT_BITS) + elements).reshape(shape))

    @classmethod
    def of_features(cls, tensor: int, shape: tuple[int, ...]) -> "Traced":
        return cls.of(~tensor, shape)

    def equals(self, other: object) -> bool:
        return isinstance(other, Traced) and np.array_equal(self.labels, other.labels)

    def moved_to(self, tensor: int) -> "Traced":
        """The same elements of another layer's output."""
        return Traced(((~tensor << _ELEMENT_BITS) + self.elements).reshape(self.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape

    @property
    def sources(self) -> NDArray[np.int64]:
        return np.asarray(self.labels.ravel() >> _ELEMENT_BITS)

    @property
    def elements(self) -> NDArray[np.int64]:
        return np.asarray(self.labels.ravel() & (2**_ELEMENT_BITS - 1))

    @property
    def tensors(self) -> list[int]:
        """The integer layers' outputs that it draws on, in order of appearance."""
        sources = self.sources
        firsts = sources[np.flatnonzero(np.diff(sources, prepend=0))]
        return [~source for source in dict.fromkeys(firsts.tolist()) if source < 0]


Value = Traced | NDArray[Any]  # an array is a constant


class TailBuilder:
    """Collects the float steps, and the tensors that they read."""

    def __init__(self, states: int, draft: Draft) -> None:
        self.steps: list[tail.Step] = []
        self.results: dict[int, int] = {}  # where each tensor starts in `tail.RESULTS`
        self._result_values = 0
        # The length of `tail.RESULTS` is left out: it grows as more tensors are met.
        self._sizes = {tail.STATES: states}
        self._known: dict[object, int] = {}
        self._draft = draft

    def add(self, step: tail.Step, shape: tuple[int, ...]) -> Traced:
        """A step that is there already is not repeated."""
        key = step.values.tobytes() if isinstance(step, tail.Constant) else step
        if key not in self._known:
            if len(self.steps) == MAX_STEPS:
                raise DeckpilotError(
                    f"the float end of the network takes more than {MAX_STEPS:,} steps; "
                    "leave some of it to whoever reads the output"
                )
            self.steps.append(step)
            self._known[key], self._sizes[self._last] = self._last, math.prod(shape)
        return Traced.of(self._known[key], shape)

    def traced(self, value: Value) -> Traced:
        if isinstance(value, Traced):
            return value
        return self.add(tail.Constant(value.astype(np.float32).ravel()), value.shape)

    def elementwise(self, operator: Any, *given: Value | float) -> Traced:
        inputs = [value if isinstance(value, Traced) else np.asarray(value) for value in given]
        shape = np.broadcast_shapes(*(value.shape for value in inputs))
        check_size(*shape)
        operands = []
        for value in inputs:
            if math.prod(value.shape) in (1, math.prod(shape)):
                operands.append(self.vector(value))
            elif isinstance(value, Traced):
                operands.append(self.vector(Traced(np.broadcast_to(value.labels, shape))))
            else:
                operands.append(self.vector(np.broadcast_to(value, shape)))
        kind = tail.Unary if operator in tail.UNARY_OPERATORS else tail.Binary
        return self.add(kind(operator, *operands), shape)

    def vector(self, value: Value) -> int:
        """The number of a tail value that holds exactly these elements, in this order."""
        value = self.traced(value)
        if not value.labels.size:
            raise DeckpilotError("it works on an empty tensor; remove it")
        labels = self._through_results(value)
        breaks = np.flatnonzero(np.diff(labels) != 1) + 1
        if len(breaks) >= _MOST_RUNS:
            return self._gathered(Traced(labels))
        return self._joined([self._sliced(Traced(run)) for run in np.split(labels, breaks)])

    def finish(self, result: Traced) -> tail.Tail:
        self._through_results(result)
        self._sizes[tail.RESULTS] = self._result_values
        value = self.vector(result)
        if value != (self._last if self.steps else tail.RESULTS):
            self.steps.append(tail.Slice(value, 0, result.labels.size))
        return tail.Tail(tuple(self.steps))

    def _sliced(self, run: Traced) -> int:
        source, start, size = int(run.sources[0]), int(run.elements[0]), run.labels.size
        if size == self._sizes.get(source):
            return source
        return self._number(tail.Slice(source, start, start + size), size)

    def _joined(self, parts: list[int]) -> int:
        size = sum(self._sizes[part] for part in parts)
        return parts[0] if len(parts) == 1 else self._number(tail.Concat(tuple(parts)), size)

    def _gathered(self, x: Traced) -> int:
        parts, places = list[int](), x.elements.copy()
        for source in np.unique(x.sources).tolist():
            own = x.sources == source
            first, last = int(places[own].min()), int(places[own].max())
            places[own] += sum(self._sizes[part] for part in parts) - first
            parts.append(self._sliced(Traced.of(source, (last + 1 - first,), first)))
        return self._number(tail.Gather(self._joined(parts), places), len(places))

    def _through_results(self, value: Traced) -> NDArray[np.int64]:
        labels = value.labels.flatten()
        for number in value.tensors:
            if number not in self.results:
                self.results[number] = self._result_values
                self._result_values += math.prod(self._draft.links[number].shape)
            own = value.sources == ~number
            labels[own] = (
                (tail.RESULTS << _ELEMENT_BITS) + self.results[number] + value.elements[own]
            )
        return labels

    def _number(self, step: tail.Step, size: int) -> int:
        return int(self.add(step, (size,)).sources[0])

    @property
    def _last(self) -> int:
        return tail.FIRST_STEP + len(self.steps) - 1
