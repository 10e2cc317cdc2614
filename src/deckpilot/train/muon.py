"""Muon for convolutions: momentum whose singular values are all brought near 1 before each step.

The method and its coefficients are Keller Jordan's. torch's own Muon always multiplies in bfloat16,
which takes most of a training step on a processor that only emulates it.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 5  # of s, s^3 and s^5
_ADAM_RMS = 0.2  # steps are sized like AdamW's, so that one learning rate serves both


class Muon(torch.optim.Optimizer):
    def __init__(
        self, weights: Iterable[nn.Parameter], weight_decay: float, precision: torch.dtype
    ) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})
        self._precision = precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in group["params"]:
            # Channels-last weights make this order a view.
            filters = weight.permute(0, 2, 3, 1)
            gradient = weight.grad.permute(0, 2, 3, 1).flatten(1)
            if not self.state[weight]:
                self.state[weight]["average"] = torch.zeros_like(gradient)
            average = self.state[weight]["average"].lerp_(gradient, 1 - _MOMENTUM)
            direction = _levelled(gradient.lerp(average, _MOMENTUM).to(self._precision))
            size = group["lr"] * _ADAM_RMS * math.sqrt(max(direction.shape))
            filters.mul_(1 - group["lr"] * group["weight_decay"])
            filters.sub_(direction.reshape(filters.shape), alpha=size)


def _levelled(matrix: Tensor) -> Tensor:
    """The same singular vectors, with every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _levelled(matrix.T).T
    linear, cubic, quintic = _POLYNOMIAL
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ROUNDS):
        square = matrix @ matrix.T
        higher = square.addmm(square, square, beta=cubic, alpha=quintic)
        matrix = matrix.addmm(higher, matrix, beta=linear)
    return matrix
