"""What each network learns, in the terms of the project's training loop."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from deckpilot.geopose.checkpoint import save_network
from deckpilot.geopose.networks import TYPICAL_HEIGHT, GeoposeNet, HeightNetwork, PoseNetwork
from deckpilot.geopose.pose import ORIENTATIONS, Pose, oriented
from deckpilot.geopose.recipes import TrainingPhase
from deckpilot.geopose.store import Layer, Store
from deckpilot.train.loop import Batch, Metrics

_MAX_VALIDATION_CROPS = 512
_SCALE_WEIGHT = 3.0


class Crops:
    """Random crops of some images: RGB and a plane of heights, with the scale and angle."""

    def __init__(
        self,
        store: Store,
        images: Sequence[int],
        stage: TrainingPhase,
        layer: Layer,
        augmented: bool,
    ) -> None:
        self.store, self.images, self.stage = store, images, stage
        self.layer, self.augmented = layer, augmented
        self.size = len(images) * stage.crops_per_image

    def batch(self, epoch: int, samples: range) -> Batch:
        side, seed = self.stage.crop, self.stage.schedule.seed
        order = np.random.default_rng([seed, epoch]).permutation(self.size) % len(self.images)
        planes = np.empty((len(samples), side, side, 4), np.float32)
        poses = []
        for crop, sample in zip(planes, samples, strict=True):
            random = np.random.default_rng([seed, epoch, sample, 1])
            index = self.images[order[sample]]
            rgb, heights = self.store.get(index, "rgb"), self.store.get(index, self.layer)
            top, left = (random.integers(length - side + 1) for length in heights.shape)
            window = np.s_[top : top + side, left : left + side]
            orientation = int(random.integers(ORIENTATIONS)) if self.augmented else 0
            crop[..., :3] = oriented(rgb[window], orientation)
            crop[..., 3] = oriented(heights[window], orientation)
            poses.append((self.store.poses[index] or Pose(np.nan, np.nan)).oriented(orientation))
        return torch.from_numpy(planes).permute(0, 3, 1, 2), torch.tensor(poses).float()


class Loss(nn.Module):
    def __init__(self, network: GeoposeNet, as_published: bool) -> None:
        super().__init__()
        self.network, self.as_published = network, as_published

    def forward(self, planes: Tensor, poses: Tensor) -> Tensor:
        if isinstance(self.network, PoseNetwork):
            return self._of_pose(self.network(planes), *poses.T)
        rgb, heights = planes[:, :3].contiguous(memory_format=torch.channels_last), planes[:, 3:]
        if isinstance(self.network, HeightNetwork):
            known = heights.isfinite()
            errors = (self.network(rgb) - heights.nan_to_num()) * known / TYPICAL_HEIGHT
            return self._penalty(errors).sum() / known.sum().clamp(min=1)
        return self._penalty((self.network(rgb) - rgb) / 255).mean()

    def _penalty(self, errors: Tensor) -> Tensor:
        return errors.abs() if self.as_published else errors.square()

    def _of_pose(self, outputs: Tensor, scale: Tensor, angle: Tensor) -> Tensor:
        scale_error = (outputs[:, 0] - scale).abs().mean() * self.network.design.reduction
        if self.as_published:  # pixels per decametre and radians count alike
            return (10 * scale_error + (outputs[:, 1] - angle).abs().mean()) / 2
        # With a squared error, the vector's length comes to say how sure the network is.
        miss = outputs[:, 1:] - torch.stack([angle.sin(), angle.cos()], 1)
        return _SCALE_WEIGHT * scale_error + miss.square().sum(1).mean()


class CropTask:
    def __init__(self, objective: Loss, training: Crops, validation: Crops) -> None:
        self.objective, self.training, self.validation = objective, training, validation
        self.settings = asdict(objective.network.design)
        self.epoch_size = training.size

    def batch(self, epoch: int, samples: range) -> Batch:
        return self.training.batch(epoch, samples)

    def validate(self, device: torch.device) -> Metrics:
        size = min(self.validation.size, _MAX_VALIDATION_CROPS)
        step, loss = self.validation.stage.schedule.batch_size, 0.0
        for first in range(0, size, step):
            batch = self.validation.batch(0, range(first, min(first + step, size)))
            loss += self.objective(*(t.to(device) for t in batch)).item() * len(batch[0])
        return {"loss": loss / size}

    def save_model(self, path: Path) -> None:
        save_network(self.objective.network, path)
