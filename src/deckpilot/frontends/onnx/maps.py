"""From traced values to feature maps. Whatever moved them becomes layers only when needed."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.draft import Draft
from deckpilot.frontends.onnx.tracing import Traced, Value
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.pixels import Pixels
from deckpilot.graph.tensor import Integers, Shape

MAX_JOINED = 16  # tensors in one layer, beyond which they are joined in rounds


class Maps:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._made: dict[tuple[tuple[int, ...], bytes], int] = {}

    def shape(self, tensor: int) -> Shape:
        return self.draft.links[tensor].shape

    def traced(self, tensor: int) -> Traced:
        return Traced.of_features(tensor, (1, *self.shape(tensor)))

    def whole(self, x: Value) -> int | None:
        """The tensor of which `x` is all, in any order."""
        if not isinstance(x, Traced) or len(tensors := x.tensors) != 1 or x.sources.max() >= 0:
            return None
        size = math.prod(self.shape(tensors[0]))
        is_all = x.labels.size == size and np.bincount(x.elements, minlength=size).all()
        return tensors[0] if is_all else None

    def tensor(self, name: str, x: Value) -> int:
        """The tensor that holds `x`, which is (1, C, H, W), or (1, C, W) for a single row."""
        if not isinstance(x, Traced) or len(x.shape) not in (3, 4) or x.shape[0] != 1:
            raise DeckpilotError("its input is not one 1-D or 2-D feature map; give it one")
        tensor = self.holding(name, x.labels.reshape(x.shape[1], -1, x.shape[-1]))
        if tensor is None:
            raise DeckpilotError(
                "its input is made from a state, or mixes rows with columns or channels; join maps "
                "along their channels, and join states at a linear layer"
            )
        return tensor

    def held(self, name: str, x: Value) -> Traced | None:
        """The same values as the whole of one tensor, if they form a map in some layout."""
        if not isinstance(x, Traced) or self.whole(x) is not None:
            return x if isinstance(x, Traced) else None
        for places in layouts(x.shape):
            if (tensor := self.holding(name, x.labels.ravel()[places])) is not None:
                return self.placed(tensor, places, x.shape)
        return None

    def placed(self, tensor: int, places: Integers, shape: tuple[int, ...]) -> Traced:
        """A tensor's elements, each at its place in a value of this shape."""
        labels = np.empty(places.size, np.int64)
        labels[places] = self.traced(tensor).labels[0]
        return Traced(labels.reshape(shape))

    def holding(self, name: str, labels: Integers) -> int | None:
        x = Traced(labels)
        if not labels.size or x.sources.max() >= 0:
            return None
        if np.array_equal(self.traced(first := x.tensors[0]).labels[0], labels):
            return first
        key = labels.shape, labels.tobytes()
        if key not in self._made and (tensor := self._rearranged(name, x)) is not None:
            self._made[key] = tensor
        return self._made.get(key)

    def _rearranged(self, name: str, x: Traced) -> int | None:
        owners, elements = ~x.sources.reshape(x.shape), x.elements.reshape(x.shape)
        if np.ptp(owners, axis=(1, 2)).any():
            return None
        sides = np.array([self.shape(owner)[1:] for owner in owners[:, 0, 0]]).T[..., None, None]
        rest, columns = np.divmod(elements, sides[1])
        channels, rows = np.divmod(rest, sides[0])
        if np.ptp(rows, axis=2).any() or np.ptp(columns, axis=1).any():
            return None
        # Channels that take the same pixels of the same tensor move together.
        keys = np.hstack([owners[:, :1, 0], rows[:, :, 0], columns[:, 0]])
        _, firsts, parts = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        picks = np.empty((len(keys), 2), np.int64)  # a tensor, and a channel of it
        for part, first in enumerate(firsts):
            own = parts.ravel() == part
            moved = self._moved(
                name, int(owners[first, 0, 0]), channels[own], rows[first, :, 0], columns[first, 0]
            )
            if moved is None:
                return None
            picks[own, 0], picks[own, 1] = moved
        return self._picked(name, picks)

    def _moved(
        self, name: str, tensor: int, channels: Integers, rows: Integers, columns: Integers
    ) -> tuple[int, Integers] | None:
        """A tensor with these pixels, and where the channels (N, H, W) are in it."""
        (down, row_kinds), (across, column_kinds) = (
            _kinds(channels[0, :, 0]),
            _kinds(channels[0, 0]),
        )
        by_block = channels[:, down[:, None], across]
        if not np.array_equal(by_block[:, row_kinds[:, None], column_kinds], channels):
            return None
        block, kept = (len(down), len(across)), channels[:, 0, 0]
        if block != (1, 1):  # a pixel shuffle
            order = by_block.transpose(1, 2, 0).ravel()
            tensor = self._picked(name, np.column_stack([np.full_like(order, tensor), order]))
            rows, columns = rows * block[0] + row_kinds, columns * block[1] + column_kinds
            kept = np.arange(len(channels))
        own_rows, own_columns = map(np.arange, self.shape(tensor)[1:])
        if (
            block == (1, 1)
            and np.array_equal(rows, own_rows)
            and np.array_equal(columns, own_columns)
        ):
            return tensor, kept
        return self.draft.add(Pixels(name, rows, columns, block), tensor), kept

    def _picked(self, name: str, picks: Integers) -> int:
        tensors = list(dict.fromkeys(picks[:, 0].tolist()))
        if len(tensors) > MAX_JOINED:
            early, picks = np.isin(picks[:, 0], tensors[:MAX_JOINED]), picks.copy()
            picks[early, 0], picks[early, 1] = self._picked(name, picks[early]), range(early.sum())
            return self._picked(name, picks)
        counts = [self.shape(tensor).channels for tensor in tensors]
        starts = dict(zip(tensors, np.cumsum([0, *counts]), strict=False))
        places = np.array([starts[tensor] + channel for tensor, channel in picks.tolist()])
        if len(tensors) == 1 and np.array_equal(places, range(counts[0])):
            return int(tensors[0])
        return self.draft.add(Channels(name, places), *tensors)


def layouts(shape: tuple[int, ...]) -> Iterator[Integers]:
    """The ways to see a value as (C, H, W), each as the places of its elements."""
    places = np.arange(math.prod(shape))
    if len(shape) in (3, 4) and shape[0] == 1:
        yield places.reshape(shape[1], -1, shape[-1])
        yield places.reshape(-1, *shape[-2:]).transpose(2, 0, 1)
    else:
        yield places.reshape(-1, 1, 1)


def _kinds(values: Integers) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each distinct value first stands, and which of them each value is."""
    _, firsts, kinds = np.unique(values, return_index=True, return_inverse=True)
    return firsts, kinds
