"""Proof, from the weights alone, that no input can overflow the arithmetic."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import UNSIGNED, Bounds, Conv, Head, MaxPool, Network, Sum

Range = tuple[NDArray[Any], NDArray[Any]]  # each channel's lowest and highest value


def accumulator_range(weights: NDArray[Any], bounds: Bounds = UNSIGNED) -> Range:
    """Of each output channel's sum, over all inputs within `bounds`."""
    ends = weights.reshape(len(weights), -1, 1).astype(np.int64) * np.array(bounds)
    return ends.min(axis=2).sum(axis=1), ends.max(axis=2).sum(axis=1)


def scaled_range(layer: Conv | Sum, *sources: Bounds) -> Range:
    """Of the value before the shift, in Python's integers, which cannot wrap."""
    k, b = layer.requant.k.astype(object), layer.requant.b.astype(object)
    if isinstance(layer, Conv):
        ends = [[k * end.astype(object) for end in accumulator_range(layer.weights, *sources)]]
    else:
        ends = [[row * end for end in bounds] for row, bounds in zip(k, sources, strict=True)]
    return b + sum(np.minimum(*pair) for pair in ends), b + sum(np.maximum(*pair) for pair in ends)


def fits_32_bits(layer: Conv | Sum, *sources: Bounds) -> bool:
    """Whether requantising needs no more than int32 for any input. The quantiser sees to this."""
    sums = accumulator_range(layer.weights, *sources) if isinstance(layer, Conv) else ()
    return are_within(32, layer.requant.k, layer.requant.b, *sums, *scaled_range(layer, *sources))


def prove_no_overflow(network: Network) -> None:
    """Sums must fit 32 bits. A convolution's requantisation may take 64, as NEMO's does."""
    for layer, sources in zip(network.layers, network.sources, strict=True):
        bounds = [network.bounds[tensor] for tensor in sources]
        match layer:
            case MaxPool():
                safe = True
            case Sum():
                safe = fits_32_bits(layer, *bounds)
            case Conv() | Head():
                safe = are_within(32, *accumulator_range(layer.weights, *bounds))
                if isinstance(layer, Conv):
                    safe &= are_within(62, layer.requant.b, *scaled_range(layer, *bounds))
        if not safe:
            raise overflow_error(layer.name)


def overflow_error(name: str) -> DeckpilotError:
    return DeckpilotError(
        f"layer {name!r}: some images would overflow its arithmetic; "
        "make the model with `deckpilot quantize`, or give the layer fewer inputs"
    )


def are_within(bits: int, *arrays: NDArray[Any]) -> bool:
    limit = 2 ** (bits - 1)
    return all(-limit <= array.min() and array.max() < limit for array in arrays)
