"""How a convolution or a pooling slides over its input. Pairs are (rows, columns)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from deckpilot.graph.tensor import Shape, Values


class Padding(NamedTuple):
    """In ONNX's order."""

    top: int = 0
    left: int = 0
    bottom: int = 0
    right: int = 0


@dataclass(frozen=True)
class Window:
    size: tuple[int, int]  # in taps
    stride: tuple[int, int] = (1, 1)
    padding: Padding = Padding()
    dilation: tuple[int, int] = (1, 1)

    def __post_init__(self) -> None:
        # One tap has no gaps, and windows that act alike must get the same kernel.
        gaps = zip(self.size, self.dilation, strict=True)
        object.__setattr__(self, "dilation", tuple(min(d, 1) if n == 1 else d for n, d in gaps))

    @property
    def extent(self) -> tuple[int, int]:
        """In pixels, with the gaps between the taps."""
        (rows, columns), (down, across) = self.size, self.dilation
        return (rows - 1) * down + 1, (columns - 1) * across + 1

    @property
    def is_dilated(self) -> bool:
        return self.extent != self.size

    def positions(self, shape: Shape) -> tuple[int, int]:
        top, left, bottom, right = self.padding
        return (
            (shape.height + top + bottom - self.extent[0]) // self.stride[0] + 1,
            (shape.width + left + right - self.extent[1]) // self.stride[1] + 1,
        )

    def problem(self, shape: Shape) -> str:
        """Why it cannot slide over this shape, if so."""
        if min(*self.size, *self.stride, *self.dilation) <= 0:
            return "window and stride must be positive"
        if not all(
            0 <= pad < side for pad, side in zip(self.padding, self.extent * 2, strict=True)
        ):
            return "padding must be at least 0 and smaller than the window"
        return f"the window exceeds an input of {tuple(shape)}" * (min(self.positions(shape)) <= 0)

    def views(self, x: Values, fill: ArrayLike = 0) -> Values:
        """(N, rows, columns, C, tap rows, tap columns), where `fill` may differ by channel."""
        (top, left, bottom, right), (count, channels, rows, columns) = self.padding, x.shape
        padded = x.transpose(0, 2, 3, 1)
        if any(self.padding):
            size = count, top + rows + bottom, left + columns + right, channels
            inner, padded = padded, np.full(size, fill, x.dtype)
            padded[:, top : top + rows, left : left + columns] = inner
        (down, across), (tap_down, tap_across) = self.stride, self.dilation
        views = sliding_window_view(padded, self.extent, axis=(1, 2))
        return views[:, ::down, ::across, :, ::tap_down, ::tap_across]

    @property
    def onnx_attributes(self) -> dict[str, Any]:
        parts = {"kernel_shape": self.size, "strides": self.stride, "pads": self.padding}
        parts |= {"dilations": self.dilation} if self.is_dilated else {}
        return {key: list(part) for key, part in parts.items()}

    @property
    def outline(self) -> list[tuple[int, ...]]:
        return [self.size, self.stride, self.padding, *[self.dilation] * self.is_dilated]

    @classmethod
    def from_outline(cls, parts: list[list[int]]) -> "Window":
        (height, width), (down, across), padding, *dilated = (map(int, part) for part in parts)
        rows, columns = dilated[0] if dilated else (1, 1)
        return cls((height, width), (down, across), Padding(*padding), (rows, columns))
