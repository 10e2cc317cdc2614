"""How tensors lie in memory: rows of pixels, with each pixel's channels together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.graph.ir import Network
from deckpilot.graph.tensor import SUMS, UNSIGNED, WIDE, Bounds, Floats, Shape, Tensor
from deckpilot.graph.window import Padding

WORD = 4
GROUP = 4  # output channels that a kernel computes together


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def share(total: int, parts: int, part: int) -> range:
    """As in `network_stage.h`."""
    return range(total * part // parts, total * (part + 1) // parts)


def pad_axis(array: NDArray[Any], axis: int, length: int) -> NDArray[Any]:
    """`array` with zeros appended along `axis`, up to `length`."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, length - array.shape[axis])
    return np.pad(array, widths)


@dataclass(frozen=True)
class Layout:
    shape: Shape
    pixel_bytes: int
    row_bytes: int
    bounds: Bounds = UNSIGNED
    left_border: int = 0  # bytes of padding stored beside each row; only the image has them
    right_border: int = 0

    @classmethod
    def of_tensor(cls, tensor: Tensor) -> "Layout":
        """Channels are filled up to whole groups. Zero weights cancel the extra ones.

        A wide row holds its values clipped to a byte, then their excess, then a word that is 0 if
        all the excess is. It nearly always is, and a convolution then skips it.
        """
        shape, bounds = tensor.shape, tensor.bounds
        pixel_bytes = round_up(shape.channels, GROUP) * (WORD if bounds == SUMS else 1)
        plane = pixel_bytes * shape.width
        return cls(shape, pixel_bytes, 2 * plane + WORD if bounds == WIDE else plane, bounds)

    @classmethod
    def of_image(cls, image: Tensor, padding: Padding) -> "Layout":
        """The image in L1. Its pixels are not whole words, so padding is stored, not skipped."""
        shape, pixel_bytes = image.shape, image.shape.channels
        left, right = padding.left, padding.right
        overread = WORD - 1  # the last word of a window may end past the window
        row_bytes = round_up((left + shape.width + right) * pixel_bytes + overread, WORD)
        return cls(
            shape, pixel_bytes, row_bytes, image.bounds, left * pixel_bytes, right * pixel_bytes
        )

    @property
    def is_wide(self) -> bool:
        return self.bounds == WIDE

    @property
    def plane_bytes(self) -> int:
        return self.pixel_bytes * self.shape.width

    def dot_product(self, *, adds: bool = True) -> str:
        return f"pv_{'s' * adds}dot{'sp' if self.bounds.low < 0 else 'usp'}_b"

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of a stored value."""
        return np.dtype("<i4" if self.bounds == SUMS else "i1" if self.bounds.low < 0 else "u1")

    @property
    def load_byte(self) -> str:
        return "lb" if self.bounds.low < 0 else "lbu"

    @property
    def size(self) -> int:
        return self.row_bytes * self.shape.height

    def unpack(self, data: bytes) -> NDArray[np.int64]:
        """The tensor (C, H, W) in its stored bytes."""
        channels, rows, columns = self.shape
        dtype, planes = self.dtype, 1 + self.is_wide
        stored = np.frombuffer(data, dtype).reshape(rows, -1)[
            :, : planes * self.plane_bytes // dtype.itemsize
        ]
        values = stored.reshape(rows, planes, columns, -1).sum(axis=1, dtype=np.int64)
        return np.asarray(values.transpose(2, 0, 1)[:channels])


def dense_results(network: Network, data: bytes) -> Floats:
    """What the tail reads, from the bytes of a dense network's maps, one after another."""
    parts, start = [], 0
    for layout in (Layout.of_tensor(network.tensors[tensor]) for tensor in network.results):
        parts.append(layout.unpack(data[start : (start := start + layout.size)]))
    return np.concatenate(parts, axis=None, dtype=np.float32)
