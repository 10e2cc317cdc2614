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
from deckpilot.graph import tail
from deckpilot.quantize.draft import Draft, Tensor
from deckpilot.quantize.float_network import HEAD_OUTPUT

MAX_STEPS = 1000
_ELEMENT_BITS = 32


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
    """Collects the steps that follow the heads' real output, and the tensors that need a head."""

    def __init__(self, states: int, draft: Draft) -> None:
        self.steps: list[tail.Step] = []
        self.heads: dict[Tensor, int] = {}  # where each starts in `HEAD_OUTPUT`
        self._draft = draft
        # The length of `HEAD_OUTPUT` is left out: it grows as more heads are met.
        self._sizes = {tail.STATES: states}
        self._known: dict[object, int] = {}

    def add(self, step: tail.Step, shape: tuple[int, ...]) -> Traced:
        """A step that is there already is not repeated."""
        key = step.values.tobytes() if isinstance(step, tail.Constant) else step
        if key not in self._known:
            if len(self.steps) == MAX_STEPS:
                raise DeckpilotError(
                    f"the float end of the network takes more than {MAX_STEPS:,} steps; leave "
                    "transposing, and softmax or sums over each pixel, to whoever reads the output"
                )
            self.steps.append(step)
            self._known[key], self._sizes[self._last] = self._last, math.prod(shape)
        return Traced.of(self._known[key], shape)

    def traced(self, value: Value) -> Traced:
        if isinstance(value, Traced):
            return value
        return self.add(tail.Constant(value.astype(np.float32).ravel()), value.shape)

    def vector(self, value: Value) -> int:
        """The number of a tail value that holds exactly these elements, in this order."""
        value = self.traced(value)
        if not value.labels.size:
            raise DeckpilotError("it works on an empty tensor; remove it")
        labels = self._through_heads(value)
        parts = []
        for run in map(Traced, np.split(labels, np.flatnonzero(np.diff(labels) != 1) + 1)):
            source, start, size = int(run.sources[0]), int(run.elements[0]), run.labels.size
            if size != self._sizes.get(source):
                source = self._number(tail.Slice(source, start, start + size), size)
            parts.append(source)
        return parts[0] if len(parts) == 1 else self._number(tail.Concat(tuple(parts)), labels.size)

    def finish(self, result: Traced) -> tuple[tail.Step, ...]:
        self._through_heads(result)
        self._sizes[HEAD_OUTPUT] = self._head_size
        value = self.vector(result)
        if value != self._last:
            self.steps.append(tail.Slice(value, 0, result.labels.size))
        return tuple(self.steps)

    def _through_heads(self, value: Traced) -> NDArray[np.int64]:
        labels = value.labels.flatten()
        for number in value.tensors:
            start = self.heads.setdefault(self._draft.tensors[number], self._head_size)
            own = value.sources == ~number
            labels[own] = (HEAD_OUTPUT << _ELEMENT_BITS) + start + value.elements[own]
        return labels

    def _number(self, step: tail.Step, size: int) -> int:
        return int(self.add(step, (size,)).sources[0])

    @property
    def _head_size(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self.heads)

    @property
    def _last(self) -> int:
        return HEAD_OUTPUT + len(self.steps)
