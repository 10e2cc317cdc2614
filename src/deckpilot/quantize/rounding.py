"""From float layers and their statistics to int8 weights and 32-bit requantisation."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.graph import ir, ranges
from deckpilot.quantize.calibration import LayerStatistics
from deckpilot.quantize.float_network import FloatConv, FloatNetwork

Doubles = NDArray[np.float64]

WEIGHT_MAX = 127
# A channel's range is its calibrated peak with headroom, and never much below the layer's
# typical range: a channel that the calibration images hardly woke may fire on others.
HEADROOM = 1.4
PEAK_FLOOR = 1.2
# The share of the mean input variance that is taken to be uncorrelated, so that rounding does not
# rely on correlations peculiar to the calibration images.
DAMPING = 0.1
_FLOAT32_INTEGERS = 2**24


def round_network(
    network: FloatNetwork, statistics: Mapping[FloatConv, LayerStatistics]
) -> ir.Network:
    layers: list[ir.Layer] = []
    scale = np.ones(network.signature.image_shape[0])  # real value of one step, for each channel
    for layer in network.hidden:
        if isinstance(layer, ir.MaxPool):
            layers.append(layer)
            continue
        output_scale = activation_scale(statistics[layer].output_peak)
        layers.append(_round_conv(layer, statistics[layer], scale, output_scale))
        scale = output_scale

    head = _Rounder(network.head, statistics[network.head], scale)
    step = np.where(head.finest_step > 0, head.finest_step, 1).astype(np.float32)
    weights, bias = head.round(step.astype(np.float64))
    layers.append(ir.Head(network.head.name, weights))
    tail = network.whole_tail(step, bias.astype(np.float32))
    result = ir.Network(network.signature, tuple(layers), tail)
    ranges.prove_no_overflow(result)
    return result


def activation_scale(peak: Doubles) -> Doubles:
    """The real value of one step of each channel's uint8 output."""
    typical = np.median(peak[peak > 0]) if peak.any() else 1.0
    return HEADROOM * np.maximum(peak, PEAK_FLOOR * typical) / ir.ACTIVATION_MAX


class _Rounder:
    """Rounds one layer's weights, with the scales of its input channels folded into them."""

    def __init__(self, layer: FloatConv, statistics: LayerStatistics, input_scale: Doubles) -> None:
        scale = np.repeat(input_scale, layer.weights[0, 0].size)
        self._shape = layer.weights.shape
        self._weights = layer.weights.reshape(len(layer.bias), -1) * scale
        self._bias = layer.bias
        self._mean = statistics.input_mean / scale
        self._groups = []
        start = 0
        for covariance in statistics.input_covariances:
            group = slice(start, start + len(covariance))
            self._groups.append(
                (group, _feedback(covariance / np.outer(scale[group], scale[group])))
            )
            start = group.stop
        self.finest_step: Doubles = np.abs(self._weights).max(axis=1) / WEIGHT_MAX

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
        bias = self._bias + step * (self._mean @ (exact - rounded))
        return np.ascontiguousarray(rounded.T, np.int8).reshape(self._shape), bias


def _feedback(covariance: Doubles) -> Doubles:
    """Row i: the share of each earlier input's rounding error that input i takes over."""
    damped = covariance + np.eye(len(covariance)) * (DAMPING * covariance.diagonal().mean() + 1)
    factor = np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]
    return np.ascontiguousarray((factor / factor.diagonal()).T)


def _round_conv(
    layer: FloatConv, statistics: LayerStatistics, input_scale: Doubles, output_scale: Doubles
) -> ir.Conv:
    """Takes the largest shift at which no image can overflow."""
    rounder = _Rounder(layer, statistics, input_scale)

    def attempt(shift: int, compensate: bool) -> ir.Conv | None:
        # The weights' step is derived from the integer k, so the multiplier has no error.
        unit = output_scale / 2**shift
        k = np.maximum(np.ceil(rounder.finest_step / unit), 1)
        if k.max() > _FLOAT32_INTEGERS:
            return None
        weights, bias = rounder.round(k * unit, compensate)
        lowest, highest = ranges.accumulator_range(weights)
        # Past these bounds a channel is always 0 or always 255, so a larger bias only wastes bits.
        b = np.clip(
            bias / unit + 2**shift // 2,
            -k * highest,
            (ir.ACTIVATION_MAX + 0.5) * 2**shift - k * lowest,
        )
        requant = ir.Requant(
            k.astype(np.int64), b.round().astype(np.float32).astype(np.int64), shift
        )
        conv = ir.Conv(layer.name, weights, layer.window, requant)
        return conv if ranges.fits_32_bits(conv, ir.UNSIGNED) else None

    for shift in reversed(range(31)):
        # Plain rounding is quick, and rules out nearly every shift that is too large.
        if attempt(shift, compensate=False) and (conv := attempt(shift, compensate=True)):
            return conv
    raise DeckpilotError(
        f"layer {layer.name!r}: its weights are too large for its outputs to fit 32-bit "
        "arithmetic; calibrate on images like those it was trained on"
    )
