"""Proof, from the weights alone, that no input can overflow 32-bit arithmetic."""

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import ACTIVATION_MAX, Conv, MaxPool, Network

INT32_LIMIT = 2**31


def accumulator_range(weights: NDArray[np.int8]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The lowest and highest sum of each output channel over all possible inputs."""
    rows = weights.reshape(len(weights), -1).astype(np.int64) * ACTIVATION_MAX
    return np.minimum(rows, 0).sum(axis=1), np.maximum(rows, 0).sum(axis=1)


def fits_32_bits(layer: Conv) -> bool:
    """Whether the accumulator and `k * accumulator + b` are int32 for every input."""
    k, b = layer.requant.k.astype(object), layer.requant.b.astype(object)  # these cannot wrap
    ends = accumulator_range(layer.weights)
    return _are_int32(k, b, *ends, *(k * end.astype(object) + b for end in ends))


def prove_no_overflow(network: Network) -> None:
    for layer in network.layers:
        if isinstance(layer, MaxPool):
            continue
        sums = accumulator_range(layer.weights)
        if not (fits_32_bits(layer) if isinstance(layer, Conv) else _are_int32(*sums)):
            raise DeckpilotError(
                f"layer {layer.name!r}: some images would overflow its 32-bit arithmetic; "
                "make the model with `deckpilot quantize`, or give the layer fewer inputs"
            )


def _are_int32(*arrays: NDArray[np.int64]) -> bool:
    return all(array.min() >= -INT32_LIMIT and array.max() < INT32_LIMIT for array in arrays)
