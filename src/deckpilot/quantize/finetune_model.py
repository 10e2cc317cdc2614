"""A float network and its int8 form as torch modules, the second learning from the first.

The int8 form keeps the scales that `rounding` chose, and starts from its weights. Rounding afresh
after training would move every weight off the grid that it was trained on.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from deckpilot.graph import ir, tail
from deckpilot.quantize.float_network import FloatConv, FloatNetwork
from deckpilot.quantize.rounding import WEIGHT_MAX

# Weights start anywhere that rounds to their value, or they would all change on the same step.
_SPREAD = 0.45


class Distillation(nn.Module):
    """Called with pixels (N, C, H, W), it gives the mean error of the head's integer sums."""

    def __init__(self, exact: FloatNetwork, plain: ir.Network) -> None:
        super().__init__()
        self._exact, self._plain = exact, plain
        scale, _, bias = plain.tail.steps[:3]
        assert isinstance(scale, tail.Constant)
        assert isinstance(bias, tail.Constant)
        self._scale, self._bias = (c.values[:: exact.head_positions] for c in (scale, bias))
        head_in_sums = replace(
            exact.head,
            weights=exact.head.weights / self._scale[:, None, None, None],
            bias=(exact.head.bias - self._bias) / self._scale,
        )
        self.teacher = nn.Sequential(*map(_float_layer, exact.hidden), _FloatConv(head_in_sums))
        self.student = nn.Sequential(*map(_rounded_layer, plain.layers))

    def forward(self, pixels: Tensor) -> Tensor:
        return functional.l1_loss(self.student(pixels), self.teacher(pixels))

    def network(self) -> ir.Network:
        """The student as it stands. Nothing has proved yet that it cannot overflow."""
        layers = tuple(
            module.rounded() if isinstance(module, _Rounded) else layer
            for module, layer in zip(self.student, self._plain.layers, strict=True)
        )
        head = self.student[-1]
        assert isinstance(head, _RoundedHead)
        bias = self._bias + self._scale * head.added().detach().cpu().numpy()
        return ir.Network(self._plain.signature, layers, self._exact.whole_tail(self._scale, bias))


def _float_layer(layer: FloatConv | ir.MaxPool) -> nn.Module:
    if isinstance(layer, ir.MaxPool):
        return _MaxPool(layer.window)
    return nn.Sequential(_FloatConv(layer), nn.ReLU(inplace=True))


def _rounded_layer(layer: ir.Layer) -> nn.Module:
    match layer:
        case ir.Conv():
            return _RoundedConv(layer)
        case ir.MaxPool():
            return _MaxPool(layer.window)
        case ir.Head():
            return _RoundedHead(layer)


def _padded(x: Tensor, window: ir.Window) -> Tensor:
    top, left, bottom, right = window.padding
    return functional.pad(x, (left, right, top, bottom)) if any(window.padding) else x


def _convolve(x: Tensor, weights: Tensor, bias: Tensor, window: ir.Window) -> Tensor:
    return functional.conv2d(_padded(x, window), weights, bias, window.stride)


def _straight_through(x: Tensor, rounded: Tensor) -> Tensor:
    return x + (rounded - x).detach()


class _MaxPool(nn.Module):
    def __init__(self, window: ir.Window) -> None:
        super().__init__()
        self.window = window

    def forward(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(_padded(x, self.window), self.window.size, self.window.stride)


class _FloatConv(nn.Module):
    def __init__(self, layer: FloatConv) -> None:
        super().__init__()
        self.window = layer.window
        self.weights, self.bias = (nn.Buffer(torch.tensor(a)) for a in (layer.weights, layer.bias))

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, self.weights, self.bias, self.window)


class _Rounded(nn.Module):
    """Learns weights in units of their integer step, and an offset to the bias."""

    def __init__(self, layer: ir.Conv | ir.Head) -> None:
        super().__init__()
        self.layer = layer
        spread = np.random.default_rng(0).uniform(-_SPREAD, _SPREAD, layer.weights.shape)
        self.latent = nn.Parameter(torch.tensor(layer.weights + spread, dtype=torch.float32))
        self.offset = nn.Parameter(torch.zeros(len(layer.weights)))

    def weights(self) -> Tensor:
        return _straight_through(self.latent, self.latent.round().clamp(-WEIGHT_MAX, WEIGHT_MAX))

    def rounded(self) -> ir.Conv | ir.Head:
        weights = self.weights().detach().round().to("cpu", torch.int8).contiguous()
        return replace(self.layer, weights=weights.numpy())


class _RoundedConv(_Rounded):
    def __init__(self, layer: ir.Conv) -> None:
        super().__init__(layer)
        self.requant = requant = layer.requant
        self.gain, self.bias = (
            nn.Buffer(torch.tensor(a / 2**requant.shift, dtype=torch.float32))
            for a in (requant.k, requant.b)
        )

    def forward(self, x: Tensor) -> Tensor:
        weights = self.weights() * self.gain[:, None, None, None]
        x = _convolve(x, weights, self.bias + self.offset, self.layer.window)
        x = functional.hardtanh(x, 0, ir.ACTIVATION_MAX)
        x.data.floor_()  # unseen by autograd, so the gradient passes straight through
        return x

    def rounded(self) -> ir.Conv:
        b = self.requant.b + self.offset.detach().cpu().numpy() * 2.0**self.requant.shift
        requant = replace(self.requant, b=b.round().astype(np.float32).astype(np.int64))
        return ir.Conv(self.layer.name, super().rounded().weights, self.layer.window, requant)


class _RoundedHead(_Rounded):
    def added(self) -> Tensor:
        """To the sums. The offset acts as a weight on an input that is always at its highest."""
        return self.offset * ir.ACTIVATION_MAX

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, self.weights(), self.added(), self.layer.window)
