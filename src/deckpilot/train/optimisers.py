"""How a run's weights are updated."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn

from deckpilot.train.muon import Muon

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

    def __init__(
        self, model: nn.Module, schedule: Schedule, precision: torch.dtype = torch.float32
    ) -> None:
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        hidden = [
            parameter
            for parameter in parameters
            if schedule.optimiser == "muon" and parameter.ndim == 4 and min(parameter.shape[:2]) > 8
        ]
        others = [p for p in parameters if not any(p is weight for weight in hidden)]
        groups = [
            {"params": [p for p in others if p.ndim > 1], "weight_decay": schedule.weight_decay},
            {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, fused=True)]
        if hidden:
            self._parts.append(Muon(hidden, schedule.weight_decay, precision))

    def step(self, learning_rate: float) -> None:
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = learning_rate
            part.step()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, saved in zip(self._parts, state, strict=True):
            part.load_state_dict(saved)
