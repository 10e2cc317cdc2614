"""A network while it is being read and fused: layers that point at their inputs."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.requant import UNCLIPPED, Affine, Clip
from deckpilot.graph.tensor import Floats, Shape, Tensor
from deckpilot.graph.window import Window

# Bounds the time and memory that reading takes. GAP8 would need seconds for so many.
MAX_TOTAL_VALUES = 2**26


@dataclass(eq=False)
class DraftLayer:
    """A layer's output. The image has no layer."""

    shape: Shape
    layer: Operator | None = None
    sources: list["DraftLayer"] = field(default_factory=list)


def produce(layer: Operator, *sources: DraftLayer) -> DraftLayer:
    return DraftLayer(
        layer.output(*(Tensor(source.shape) for source in sources)).shape, layer, [*sources]
    )


def needed(outputs: list[DraftLayer], order: list[DraftLayer]) -> list[DraftLayer]:
    wanted = set(outputs)
    for link in reversed(order):
        if link in wanted:
            wanted.update(link.sources)
    return [link for link in order if link in wanted]


def count_readers(links: list[DraftLayer], outputs: list[DraftLayer]) -> Counter[DraftLayer]:
    return Counter([*outputs, *(source for link in links for source in link.sources)])


def scaling(name: str, gain: Floats, offset: Floats, clip: Clip = UNCLIPPED) -> Sum[Affine]:
    return Sum(name, Affine(gain[None], offset, clip))


def copying(name: str, channels: int) -> Sum[Affine]:
    return scaling(name, np.ones(channels, np.float32), np.zeros(channels, np.float32))


def summing(name: str, channels: int, window: Window, weight: float = 1) -> Conv[Affine]:
    weights = np.ones((channels, 1, *window.size), np.float32)
    gain = np.full(channels, weight, np.float32)
    return Conv(name, weights, window, Affine(gain, 0 * gain), depthwise=True)


class Draft:
    """Its links are known by number, as the labels of traced values are."""

    def __init__(self, image_shape: Shape) -> None:
        self.links = [DraftLayer(image_shape)]
        self._values = 0

    def add(self, layer: Operator, *sources: int) -> int:
        return self.append(produce(layer, *(self.links[source] for source in sources)))

    def append(self, link: DraftLayer) -> int:
        self._values += math.prod(link.shape)
        if self._values > MAX_TOTAL_VALUES:
            raise DeckpilotError(
                f"the feature maps up to here hold over {MAX_TOTAL_VALUES:,} values, far more "
                "than GAP8 can work on; use a smaller image, fewer channels or earlier strides"
            )
        self.links.append(link)
        return len(self.links) - 1
