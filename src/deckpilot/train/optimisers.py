"""How a run's weights are updated."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn

_WARM_UP, _PLATEAU = 0.02, 0.1  # shares of the run


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int  # over all processes together
    learning_rate: float
    weight_decay: float = 0.0
    optimiser: Literal["adam", "muon"] = "adam"
    annealed: bool = False  # warm up, hold, then fall linearly to zero
    mixed_precision: bool = False  # bfloat16, where the processor has it
    seed: int = 0

    def rate_at(self, progress: float) -> float:
        factor = min(progress / _WARM_UP, 1, (1 - progress) / (1 - _PLATEAU))
        return self.learning_rate * (factor if self.annealed else 1)


class Optimiser:
    """AdamW; or Muon for the hidden convolutions, which learns as much in far fewer steps."""

    def __init__(self, model: nn.Module, schedule: Schedule) -> None:
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._hidden = [
            parameter
            for parameter in parameters
            if schedule.optimiser == "muon" and parameter.ndim == 4 and min(parameter.shape[:2]) > 8
        ]
        others = [p for p in parameters if not any(p is hidden for hidden in self._hidden)]
        groups = [
            {"params": [p for p in others if p.ndim > 1], "weight_decay": schedule.weight_decay},
            {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
        # torch's Muon takes only matrices, so it works on views of the channels-last weights.
        self._matrices = [p.detach().permute(0, 2, 3, 1).view(len(p), -1) for p in self._hidden]
        if self._matrices:
            options: Any = {
                "weight_decay": schedule.weight_decay,
                "adjust_lr_fn": "match_rms_adamw",
            }
            self._parts.append(torch.optim.Muon(self._matrices, **options))

    def step(self, learning_rate: float) -> None:
        for parameter, matrix in zip(self._hidden, self._matrices, strict=True):
            assert parameter.grad is not None
            matrix.grad = parameter.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = learning_rate
            part.step()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, saved in zip(self._parts, state, strict=True):
            part.load_state_dict(saved)
