"""A float network and its int8 form as torch modules, the second learning from the first.

The int8 form keeps the scales that `rounding` chose, and starts from its weights. Rounding afresh
after training would move every weight off the grid that it was trained on.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from deckpilot.graph import ir, tail
from deckpilot.quantize.float_network import FloatConv, FloatLayer, FloatNetwork, FloatSum
from deckpilot.quantize.rounding import WEIGHT_MAX

# Weights start anywhere that rounds to their value, or they would all change on the same step.
_SPREAD = 0.45


class Distillation(nn.Module):
    """Called with pixels (N, C, H, W), it gives the mean error of the heads' integer sums."""

    def __init__(self, exact: FloatNetwork, plain: ir.Network) -> None:
        super().__init__()
        self._exact, self._plain = exact, plain
        scale, _, bias = plain.tail.steps[:3]
        assert isinstance(scale, tail.Constant)
        assert isinstance(bias, tail.Constant)
        self._scale, self._bias = scale.values, bias.values
        self.scale, self.bias = (nn.Buffer(torch.tensor(c.values)) for c in (scale, bias))
        self.exact = _Wired(map(_float_layer, exact.layers), plain)
        self.student = _Wired(map(_rounded_layer, plain.layers), plain)

    def teacher(self, pixels: Tensor) -> Tensor:
        """The sums that would give the float network's outputs."""
        sums: Tensor = (self.exact(pixels) - self.bias) / self.scale
        return sums

    def forward(self, pixels: Tensor) -> Tensor:
        return functional.l1_loss(self.student(pixels), self.teacher(pixels))

    def network(self) -> ir.Network:
        """The student as it stands. Nothing has proved yet that it cannot overflow."""
        modules = self.student.layers
        layers = tuple(
            module.rounded() if isinstance(module, _RoundedHidden | _RoundedHead) else layer
            for module, layer in zip(modules, self._plain.layers, strict=True)
        )
        added = torch.cat([head.added() for head in modules if isinstance(head, _RoundedHead)])
        sums = added.detach().cpu().numpy().repeat(self._exact.head_positions)
        whole_tail = self._exact.whole_tail(self._scale, self._bias + self._scale * sums)
        return replace(self._plain, layers=layers, tail=whole_tail)


class _Wired(nn.Module):
    """Layers connected as in `network`. It gives the heads' outputs as one row for each image."""

    def __init__(self, layers: Iterable[nn.Module], network: ir.Network) -> None:
        super().__init__()
        self.layers, self.sources, self.heads = (
            nn.ModuleList(layers),
            network.sources,
            network.heads,
        )

    def forward(self, pixels: Tensor) -> Tensor:
        tensors = [pixels]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            tensors.append(layer(*(tensors[tensor] for tensor in sources)))
        return torch.cat([tensors[index + 1].flatten(1) for index in self.heads], dim=1)


def _float_layer(layer: FloatLayer) -> nn.Module:
    return _MaxPool(layer.window) if isinstance(layer, ir.MaxPool) else _FloatLayer(layer)


def _rounded_layer(layer: ir.Layer) -> nn.Module:
    match layer:
        case ir.Conv() | ir.Sum():
            return _RoundedHidden(layer)
        case ir.MaxPool():
            return _MaxPool(layer.window)
        case ir.Head():
            return _RoundedHead(layer)


def _padded(x: Tensor, window: ir.Window, value: float = 0) -> Tensor:
    top, left, bottom, right = window.padding
    return functional.pad(x, (left, right, top, bottom), value=value) if any(window.padding) else x


def _convolve(x: Tensor, weights: Tensor, bias: Tensor, layer: FloatConv | ir.Conv) -> Tensor:
    if layer.fill:
        fill = x.new_tensor(layer.fill)[:, None, None]
        x = _padded(x - fill, layer.window) + fill
    else:
        x = _padded(x, layer.window)
    groups = len(weights) if layer.depthwise else 1
    return functional.conv2d(x, weights, bias, layer.window.stride, groups=groups)


def _add(inputs: tuple[Tensor, ...], gains: Tensor, bias: Tensor) -> Tensor:
    return sum(map(torch.mul, inputs, gains[..., None, None]), bias[:, None, None])


