"""What each layer of the float network sees on the calibration images."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.operator import Evidence, Operator, Scaling
from deckpilot.graph.rounding import Moments
from deckpilot.graph.tensor import ACTIVATION_MAX, BYTES, Doubles, Floats, Grid, Tensor, Values
from deckpilot.quantize.activation_ranges import activation_ranges
from deckpilot.quantize.probes import probe_images

# A smaller set is filled up with variations of its images.
MIN_IMAGES = 256
_BATCH_PIXELS, _BATCH_VALUES = 2**18, 2**23
# Images are too dull if made-up ones drive half of some layer's channels this much higher. More of
# those then join them.
_DULL_RATIO, _JUDGING_PROBES, _ADDED_PROBES = 2, 8, 96


class Observer:
    """Runs one float layer and keeps running sums, so that memory does not grow."""

    def __init__(self, layer: Operator, output: Tensor, moments: Moments | None) -> None:
        self.layer, self.moments = layer, moments
        self.peak: Doubles = np.zeros(output.shape.channels)  # each channel's largest magnitude
        self._limit = layer.requant.clip.high if isinstance(layer, Scaling) else math.inf
        self._positive = self._saturated = 0

    @property
    def saturated(self) -> float:
        """The share of the positive outputs that the upper clip cut off."""
        return self._saturated / max(self._positive, 1)

    def run(self, *inputs: Values) -> Values:
        layer, moments = self.layer, self.moments
        outputs = layer.observed(moments, *inputs) if moments else layer.run(*inputs)
        self.peak = np.maximum(self.peak, np.abs(outputs).max(axis=0).max(axis=(1, 2)))
        if not self.peak.max() < 1e12:  # beyond this, the next layer's products overflow
            raise DeckpilotError(
                f"layer {layer.name!r} gives huge or NaN values on the calibration images; "
                "check the input scale, and use weights from before training diverged"
            )
        if self._limit < math.inf:
            self._positive += int(np.count_nonzero(outputs > 0))
            self._saturated += int(np.count_nonzero(outputs >= np.float32(self._limit)))
        return outputs


class Calibration(NamedTuple):
    network: Network
    layers: list[Observer]
    is_widened: bool  # the images were too dark or flat to stand for ordinary pictures

    @property
    def hidden(self) -> list[Observer]:
        """Those of the layers that compute and round."""
        pairs = zip(self.layers, self.network.bounds[1:], strict=True)
        return [
            seen for seen, bounds in pairs if isinstance(seen.layer, Scaling) and bounds in BYTES
        ]

    def rounded(self) -> Network:
        image = np.full(self.network.shapes[0].channels, ACTIVATION_MAX, np.float64)
        tops = activation_ranges(self.network, [image, *(seen.peak for seen in self.layers)])

        def evidence(index: int, inputs: list[Tensor]) -> Evidence:
            top, bounds = tops[index + 1], self.network.bounds[index + 1]
            grid = Grid.of(top / bounds.high, 0, len(top))
            return Evidence(inputs, bounds, grid, self.layers[index].moments)

        return self.network.quantised(evidence)


def calibrate(network: Network, images: NDArray[Any], widen: bool = True) -> Calibration:
    observers = [Observer(layer, output, Moments()) for layer, _, output in network.steps()]
    calibration = Calibration(network, observers, False)
    are_pictures = network.signature.takes_pictures
    _observe(calibration, images, max(len(images), MIN_IMAGES * are_pictures))
    if not (widen and are_pictures and _is_dull(calibration)):
        return calibration
    _observe(calibration, probe_images(_ADDED_PROBES, network.shapes[0]), _ADDED_PROBES)
    return calibration._replace(is_widened=True)


def sketched(network: Network) -> Network:
    """An int8 form with the right sizes and no accuracy, made in a moment."""
    observers = [
        Observer(layer, out, Moments(correlates=False)) for layer, _, out in network.steps()
    ]
    calibration = Calibration(network, observers, False)
    _observe(calibration, probe_images(2, network.shapes[0]), 2)
    return calibration.rounded()


def _is_dull(calibration: Calibration) -> bool:
    network = calibration.network
    probing = calibration._replace(
        layers=[Observer(layer, out, None) for layer, _, out in network.steps()]
    )
    _observe(probing, probe_images(_JUDGING_PROBES, network.shapes[0]), _JUDGING_PROBES)
    return any(
        2 * (probed.peak > _DULL_RATIO * seen.peak).sum() >= (probed.peak > 0).sum() > 0
        for seen, probed in zip(calibration.hidden, probing.hidden, strict=True)
    )


def _observe(calibration: Calibration, images: NDArray[np.uint8], total: int) -> None:
    for batch in _batches(images, total, _batch_size(calibration.network)):
        tensors = [batch]
        for observer, sources in zip(calibration.layers, calibration.network.sources, strict=True):
            with np.errstate(all="ignore"):
                tensors.append(observer.run(*(tensors[n] for n in sources)))


def _batch_size(network: Network) -> int:
    unfolded = max(layer.macs(out) // out.shape.channels for layer, _, out in network.steps())
    sizes = list(map(math.prod, network.shapes))
    return max(min(_BATCH_PIXELS // sizes[0], _BATCH_VALUES // (unfolded + sum(sizes))), 1)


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
