"""The range of each channel of each hidden layer."""

import math
from collections.abc import Sequence

import numpy as np

from deckpilot.graph.ir import IMAGE_TENSOR, Network
from deckpilot.graph.ops.operator import Scaling
from deckpilot.graph.tensor import Doubles

# A channel's range is its calibrated peak with headroom. One that the calibration images hardly
# woke may fire on others, so a small peak is raised half way, on a log scale, to that of the
# layer's typical channel. Peaks are compared by what they contribute to the outputs, which makes
# the result independent of each channel's own scale.
HEADROOM = 1.4
PEAK_FLOOR = 1.2
_LEAST_SHARE = 0.25
# Outputs count alike, whatever their units, but one that hardly moved counts at most so much more.
_MAX_OUTPUT_WEIGHT = 4
_SHARED_HEADROOM = 1.15
_TINY = 1e-100


def activation_ranges(network: Network, peaks: Sequence[Doubles]) -> list[Doubles]:
    """The real value of each channel's highest output, from its peak, both for each tensor."""
    ranges = [peaks[IMAGE_TENSOR]]
    for layer, peak, influence in zip(
        network.layers, peaks[1:], _influences(network, peaks)[1:], strict=True
    ):
        shares = peak * influence
        typical = np.median(shares[shares > 0]) if shares.any() else influence.max()
        raised = np.sqrt(typical * np.maximum(shares, _LEAST_SHARE * typical))
        floor = np.divide(raised, influence, np.ones_like(peak), where=influence > _TINY)
        # Saturating at the top of the range is also ReLU6's clip.
        limit = layer.requant.clip.high if isinstance(layer, Scaling) else math.inf
        ranges.append(np.minimum(HEADROOM * np.maximum(peak, PEAK_FLOOR * floor), limit))
    for layer, (source, *_) in zip(network.layers, network.sources, strict=True):
        if (kinds := layer.shared_scales(network.tensors[source])) is not None:
            # The loudest channel sets the range, so it has room for the others to wake.
            loudest = np.zeros(kinds.max() + 1)
            np.maximum.at(
                loudest, kinds, np.minimum(ranges[source], _SHARED_HEADROOM * peaks[source])
            )
            ranges[source] = np.where(loudest[kinds] > 0, loudest[kinds], ranges[source].max())
    return ranges


def _influences(network: Network, peaks: Sequence[Doubles]) -> list[Doubles]:
    """For each tensor, how far a change of 1 in each channel moves the outputs if no ReLU cuts."""
    squares = [np.zeros(shape.channels) for shape in network.shapes]
    moved = np.concatenate([peaks[tensor] for tensor in network.results])
    least = np.median(moved[moved > 0]) / _MAX_OUTPUT_WEIGHT if moved.any() else 1.0
    for tensor in network.results:
        squares[tensor] = np.maximum(peaks[tensor], least) ** -2
    for index, sources in reversed(list(enumerate(network.sources))):
        parts = network.layers[index].passed_back(squares[index + 1], [peaks[n] for n in sources])
        for source, part in zip(sources, parts, strict=True):
            squares[source] += part
    return list(map(np.sqrt, squares))
