"""The layers that will run in integers, one for each operator, before any are fused."""

import math
from collections import Counter
from dataclasses import dataclass, field

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import MaxPool, Shape
from deckpilot.quantize.float_network import FloatLayer, FloatSum

# Bounds the time and memory that reading takes. GAP8 would need seconds for so many.
MAX_TOTAL_VALUES = 2**25


@dataclass(eq=False)
class Tensor:
    """The image has no layer."""

    shape: Shape
    layer: FloatLayer | None = None
    sources: list["Tensor"] = field(default_factory=list)


def produce(layer: FloatLayer, *sources: Tensor) -> Tensor:
    shape = sources[0].shape
    if not isinstance(layer, FloatSum):
        window = layer.window
        if min(*window.size, *window.stride) <= 0 or min(window.positions(shape)) <= 0:
            raise DeckpilotError(f"its window does not suit an input of {tuple(shape)}")
        channels = shape.channels if isinstance(layer, MaxPool) else len(layer.weights)
        shape = Shape(channels, *window.positions(shape))
    return Tensor(shape, layer, list(sources))


def needed(tensors: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    wanted = set(outputs)
    for tensor in reversed(tensors):
        if tensor in wanted:
            wanted.update(tensor.sources)
    return [tensor for tensor in tensors if tensor in wanted]


def count_readers(tensors: list[Tensor], outputs: list[Tensor]) -> Counter[Tensor]:
    return Counter([*outputs, *(source for tensor in tensors for source in tensor.sources)])


class Draft:
    def __init__(self, image_shape: Shape) -> None:
        self.tensors = [Tensor(image_shape)]
        self._values = 0

    def add(self, layer: FloatLayer, *sources: int) -> int:
        """The number of the tensor that `layer` makes of those numbered `sources`."""
        tensor = produce(layer, *(self.tensors[source] for source in sources))
        self._values += math.prod(tensor.shape)
        if self._values > MAX_TOTAL_VALUES:
            raise DeckpilotError(
                f"the feature maps up to here hold over {MAX_TOTAL_VALUES:,} values, far more "
                "than GAP8 can work on; use a smaller image, fewer channels or earlier strides"
            )
        self.tensors.append(tensor)
        return len(self.tensors) - 1
