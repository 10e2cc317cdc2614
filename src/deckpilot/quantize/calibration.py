"""What each layer of the float network sees on the calibration images."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import MaxPool
from deckpilot.quantize.float_network import FloatConv, FloatNetwork, Floats, windows

# A smaller set is filled up with variations of its images.
MIN_IMAGES = 256
# Inputs are correlated within groups of at most this many, which bounds time and memory.
GROUP_SIZE = 1152
_BATCH_PIXELS = 2**18


@dataclass(frozen=True, eq=False)
class LayerStatistics:
    """A layer's inputs are the values under its window, in the order of its flattened weights."""

    input_mean: NDArray[np.float64]
    input_covariances: tuple[NDArray[np.float64], ...]  # one for each group of inputs
    output_peak: NDArray[np.float64]  # of each channel, and at least 0


def calibrate(network: FloatNetwork, images: NDArray[np.uint8]) -> dict[FloatConv, LayerStatistics]:
    layers = (*network.hidden, network.head)
    observers = {layer: _Observer(layer) for layer in layers if isinstance(layer, FloatConv)}
    for x in _batches(images):
        for layer in layers:
            x = _max_pool(x, layer) if isinstance(layer, MaxPool) else observers[layer].run(x)
    return {layer: observer.statistics() for layer, observer in observers.items()}


def _max_pool(x: Floats, layer: MaxPool) -> Floats:
    views = windows(x, layer.window)
    taps = [views[..., row, column] for row, column in np.ndindex(layer.window.size)]
    return np.asarray(np.maximum.reduce(taps)).transpose(0, 3, 1, 2)


class _Observer:
    """Runs one layer and keeps running sums, so that memory does not grow with the images."""

    def __init__(self, layer: FloatConv) -> None:
        self._layer = layer
        inputs = layer.weights[0].size
        self._groups = [slice(start, start + GROUP_SIZE) for start in range(0, inputs, GROUP_SIZE)]
        self._count = 0
        self._origin = np.zeros(inputs, np.float32)
        self._sum = np.zeros(inputs)
        self._products = [np.zeros((len(self._sum[group]),) * 2) for group in self._groups]
        self._peak = np.zeros(len(layer.bias))

    def run(self, x: Floats) -> Floats:
        layer = self._layer
        views = windows(x, layer.window)
        inputs = views.reshape(-1, len(self._sum))
        with np.errstate(all="ignore"):
            outputs = inputs @ layer.weights.reshape(len(layer.bias), -1).T + layer.bias
        if not np.abs(outputs).max() < 1e12:  # beyond this, the next layer's products overflow
            raise DeckpilotError(
                f"layer {layer.name!r} gives huge or NaN values on the calibration images; "
                "use weights from before training diverged"
            )
        if not self._count:  # sums of products about 0 would cancel badly in float32
            self._origin = inputs.mean(axis=0)
        inputs = inputs - self._origin
        self._count += len(inputs)
        self._sum += inputs.sum(axis=0, dtype=np.float64)
        for group, products in zip(self._groups, self._products, strict=True):
            products += inputs[:, group].T @ inputs[:, group]
        self._peak = np.maximum(self._peak, outputs.max(axis=0))
        activations: Floats = np.maximum(outputs, 0)
        return activations.reshape(*views.shape[:3], -1).transpose(0, 3, 1, 2)

    def statistics(self) -> LayerStatistics:
        mean = self._sum / self._count
        covariances = tuple(
            products / self._count - np.outer(mean[group], mean[group])
            for group, products in zip(self._groups, self._products, strict=True)
        )
        return LayerStatistics(self._origin + mean, covariances, self._peak)


def _batches(images: NDArray[np.uint8]) -> Iterator[Floats]:
    random = np.random.default_rng(0)
    total, size = max(len(images), MIN_IMAGES), max(_BATCH_PIXELS // images[0].size, 1)
    for start in range(0, total, size):
        batch = [
            images[index] if index < len(images) else vary(images[index % len(images)], random)
            for index in range(start, min(start + size, total))
        ]
        yield np.array(batch, np.float32)


def vary(image: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    """The image as the camera might have seen it: moved, mirrored and exposed differently."""
    moved = image[:, :, :: random.choice((1, -1))]
    for axis in (1, 2):
        side = image.shape[axis]
        positions = np.arange(side) + random.integers(-(side // 3), side // 3 + 1)
        reflected = np.minimum(np.maximum(positions, -1 - positions), 2 * side - 1 - positions)
        moved = moved.take(reflected, axis)
    gain, gamma = 2 ** random.uniform(-1, 1), 2 ** random.uniform(-0.5, 0.5)
    return np.asarray(np.clip(255 * gain * (moved / 255) ** gamma, 0, 255).round(), np.uint8)
