"""Frames decoded once into a temporary file, so that training never waits."""

import hashlib
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.dataset import Dataset
from deckpilot.data.others import everybody
from deckpilot.data.photographs import HeadViews
from deckpilot.geometry import FRAME_SIZE, INPUT_SIZE
from deckpilot.parallel import in_parallel

Source = Dataset | HeadViews
_Part = tuple[int, range]  # a source's number, and some of its frames

_PART_FRAMES = 512
_FRAMES_WORTH_PROCESSES = 10_000


class FrameStore:
    """The frames of several sources, one after another; `spans` tells which are whose.

    `crop_rows` holds the first and the last row at which each frame can be cropped. `people` is
    as `everybody` gives it, but holds only directions where `measured` is false.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        folder: Path,
        track: Callable[[Sequence[_Part]], Iterable[_Part]] = iter,
    ) -> None:
        self.sources, lengths = sources, list(map(len, sources))
        self.spans = [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
        self.pitch = np.concatenate([source.pitch for source in sources])
        self.roll = np.concatenate([source.roll for source in sources])
        self.people = np.concatenate(
            [everybody(s) if isinstance(s, Dataset) else s.people for s in sources]
        )
        self.measured = np.repeat([isinstance(source, Dataset) for source in sources], lengths)
        self.crop_rows = np.empty((len(self), 2), np.int16)
        # In a folder of the caller's, since the system's temporary one may be held in memory.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        try:
            self.digests = self._fill(track)
        except OSError as error:  # the file has no name to tell which disk is full
            error.filename = error.filename or folder
            raise

    def __len__(self) -> int:
        return len(self.people)

    @property
    def pose(self) -> NDArray[np.float32]:
        """The nearest person's."""
        return self.people[:, 0]

    def crops(
        self, indices: NDArray[np.integer], rows: NDArray[np.integer], height: int = INPUT_SIZE[0]
    ) -> NDArray[np.uint8]:
        crops = np.empty((len(indices), height, FRAME_SIZE[1]), np.uint8)
        with self._lock:
            for crop, index, row in zip(crops, indices.tolist(), rows.tolist(), strict=True):
                self._file.seek((index * FRAME_SIZE[0] + row) * FRAME_SIZE[1])
                self._file.readinto(crop.data)
        return crops

    def _fill(self, track: Callable[[Sequence[_Part]], Iterable[_Part]]) -> list[str]:
        """Returns a digest of each source's pixels and labels."""
        parts = [
            (number, range(len(source))[first : first + _PART_FRAMES])
            for number, source in enumerate(self.sources)
            for first in range(0, len(source), _PART_FRAMES)
        ]
        digests = [hashlib.sha256() for _ in self.sources]
        jobs = None if len(self) >= _FRAMES_WORTH_PROCESSES else 1
        decoded = in_parallel(partial(_decode, self.sources), parts, jobs)
        for (number, frames), (pixels, rows, digest) in zip(track(parts), decoded, strict=True):
            here = self.spans[number][frames.start : frames.stop]
            self.crop_rows[here] = rows
            self._file.write(pixels.data)
            for content in (digest, rows, self.people[here], self.pitch[here], self.roll[here]):
                digests[number].update(bytes(content))
        return [digest.hexdigest()[:16] for digest in digests]


def _decode(
    sources: Sequence[Source], part: _Part
) -> tuple[NDArray[np.uint8], NDArray[np.int16], bytes]:
    number, indices = part
    frames = np.zeros((len(indices), *FRAME_SIZE), np.uint8)
    crop_rows = np.empty((len(indices), 2), np.int16)
    for frame, rows, index in zip(frames, crop_rows, indices, strict=True):
        pixels, top = sources[number].frame(index)
        frame[top : top + len(pixels)] = pixels
        rows[:] = top, top + len(pixels) - INPUT_SIZE[0]
    return frames, crop_rows, hashlib.sha256(frames.data).digest()
