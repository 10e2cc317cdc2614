"""Scoring one model on the plain test set, and on every crop of it."""

from typing import NamedTuple, TypedDict

import numpy as np
import torch
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.data.crops import in_view
from deckpilot.data.store import FrameStore
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate import scores
from deckpilot.graph.states import states_for
from deckpilot.train.frontnet import Frontnet

AXES = ("x", "y", "z", "phi")
BIN_DEGREES = 3
PITCH_BINS = range(-21, 22, BIN_DEGREES)  # their centres
_MIN_BIN_SAMPLES = 30
_BATCH = 32

Integers = NDArray[np.int64]


class RunScores(TypedDict):
    """R² for each of `AXES`; NaN where there is too little to score."""

    plain: list[float]
    swept: list[float]
    by_pitch: list[list[float]]  # for each of `PITCH_BINS`


class Views(NamedTuple):
    """Crops of a data set's frames."""

    frames: Integers
    rows: Integers

    def pitch_degrees(self, store: FrameStore) -> geometry.Doubles:
        """The true pitch of the ray through each crop's centre."""
        offset = np.arctan((self.rows - geometry.CENTRE_CROP_ROW) / geometry.FOCAL_PIXELS)
        return np.asarray(np.degrees(store.pitch[self.frames] + offset))


def plain_views(store: FrameStore) -> Views:
    """The central crop of each frame, if it shows the person."""
    rows = np.clip(geometry.CENTRE_CROP_ROW, *store.crop_rows.T).astype(np.int64)
    return _showing_the_person(store, np.arange(len(rows)), rows)


def swept_views(store: FrameStore, most_frames: int | None = None) -> Views:
    """Every crop that shows the person, of evenly spaced frames."""
    total = len(store)
    count = min(most_frames or total, total)
    frames = np.arange(count) * total // count
    first, last = store.crop_rows[frames].T[..., None]
    every_row = np.arange(geometry.LAST_CROP_ROW + 1)
    which, rows = np.nonzero((first <= every_row) & (every_row <= last))
    return _showing_the_person(store, frames[which], rows)


def _showing_the_person(store: FrameStore, frames: Integers, rows: Integers) -> Views:
    kept = in_view(store.pose[frames], store.pitch[frames], store.roll[frames], rows)
    if kept.sum() < 2:
        raise DeckpilotError(
            f"{store.sources[0].folder}: fewer than two crops show a person's head; "
            "add frames, or check the labels' axes and signs"
        )
    return Views(frames[kept], rows[kept])


def score(model: Frontnet, store: FrameStore, plain: Views, swept: Views) -> RunScores:
    samples = _predict(model, store, swept)
    centres = np.round(swept.pitch_degrees(store) / BIN_DEGREES) * BIN_DEGREES
    bins = (samples[centres == centre] for centre in PITCH_BINS)
    return RunScores(
        plain=_r2(_predict(model, store, plain)),
        swept=_r2(samples),
        by_pitch=[_r2(b) if len(b) >= _MIN_BIN_SAMPLES else [np.nan] * len(AXES) for b in bins],
    )


@torch.inference_mode()
def _predict(model: Frontnet, store: FrameStore, views: Views) -> scores.Samples:
    """In batches, which over 65 crops is much faster than `scores.collect`."""
    frames, rows = views
    states = states_for(model.signature, store.pitch[frames], store.roll[frames], rows)
    device = next(model.parameters()).device
    poses = np.empty((len(frames), len(AXES)), np.float32)
    for first in range(0, len(frames), _BATCH):
        part = slice(first, first + _BATCH)
        pixels = store.crops(frames[part], rows[part])
        if model.signature.image_shape[1:] != geometry.INPUT_SIZE:
            pixels = geometry.bin_2x2(pixels)
        images = torch.from_numpy(pixels).to(device, torch.float32)[:, None]
        poses[part] = model(images, *torch.from_numpy(states[part]).to(device).T).cpu().numpy()
    return scores.Samples(
        truth=store.pose[frames],
        outputs=poses,
        pitch=store.pitch[frames],
        crop_row=rows.astype(np.int8),
        in_view=np.ones(len(frames), np.bool_),
        frame=frames.astype(np.int32),
    )


def _r2(samples: scores.Samples) -> list[float]:
    return [np.nan if r2 is None else r2 for r2 in map(scores.score(samples).r2.get, AXES)]
