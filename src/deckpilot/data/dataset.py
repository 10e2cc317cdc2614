"""A data set: a folder of images and their `labels.csv`."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.images import read_pixels
from deckpilot.data.label_reader import NO_SUBJECT, LabelColumns
from deckpilot.data.labels import LABELS_FILE, Label, read_description, write_labels
from deckpilot.errors import DeckpilotError, naming
from deckpilot.geometry import FRAME_SIZE, INPUT_SIZE, reductions

__all__ = ["LABELS_FILE", "Dataset", "Label", "write_labels"]

Indices = NDArray[np.intp]

# The rows that the deck keeps of an image of each size.
_FRAME_ROWS = {
    (324, 324): 160,
    (162, 162): 160,
    (160, 160): 160,
    (244, 324): 120,
    (122, 162): 120,
    (120, 160): 120,
    INPUT_SIZE: INPUT_SIZE[0],
}
_BLOCKS = 20


class Dataset:
    """Labels as arrays, in metres and radians. An image is read only when it is asked for.

    `pose` is (N, 4), and NaN where nobody is there. `subject` is 0 where none is named.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = folder = Path(folder)
        if not (folder / LABELS_FILE).is_file():
            raise DeckpilotError(
                f"{folder} is not a data set; give a folder with images and a {LABELS_FILE}"
            )
        description = read_description(folder)
        self.recipe = description["recipe"]
        with naming(folder / LABELS_FILE):
            self._labels = LabelColumns(folder, description["small_angles"])
        self.pose = self._labels.values[:, :4]
        self.pitch, self.roll = self._labels.values.T[4:]
        self.subject = self._labels.subject

    def __len__(self) -> int:
        return len(self.pose)

    def image_path(self, index: int) -> Path:
        return self.folder / self._labels.image(range(len(self))[index])

    def frame(self, index: int) -> tuple[NDArray[np.uint8], int]:
        """Pixels of 160, 120 or 96 rows by 160, and the first one's row in the 160-row frame."""
        path = self.image_path(index)
        with naming(f"{self.folder / LABELS_FILE}: row {self._labels.row(index)}"):
            stored = read_pixels(path, channels=1)
            if not (rows := _FRAME_ROWS.get(stored.shape[1:], 0)):
                raise DeckpilotError(
                    f"{path}: the image is {stored.shape[2]}x{stored.shape[1]}; a camera frame is "
                    + " or ".join(f"{width}x{height}" for height, width in _FRAME_ROWS)
                )
        stage = next(s for s in reductions(stored) if s.shape[1:] == (rows, FRAME_SIZE[1]))
        pixels = np.ascontiguousarray(stage[0])
        if rows == INPUT_SIZE[0]:
            return pixels, int(self._labels.crop_row[index])
        return pixels, (FRAME_SIZE[0] - rows) // 2

    def split(self, validation_share: float, seed: int) -> tuple[Indices, Indices]:
        """Training and validation indices, with no subject in both.

        With fewer than two subjects, and for rows that name none, runs of neighbouring frames take
        the subjects' place: one frame of a recording is nearly a copy of the next.
        """
        if not 0 <= validation_share < 1:
            raise DeckpilotError(f"the validation share is {validation_share:g}; give 0 to below 1")
        if validation_share > 0 and len(self) < 2:
            raise DeckpilotError(f"{self.folder} has one frame, too few to split; add more")
        random = np.random.default_rng(seed)
        named = (self.subject != NO_SUBJECT) & (self.subject.max() > NO_SUBJECT + 1)
        held_out = np.zeros(len(self), np.bool_)
        held_out[named] = _hold_out(self.subject[named], validation_share, random)
        count = int((~named).sum())
        blocks = np.arange(count) * _BLOCKS // max(count, 1)
        held_out[~named] = _hold_out(blocks, validation_share, random)
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _hold_out(
    groups: NDArray[np.integer], share: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Whole groups, at least one and never all, as near to `share` of the rows as they come."""
    names, sizes = np.unique(groups, return_counts=True)
    if share == 0 or len(names) < 2:
        return np.zeros(len(groups), np.bool_)
    order = random.permutation(len(names))
    chosen: list[int] = []
    missing = share * len(groups)
    for index in order.tolist():
        if sizes[index] < 2 * missing and len(chosen) < len(names) - 1:
            chosen.append(index)
            missing -= sizes[index]
    return np.isin(groups, names[chosen or order[[sizes[order].argmin()]]])
