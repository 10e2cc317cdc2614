"""Training as the paper did: on ten augmented copies of each frame, which are made once."""

import tempfile
from dataclasses import asdict
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch

from deckpilot.data.store import FrameStore
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import INPUT_SIZE
from deckpilot.studies.offline import networks
from deckpilot.studies.offline.plan import Head
from deckpilot.train.checkpoint import save_checkpoint
from deckpilot.train.frontnet import Architecture
from deckpilot.train.loop import Batch, Metrics
from deckpilot.train.pose.augment import augment
from deckpilot.train.pose.loss import PoseLoss
from deckpilot.train.pose.samples import Integers, PoseBatch, PoseSamples, sightings
from deckpilot.train.pose.task import Recipe

PROTOCOL = 2
COPIES = 10
_VALIDATION_SHARE, _PART = 0.1, 64
_WHOLE_ATTITUDE = Architecture(geometric=True).signature


def split(store: FrameStore) -> tuple[Integers, Integers]:
    """Training and validation frames, of the same people."""
    order = np.random.default_rng(0).permutation(len(store))
    held_out = max(round(_VALIDATION_SHARE * len(store)), 2)
    return np.sort(order[held_out:]), np.sort(order[:held_out])


class CopiesTask:
    """An epoch has `recipe.copies` of the copies. They lie in a temporary file in `scratch`."""

    def __init__(self, store: FrameStore, head: Head, recipe: Recipe, scratch: Path) -> None:
        self._head, self._recipe, self._scratch = head, recipe, scratch
        torch.manual_seed(seed := recipe.schedule.seed)
        self.model = networks.network(head, recipe.architecture)
        self.model.dropout.p = recipe.dropout
        self.objective = PoseLoss(self.model, pool_first=recipe.pool_first, augments=False)
        self._training, self._validation = (
            PoseSamples(
                store,
                frames,
                _WHOLE_ATTITUDE,
                pitch_augmentation=recipe.pitch_augmentation,
                seed=seed,
            )
            for frames in split(store)
        )
        if not (self._training.size and self._validation.size):
            raise DeckpilotError(
                f"{store.sources[0].folder}: no frame of a split shows a person's head; "
                "add frames, or check the labels' axes and signs"
            )
        self.epoch_size = self._training.size * recipe.copies
        self.settings = asdict(recipe) | {"protocol": PROTOCOL, "data": store.digests}
        del self.settings["schedule"]

    def batch(self, epoch: int, samples: range) -> Batch:
        first = epoch * self._recipe.copies % COPIES * self._training.size
        order = _order(self._recipe.schedule.seed, epoch, self.epoch_size)
        chosen = torch.from_numpy(first + order[samples.start : samples.stop])
        return [part[chosen] for part in self._copies]

    def validate(self, device: torch.device) -> Metrics:
        loss = 0.0
        for part in _parts(self._validation.size):
            batch = self._told(self._validation.batch(0, part, mirroring=False))
            loss += self.objective(*(tensor.to(device) for tensor in batch)).item() * len(part)
        return {"loss": loss / self._validation.size}

    def save_model(self, path: Path) -> None:
        save_checkpoint(self.model, path)

    @cached_property
    def _copies(self) -> Batch:
        recipe, size, targets = self._recipe, self._training.size, []
        count = min(COPIES, recipe.schedule.epochs * recipe.copies)
        with tempfile.TemporaryFile(dir=self._scratch) as file, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.schedule.seed)
            for copy in range(count):
                for part in _parts(size):
                    drawn = self._told(self._training.batch(copy, part, mirroring=True))
                    file.write(augment(drawn.pixels).round_().byte().numpy().data)
                    targets.append(drawn[1:])
            file.flush()
            pixels = np.memmap(file, np.uint8, "c", shape=(count * size, *INPUT_SIZE))
        return torch.from_numpy(pixels), *map(torch.cat, zip(*targets, strict=True))

    def _told(self, batch: PoseBatch) -> PoseBatch:
        states = networks.states(self._head, batch.states.numpy())
        if self._head is Head.GEOMETRY_ONLY:  # it learns what gives the pose with these states
            sighting = sightings(batch.pose.numpy(), *states.T)
            batch = batch._replace(sighting=torch.tensor(sighting, dtype=torch.float32))
        return batch._replace(states=torch.from_numpy(states))


@lru_cache(2)
def _order(seed: int, epoch: int, count: int) -> Integers:
    return np.random.default_rng([seed, epoch]).permutation(count)


def _parts(count: int) -> list[range]:
    return [range(count)[first : first + _PART] for first in range(0, count, _PART)]
