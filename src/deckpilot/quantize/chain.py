"""Collecting the layers that will run in integers, with BatchNorm folded in."""

import math
from dataclasses import replace

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.graph import ir
from deckpilot.quantize.float_network import HEAD_OUTPUT, FloatConv, Floats
from deckpilot.quantize.nodes import check_size
from deckpilot.quantize.tracing import Traced, Value


class Chain:
    """Each change gives the features a new source number, which exposes a use of older ones."""

    def __init__(self, image_shape: ir.Shape) -> None:
        self.hidden: list[FloatConv | ir.MaxPool] = []
        self.head: FloatConv | None = None
        self.head_positions = 1
        self.shape = image_shape
        self.source = -1
        self._awaiting_relu: str | None = None

    @property
    def features(self) -> Traced:
        return Traced.of(self.source, (1, *self.shape))

    def require_features(self, value: Value) -> None:
        """Refuse anything but the latest layer's whole output, in its own order."""
        if not isinstance(value, Traced) or self.head is not None:
            raise _branch_error()
        if (value.sources != self.source).any():
            raise _branch_error()
        if not np.array_equal(value.labels.ravel(), self.features.labels.ravel()):
            raise DeckpilotError(
                "its input is cropped or rearranged; do that to the image before the model"
            )

    def add_conv(self, layer: FloatConv) -> None:
        self._require_relu()
        zeros = np.zeros(len(layer.weights), np.int64)
        stand_in = np.zeros(layer.weights.shape, np.int8)
        shape = ir.output_shape(
            ir.Conv(layer.name, stand_in, layer.window, ir.Requant(zeros, zeros, 0)), self.shape
        )
        check_size(layer.weights[0].size * shape.height * shape.width)
        self._append(layer, shape)
        self._awaiting_relu = layer.name

    def add_pool(self, layer: ir.MaxPool) -> None:
        self._append(layer, ir.output_shape(layer, self.shape))

    def add_relu(self) -> None:
        # A ReLU after a max-pool equals one before it, and on 8-bit values it changes nothing.
        self._awaiting_relu = None
        self.source -= 1

    def fold(self, gain: Floats, offset: Floats) -> None:
        """Make the last convolution give `gain * output + offset`."""
        layer = self.hidden[-1] if self._awaiting_relu is not None else None
        if not isinstance(layer, FloatConv):
            raise DeckpilotError(
                "BatchNorm is supported only directly after a convolution or linear layer; "
                "put it before the ReLU and the pooling"
            )
        self.hidden[-1] = replace(
            layer,
            weights=layer.weights * gain.reshape(-1, 1, 1, 1),
            bias=layer.bias * gain + offset,
        )
        self.source -= 1

    def as_conv(self, name: str, x: Traced, weights: Floats, bias: Floats) -> FloatConv:
        """A fully connected layer on the features `x`, which may come in any order."""
        if (x.sources != self.source).any():
            raise _branch_error()
        check_size(len(weights) * math.prod(self.shape))
        placed = np.zeros((math.prod(self.shape), len(weights)), np.float32)
        np.add.at(placed, x.elements, weights.T)
        window = ir.Window((self.shape.height, self.shape.width))
        return FloatConv(name, placed.T.reshape(-1, *self.shape), bias, window)

    def add_to_head(self, layer: FloatConv) -> Traced:
        """Several last layers on the same features become the rows of one head."""
        self._require_relu()
        if self.head is not None and self.head.window != layer.window:
            raise _branch_error()
        start = 0 if self.head is None else len(self.head.bias)
        if self.head is None:
            self.head = layer
        else:
            self.head = replace(
                self.head,
                weights=np.concatenate([self.head.weights, layer.weights]),
                bias=np.concatenate([self.head.bias, layer.bias]),
            )
        return Traced.of(HEAD_OUTPUT, (1, len(layer.bias)), start)

    def add_sliding_head(self, layer: FloatConv) -> Traced:
        self._require_relu()
        head = ir.Head(layer.name, np.zeros(layer.weights.shape, np.int8))
        if layer.window != head.window:
            raise DeckpilotError("a last convolution must have stride 1 and no padding, or a ReLU")
        shape = ir.output_shape(head, self.shape)
        self.head, self.head_positions = layer, shape.height * shape.width
        return Traced.of(HEAD_OUTPUT, (1, *shape))

    def _append(self, layer: FloatConv | ir.MaxPool, shape: ir.Shape) -> None:
        check_size(math.prod(shape))
        self.hidden.append(layer)
        self.shape = shape
        self.source -= 1

    def _require_relu(self) -> None:
        if self._awaiting_relu is not None:
            raise DeckpilotError(
                f"layer {self._awaiting_relu!r} before it has no ReLU, and activations are "
                "unsigned; add a ReLU after that layer"
            )


def _branch_error() -> DeckpilotError:
    return DeckpilotError(
        "the network branches here; use one chain of layers, and join states or split outputs "
        "only at the last linear layer"
    )
