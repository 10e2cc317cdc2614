"""Samples for a model with a linear last layer: whole crops, their states and one pose."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from deckpilot import geometry
from deckpilot.data import crops
from deckpilot.data.store import FrameStore
from deckpilot.graph.signature import PRESENCE, Signature
from deckpilot.graph.states import states_for
from deckpilot.train.heads import TYPICAL_DEPTH

Integers = NDArray[np.int64]

MIRROR = np.array([1, -1, 1, -1], np.float32)
# Crops that miss the person are easy and plentiful, so a presence model sees only some of them.
_MISSES_KEPT = 0.25


class PoseBatch(NamedTuple):
    """Where nobody is present, the pose and the sighting are zeros."""

    pixels: Tensor
    states: Tensor
    pose: Tensor
    sighting: Tensor
    present: Tensor


def sightings(
    pose: NDArray[np.float32], pitch: ArrayLike, roll: ArrayLike, crop_row: ArrayLike
) -> geometry.Doubles:
    """What a geometric model is to give for each pose. NaN for one behind the camera."""
    row, column = crops.head_in_crop(pose, pitch, roll, crop_row)
    depth = np.cos(pitch) * pose[:, 0] - np.sin(pitch) * pose[:, 2]
    height, width = geometry.INPUT_SIZE
    place = np.array([width / 2 - column, height / 2 - row]) / geometry.FOCAL_PIXELS
    scale = np.log(np.where(depth > 0, depth / TYPICAL_DEPTH, np.nan))
    facing = pose[:, 3] - np.arctan2(pose[:, 1], pose[:, 0])
    return np.vstack([place, scale, np.sin(facing), np.cos(facing)]).T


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
        self._epoch = lru_cache(2)(self._draw_epoch)

    def batch(self, epoch: int, samples: range, *, mirroring: bool) -> PoseBatch:
        frames, rows, person = self._epoch(epoch)[samples.start : samples.stop].T
        store, pixels = self.store, self.store.crops(frames, rows)
        random = np.random.default_rng([self.seed, epoch, samples.start])
        mirrored = random.random(len(frames)) < 0.5 * mirroring
        pixels[mirrored] = pixels[mirrored, :, ::-1]
        pose = store.people[frames, person] * np.where(mirrored[:, None], MIRROR, 1)
        pitch, roll = store.pitch[frames], np.where(mirrored, -1, 1) * store.roll[frames]

        present = crops.presence_labels(*crops.head_in_crop(pose, pitch, roll, rows))[0]
        sighting = sightings(pose, pitch, roll, rows)
        targets = (np.where(present[:, None], target, 0) for target in (pose, sighting))
        arrays = states_for(self.signature, pitch, roll, rows), *targets, present
        return PoseBatch(
            torch.from_numpy(pixels), *(torch.tensor(a, dtype=torch.float32) for a in arrays)
        )

    def _draw_epoch(self, epoch: int) -> Integers:
        random, passes = np.random.default_rng([self.seed, epoch]), list[Integers]()
        while sum(map(len, passes)) < self.size:
            passes.append(self._one_pass(random))
        return np.concatenate(passes)[: self.size]

    def _one_pass(self, random: np.random.Generator) -> Integers:
        """Rows of (frame, crop row, person): the nearest who is not far outside the crop."""
        frames, store = random.permutation(self.frames), self.store
        first, last = store.crop_rows[frames].T
        rows = np.clip(geometry.CENTRE_CROP_ROW, first, last)
        if self.pitch_augmentation:
            rows = random.integers(first, last, endpoint=True)
        camera = store.pitch[frames], store.roll[frames], rows
        heads = crops.head_in_crop(store.people[frames], *(part[:, None] for part in camera))
        person = crops.presence_labels(*heads)[1].argmin(axis=1)
        view = store.people[frames, person], *camera
        if PRESENCE in self.signature.outputs:
            present, absent = crops.presence_labels(*crops.head_in_crop(*view))
            empty = np.isnan(view[0][:, 0])
            kept = present | empty | (absent & (random.random(len(frames)) < _MISSES_KEPT))
        else:
            kept = crops.in_view(*view)
        return np.stack([frames[kept], rows[kept], person[kept]], axis=1, dtype=np.int64)
