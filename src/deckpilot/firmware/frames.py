"""Putting streamed frames together again."""

import numpy as np
from numpy.typing import NDArray

from deckpilot.data.bayer import demosaic
from deckpilot.data.images import greyed
from deckpilot.firmware.messages import FramePart, Trait


class FrameAssembler:
    """A frame with a part missing is dropped whole, never torn."""

    def __init__(self) -> None:
        self._number, self._pixels = -1, bytearray()

    def add(self, part: FramePart) -> NDArray[np.uint8] | None:
        """The frame, if this part completes it."""
        if part.offset == 0:
            self._number, self._pixels = part.frame, bytearray()
        if (part.frame, part.offset) != (self._number, len(self._pixels)):
            return None
        self._pixels += part.rest
        if len(self._pixels) < part.rows * part.columns:
            return None
        self._number = -1
        pixels = np.frombuffer(self._pixels, np.uint8, part.rows * part.columns)
        return pixels.reshape(part.rows, part.columns)


def pictures_of(
    frame: NDArray[np.uint8], traits: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
    """What a deck with these traits makes of it: in grey, and as (rows, columns, 3) if it can."""
    if not traits & Trait.COLOUR_CAMERA:
        return frame, None
    colour = demosaic(frame, halved=bool(traits & Trait.HALVES_FRAMES))
    return greyed(colour)[0], colour.transpose(1, 2, 0)
