"""Refusing, before any calibration, a network that GAP8 could never hold.

These are lower bounds. Only `build` knows whether a network that comes close does fit.
"""

import math

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.tensor import SUMS

CHIP_KIB = 512
_FLOAT_BYTES = 4


def check_memory(network: Network) -> None:
    weights = [
        (layer.weights.size, f"layer {layer.name!r}")
        for layer in network.layers
        if isinstance(layer, Head) or (isinstance(layer, Conv) and not layer.is_uniform)
    ]
    floats = sum(step.weights.size for step in network.tail.steps if isinstance(step, tail.Dense))
    weights.append((_FLOAT_BYTES * floats, "the linear layers that stay float"))
    total, (largest, owner) = sum(size for size, _ in weights), max(weights)
    if _kib(total) > CHIP_KIB:
        raise DeckpilotError(
            f"its weights take {_kib(total):,} KiB as int8, and GAP8 has {CHIP_KIB} KiB for "
            f"everything; use fewer channels or inputs, first in {owner} ({_kib(largest):,} KiB)"
        )
    # A convolution that is pooled at once need never be stored whole.
    pairs = zip(network.layers, network.sources, strict=True)
    stored = {n for layer, sources in pairs if not isinstance(layer, MaxPool) for n in sources}
    names = ["the image", *(f"the output of layer {layer.name!r}" for layer in network.layers)]
    for index, (name, shape) in enumerate(zip(names, network.shapes, strict=True)):
        size = math.prod(shape) * (_FLOAT_BYTES if network.bounds[index] == SUMS else 1)
        if (index in stored or index in (0, *network.results)) and _kib(size) > CHIP_KIB:
            raise DeckpilotError(
                f"{name}, {'x'.join(map(str, shape))}, takes {_kib(size):,} KiB, and GAP8 has "
                f"{CHIP_KIB} KiB for everything; use a smaller image, fewer channels or a stride"
            )


def _kib(size: int) -> int:
    return math.ceil(size / 1024)
