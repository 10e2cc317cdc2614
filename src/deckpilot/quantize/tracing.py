"""Following a float graph's values element by element, for a batch of one image.

A computed tensor is an array of labels, each naming one element of one value. Operators that only
move elements (Flatten, Slice, Concat and so on) run on the labels themselves, so that all their
forms in all opsets come out right without being spelled out here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.quantize.float_network import HEAD_OUTPUT

_ELEMENT_BITS = 32


@dataclass(frozen=True, eq=False)
class Traced:
    """Sources from 0 up are the tail's values; negative ones are the integer layers' outputs."""

    labels: NDArray[np.int64]

    @classmethod
    def of(cls, source: int, shape: tuple[int, ...], start: int = 0) -> "Traced":
        elements = start + np.arange(np.prod(shape, dtype=np.int64))
        return cls(((source << _ELEMENT_BITS) + elements).reshape(shape))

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
    def has_features(self) -> bool:
        return bool((self.sources < 0).any())


Value = Traced | NDArray[Any]  # an array is a constant


class TailBuilder:
    """Collects the steps that follow the head's real output."""

    def __init__(self, states: int) -> None:
        self.steps: list[tail.Step] = []
        # The head's length is left out: it grows as more last layers are met.
        self._sizes = {tail.STATES: states}

    def add(self, step: tail.Step, shape: tuple[int, ...]) -> Traced:
        self.steps.append(step)
        result = Traced.of(self._last, shape)
        self._sizes[self._last] = result.labels.size
        return result

    def traced(self, value: Value) -> Traced:
        if isinstance(value, Traced):
            return value
        return self.add(tail.Constant(value.astype(np.float32).ravel()), value.shape)

    def vector(self, value: Value) -> int:
        """The number of a tail value that holds exactly these elements, in this order."""
        value = self.traced(value)
        if value.has_features:
            raise DeckpilotError(
                "between layers only BatchNorm, ReLU and max-pooling are supported; "
                "move it after the last linear layer or fold it into the weights"
            )
        if not value.labels.size:
            raise DeckpilotError("it works on an empty tensor; remove it")
        labels = value.labels.ravel()
        parts = []
        for run in map(Traced, np.split(labels, np.flatnonzero(np.diff(labels) != 1) + 1)):
            source, start, size = int(run.sources[0]), int(run.elements[0]), run.labels.size
            if size != self._sizes.get(source):
                self.add(tail.Slice(source, start, start + size), (size,))
                source = self._last
            parts.append(source)
        if len(parts) == 1:
            return parts[0]
        self.add(tail.Concat(tuple(parts)), labels.shape)
        return self._last

    def close_head(self, size: int) -> None:
        self._sizes[HEAD_OUTPUT] = size

    def finish(self, result: Traced) -> tuple[tail.Step, ...]:
        value = self.vector(result)
        if value != self._last:
            self.add(tail.Slice(value, 0, result.labels.size), result.shape)
        return tuple(self.steps)

    @property
    def _last(self) -> int:
        return HEAD_OUTPUT + len(self.steps)
