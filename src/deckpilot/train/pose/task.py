"""Training a Frontnet on frames: the recipes, and what each kind of head is given and scored on."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deckpilot.data import crops
from deckpilot.data.dataset import Dataset
from deckpilot.data.store import FrameStore
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import CENTRE_CROP_ROW, INPUT_SIZE
from deckpilot.train import heads
from deckpilot.train.checkpoint import save_checkpoint
from deckpilot.train.frontnet import Architecture, Frontnet
from deckpilot.train.loop import Batch, Metrics, Task
from deckpilot.train.optimisers import Schedule
from deckpilot.train.pose.loss import CellLoss, PoseLoss
from deckpilot.train.pose.samples import Integers, PoseSamples
from deckpilot.train.pose.windows import WindowSamples, windows

_VALIDATION_SHARE, _MAX_VALIDATION_FRAMES = 0.1, 1200
_VALIDATION_BATCH = 64
# Each size of window, and the share of the epochs by which it ends. Cells learn nearly as much
# from a small one, in a quarter of the time; the last epochs see whole crops, as the deck will.
WINDOWS = (((64, 64), 0.55), ((96, 96), 0.92), (INPUT_SIZE, 1.0))
_MINING, _HARDEST = 2.0, 1.0  # a frame's chance grows with its loss, up to that loss
_FALSE_ALARMS, _LEAST_EMPTY_FRAMES = 0.02, 100


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    schedule: Schedule
    pitch_augmentation: bool = True
    copies: int = 1  # augmented copies of each frame in an epoch
    dropout: float = 0.0
    pool_first: bool = True  # see Trunk


FINE_TUNING_RATE_SHARE = 0.1

PRESETS = {
    "fast": Recipe(
        Architecture("fine", geometric=True, cells=True, presence=True, groups=True),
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


def pose_task(
    store: FrameStore,
    recipe: Recipe,
    start: Frontnet | None = None,
    *,
    last_validates: bool = False,
) -> Task:
    """Validation takes the store's last source, or else whole subjects of every data set."""
    training, validation = _split(store, last_validates)
    for frames in (training, validation):
        view = store.pose[frames], store.pitch[frames], store.roll[frames]
        if not any(crops.in_view(*view, rows).any() for rows in store.crop_rows[frames].T):
            raise DeckpilotError(
                f"{store.sources[-1].folder}: no frame of a split shows a person's head; "
                "add frames, or check the labels' axes and signs"
            )
    kind = _CellTask if recipe.architecture.cells else _LinearTask
    task = kind(store, recipe, start, training, validation)
    task.settings["labels"] = _digest(store.pose.tobytes() + store.pitch.tobytes())
    task.settings["data"] = [*store.digests, last_validates]
    return task


def _split(store: FrameStore, last_validates: bool) -> tuple[Integers, Integers]:
    held_out = np.zeros(len(store), np.bool_)
    if last_validates:
        held_out[store.spans[-1]] = True
    else:
        share = min(_VALIDATION_SHARE, _MAX_VALIDATION_FRAMES / len(store))
        for source, span in zip(store.sources, store.spans, strict=True):
            if isinstance(source, Dataset):
                held_out[span.start + source.split(share, seed=0)[1]] = True
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


class _PoseTask:
    def __init__(self, recipe: Recipe, start: Frontnet | None) -> None:
        torch.manual_seed(recipe.schedule.seed)
        self.model = start or Frontnet(recipe.architecture)
        self.model.dropout.p = recipe.dropout
        weights = b"".join(p.detach().numpy().tobytes() for p in self.model.parameters())
        self.settings = asdict(recipe) | {"start": start and _digest(weights)}
        del self.settings["schedule"]

    def save_model(self, path: Path) -> None:
        save_checkpoint(self.model, path)


