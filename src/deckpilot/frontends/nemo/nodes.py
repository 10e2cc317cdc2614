"""The constants and attributes of a node in one of NEMO's files."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.nemo.layers import Exact, Value
from deckpilot.frontends.walker import Node, check_size
from deckpilot.graph.window import Padding, Window


def window_of(node: Node, size: tuple[int, ...], x: Value) -> Window:
    node.expect(auto_pad="NOTSET")
    (rows, columns), (down, across) = size, node.attributes.get("strides", (1, 1))
    pads = zip(node.attributes.get("pads", Padding()), x.padding, strict=True)
    return Window((rows, columns), (down, across), Padding(*map(sum, pads)))


def whole(values: Any, bits: int = 62) -> NDArray[np.int64]:
    array = np.asarray(values)
    limit = 2 ** (bits - 1)
    if not ((array == np.round(array)) & (array >= -limit) & (array < limit)).all():
        raise DeckpilotError(
            f"its constants are not integers of at most {bits} bits; "
            "export the model after NEMO's id_stage, with weights of at most 7 bits"
        )
    return array.astype(np.int64)


def per_channel(values: NDArray[Any], x: Value) -> Exact:
    """A constant that ONNX broadcasts over `x`."""
    channels, *plane = x.shape
    spread = (1, channels) if x.flat else (1, channels, 1, 1)
    suits = not (x.flat and plane != [1, 1]) and values.shape in (spread, spread[1:])
    if values.size != 1 and not suits:
        raise DeckpilotError("its constant must be one number, or one for each channel")
    return np.broadcast_to(whole(values).ravel(), channels).astype(object)


def power_of_two(values: NDArray[Any]) -> int:
    """NEMO computed `2 ** n` in floats, so files hold divisors such as 8388607."""
    if values.size == 1 and (divisor := int(whole(values).item())) > 0:
        power = 1 << round(math.log2(divisor))
        if abs(divisor - power) <= (power >> 16 or power > 4):
            return power
    raise DeckpilotError("its divisor is not one power of two; export after NEMO's id_stage")


def dense_weights(node: Node, channels: int) -> tuple[NDArray[np.int8], bool]:
    """A Conv's weights, with zeros for its dilation and groups, and whether it is depthwise."""
    weights, groups = whole(node.given(1), 8).astype(np.int8), node.attributes.get("group", 1)
    count, inputs, rows, columns = weights.shape
    down, across = node.attributes.get("dilations", (1, 1))
    if groups * inputs != channels or count % groups:
        raise DeckpilotError("its weights do not suit its input; export the model again")
    depthwise = 1 < groups == count == channels
    blocks = 1 if depthwise else groups
    shape = (count, blocks * inputs, (rows - 1) * down + 1, (columns - 1) * across + 1)
    check_size(*shape)
    dense = np.zeros(shape, np.int8)
    for block, part in enumerate(np.split(np.arange(count), blocks)):
        dense[part, block * inputs : (block + 1) * inputs, ::down, ::across] = weights[part]
    return dense, depthwise
