"""How far points and beams are from solids. Each solid counts as the box around it."""

import numpy as np
from numpy.typing import ArrayLike

from deckpilot.compiled import Floats
from deckpilot.geometry import Doubles
from deckpilot.scene.solids import AXES, CENTRE, HALF_SIZE, KIND


class Obstacles:
    def __init__(self, solids: Floats) -> None:
        rows = solids.astype(np.float64)
        self._centres, self._halves = rows[:, CENTRE:HALF_SIZE], rows[:, HALF_SIZE:AXES]
        self._axes = rows[:, AXES:KIND].reshape(-1, 3, 3)

    @property
    def bounds(self) -> tuple[Doubles, Doubles]:
        """Each one's least and greatest x, y and z."""
        reach = (abs(self._axes) * self._halves[:, :, None]).sum(axis=1)
        return self._centres - reach, self._centres + reach

    @property
    def tops(self) -> Doubles:
        return self.bounds[1][:, 2]

    def outlines(self, below: float, least: float) -> list[list[float]]:
        """Rows of x, y, z, yaw and size, of the larger solids that reach below a height."""
        (low, high), upright = self.bounds, abs(self._axes[:, 2, 2]) > 0.999
        sizes = np.where(upright[:, None], 2 * self._halves, high - low)
        yaws = upright * np.arctan2(self._axes[:, 0, 1], self._axes[:, 0, 0])
        kept = (low[:, 2] < below) & (sizes.prod(axis=1) > least) & (sizes.min(axis=1) > 0.06)
        return list(np.column_stack([self._centres, yaws, sizes])[kept].tolist())

    def distances(self, point: ArrayLike) -> Doubles:
        """To each solid; 0 inside it."""
        outside = np.maximum(abs(self._local(point)) - self._halves, 0)
        return np.asarray(np.sqrt((outside * outside).sum(axis=1)))

    def beam(self, point: ArrayLike, direction: ArrayLike) -> float:
        """To the first solid along a unit direction, or infinite."""
        start, heading = self._local(point), self._axes @ np.asarray(direction)
        heading = np.where(abs(heading) < 1e-9, 1e-9, heading)
        faces = np.array([-self._halves - start, self._halves - start]) / heading
        enters, leaves = faces.min(axis=0).max(axis=1), faces.max(axis=0).min(axis=1)
        return max(float(enters.min(initial=np.inf, where=(enters <= leaves) & (leaves > 0))), 0)

    def _local(self, point: ArrayLike) -> Doubles:
        return np.asarray(np.einsum("nij,nj->ni", self._axes, np.asarray(point) - self._centres))