class _LinearTask(_PoseTask):
    def __init__(
        self, store: FrameStore, recipe: Recipe, start: Frontnet | None, *split: Integers
    ) -> None:
        if not store.measured.all():
            raise DeckpilotError("photographs without distances need --head cells")
        super().__init__(recipe, start)
        self.objective = PoseLoss(self.model, pool_first=recipe.pool_first)
        self.training, self.validation = (
            PoseSamples(
                store,
                frames,
                self.model.signature,
                pitch_augmentation=recipe.pitch_augmentation,
                copies=recipe.copies,
                seed=recipe.schedule.seed,
            )
            for frames in split
        )
        self.epoch_size = self.training.size

    def batch(self, epoch: int, samples: range) -> Batch:
        return self.training.batch(epoch, samples, mirroring=True)

    def validate(self, device: torch.device) -> Metrics:
        loss, errors = 0.0, []
        for samples in _batches(self.validation.size):
            batch = [t.to(device) for t in self.validation.batch(0, samples, mirroring=False)]
            pixels, states, pose, _, present = batch
            loss += self.objective(*batch).item() * len(samples)
            outputs = self.model.head(self.objective.features(pixels), *states.T)
            errors.append((outputs[:, :4] - pose)[present > 0])
        return {"loss": loss / self.validation.size} | _mean_errors(errors)


class _CellTask(_PoseTask):
    def __init__(
        self, store: FrameStore, recipe: Recipe, start: Frontnet | None, *split: Integers
    ) -> None:
        super().__init__(recipe, start)
        self.store, self.validation = store, split[1]
        self.objective = CellLoss(self.model, len(store), pool_first=recipe.pool_first)
        self.training = WindowSamples(
            store,
            split[0],
            pitch_augmentation=recipe.pitch_augmentation,
            weights=self._chances,
            copies=recipe.copies,
            seed=recipe.schedule.seed,
        )
        self.epoch_size = self.training.size
        # A trained model would only unlearn its context in the smallest windows.
        self.windows = [
            (size, int(share * recipe.schedule.epochs)) for size, share in WINDOWS[bool(start) :]
        ]

    def batch(self, epoch: int, samples: range) -> Batch:
        size = next(size for size, end in self.windows if epoch < end)
        return *self.training.batch(epoch, samples, size), torch.tensor(epoch % 2)

    def _chances(self, epoch: int) -> NDArray[np.float32]:
        mistakes = self.objective.mistakes[1 - epoch % 2].clamp(0, _HARDEST).cpu().numpy()
        return np.asarray(1 + _MINING * mistakes)

    def validate(self, device: torch.device) -> Metrics:
        """Also sets the threshold, so that 2% of the empty frames are false alarms."""
        store, cells, loss = self.store, self.model.cells, 0.0
        errors, of_people, of_nobody = [], [], []
        for samples in _batches(len(self.validation)):
            frames = self.validation[samples]
            rows, zeros = np.clip(CENTRE_CROP_ROW, *store.crop_rows[frames].T), 0 * frames
            batch = windows(store, frames, rows.astype(np.int64), zeros, INPUT_SIZE, zeros > 0)
            pixels, *targets, _ = (tensor.to(device) for tensor in batch)
            features = self.objective.features(pixels)
            loss += torch.stack(self.objective.losses(features, *targets)).sum().item()
            view = store.pose[frames], store.pitch[frames], store.roll[frames], rows
            pose, *states = (torch.tensor(a, dtype=torch.float32, device=device) for a in view)
            in_view = torch.tensor(crops.in_view(*view), device=device)
            errors.append((self.model.head(features, *states)[:, :4] - pose)[in_view])
            odds = cells(features).scores.logsumexp(dim=1)
            of_people.append(odds[in_view])
            of_nobody.append(odds[pose[:, 0].isnan()])
        people, nobody = torch.cat(of_people), torch.cat(of_nobody)
        if cells.groups and len(nobody) >= _LEAST_EMPTY_FRAMES:
            cells.threshold.copy_(nobody.quantile(1 - _FALSE_ALARMS).clamp(*heads.THRESHOLDS))
        seen = (people > cells.threshold).sum().item() / max(len(people), 1)
        presence = {"threshold": cells.threshold.item(), "people_seen": seen}
        return {"loss": loss / len(self.validation)} | _mean_errors(errors) | presence


def _batches(count: int) -> Iterator[range]:
    return (range(count)[n : n + _VALIDATION_BATCH] for n in range(0, count, _VALIDATION_BATCH))


def _mean_errors(parts: list[Tensor]) -> Metrics:
    errors = torch.cat(parts)
    errors[:, 3] = (errors[:, 3] + torch.pi) % (2 * torch.pi) - torch.pi
    means = errors.abs().sum(dim=0) / max(len(errors), 1)
    return dict(zip(("x_mae_m", "y_mae_m", "z_mae_m", "phi_mae_rad"), means.tolist(), strict=True))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
