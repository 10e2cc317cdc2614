"""A network of the integer one's form, but with float weights: what rounding starts from."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from deckpilot.graph import tail
from deckpilot.graph.ir import MaxPool, Window
from deckpilot.graph.signature import Signature

Floats = NDArray[np.float32]

# The tail's first steps turn the head's sums into real values; this value is their result.
HEAD_OUTPUT = tail.FIRST_STEP + 3


@dataclass(frozen=True, eq=False)
class FloatConv:
    """A convolution with BatchNorm folded in. A fully connected layer's window is its input."""

    name: str
    weights: Floats  # output channel, input channel, row, column
    bias: Floats
    window: Window


@dataclass(frozen=True, eq=False)
class FloatNetwork:
    signature: Signature
    hidden: tuple[FloatConv | MaxPool, ...]  # a ReLU follows each convolution
    head: FloatConv
    head_positions: int  # 1 for a fully connected head
    steps: tuple[tail.Step, ...]  # the tail's steps after `HEAD_OUTPUT`

    def whole_tail(self, scale: Floats, bias: Floats) -> tail.Tail:
        """The whole tail, for a head whose real outputs are `scale * sums + bias`."""
        dequantise = (
            tail.Constant(scale.repeat(self.head_positions)),
            tail.Binary("Mul", tail.SUMS, tail.FIRST_STEP),
            tail.Constant(bias.repeat(self.head_positions)),
            tail.Binary("Add", tail.FIRST_STEP + 1, tail.FIRST_STEP + 2),
        )
        return tail.Tail((*dequantise, *self.steps))


def windows(x: Floats, window: Window) -> Floats:
    """A view (N, rows, columns, C, window rows, window columns) of `x` (N, C, H, W)."""
    top, left, bottom, right = window.padding
    padded = np.pad(x, ((0, 0), (0, 0), (top, bottom), (left, right)))
    views = sliding_window_view(padded, window.size, axis=(2, 3))
    return views[:, :, :: window.stride[0], :: window.stride[1]].transpose(0, 2, 3, 1, 4, 5)
