"""Putting a long result's layout and its bytes together again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from deckpilot.firmware.messages import Element, LayoutRequest, MapLayout, Prediction, ResultPart
from deckpilot.gap8 import chip
from deckpilot.graph.tensor import Floats, Shape

_DTYPES: dict[int, str] = {Element.UINT8: "u1", Element.INT8: "i1", Element.FLOAT32: "<f4"}
_MEANING = np.dtype([("scale", "<f4"), ("zero", "<i2")])


@dataclass(frozen=True, eq=False)
class Map:
    """A dense output: `integers` (channels, rows, columns), and a scale and zero by channel."""

    integers: NDArray[np.int8 | np.uint8]
    scales: Floats
    zeros: NDArray[np.int16]

    @property
    def values(self) -> Floats:
        steps = self.integers - self.zeros[:, None, None].astype(np.float32)
        return np.asarray(self.scales[:, None, None] * steps, np.float32)


class LayoutCollector:
    """Send `request`, and `add` what arrives, until `is_whole`."""

    def __init__(self) -> None:
        self._maps = list[MapLayout]()  # each with the scales and zeros of all its parts so far

    @property
    def request(self) -> LayoutRequest:
        if self._maps and _is_partial(last := self._maps[-1]):
            return LayoutRequest(last.map, len(last.rest) // _MEANING.itemsize)
        return LayoutRequest(len(self._maps), 0)

    @property
    def is_whole(self) -> bool:
        return bool(self._maps) and self.request.map == self._maps[0].maps

    @property
    def model_id(self) -> int:
        return self._maps[0].model_id

    @property
    def result_bytes(self) -> int:
        return sum(map(_bytes_of, self._maps))

    @property
    def link_bytes(self) -> int:
        """About what the link carries up to the first result. Small parts of layouts cost most."""
        return self.result_bytes + 3 * sum(len(layout.rest) for layout in self._maps)

    @property
    def map_shapes(self) -> list[Shape]:
        return [_shape_of(layout) for layout in self._maps if layout.element != Element.FLOAT32]

    def add(self, part: MapLayout) -> bool:
        """Whether it was the one that was missing."""
        is_next = not self.is_whole and LayoutRequest(part.map, part.first) == self.request
        if not is_next or (self._maps and part.model_id != self.model_id) or not _is_sound(part):
            return False
        if part.first:
            earlier = self._maps.pop()
            part = replace(earlier, rest=earlier.rest + part.rest)
        self._maps.append(part)
        return True

    def maps_in(self, data: bytes) -> tuple[Map, ...]:
        """There are none in a result of floats."""
        if self._maps[0].element == Element.FLOAT32:
            return ()
        maps, start = [], 0
        for layout in self._maps:
            channels, rows, columns = shape = _shape_of(layout)
            stored = np.frombuffer(data, _DTYPES[layout.element], math.prod(shape), start)
            meanings = np.frombuffer(layout.rest, _MEANING, channels)
            integers = stored.reshape(rows, columns, channels).transpose(2, 0, 1)
            maps.append(Map(integers, meanings["scale"], meanings["zero"]))
            start += stored.nbytes
        return tuple(maps)


class ResultAssembler:
    """A result with a part or its prediction missing is dropped whole, never torn."""

    def __init__(self, size: int) -> None:
        self._size, self._data = size, bytearray()
        self._prediction: Prediction | None = None

    def begin(self, prediction: Prediction) -> None:
        self._prediction, self._data = prediction, bytearray()

    def add(self, part: ResultPart) -> tuple[Prediction, bytes] | None:
        """The prediction and its result, if this part completes it."""
        if not (prediction := self._prediction):
            return None
        awaited = prediction.frame, prediction.finished_us, len(self._data)
        if (part.frame, part.finished_us, part.offset) != awaited:
            return None
        self._data += part.rest
        if len(self._data) < self._size:
            return None
        self._prediction = None
        return (prediction, bytes(self._data)) if len(self._data) == self._size else None


def layouts_of(model_id: int, maps: Sequence[Map], outputs: int) -> list[MapLayout]:
    """As a deck describes its result: these maps, or without any, so many floats."""
    layouts = []
    for index, one in enumerate(maps):
        element = Element.INT8 if one.integers.dtype == np.int8 else Element.UINT8
        meanings = np.array(list(zip(one.scales, one.zeros, strict=True)), _MEANING).tobytes()
        channels, rows, columns = one.integers.shape
        layouts.append(
            MapLayout(model_id, len(maps), index, element, channels, rows, columns, 0, meanings)
        )
    return layouts or [MapLayout(model_id, 1, 0, Element.FLOAT32, outputs, 1, 1, 0, b"")]


def result_bytes(maps: Sequence[Map]) -> bytes:
    """As a deck sends them."""
    return b"".join(one.integers.transpose(1, 2, 0).tobytes() for one in maps)


def _shape_of(layout: MapLayout) -> Shape:
    return Shape(layout.channels, layout.rows, layout.columns)


def _bytes_of(layout: MapLayout) -> int:
    return math.prod(_shape_of(layout)) * np.dtype(_DTYPES[layout.element]).itemsize


def _is_partial(layout: MapLayout) -> bool:
    has_meanings = layout.element != Element.FLOAT32
    return has_meanings and len(layout.rest) < layout.channels * _MEANING.itemsize


def _is_sound(part: MapLayout) -> bool:
    if part.element not in _DTYPES or part.map >= part.maps:
        return False
    has_meanings = bool(part.rest) and not len(part.rest) % _MEANING.itemsize
    is_described = part.maps == 1 if part.element == Element.FLOAT32 else has_meanings
    return is_described and 0 < _bytes_of(part) <= chip.L2_BYTES
