"""Refusing, before any calibration, a network that the deck could never hold.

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

# The chip's L2, and the deck's external RAM and flash.
_CHIP_KIB, _RAM_KIB, _FLASH_KIB = 512, 8 * 1024, 64 * 1024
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
    if _kib(total) > _FLASH_KIB:
        raise DeckpilotError(
            f"its weights take {_kib(total):,} KiB as int8, and the deck's flash has "
            f"{_FLASH_KIB:,} KiB; use fewer channels or inputs, first in {owner} "
            f"({_kib(largest):,} KiB)"
        )
    # A convolution that is pooled at once need never be stored whole.
    pairs = zip(network.layers, network.sources, strict=True)
    stored = {n for layer, sources in pairs if not isinstance(layer, MaxPool) for n in sources}
    names = ["the image", *(f"the output of layer {layer.name!r}" for layer in network.layers)]
    for index, (name, shape) in enumerate(zip(names, network.shapes, strict=True)):
        size = math.prod(shape) * (_FLOAT_BYTES if network.bounds[index] == SUMS else 1)
        is_on_chip = index in (0, *network.results)
        memory, room = ("GAP8", _CHIP_KIB) if is_on_chip else ("the deck's RAM", _RAM_KIB)
        if (index in stored or is_on_chip) and _kib(size) > room:
            raise DeckpilotError(
                f"{name}, {'x'.join(map(str, shape))}, takes {_kib(size):,} KiB, and {memory} has "
                f"{room:,} KiB for everything; use a smaller image, fewer channels or a stride"
            )


def _kib(size: int) -> int:
    return math.ceil(size / 1024)
