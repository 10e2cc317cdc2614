"""NEMO's arithmetic, gathered node by node, as layers that give exactly its integers."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import ACTIVATION_MAX, UNSIGNED, WIDE, Bounds, Shape, Tensor, are_within
from deckpilot.graph.window import Padding, Window

Exact = NDArray[Any]  # of Python's integers, which cannot wrap


@dataclass(frozen=True, eq=False)
class Convolution:
    """The sums of a convolution of `tensor`."""

    tensor: int
    weights: NDArray[np.int8]
    window: Window
    depthwise: bool = False


@dataclass(frozen=True, eq=False)
class Value:
    """`(sum(k[i] * terms[i]) + b) / divisor`, which becomes a layer once something reads it.

    A term is a tensor's number, a convolution's sums, or a value that was rounded down.
    """

    name: str
    shape: Shape
    terms: tuple["int | Convolution | Value", ...]
    k: Exact  # term, channel
    b: Exact
    divisor: int = 1
    flat: bool = False  # ONNX sees it as (1, length)
    padding: Padding = Padding()  # zeros that the next window is to add

    @staticmethod
    def of(
        term: "int | Convolution | Value", name: str, shape: Shape, flat: bool = False
    ) -> "Value":
        ones = np.ones((1, shape.channels), object)
        return Value(name, shape, (term,), ones, 0 * ones[0], flat=flat)

    @property
    def is_unscaled(self) -> bool:
        return len(self.terms) == 1 and bool((self.k == 1).all()) and not self.b.any()

    def scaled(self, factor: Exact | int = 1, divisor: int = 1) -> "Value":
        k, b, divisor = self.k * factor, self.b * factor, self.divisor * divisor
        common = math.gcd(divisor, *k.flat, *b)
        if not are_within(62, k, b, np.array(divisor, object)):
            raise DeckpilotError("its factors pass 64 bits; export the model again")
        return replace(self, k=k // common, b=b // common, divisor=divisor // common)

    def plus(self, other: "Value | Exact", name: str) -> "Value":
        if not isinstance(other, Value):
            return replace(self, b=self.b + other * self.divisor).scaled()
        terms = self.terms + other.terms
        if len(terms) > 2 or any(isinstance(term, Convolution) for term in terms):
            raise DeckpilotError("it must add two activations; put a ReLU before each branch's end")
        if (self.shape, self.flat) != (other.shape, other.flat):
            raise DeckpilotError("its two inputs differ in shape; add tensors of one shape")
        k = np.vstack([self.k * other.divisor, other.k * self.divisor])
        b = self.b * other.divisor + other.b * self.divisor
        return Value(name, self.shape, terms, k, b, self.divisor, self.flat).scaled(
            1, other.divisor
        )

    def floored(self) -> "Value":
        if self.divisor == 1 and len(self.terms) == 1:
            return self
        inner = self.terms[0]
        if isinstance(inner, Value) and self.is_unscaled:  # two shifts in a row are one
            return replace(inner.scaled(1, self.divisor), flat=self.flat).floored()
        return Value.of(self, self.name, self.shape, self.flat)


class Layers:
    def __init__(self, image: Shape) -> None:
        self.layers: list[Operator] = []
        self.wiring: list[tuple[int, ...]] = []
        self.shapes = [image]
        self._highest = [ACTIVATION_MAX]  # of each tensor; none is negative
        self._stored: dict[Value, int] = {}

    def add(self, layer: Operator, *sources: int, highest: int = ACTIVATION_MAX) -> int:
        self.shapes.append(layer.output(*(Tensor(self.shapes[n]) for n in sources)).shape)
        self.layers.append(layer)
        self.wiring.append(sources)
        self._highest.append(highest)
        return len(self.layers)

    def tensor(self, value: Value) -> int:
        """The tensor that holds `value` as it is."""
        term = _bare(value)
        if isinstance(term, int):
            return term
        if term not in self._stored:
            self._stored[term] = self._unclipped(term)
        return self._stored[term]

    def clipped(self, value: Value, highest: int) -> int:
        term = _bare(value)
        if isinstance(term, int) and self._highest[term] <= highest:
            return term
        layer, sources = self._layer(value if isinstance(term, int) else term)
        tensor = self.add(layer, *sources)
        if room := ACTIVATION_MAX - highest:  # fewer bits: lift to the ceiling, then come back
            for offset in (room, -room):
                tensor = self._total(layer.name, (tensor,), offset, highest + max(offset, 0))
        return tensor

    def head(self, value: Value) -> Value:
        """Add the head that computes `value`, and return what its sums have yet to go through."""
        product = value.terms[0]
        if isinstance(product, Convolution) and not product.depthwise:
            window = product.window
            self.add(
                Head(value.name, product.weights, window.stride, window.padding), product.tensor
            )
            return value
        tensor = self.tensor(value)
        shape = self.shapes[tensor]
        self.add(Head(value.name, np.eye(shape.channels, dtype=np.int8)[..., None, None]), tensor)
        return Value.of(tensor, value.name, shape)

    def _unclipped(self, value: Value) -> int:
        layer, sources = self._layer(value)
        requant = layer.requant
        inputs = (Tensor(self.shapes[n], Bounds(0, self._highest[n])) for n in sources)
        lows, highs = requant.scaled_range(*layer.term_ranges(*inputs))
        lowest, highest = lows.min() >> requant.shift, highs.max() >> requant.shift
        if lowest < 0 or highest > WIDE.high:
            raise DeckpilotError(
                f"its input ranges from {lowest:,} to {highest:,}, and a layer takes 0 to "
                f"{WIDE.high}; put a ReLU before it"
            )
        if highest <= ACTIVATION_MAX:
            return self.add(layer, *sources, highest=highest)
        if isinstance(layer, Sum):
            layer = replace(layer, requant=replace(requant, bounds=WIDE))
            return self.add(layer, *sources, highest=highest)
        # NEMO rounds an average's factor, so it can reach 256. A convolution gives bytes only.
        beyond = replace(requant, b=requant.b - (ACTIVATION_MAX << requant.shift))
        excess = replace(layer, name=f"{layer.name} excess", requant=beyond)
        parts = self.add(layer, *sources), self.add(excess, *sources)
        return self._total(f"{layer.name} total", parts, 0, highest)

    def _total(self, name: str, sources: tuple[int, ...], offset: int, highest: int) -> int:
        k = np.ones((len(sources), self.shapes[sources[0]].channels), np.int64)
        requant = Requant(k, k[0] * offset, 0, WIDE if highest > ACTIVATION_MAX else UNSIGNED)
        return self.add(Sum(name, requant), *sources, highest=highest)

    def _layer(self, value: Value) -> tuple[Conv[Requant] | Sum[Requant], tuple[int, ...]]:
        inner = value.terms[0]
        if len(value.terms) == 1 and isinstance(inner, Value) and inner.divisor == 1:
            # Its floor dropped nothing, so one layer does both.
            value = inner.scaled(value.k[0]).plus(value.b, value.name).scaled(1, value.divisor)
        shift = value.divisor.bit_length() - 1
        if value.divisor != 1 << shift:
            raise DeckpilotError(
                f"its input is divided by {value.divisor:,}, which is no power of two; "
                "export the model after NEMO's id_stage"
            )
        k, b, product = value.k.astype(np.int64), value.b.astype(np.int64), value.terms[0]
        if not isinstance(product, Convolution):
            sources = tuple(
                self.tensor(Value.of(term, value.name, value.shape)) for term in value.terms
            )
            return Sum(value.name, Requant(k, b, shift)), sources
        # Kernels that pool before they requantise need k >= 0, and -128 has no negative.
        weights = product.weights
        sign = np.where((k[0] < 0) & (weights.min(axis=(1, 2, 3)) > -128), -1, 1).astype(np.int8)
        weights, requant = weights * sign[:, None, None, None], Requant(k[0] * sign, b, shift)
        layer = Conv(value.name, weights, product.window, requant, product.depthwise)
        return layer, (product.tensor,)


def _bare(value: Value) -> int | Value:
    """The tensor that `value` is, or the value whose floor it is."""
    if value.divisor != 1:
        raise DeckpilotError(
            "its input is divided but not rounded; export the model after NEMO's id_stage"
        )
    term = value.terms[0]
    return term if value.is_unscaled and not isinstance(term, Convolution) else value
