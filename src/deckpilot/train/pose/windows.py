"""Samples for a model with cells: windows of any size, and everybody whom they show."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from deckpilot import geometry
from deckpilot.data.store import FrameStore
from deckpilot.geometry import FOCAL_PIXELS, FRAME_SIZE, INPUT_SIZE, Doubles
from deckpilot.train.heads import TYPICAL_DEPTH
from deckpilot.train.pose.samples import MIRROR, Integers

_AIMED_SHARE = 0.88  # of windows; the others lie anywhere
# With the head this little above the window, the shoulders still give its place.
_ABOVE_PIXELS, _ABOVE_METRES = 10, 0.25
# Further up, the body shows where somebody near is. The model tells the head's rise above that.
_NEAR_METRES, _TRUNK_METRES, _HIGHEST_RISE = 2.0, 0.45, 1.5
_BODY_HALF_WIDTH, _BODY_LENGTH = 0.3, 2.0


class WindowBatch(NamedTuple):
    """Each target is (N, people, ...), with the nearest person first."""

    pixels: Tensor
    sightings: Tensor  # with their rise; zeros where there is nobody
    seen: Tensor
    doubtful: Tensor  # neither answer is wrong for someone just outside
    measured: Tensor  # (N,): false where only the directions are known
    frames: Tensor  # (N,)


class WindowSamples:
    """`weights` gives each epoch's relative chances of the store's frames."""

    def __init__(
        self,
        store: FrameStore,
        frames: Integers,
        *,
        pitch_augmentation: bool,
        weights: Callable[[int], NDArray[np.float32]] | None = None,
        copies: int = 1,
        seed: int = 0,
    ) -> None:
        self.store, self.frames, self.size = store, frames, len(frames) * copies
        self.pitch_augmentation, self._weights, self.seed = pitch_augmentation, weights, seed
        self._epoch = lru_cache(2)(self._draw_epoch)

    def batch(self, epoch: int, samples: range, size: tuple[int, int]) -> WindowBatch:
        """Half of them mirrored."""
        frames = self._epoch(epoch)[samples.start : samples.stop]
        random = np.random.default_rng([self.seed, epoch, samples.start])
        top, left = self._corners(frames, size, random)
        return windows(self.store, frames, top, left, size, random.random(len(frames)) < 0.5)

    def _draw_epoch(self, epoch: int) -> Integers:
        """Systematic sampling, so that equal chances give every frame equally often."""
        random = np.random.default_rng([self.seed, epoch])
        frames = random.permutation(self.frames)
        chances = self._weights(epoch)[frames] if self._weights else np.ones(len(frames))
        ends = chances.cumsum(dtype=np.float64)
        marks = (np.arange(self.size) + random.random()) * ends[-1] / self.size
        return random.permutation(frames[ends.searchsorted(marks)])

    def _corners(
        self, frames: Integers, size: tuple[int, int], random: np.random.Generator
    ) -> tuple[Integers, Integers]:
        store, count, (rows, columns) = self.store, len(frames), size
        first, last = store.crop_rows[frames].T.astype(np.int64)
        if not self.pitch_augmentation:
            first = last = np.clip(geometry.CENTRE_CROP_ROW, first, last)
        last = last + INPUT_SIZE[0] - rows
        people = store.people[frames]
        chosen = (random.random(count) * np.isfinite(people[..., 0]).sum(axis=1)).astype(int)
        head = people[np.arange(count), chosen, :3]
        row, column = geometry.project(head, store.pitch[frames], store.roll[frames])
        # In a small window the head leans to the top, which leaves room for the body.
        down = random.random(count) ** (INPUT_SIZE[0] / rows) * 1.06 - 0.06
        aimed = (random.random(count) < _AIMED_SHARE) & np.isfinite(row)
        top = np.where(aimed, row - down * rows, random.uniform(first, last + 1))
        anywhere = random.uniform(0, FRAME_SIZE[1] - columns + 1, count)
        left = np.where(aimed, column - random.random(count) * columns, anywhere)
        return top.clip(first, last).astype(int), left.clip(0, FRAME_SIZE[1] - columns).astype(int)


def windows(
    store: FrameStore,
    frames: Integers,
    top: Integers,
    left: Integers,
    size: tuple[int, int],
    mirrored: NDArray[np.bool_],
) -> WindowBatch:
    rows, columns = size
    crops = store.crops(frames, top, rows)
    pixels = np.stack([crop[:, at : at + columns] for crop, at in zip(crops, left, strict=True)])
    pixels[mirrored] = pixels[mirrored, :, ::-1]
    people = np.where(mirrored[:, None, None], store.people[frames] * MIRROR, store.people[frames])
    roll = np.where(mirrored, -1, 1) * store.roll[frames]
    left = np.where(mirrored, FRAME_SIZE[1] - columns - left, left)
    centre = np.array([FRAME_SIZE[1] - columns - 2 * left, FRAME_SIZE[0] - rows - 2 * top])
    half = np.array([columns, rows])
    axes = geometry.rotation(0, store.pitch[frames], roll)
    centre, half = centre[..., None] / 2 / FOCAL_PIXELS, half / 2 / FOCAL_PIXELS
    sightings, seen, doubtful = _targets(people, axes, centre, half)
    arrays = pixels, sightings.astype(np.float32), seen, doubtful, store.measured[frames], frames
    return WindowBatch(*map(torch.from_numpy, arrays))


def _targets(
    people: NDArray[np.float32], axes: Doubles, centre: Doubles, half: Doubles
) -> tuple[Doubles, NDArray[np.bool_], NDArray[np.bool_]]:
    """`centre` and `half` give the window, as left and up in focal lengths."""
    heads = people[..., :3] @ axes
    vertical = axes[:, None, 2]
    reach = np.hypot(people[..., 0], people[..., 1])
    above = np.minimum(_ABOVE_PIXELS / FOCAL_PIXELS, _ABOVE_METRES / reach)
    highest = centre[1] + half[1] + above
    rise = (heads[..., 2] - highest * heads[..., 0]) / (
        vertical[..., 2] - highest * vertical[..., 0]
    )
    rise = np.maximum(rise, 0)
    depth, left, up = np.moveaxis(heads - rise[..., None] * vertical, -1, 0)
    depth = np.where(depth > 0.05, depth, np.nan)
    left, up = left / depth - centre[0], up / depth - centre[1]

    # Below the camera's level there may be nothing but floor.
    is_body = (rise < _TRUNK_METRES) | ((rise < people[..., 2]) & (rise < _HIGHEST_RISE))
    outside = np.maximum(np.abs(left) - half[0], -up - half[1])
    seen = (outside <= 0) & ((rise == 0) | (is_body & (reach < _NEAR_METRES)))
    doubtful = ~seen & (outside * depth < _BODY_HALF_WIDTH) & (rise < _BODY_LENGTH)
    facing = people[..., 3] - np.arctan2(people[..., 1], people[..., 0])
    parts = left, up, np.log(depth / TYPICAL_DEPTH), np.sin(facing), np.cos(facing), rise
    return np.where((seen | doubtful)[..., None], np.stack(parts, axis=-1), 0), seen, doubtful
