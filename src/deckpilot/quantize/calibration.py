"""What each layer of the float network sees on the calibration images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import MaxPool
from deckpilot.quantize.float_network import FloatConv, FloatNetwork, Floats, FloatSum, windows
from deckpilot.quantize.probes import probe_images

# A smaller set is filled up with variations of its images.
MIN_IMAGES = 256
# Inputs are correlated within groups of at most this many, which bounds time and memory.
GROUP_SIZE = 1152
_BATCH_PIXELS, _BATCH_VALUES = 2**18, 2**23
# Images are too dull if made-up ones drive half of some layer's channels this much higher. More of
# those then join them.
_DULL_RATIO, _JUDGING_PROBES, _ADDED_PROBES = 2, 8, 96


@dataclass(frozen=True, eq=False)
class LayerStatistics:
    """A layer's inputs are the values under its window, in the order of its flattened weights."""

    input_mean: NDArray[np.float64]  # for a depthwise layer, of one channel after another
    input_covariances: tuple[NDArray[np.float64], ...]  # one for each group; none if depthwise
    output_peak: NDArray[np.float64]  # each channel's largest magnitude
    saturated: float  # the share of the positive outputs that the upper clip cut off


class Calibration(NamedTuple):
    layers: dict[int, LayerStatistics]  # for each layer that needs rounding, by its index
    is_widened: bool  # the images were too dark or flat to stand for ordinary pictures


def calibrate(network: FloatNetwork, images: NDArray[np.uint8], widen: bool = True) -> Calibration:
    observers = _observers(network)
    _observe(network, observers, images, max(len(images), MIN_IMAGES))
    if is_widened := widen and _are_dull(network, observers):
        _observe(network, observers, probe_images(_ADDED_PROBES, network.shapes[0]), _ADDED_PROBES)
    return Calibration({n: seen.statistics() for n, seen in observers.items()}, is_widened)


def _are_dull(network: FloatNetwork, observers: dict[int, "_Observer"]) -> bool:
    probed = _observers(network, correlate=False)
    _observe(network, probed, probe_images(_JUDGING_PROBES, network.shapes[0]), _JUDGING_PROBES)
    for index, seen in observers.items():
        woken = probed[index].peak > 0
        beyond = probed[index].peak > _DULL_RATIO * seen.peak
        if index < network.first_head and 2 * beyond.sum() >= woken.sum() > 0:
            return True
    return False


def _observers(network: FloatNetwork, correlate: bool = True) -> dict[int, "_Observer"]:
    return {
        index: _Observer(layer, correlate)
        for index, layer in enumerate(network.layers)
        if not isinstance(layer, MaxPool)
    }


def _observe(
    network: FloatNetwork, observers: dict[int, "_Observer"], images: NDArray[np.uint8], total: int
) -> None:
    for batch in _batches(images, total, _batch_size(network)):
        tensors = [batch.transpose(0, 2, 3, 1)]
        for index, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
            if isinstance(layer, MaxPool):
                tensors.append(_max_pool(tensors[sources[0]], layer))
            else:
                with np.errstate(all="ignore"):
                    tensors.append(observers[index].run(*(tensors[n] for n in sources)))


def _batch_size(network: FloatNetwork) -> int:
    unfolded = max(
        layer.weights[0].size * shape.height * shape.width
        for layer, shape in zip(network.layers, network.shapes[1:], strict=True)
        if isinstance(layer, FloatConv)
    )
    sizes = list(map(math.prod, network.shapes))
    return max(min(_BATCH_PIXELS // sizes[0], _BATCH_VALUES // (unfolded + sum(sizes))), 1)


def _max_pool(x: Floats, layer: MaxPool) -> Floats:
    views = windows(x, layer.window, -np.inf)
    taps = [views[..., row, column] for row, column in np.ndindex(layer.window.size)]
    return np.asarray(reduce(np.maximum, taps))


class _Observer:
    """Runs one layer on (N, H, W, C) and keeps running sums, so that memory does not grow."""

    def __init__(self, layer: FloatConv | FloatSum, correlate: bool) -> None:
        self._layer = layer
        inputs, self._groups = 0, []
        if isinstance(layer, FloatConv) and layer.depthwise:
            inputs = layer.weights.size
        elif isinstance(layer, FloatConv):
            inputs = layer.weights[0].size
            starts = range(0, inputs if correlate else 0, GROUP_SIZE)
            self._groups = [slice(at, at + GROUP_SIZE) for at in starts]
        self._count = self._positive = self._saturated = 0
        self._origin = np.zeros(inputs, np.float32)
        self._sum = np.zeros(inputs)
        self._products = [np.zeros((len(self._sum[group]),) * 2) for group in self._groups]
        self.peak = np.zeros(len(layer.bias))

    def run(self, *inputs: Floats) -> Floats:
        layer = self._layer
        if isinstance(layer, FloatSum):
            outputs = reduce(np.add, map(np.multiply, inputs, layer.gains))
        else:
            outputs = (self._depthwise if layer.depthwise else self._dense)(layer, *inputs)
        outputs += layer.bias
        if not np.abs(outputs).max() < 1e12:  # beyond this, the next layer's products overflow
            raise DeckpilotError(
                f"layer {layer.name!r} gives huge or NaN values on the calibration images; "
                "check the input scale, and use weights from before training diverged"
            )
        if layer.clip.high < math.inf:
            self._positive += int(np.count_nonzero(outputs > 0))
            self._saturated += int(np.count_nonzero(outputs > layer.clip.high))
        activations: Floats = outputs.clip(*layer.clip, out=outputs)
        self.peak = np.maximum(self.peak, np.abs(activations).max(axis=0).max(axis=(0, 1)))
        return activations

    def _dense(self, layer: FloatConv, x: Floats) -> Floats:
        views = windows(x, layer.window, layer.fill or 0)
        inputs = views.reshape(-1, len(self._sum))
        outputs: Floats = inputs @ layer.weights.reshape(len(layer.bias), -1).T
        if not self._count:  # sums of products about 0 would cancel badly in float32
            self._origin = inputs.mean(axis=0)
        inputs = inputs - self._origin
        self._count += len(inputs)
        self._sum += inputs.sum(axis=0, dtype=np.float64)
        for group, products in zip(self._groups, self._products, strict=True):
            products += inputs[:, group].T @ inputs[:, group]
        return outputs.reshape(*views.shape[:3], -1)

    def _depthwise(self, layer: FloatConv, x: Floats) -> Floats:
        mean = windows(x.mean(axis=0, keepdims=True), layer.window, layer.fill or 0)
        self._count += len(x)
        self._sum += len(x) * mean.mean(axis=(0, 1, 2), dtype=np.float64).ravel()
        views = windows(x, layer.window, layer.fill or 0)
        weights = np.ascontiguousarray(layer.weights[:, 0].transpose(1, 2, 0))
        return np.asarray(np.einsum("nhwcij,ijc->nhwc", views, weights))

    def statistics(self) -> LayerStatistics:
        mean = self._sum / self._count
        covariances = tuple(
            products / self._count - np.outer(mean[group], mean[group])
            for group, products in zip(self._groups, self._products, strict=True)
        )
        saturated = self._saturated / max(self._positive, 1)
        return LayerStatistics(self._origin + mean, covariances, self.peak, saturated)


def _batches(images: NDArray[np.uint8], total: int, size: int) -> Iterator[Floats]:
    """The images, filled up to `total` with variations."""
    random = np.random.default_rng(0)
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
