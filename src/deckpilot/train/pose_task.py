"""Training a Frontnet on a data set."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from deckpilot.data.store import FrameStore
from deckpilot.train.checkpoint import save_checkpoint
from deckpilot.train.frontnet import Architecture, Frontnet
from deckpilot.train.loop import Batch, Metrics
from deckpilot.train.optimisers import Schedule
from deckpilot.train.pose_loss import PoseLoss
from deckpilot.train.pose_samples import PoseSamples, narrowed

_VALIDATION_SHARE, _MAX_VALIDATION_FRAMES = 0.1, 1200
_VALIDATION_BATCH = 64
_NARROW_SHARE = 0.88  # of the epochs; the last ones see whole images, as the deck will


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    schedule: Schedule
    pitch_augmentation: bool = True
    copies: int = 1  # augmented copies of each frame in an epoch
    dropout: float = 0.0
    pool_first: bool = True  # see PoseLoss


FINE_TUNING_RATE_SHARE = 0.1

PRESETS = {
    "fast": Recipe(
        Architecture("fine", geometric=True, cells=True, presence=True),
        Schedule(20, 128, 3e-3, 0.05, "muon", annealed=True, mixed_precision=True),
    ),
    "paper": Recipe(
        Architecture(stateful=True),
        Schedule(100, 64, 1e-3),
        copies=10,
        dropout=0.5,
        pool_first=False,
    ),
}


class PoseTask:
    def __init__(self, store: FrameStore, recipe: Recipe, start: Frontnet | None = None) -> None:
        dataset, seed, signature = (
            store.dataset,
            recipe.schedule.seed,
            recipe.architecture.signature,
        )
        torch.manual_seed(seed)
        self.model = start or Frontnet(recipe.architecture)
        self.model.dropout.p = recipe.dropout
        self.objective = PoseLoss(self.model, pool_first=recipe.pool_first)
        share = min(_VALIDATION_SHARE, _MAX_VALIDATION_FRAMES / len(dataset))
        self.training, self.validation = (
            PoseSamples(
                store,
                frames,
                signature,
                pitch_augmentation=recipe.pitch_augmentation,
                copies=recipe.copies,
                seed=seed,
            )
            for frames in dataset.split(share, seed=0)
        )
        self.epoch_size = self.training.size
        self._narrow_epochs = (
            int(_NARROW_SHARE * recipe.schedule.epochs) * recipe.architecture.cells
        )
        self.settings = asdict(recipe) | {
            "labels": _digest(dataset.pose.tobytes() + dataset.pitch.tobytes()),
            "start": start
            and _digest(b"".join(p.detach().numpy().tobytes() for p in start.parameters())),
        }
        del self.settings["schedule"]

    def batch(self, epoch: int, samples: range) -> Batch:
        batch = self.training.batch(epoch, samples, photometric=True)
        if epoch < self._narrow_epochs:
            return narrowed(batch, np.random.default_rng([epoch, samples.start]))
        return batch

    def validate(self, device: torch.device) -> Metrics:
        size, loss, errors = self.validation.size, 0.0, torch.zeros(4, device=device)
        people = 0.0
        for first in range(0, size, _VALIDATION_BATCH):
            samples = range(first, min(first + _VALIDATION_BATCH, size))
            batch = [t.to(device) for t in self.validation.batch(0, samples, photometric=False)]
            images, states, pose, _, present = batch
            loss += self.objective(*batch).item() * len(samples)
            difference = self.model(images, *states.T)[:, :4] - pose
            difference[:, 3] = (difference[:, 3] + torch.pi) % (2 * torch.pi) - torch.pi
            errors += present @ difference.abs()
            people += present.sum().item()
        names = ("x_mae_m", "y_mae_m", "z_mae_m", "phi_mae_rad")
        return {"loss": loss / size} | dict(zip(names, (errors / people).tolist(), strict=True))

    def save_model(self, path: Path) -> None:
        save_checkpoint(self.model, path)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
