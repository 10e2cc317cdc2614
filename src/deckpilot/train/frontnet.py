"""PULP-Frontnet (Palossi et al.), with or without the pitch branch (Cereda et al.).

Attribute names are those of the published checkpoints, which therefore load as they are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from deckpilot.errors import DeckpilotError
from deckpilot.geometry import INPUT_SIZE
from deckpilot.graph.signature import CROP_ROW, PITCH, POSE, PRESENCE, ROLL, Signature
from deckpilot.train import heads


class Variant(NamedTuple):
    size: tuple[int, int]
    channels: tuple[int, int, int, int]  # of the first layer and the three blocks
    last_stride: int = 2
    residuals: tuple[int, int] | None = None  # inner channels, after the first and last block


# The published variants are named for their input's width and their first layer's channels.
VARIANTS = {
    "160x32": Variant(INPUT_SIZE, (32, 32, 64, 128)),
    "160x16": Variant(INPUT_SIZE, (16, 16, 32, 64)),
    "80x32": Variant((INPUT_SIZE[0] // 2, INPUT_SIZE[1] // 2), (32, 32, 64, 128)),
    # Ours. It spends as many weights on finer feature maps, where distant people still show.
    "fine": Variant(INPUT_SIZE, (32, 48, 96, 80), last_stride=1),
    # And as much more as L2 holds beside the firmware.
    "deep": Variant(INPUT_SIZE, (32, 48, 96, 80), last_stride=1, residuals=(48, 40)),
}
PITCH_FEATURES = 8


@dataclass(frozen=True)
class Architecture:
    """Which Frontnet. The defaults are the published one."""

    variant: str = "160x32"
    stateful: bool = False  # the paper's pitch branch
    geometric: bool = False  # sees in the camera's frame; the attitude and crop row do the rest
    cells: bool = False  # for a geometric model: the last layer is `heads.Cells`, not a linear one
    presence: bool = False
    groups: bool = False  # for cells: gives the nearest of several people, also from their body

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise DeckpilotError(
                f"there is no Frontnet {self.variant!r}; choose from {', '.join(VARIANTS)}"
            )
        if (self.stateful and self.geometric) or (self.cells and not self.geometric):
            raise DeckpilotError(
                "a geometric model has no pitch branch, and only it can have cells"
            )
        if self.groups and not self.cells:
            raise DeckpilotError("only a model with cells can tell several people apart")

    @property
    def signature(self) -> Signature:
        size = VARIANTS[self.variant].size
        states = (PITCH, ROLL, CROP_ROW) if self.geometric else (PITCH,) * self.stateful
        return Signature((1, *size), states, POSE + (PRESENCE,) * self.presence)


Layer = Callable[[nn.Conv2d, nn.BatchNorm2d, Tensor], Tensor]


def plain_layer(conv: nn.Conv2d, norm: nn.BatchNorm2d, x: Tensor) -> Tensor:
    normalised: Tensor = norm(conv(x))
    return normalised


class _ConvPair(nn.Module):
    """Two 3x3 convolutions, the first of which may halve the size."""

    def __init__(self, inputs: int, inner: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, inner, 3, stride=stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = nn.Conv2d(inner, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor, layer: Layer) -> Tensor:
        return self._both(x, layer).relu_()

    def _both(self, x: Tensor, layer: Layer) -> Tensor:
        return layer(self.conv2, self.bn2, layer(self.conv1, self.bn1, x).relu_())


class _Residual(_ConvPair):
    """It adds nothing until it is trained, so a trained network can take it in."""

    def __init__(self, channels: int, inner: int) -> None:
        super().__init__(channels, inner, channels, stride=1)
        nn.init.zeros_(self.bn2.weight)

    def forward(self, x: Tensor, layer: Layer) -> Tensor:
        return (self._both(x, layer) + x).relu_()


class Frontnet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        size, channels, last_stride, residuals = VARIANTS[architecture.variant]
        stem, first, second, third = channels
        self.conv = nn.Conv2d(1, stem, 5, stride=2, padding=2, bias=False)
        self.bn = nn.BatchNorm2d(stem)
        self.layer1 = _ConvPair(stem, first, first, stride=2)
        self.residual1 = _Residual(first, residuals[0]) if residuals else None
        self.layer2 = _ConvPair(first, second, second, stride=2)
        self.layer3 = _ConvPair(second, third, third, last_stride)
        self.residual3 = _Residual(third, residuals[1]) if residuals else None
        self.dropout = nn.Dropout(0.5)
        stride, self.binning = 16 * last_stride, INPUT_SIZE[1] // size[1]
        features = third * math.prod(math.ceil(side / stride) for side in size)
        if architecture.stateful:
            self.pitch_branch = nn.Sequential(
                nn.Linear(1, PITCH_FEATURES),
                nn.ReLU(),
                nn.Linear(PITCH_FEATURES, PITCH_FEATURES),
                nn.ReLU(),
            )
            features += PITCH_FEATURES
        if architecture.cells:
            self.cells = heads.Cells(third, stride * self.binning, architecture.groups)
        else:
            outputs = heads.SIGHTING if architecture.geometric else len(POSE)
            self.fc = nn.Linear(features, outputs + architecture.presence)

    @property
    def signature(self) -> Signature:
        return self.architecture.signature

    def forward(self, image: Tensor, *states: Tensor) -> Tensor:
        """The signature's outputs, from raw 0-255 float pixels (N, 1, H, W) and its states.

        Each state is (N, 1) or (N,). A stateless model ignores any that it is given.
        """
        if len(states) < len(self.signature.states):
            names = ", ".join(f"{state.name} ({state.unit})" for state in self.signature.states)
            raise DeckpilotError(f"this model also takes: {names}")
        return self.head(self.blocks(self.stem(image)), *states)

    def blocks(self, x: Tensor, layer: Layer = plain_layer) -> Tensor:
        """From the stem's features to the head's. Training has a faster `layer`."""
        for block in (self.layer1, self.residual1, self.layer2, self.layer3, self.residual3):
            x = block(x, layer) if block else x
        return x

    def head(self, features: Tensor, *states: Tensor) -> Tensor:
        columns = [state.reshape(-1, 1) for state in states]
        if self.architecture.cells:
            raw, presence = self.cells.merge(self.cells(features))
        else:
            raw = self.last_layer(features, columns)
            presence = raw[:, -1:].sigmoid()
        pose = (
            heads.level_pose(raw, *columns) if self.architecture.geometric else raw[:, : len(POSE)]
        )
        return torch.cat([pose, presence], dim=1) if self.architecture.presence else pose

    def stem(self, image: Tensor) -> Tensor:
        return functional.max_pool2d(torch.relu(self.bn(self.conv(image))), 2)

    def last_layer(self, features: Tensor, states: Sequence[Tensor]) -> Tensor:
        """A pose or, if geometric, a sighting; then presence as a logit."""
        x = self.dropout(features.flatten(1))
        if self.architecture.stateful:
            x = torch.cat([x, self.pitch_branch(states[0])], dim=1)
        raw: Tensor = self.fc(x)
        return raw


def grown(model: Frontnet, variant: str, seed: int) -> Frontnet:
    """The same function, as a variant that has further residual blocks."""
    architecture = replace(model.architecture, variant=variant)
    old, new = VARIANTS[model.architecture.variant], VARIANTS[variant]
    if old not in (new, new._replace(residuals=None)):
        raise DeckpilotError(
            f"a {model.architecture.variant} model cannot grow into {variant}; drop --variant"
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        larger = Frontnet(architecture)
    larger.load_state_dict(model.state_dict(), strict=False)
    return larger.eval()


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
            nn.init.ones_(norm.weight)
        scenes = _random_scenes(16, architecture.signature.image_shape[1:])
        model(scenes, *torch.zeros(len(architecture.signature.states), len(scenes)))
        for norm in norms:
            norm.momentum = usual_momentum
    return model.eval()


def _random_scenes(count: int, size: tuple[int, int]) -> Tensor:
    """Patches at several scales, the large ones strongest, as in a photograph."""
    scenes = torch.full((count, 1, *size), 100.0)
    for cells, strength in ((1, 30), (4, 35), (12, 20), (48, 8)):
        scenes += strength * functional.interpolate(torch.randn(count, 1, cells, cells), size)
    return scenes.clamp(0, 255)
