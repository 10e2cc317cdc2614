"""The range of each channel of each hidden layer."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from deckpilot.graph.ir import MaxPool
from deckpilot.quantize.float_network import FloatConv, FloatLayer, FloatNetwork, FloatSum

Doubles = NDArray[np.float64]

# A channel's range is its calibrated peak with headroom. One that the calibration images hardly
# woke may fire on others, so a small peak is raised half way, on a log scale, to that of the
# layer's typical channel. Peaks are compared by what they contribute to the outputs, which makes
# the result independent of each channel's own scale.
HEADROOM = 1.4
PEAK_FLOOR = 1.2
_LEAST_SHARE = 0.25
# Outputs count alike, whatever their units, but one that hardly moved counts at most so much more.
_MAX_OUTPUT_WEIGHT = 4
_TINY = 1e-100


def activation_ranges(network: FloatNetwork, peaks: Mapping[int, Doubles]) -> dict[int, Doubles]:
    """The real value of each channel's highest output, from its peak, both by layer number."""
    influences = _influences(network, peaks)
    ranges = {}
    for index, layer in enumerate(network.layers[: network.first_head]):
        if not isinstance(layer, MaxPool):
            peak, influence = peaks[index], influences[index + 1]
            shares = peak * influence
            typical = np.median(shares[shares > 0]) if shares.any() else influence.max()
            raised = np.sqrt(typical * np.maximum(shares, _LEAST_SHARE * typical))
            floor = np.divide(raised, influence, np.ones_like(peak), where=influence > _TINY)
            # Saturating at the top of the range is also ReLU6's clip.
            ranges[index] = np.minimum(
                HEADROOM * np.maximum(peak, PEAK_FLOOR * floor), layer.clip.high
            )
    return ranges


def _influences(network: FloatNetwork, peaks: Mapping[int, Doubles]) -> list[Doubles]:
    """For each tensor, how far a change of 1 in each channel moves the outputs if no ReLU cuts."""
    squares = [np.zeros(shape.channels) for shape in network.shapes]
    heads = range(network.first_head, len(network.layers))
    moved = np.concatenate([peaks[index] for index in heads])
    least = np.median(moved[moved > 0]) / _MAX_OUTPUT_WEIGHT if moved.any() else 1.0
    for index in heads:
        squares[index + 1] = np.maximum(peaks[index], least) ** -2
    for index in reversed(range(len(network.layers))):
        for place, source in enumerate(network.sources[index]):
            squares[source] += _passed_back(network.layers[index], place, squares[index + 1])
    return list(map(np.sqrt, squares))


def _passed_back(layer: FloatLayer, place: int, squares: Doubles) -> Doubles:
    if isinstance(layer, FloatSum):
        return np.asarray(squares * np.square(layer.gains[place], dtype=np.float64))
    if isinstance(layer, FloatConv):
        energy = np.square(layer.weights, dtype=np.float64).sum(axis=(2, 3))
        return np.asarray(squares * energy[:, 0] if layer.depthwise else squares @ energy)
    return squares
