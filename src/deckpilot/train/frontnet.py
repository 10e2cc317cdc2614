"""PULP-Frontnet (Palossi et al.), with or without the pitch branch (Cereda et al.).

Attribute names are those of the published checkpoints, which therefore load as they are.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from deckpilot.errors import DeckpilotError
from deckpilot.geometry import INPUT_SIZE
from deckpilot.graph.signature import PITCH, POSE, Signature

# A variant is named for its input's width and its first layer's channels.
VARIANTS = {
    "160x32": (INPUT_SIZE, 32),
    "160x16": (INPUT_SIZE, 16),
    "80x32": ((INPUT_SIZE[0] // 2, INPUT_SIZE[1] // 2), 32),
}
PITCH_FEATURES = 8
_TOTAL_STRIDE = 32


@dataclass(frozen=True)
class Architecture:
    """Which Frontnet: one of `VARIANTS`, and whether it also takes the pitch."""

    variant: str = "160x32"
    stateful: bool = False

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise DeckpilotError(
                f"there is no Frontnet {self.variant!r}; choose from {', '.join(VARIANTS)}"
            )

    @property
    def signature(self) -> Signature:
        size, _ = VARIANTS[self.variant]
        return Signature((1, *size), (PITCH,) if self.stateful else (), POSE)


class _Block(nn.Module):
    """Two 3x3 convolutions, the first of which halves the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.relu(self.bn1(self.conv1(x)))
        return torch.relu(self.bn2(self.conv2(x)))


class Frontnet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        size, channels = VARIANTS[architecture.variant]
        self.conv = nn.Conv2d(1, channels, 5, stride=2, padding=2, bias=False)
        self.bn = nn.BatchNorm2d(channels)
        self.layer1 = _Block(channels, channels)
        self.layer2 = _Block(channels, 2 * channels)
        self.layer3 = _Block(2 * channels, 4 * channels)
        self.dropout = nn.Dropout(0.5)
        features = 4 * channels * math.prod(math.ceil(side / _TOTAL_STRIDE) for side in size)
        if architecture.stateful:
            self.pitch_branch = nn.Sequential(
                nn.Linear(1, PITCH_FEATURES),
                nn.ReLU(),
                nn.Linear(PITCH_FEATURES, PITCH_FEATURES),
                nn.ReLU(),
            )
            features += PITCH_FEATURES
        self.fc = nn.Linear(features, len(POSE))

    @property
    def signature(self) -> Signature:
        return self.architecture.signature

    def forward(self, image: Tensor, pitch: Tensor | None = None) -> Tensor:
        """Poses (N, 4) from raw 0-255 float pixels (N, 1, H, W) and radians, (N, 1) or (N,).

        A stateless model ignores the pitch.
        """
        x = functional.max_pool2d(torch.relu(self.bn(self.conv(image))), 2)
        x = self.dropout(self.layer3(self.layer2(self.layer1(x))).flatten(1))
        if self.architecture.stateful:
            if pitch is None:
                raise DeckpilotError("this model is stateful; give it the pitch, in radians")
            x = torch.cat([x, self.pitch_branch(pitch.reshape(-1, 1))], dim=1)
        pose: Tensor = self.fc(x)
        return pose


def untrained(architecture: Architecture, seed: int) -> Frontnet:
    """A random network in eval mode, for demonstrations and tests. Its outputs mean nothing.

    BatchNorm's statistics come from random scenes: with their defaults, activations would fade
    from layer to layer and hide errors in the arithmetic.
    """
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        model = Frontnet(architecture)
        norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
        usual_momentum = norms[0].momentum
        for norm in norms:
            norm.momentum = 1.0
        scenes = _random_scenes(16, architecture.signature.image_shape[1:])
        model(scenes, torch.zeros(len(scenes)))
        for norm in norms:
            norm.momentum = usual_momentum
    return model.eval()


def _random_scenes(count: int, size: tuple[int, int]) -> Tensor:
    """Patches at several scales, the large ones strongest, as in a photograph."""
    scenes = torch.full((count, 1, *size), 100.0)
    for cells, strength in ((1, 30), (4, 35), (12, 20), (48, 8)):
        scenes += strength * functional.interpolate(torch.randn(count, 1, cells, cells), size)
    return scenes.clamp(0, 255)
