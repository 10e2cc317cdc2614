"""The constants and attributes of a node in one of NEMO's files."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import Padding, Window
from deckpilot.graph.nemo_layers import Exact, Value

MAX_CONSTANT_VALUES = 2**24


@dataclass(frozen=True)
class Node:
    name: str
    operator: str
    inputs: list[Any]  # arrays for constants, and None for inputs that are left out
    attributes: dict[str, Any]

    def given(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """A constant input. Older opsets have some of these as attributes."""
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            return self.attributes.get(attribute, default)
        if not isinstance(value, np.ndarray):
            raise DeckpilotError(f"its input {index} is computed; make it a constant")
        return value

    def expect(self, **values: object) -> None:
        for name, value in values.items():
            if self.attributes.get(name, value) != value:
                raise DeckpilotError(f"its {name} is not supported; leave that at its default")

    def window(self, size: tuple[int, ...], x: Value) -> Window:
        self.expect(auto_pad=b"NOTSET")
        (rows, columns), (down, across) = size, self.attributes.get("strides", (1, 1))
        pads = zip(self.attributes.get("pads", Padding()), x.padding, strict=True)
        return Window((rows, columns), (down, across), Padding(*map(sum, pads)))


# What exporters leave of `weight.t()` and `x.view(x.size(0), -1)`.
CONSTANT_OPERATORS: dict[str, Callable[[Node], Any]] = {
    "Constant": lambda node: numpy_helper.to_array(node.attributes["value"]),
    "Identity": lambda node: node.given(0),
    "Cast": lambda node: node.given(0).astype(
        helper.tensor_dtype_to_np_dtype(node.attributes["to"])
    ),
    "Transpose": lambda node: node.given(0).transpose(node.attributes.get("perm")),
    "Reshape": lambda node: node.given(0).reshape(node.given(1)),
    "Unsqueeze": lambda node: np.expand_dims(node.given(0), tuple(node.given(1, "axes"))),
    "Gather": lambda node: node.given(0).reshape(node.given(0).size)[node.given(1)],
    "Concat": lambda node: np.concatenate(node.inputs, node.attributes["axis"]),
}


def folded(node: Node) -> NDArray[Any]:
    check_size(sum(np.size(value) for value in node.inputs))
    if node.operator == "Gather" and node.given(0).ndim != 1:
        raise DeckpilotError("it selects from weights; export with constant folding")
    return np.asarray(CONSTANT_OPERATORS[node.operator](node))


def check_size(*sizes: int) -> None:
    if math.prod(sizes) > MAX_CONSTANT_VALUES:
        raise DeckpilotError(
            f"it has more than {MAX_CONSTANT_VALUES:,} values; use a smaller network"
        )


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
