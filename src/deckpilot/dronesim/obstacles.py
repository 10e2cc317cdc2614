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
    def tops(self) -> Doubles:
        return np.asarray(self._centres[:, 2] + (abs(self._axes[:, :, 2]) * self._halves).sum(1))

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
