"""From float layers and their statistics to int8 weights and 32-bit requantisation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph import ir, ranges
from deckpilot.quantize.activation_ranges import activation_ranges
from deckpilot.quantize.calibration import LayerStatistics
from deckpilot.quantize.float_network import FloatConv, FloatNetwork, FloatSum, never_negative

Doubles = NDArray[np.float64]

WEIGHT_MAX = 127
# The share of the mean input variance that is taken to be uncorrelated, so that rounding does not
# rely on correlations peculiar to the calibration images.
DAMPING = 0.1
_FLOAT32_INTEGERS = 2**24
_SHIFTS = range(30, -1, -1)


class _Grid(NamedTuple):
    """How a tensor is stored."""

    scale: Doubles  # the real value of one step, for each channel
    bounds: ir.Bounds


def round_network(network: FloatNetwork, statistics: Mapping[int, LayerStatistics]) -> ir.Network:
    layers: list[ir.Layer] = []
    grids = [_Grid(np.ones(network.signature.image_shape[0]), ir.UNSIGNED)]
    steps, biases = [], []
    tops = activation_ranges(network, {n: seen.output_peak for n, seen in statistics.items()})
    for index, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
        inputs = [grids[tensor] for tensor in sources]
        if isinstance(layer, ir.MaxPool):
            layers.append(layer)
            grids.append(inputs[0])
        elif index < network.first_head:
            unsigned = never_negative(layer, all(grid.bounds == ir.UNSIGNED for grid in inputs))
            bounds = ir.UNSIGNED if unsigned else ir.SIGNED
            grids.append(_Grid(tops[index] / bounds.high, bounds))
            if isinstance(layer, FloatSum):
                layers.append(_round_sum(layer, inputs, grids[-1]))
            else:
                layers.append(_round_conv(layer, statistics[index], inputs[0], grids[-1]))
        else:
            assert isinstance(layer, FloatConv)
            head = _Rounder(layer, statistics[index], inputs[0].scale)
            step = head.finest_step.astype(np.float32)
            steps.append(np.where(step > 0, step, np.float32(1)))
            weights, bias = head.round(steps[-1].astype(np.float64))
            biases.append(bias.astype(np.float32))
            layers.append(ir.Head(layer.name, weights, layer.window.stride, layer.window.padding))
    tail = network.whole_tail(
        *(np.concatenate(parts).repeat(network.head_positions) for parts in (steps, biases))
    )
    result = ir.Network(network.signature, tuple(layers), tail, network.sources)
    ranges.prove_no_overflow(result)
    return result


class _Rounder:
    """Rounds one layer's weights, with the scales of its input channels folded into them."""

    def __init__(self, layer: FloatConv, statistics: LayerStatistics, input_scale: Doubles) -> None:
        scale = np.repeat(input_scale, layer.weights[0, 0].size)
        rows = len(layer.bias) if layer.depthwise else 1
        self._shape = layer.weights.shape
        self._weights = layer.weights.reshape(len(layer.bias), -1) * scale.reshape(rows, -1)
        self._bias = layer.bias
        self._mean = (statistics.input_mean / scale).reshape(rows, -1).T
        self._groups = []
        start = 0
        for covariance in statistics.input_covariances:
            group = slice(start, start + len(covariance))
            self._groups.append(
                (group, _feedback(covariance / np.outer(scale[group], scale[group])))
            )
            start = group.stop
        # Equal weights are all 1, which leaves the most bits to `k`.
        largest = 1 if layer.is_uniform else WEIGHT_MAX
        self.finest_step: Doubles = np.abs(self._weights).max(axis=1) / largest

    def round(self, step: Doubles, compensate: bool = True) -> tuple[NDArray[np.int8], Doubles]:
        """Weights in units of each channel's `step`, and the bias that keeps the mean output.

        Each weight makes up for the errors of those rounded before it, as far as their inputs are
        correlated (Frantar et al., GPTQ).
        """
        exact = (self._weights / step[:, None]).T.copy()
        rounded = exact.round()
        for group, feedback in self._groups if compensate else ():
            wanted, chosen, errors = exact[group], rounded[group], np.zeros_like(exact[group])
            for index, shares in enumerate(feedback):
                target = wanted[index] + shares[:index] @ errors[:index]
                chosen[index] = target.round().clip(-WEIGHT_MAX, WEIGHT_MAX)
                errors[index] = wanted[index] - chosen[index]
        bias = self._bias + step * (self._mean * (exact - rounded)).sum(axis=0)
        return np.ascontiguousarray(rounded.T, np.int8).reshape(self._shape), bias


def _feedback(covariance: Doubles) -> Doubles:
    """Row i: the share of each earlier input's rounding error that input i takes over."""
    damped = covariance + np.eye(len(covariance)) * (DAMPING * covariance.diagonal().mean() + 1)
    factor = np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]
    return np.ascontiguousarray((factor / factor.diagonal()).T)


def _round_conv(
    layer: FloatConv, statistics: LayerStatistics, source: _Grid, output: _Grid
) -> ir.Conv:
    """Takes the largest shift at which no image can overflow."""
    rounder = _Rounder(layer, statistics, source.scale)

    def attempt(shift: int, compensate: bool) -> ir.Conv | None:
        # The weights' step is derived from the integer k, so the multiplier has no error.
        unit = output.scale / 2**shift
        k = np.maximum(np.ceil(rounder.finest_step / unit), 1)
        if not k.max() <= _FLOAT32_INTEGERS:
            return None
        weights, bias = rounder.round(k * unit, compensate)
        lowest, highest = ranges.accumulator_range(weights, source.bounds)
        requant = _requant(k, bias / unit, shift, output.bounds, k * lowest, k * highest)
        conv = ir.Conv(layer.name, weights, layer.window, requant, layer.depthwise, layer.fill)
        return conv if ranges.fits_32_bits(conv, source.bounds) else None

    for shift in _SHIFTS:
        # Plain rounding is quick, and rules out nearly every shift that is too large.
        if attempt(shift, compensate=False) and (conv := attempt(shift, compensate=True)):
            return conv
    raise _too_large(layer.name)


def _round_sum(layer: FloatSum, sources: Sequence[_Grid], output: _Grid) -> ir.Sum:
    bounds = [source.bounds for source in sources]
    for shift in _SHIFTS:
        unit = output.scale / 2**shift
        k = np.round(layer.gains * [source.scale for source in sources] / unit)
        if k.max() <= _FLOAT32_INTEGERS:
            ends = np.transpose(bounds) @ k
            total = ir.Sum(layer.name, _requant(k, layer.bias / unit, shift, output.bounds, *ends))
            if ranges.fits_32_bits(total, *bounds):
                return total
    raise _too_large(layer.name)


def _requant(
    k: Doubles, bias: Doubles, shift: int, bounds: ir.Bounds, lowest: Doubles, highest: Doubles
) -> ir.Requant:
    """`lowest` and `highest` bound what the bias is added to."""
    # Past these limits a channel is always at one end, so a larger bias only wastes bits.
    limits = bounds.low * 2**shift - highest, (bounds.high + 0.5) * 2**shift - lowest
    b = np.clip(bias + 2**shift // 2, *limits).round().astype(np.float32)
    return ir.Requant(k.astype(np.int64), b.astype(np.int64), shift, bounds)


def _too_large(name: str) -> DeckpilotError:
    return DeckpilotError(
        f"layer {name!r}: its weights are too large for its outputs to fit 32-bit "
        "arithmetic; calibrate on images like those it was trained on"
    )
