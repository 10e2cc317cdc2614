"""How tensors lie in memory: rows of pixels, with each pixel's channels together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deckpilot.graph.ir import Shape

WORD = 4
GROUP = 4  # output channels that a kernel computes together


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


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
    left_border: int = 0  # bytes of zeros stored beside each row; only the image has them
    right_border: int = 0

    @classmethod
    def of_activations(cls, shape: Shape) -> "Layout":
        """Channels are filled up to whole words. Zero weights cancel the extra ones."""
        pixel_bytes = round_up(shape.channels, WORD)
        return cls(shape, pixel_bytes, pixel_bytes * shape.width)

    @classmethod
    def of_sums(cls, shape: Shape) -> "Layout":
        """A sliding head's 32-bit outputs."""
        pixel_bytes = round_up(shape.channels, GROUP) * WORD
        return cls(shape, pixel_bytes, pixel_bytes * shape.width)

    @classmethod
    def of_image(cls, shape: Shape, left: int, right: int) -> "Layout":
        """The image in L1. Its pixels are not whole words, so padding is stored, not skipped."""
        pixel_bytes = shape.channels
        overread = WORD - 1  # the last word of a window may end past the window
        row_bytes = round_up((left + shape.width + right) * pixel_bytes + overread, WORD)
        return cls(shape, pixel_bytes, row_bytes, left * pixel_bytes, right * pixel_bytes)

    @property
    def size(self) -> int:
        return self.row_bytes * self.shape.height