class _MaxPool(nn.Module):
    def __init__(self, window: ir.Window) -> None:
        super().__init__()
        self.window = window

    def forward(self, x: Tensor) -> Tensor:
        x = _padded(x, self.window, -math.inf)
        return functional.max_pool2d(x, self.window.size, self.window.stride)


class _FloatLayer(nn.Module):
    def __init__(self, layer: FloatConv | FloatSum) -> None:
        super().__init__()
        self.layer = layer
        factors = layer.weights if isinstance(layer, FloatConv) else layer.gains
        self.factors, self.bias = (nn.Buffer(torch.tensor(a)) for a in (factors, layer.bias))

    def forward(self, *inputs: Tensor) -> Tensor:
        if isinstance(self.layer, FloatSum):
            return _add(inputs, self.factors, self.bias).clamp(*self.layer.clip)
        return _convolve(inputs[0], self.factors, self.bias, self.layer).clamp(*self.layer.clip)


class _Weights(nn.Module):
    """Learnt in units of their integer step."""

    def __init__(self, weights: NDArray[np.int8]) -> None:
        super().__init__()
        spread = np.random.default_rng(0).uniform(-_SPREAD, _SPREAD, weights.shape)
        latent = torch.tensor(weights + spread, dtype=torch.float32)
        # Weights of 1 are those of a pooling, and must stay equal.
        self.latent = nn.Parameter(latent) if np.abs(weights).max() > 1 else nn.Buffer(latent)

    def forward(self) -> Tensor:
        rounded = self.latent.round().clamp(-WEIGHT_MAX, WEIGHT_MAX)
        return self.latent + (rounded - self.latent).detach()

    def rounded(self) -> NDArray[np.int8]:
        return self.forward().detach().round().to("cpu", torch.int8).contiguous().numpy()


class _RoundedHidden(nn.Module):
    """Learns an offset to the bias, and a convolution's weights."""

    def __init__(self, layer: ir.Conv | ir.Sum) -> None:
        super().__init__()
        self.layer, requant = layer, layer.requant
        self.gain, self.bias = (
            nn.Buffer(torch.tensor(a / 2**requant.shift, dtype=torch.float32))
            for a in (requant.k, requant.b)
        )
        if isinstance(layer, ir.Conv):
            self.weights = _Weights(layer.weights)
        self.offset = nn.Parameter(torch.zeros(len(requant.b)))

    def forward(self, *inputs: Tensor) -> Tensor:
        if isinstance(self.layer, ir.Sum):
            x = _add(inputs, self.gain, self.bias + self.offset)
        else:
            weights = self.weights() * self.gain[:, None, None, None]
            x = _convolve(inputs[0], weights, self.bias + self.offset, self.layer)
        x = functional.hardtanh(x, *self.layer.requant.bounds)
        x.data.floor_()  # unseen by autograd, so the gradient passes straight through
        return x

    def rounded(self) -> ir.Conv | ir.Sum:
        requant = self.layer.requant
        b = requant.b + self.offset.detach().cpu().numpy() * 2.0**requant.shift
        requant = replace(requant, b=b.round().astype(np.float32).astype(np.int64))
        if isinstance(self.layer, ir.Sum):
            return replace(self.layer, requant=requant)
        return replace(self.layer, weights=self.weights.rounded(), requant=requant)


class _RoundedHead(nn.Module):
    def __init__(self, layer: ir.Head) -> None:
        super().__init__()
        self.layer, self.weights = layer, _Weights(layer.weights)
        self.offset = nn.Parameter(torch.zeros(len(layer.weights)))

    def added(self) -> Tensor:
        """To the sums. The offset acts as a weight on an input that is always at its highest."""
        return self.offset * ir.ACTIVATION_MAX

    def forward(self, x: Tensor) -> Tensor:
        padded = _padded(x, self.layer.window)
        return functional.conv2d(padded, self.weights(), self.added(), self.layer.stride)

    def rounded(self) -> ir.Head:
        return replace(self.layer, weights=self.weights.rounded())
