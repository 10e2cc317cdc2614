"""A float network and its int8 form as torch modules, the second learning from the first.

The int8 form keeps the scales that `rounding` chose, and starts from its weights. Rounding afresh
after training would move every weight off the grid that it was trained on.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.requant import Affine, Requant
from deckpilot.graph.rounding import WEIGHT_MAX
from deckpilot.graph.tensor import ACTIVATION_MAX
from deckpilot.graph.window import Window

# Weights start anywhere that rounds to their value, or they would all change on the same step.
_SPREAD = 0.45


class Distillation(nn.Module):
    """Called with pixels (N, C, H, W), it gives the mean error of the heads' integer sums."""

    def __init__(self, exact: Network, plain: Network) -> None:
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

    def network(self) -> Network:
        """The student as it stands. Nothing has proved yet that it cannot overflow."""
        modules = self.student.layers
        layers = tuple(
            module.rounded() if isinstance(module, _RoundedHidden | _RoundedHead) else layer
            for module, layer in zip(modules, self._plain.layers, strict=True)
        )
        added = []
        for tensor in self._plain.results:
            module, (channels, *sides) = modules[tensor - 1], self._plain.shapes[tensor]
            own = (
                module.added().detach().cpu()
                if isinstance(module, _RoundedHead)
                else torch.zeros(channels)
            )
            added.append(own.numpy().repeat(math.prod(sides)))
        bias = self._bias + self._scale * np.concatenate(added)
        return replace(
            self._plain, layers=layers, tail=self._exact.tail.after_scaling(self._scale, bias)
        )


class _Wired(nn.Module):
    """Layers connected as in `network`. It gives its results as one row for each image."""

    def __init__(self, layers: Iterable[nn.Module], network: Network) -> None:
        super().__init__()
        self.layers, self.network = nn.ModuleList(layers), network

    def forward(self, pixels: Tensor) -> Tensor:
        tensors = [pixels]
        for layer, sources in zip(self.layers, self.network.sources, strict=True):
            tensors.append(layer(*(tensors[tensor] for tensor in sources)))
        return torch.cat([tensors[n].flatten(1) for n in self.network.results], dim=1)


def _float_layer(layer: Operator) -> nn.Module:
    if isinstance(layer, Head):
        assert layer.bias is not None
        layer = Conv(layer.name, layer.weights, layer.window, Affine.adding(layer.bias))
    if isinstance(layer, Conv | Sum):
        return _FloatLayer(layer)
    if isinstance(layer, MaxPool):
        return _MaxPool(layer.window)
    raise DeckpilotError(
        f"layer {layer.name!r}: --finetune trains convolutions, pooling and sums only; leave it out"
    )


def _rounded_layer(layer: Operator) -> nn.Module:
    if isinstance(layer, Conv | Sum):
        return _RoundedHidden(layer)
    return _RoundedHead(layer) if isinstance(layer, Head) else _float_layer(layer)


def _padded(x: Tensor, window: Window, value: float = 0) -> Tensor:
    top, left, bottom, right = window.padding
    return functional.pad(x, (left, right, top, bottom), value=value) if any(window.padding) else x


def _convolve(x: Tensor, weights: Tensor, bias: Tensor, layer: Conv[Any]) -> Tensor:
    if layer.fill:
        fill = x.new_tensor(layer.fill)[:, None, None]
        x = _padded(x - fill, layer.window) + fill
    else:
        x = _padded(x, layer.window)
    window, groups = layer.window, x.shape[1] // weights.shape[1]
    return functional.conv2d(x, weights, bias, window.stride, 0, window.dilation, groups)


def _add(inputs: tuple[Tensor, ...], gains: Tensor, bias: Tensor) -> Tensor:
    return sum(map(torch.mul, inputs, gains[..., None, None]), bias[:, None, None])


class _MaxPool(nn.Module):
    def __init__(self, window: Window) -> None:
        super().__init__()
        self.window = window

    def forward(self, x: Tensor) -> Tensor:
        x = _padded(x, self.window, -math.inf)
        return functional.max_pool2d(x, self.window.size, self.window.stride)


class _FloatLayer(nn.Module):
    def __init__(self, layer: Conv[Affine] | Sum[Affine]) -> None:
        super().__init__()
        self.layer = layer
        factors = layer.real_weights if isinstance(layer, Conv) else layer.requant.k
        self.factors, self.bias = (nn.Buffer(torch.tensor(a)) for a in (factors, layer.requant.b))

    def forward(self, *inputs: Tensor) -> Tensor:
        if isinstance(self.layer, Sum):
            return _add(inputs, self.factors, self.bias).clamp(*self.layer.requant.clip)
        return _convolve(inputs[0], self.factors, self.bias, self.layer).clamp(
            *self.layer.requant.clip
        )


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

    def __init__(self, layer: Conv[Requant] | Sum[Requant]) -> None:
        super().__init__()
        self.layer, requant = layer, layer.requant
        self.gain, self.bias = (
            nn.Buffer(torch.tensor(a / 2**requant.shift, dtype=torch.float32))
            for a in (requant.k, requant.b)
        )
        if isinstance(layer, Conv):
            self.weights = _Weights(layer.weights)
        self.offset = nn.Parameter(torch.zeros(len(requant.b)))

    def forward(self, *inputs: Tensor) -> Tensor:
        if isinstance(self.layer, Sum):
            x = _add(inputs, self.gain, self.bias + self.offset)
        else:
            weights = self.weights() * self.gain[:, None, None, None]
            x = _convolve(inputs[0], weights, self.bias + self.offset, self.layer)
        x = functional.hardtanh(x, *self.layer.requant.bounds)
        x.data.floor_()  # unseen by autograd, so the gradient passes straight through
        return x

    def rounded(self) -> Operator:
        requant = self.layer.requant
        b = requant.b + self.offset.detach().cpu().numpy() * 2.0**requant.shift
        requant = replace(requant, b=b.round().astype(np.float32).astype(np.int64))
        if isinstance(self.layer, Sum):
            return replace(self.layer, requant=requant)
        return replace(self.layer, weights=self.weights.rounded(), requant=requant)


class _RoundedHead(nn.Module):
    def __init__(self, layer: Head) -> None:
        super().__init__()
        self.layer, self.weights = layer, _Weights(layer.weights)
        self.offset = nn.Parameter(torch.zeros(len(layer.weights)))

    def added(self) -> Tensor:
        """To the sums. The offset acts as a weight on an input that is always at its highest."""
        return self.offset * ACTIVATION_MAX

    def forward(self, x: Tensor) -> Tensor:
        padded = _padded(x, self.layer.window)
        return functional.conv2d(padded, self.weights(), self.added(), self.layer.stride)

    def rounded(self) -> Head:
        return replace(self.layer, weights=self.weights.rounded())
