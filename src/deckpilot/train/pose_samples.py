"""Turning a data set into a pose model's samples: crops, augmentation, states and targets."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deckpilot import geometry
from deckpilot.data import crops
from deckpilot.data.augment import augment
from deckpilot.data.store import FrameStore
from deckpilot.errors import DeckpilotError
from deckpilot.graph.signature import PRESENCE, Signature
from deckpilot.graph.states import states_for
from deckpilot.train.heads import TYPICAL_DEPTH

Integers = NDArray[np.int64]

_MIRROR = np.array([1, -1, 1, -1], np.float32)
# Crops that miss the person are easy and plentiful, so a presence model sees only some of them.
_MISSES_KEPT = 0.25


class PoseBatch(NamedTuple):
    """Where nobody is present, the pose and the sighting are zeros."""

    images: Tensor
    states: Tensor
    pose: Tensor
    sighting: Tensor
    present: Tensor


def narrowed(batch: PoseBatch, random: np.random.Generator) -> PoseBatch:
    """Square windows that keep the head. Cells learn as much from them, in 60% of the time."""
    count, _, side, width = batch.images.shape
    pixels = geometry.FOCAL_PIXELS * width / geometry.INPUT_SIZE[1]
    head = width / 2 - batch.sighting[:, 0].numpy() * pixels
    anywhere = random.uniform(0, width - side, count)
    around_head = (head - random.uniform(0.1, 0.9, count) * side).clip(0, width - side)
    starts = np.where(batch.present.numpy() > 0, around_head, anywhere).round().astype(int)
    windows = [
        image[..., start : start + side] for image, start in zip(batch.images, starts, strict=True)
    ]
    sighting = batch.sighting.clone()
    sighting[:, 0] += torch.tensor((starts - (width - side) / 2) / pixels) * batch.present
    return batch._replace(images=torch.stack(windows), sighting=sighting)


class PoseSamples:
    """Endless shuffled passes over some frames. A sample is one crop of one frame.

    Samples whose person leaves the crop are dropped, unless the model has a presence output.
    """

    def __init__(
        self,
        store: FrameStore,
        frames: Integers,
        signature: Signature,
        *,
        pitch_augmentation: bool,
        copies: int = 1,
        seed: int = 0,
    ) -> None:
        self.store, self.frames, self.signature = store, frames, signature
        self.pitch_augmentation, self.seed = pitch_augmentation, seed
        self.size = sum(len(self._one_pass(np.random.default_rng(n))) for n in range(copies))
        seen = self._one_pass(np.random.default_rng(0))
        data = store.dataset
        view = data.pose[seen[:, 0]], data.pitch[seen[:, 0]], data.roll[seen[:, 0]], seen[:, 1]
        if not crops.in_view(*view).any():
            raise DeckpilotError(
                f"{store.dataset.folder}: no frame of a split shows a person's head; "
                "add frames, or check the labels' axes and signs"
            )
        self._epoch = lru_cache(2)(self._draw_epoch)

    def batch(self, epoch: int, samples: range, *, photometric: bool) -> PoseBatch:
        frames, rows = self._epoch(epoch)[samples.start : samples.stop].T
        data, pixels = self.store.dataset, self.store.crops(frames, rows)
        pose, pitch, roll = data.pose[frames], data.pitch[frames], data.roll[frames]
        if photometric:
            random = np.random.default_rng([self.seed, epoch, samples.start])
            mirrored = random.random(len(frames)) < 0.5
            images = torch.from_numpy(augment(pixels, mirrored, random))[:, None]
            pose, roll = (
                np.where(mirrored[:, None], pose * _MIRROR, pose),
                np.where(mirrored, -roll, roll),
            )
        else:
            images = torch.from_numpy(pixels).float()[:, None]
        if self.signature.image_shape[1:] != geometry.INPUT_SIZE:
            images = torch.nn.functional.avg_pool2d(images, 2)

        row, column = crops.head_in_crop(pose, pitch, roll, rows)
        present = crops.presence_labels(row, column)[0]
        depth = np.cos(pitch) * pose[:, 0] - np.sin(pitch) * pose[:, 2]
        height, width = geometry.INPUT_SIZE
        place = np.array([width / 2 - column, height / 2 - row]) / geometry.FOCAL_PIXELS
        scale = np.log(np.where(present, depth / TYPICAL_DEPTH, 1))
        facing = pose[:, 3] - np.arctan2(pose[:, 1], pose[:, 0])
        sighting = np.vstack([place, scale, np.sin(facing), np.cos(facing)]).T
        targets = (np.where(present[:, None], target, 0) for target in (pose, sighting))
        arrays = states_for(self.signature, pitch, roll, rows), *targets, present
        return PoseBatch(images, *(torch.tensor(array, dtype=torch.float32) for array in arrays))

    def _draw_epoch(self, epoch: int) -> Integers:
        random, passes = np.random.default_rng([self.seed, epoch]), list[Integers]()
        while sum(map(len, passes)) < self.size:
            passes.append(self._one_pass(random))
        return np.concatenate(passes)[: self.size]

    def _one_pass(self, random: np.random.Generator) -> Integers:
        """Rows of (frame, crop row)."""
        frames, data = random.permutation(self.frames), self.store.dataset
        first, last = self.store.crop_rows[frames].T
        rows = np.clip(geometry.CENTRE_CROP_ROW, first, last)
        if self.pitch_augmentation:
            rows = random.integers(first, last, endpoint=True)
        view = data.pose[frames], data.pitch[frames], data.roll[frames], rows
        if PRESENCE in self.signature.outputs:
            present, absent = crops.presence_labels(*crops.head_in_crop(*view))
            empty = np.isnan(view[0][:, 0])
            kept = present | empty | (absent & (random.random(len(frames)) < _MISSES_KEPT))
        else:
            kept = crops.in_view(*view)
        return np.stack([frames[kept], rows[kept]], axis=1, dtype=np.int64)
