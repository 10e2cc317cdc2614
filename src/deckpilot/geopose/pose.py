"""An image's scale and angle, and what happens to them when the image is changed."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # rows, columns, RGB
Heights = NDArray[np.float32]  # metres above the ground; NaN where unknown
ORIENTATIONS = 8


class Pose(NamedTuple):
    scale: float  # pixels of lean per metre of height
    angle: float  # radians, from a raised pixel to its footprint: 0 is down, pi/2 is right

    @property
    def flow(self) -> tuple[float, float]:
        """The columns and rows that a pixel moves, per metre of height, to reach its footprint."""
        return self.scale * math.sin(self.angle), self.scale * math.cos(self.angle)

    def resized(self, factor: float) -> Self:
        return self._replace(scale=self.scale * factor)

    def oriented(self, orientation: int) -> Self:
        """The pose of `oriented(image, orientation)`."""
        flipped, turns = divmod(orientation, 4)
        angle = (-self.angle if flipped else self.angle) + turns * math.pi / 2
        return self._replace(angle=angle % math.tau)


def oriented(image: NDArray[Any], orientation: int) -> NDArray[Any]:
    """0 to 3 are anticlockwise quarter turns; 4 to 7 are the same after a left-right flip."""
    flipped, turns = divmod(orientation, 4)
    return np.rot90(image[:, ::-1] if flipped else image, turns)
