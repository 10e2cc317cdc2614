"""Scoring one model: on the plain test set, on every crop of it, and with a wrong attitude."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.data.crops import in_view
from deckpilot.data.store import FrameStore
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate import scores

AXES = ("x", "y", "z", "phi")
BIN_DEGREES = 3
PITCH_BINS = range(-21, 22, BIN_DEGREES)  # their centres
ERROR_DEGREES, DELAYS_MS = (1, 2, 3, 4, 5), (10, 20, 40, 70, 100)
_MIN_BIN_SAMPLES = 30
_BATCH = 32

Integers = NDArray[np.int64]
# From crops, and several versions of their pitch, roll and first row, to each version's poses.
Reader = Callable[[NDArray[np.uint8], geometry.Doubles], NDArray[np.float32]]


class RunScores(TypedDict):
    """R² for each of `AXES`; NaN where there is too little to score."""

    plain: list[float]
    swept: list[float]
    by_pitch: list[list[float]]  # for each of `PITCH_BINS`
    by_error: list[list[float]]  # plain, with the pitch off by each of `ERROR_DEGREES`
    by_delay: list[list[float]]  # plain, with the attitude late by each of `DELAYS_MS`, if known
    familiar: NotRequired[list[float]]  # on the validation frames, of the people trained on
    strangers: NotRequired[list[float]]  # on many new people in new rooms


class Views(NamedTuple):
    """Crops of a data set's frames."""

    frames: Integers
    rows: Integers

    def pitch_degrees(self, store: FrameStore) -> geometry.Doubles:
        """The true pitch of the ray through each crop's centre."""
        offset = np.arctan((self.rows - geometry.CENTRE_CROP_ROW) / geometry.FOCAL_PIXELS)
        return np.asarray(np.degrees(store.pitch[self.frames] + offset))


def plain_views(store: FrameStore, frames: Integers | None = None) -> Views:
    """The central crop of each frame, if it shows the person."""
    frames = np.arange(len(store)) if frames is None else frames
    rows = np.clip(geometry.CENTRE_CROP_ROW, *store.crop_rows[frames].T).astype(np.int64)
    return _showing_the_person(store, frames, rows)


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


def score(
    read: Reader, store: FrameStore, swept: Views, late: Sequence[geometry.Doubles] = ()
) -> RunScores:
    """`late` holds every frame's pitch and roll at each delay."""
    signs = (-1) ** np.arange(len(store))
    wrong = [np.array([store.pitch + signs * np.radians(e), store.roll]) for e in ERROR_DEGREES]
    plain, *others = map(_r2, _predict(read, store, plain_views(store), [*wrong, *late]))
    [samples] = _predict(read, store, swept)
    centres = np.round(swept.pitch_degrees(store) / BIN_DEGREES) * BIN_DEGREES
    bins = (samples[centres == centre] for centre in PITCH_BINS)
    return RunScores(
        plain=plain,
        swept=_r2(samples),
        by_pitch=[_r2(b) if len(b) >= _MIN_BIN_SAMPLES else [np.nan] * len(AXES) for b in bins],
        by_error=others[: len(wrong)],
        by_delay=others[len(wrong) :],
    )


def plain_r2(read: Reader, store: FrameStore, frames: Integers | None = None) -> list[float]:
    return _r2(*_predict(read, store, plain_views(store, frames)))


def _predict(
    read: Reader, store: FrameStore, views: Views, others: Sequence[geometry.Doubles] = ()
) -> list[scores.Samples]:
    """With the recorded attitude, then with each of the others."""
    frames, rows = views
    versions = np.array([store.pitch, store.roll]), *others
    attitudes = np.array([np.vstack([angles[:, frames], rows]).T for angles in versions])
    parts = (slice(first, first + _BATCH) for first in range(0, len(frames), _BATCH))
    poses = [read(store.crops(frames[part], rows[part]), attitudes[:, part]) for part in parts]
    return [
        scores.Samples(
            truth=store.pose[frames],
            outputs=outputs,
            pitch=store.pitch[frames],
            crop_row=rows.astype(np.int8),
            in_view=np.ones(len(frames), np.bool_),
            frame=frames.astype(np.int32),
        )
        for outputs in np.concatenate(poses, axis=1)
    ]


def _r2(samples: scores.Samples) -> list[float]:
    return [np.nan if r2 is None else r2 for r2 in map(scores.score(samples).r2.get, AXES)]
