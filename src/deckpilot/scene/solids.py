"""Boxes, cylinders and ellipsoids with materials, packed as rows for the ray caster."""

import math
from random import Random
from typing import NamedTuple

import numpy as np

from deckpilot.compiled import Floats
from deckpilot.geometry import rotation

BOX, CYLINDER, ELLIPSOID = range(3)
# The columns of a row. AXES holds the solid's own x, y and z axes, one after another.
CENTRE, HALF_SIZE, AXES, KIND, ALBEDO, TEXTURE, CONTRAST, TILE_SIZE, GLOW = 0, 3, 6, *range(15, 21)
COLUMNS = GLOW + 1

Vector = tuple[float, float, float]


class Material(NamedTuple):
    albedo: float
    texture: int = 0
    contrast: float = 0.0
    tile_size: float = 1.0  # metres
    glow: float = 0.0  # a surface that glows ignores the lights


def log_uniform(random: Random, low: float, high: float) -> float:
    return low * float((high / low) ** random.random())


def shade(random: Random) -> float:
    """An albedo, with black and white things as common as they are indoors."""
    return log_uniform(random, 0.03, 0.5) if random.random() < 0.55 else random.uniform(0.3, 0.9)


def textured(
    random: Random, kinds: tuple[int, ...], albedo: float, contrast: float, tile_size: float
) -> Material:
    """`contrast` is the highest that may come out, and `tile_size` is typical."""
    size = tile_size * log_uniform(random, 0.5, 2)
    return Material(albedo, random.choice(kinds), contrast * random.uniform(0.3, 1), size)


class Solids:
    """Collects solids. Places are relative to the spot on the floor that `move_to` last chose."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, ...]] = []
        self.move_to(0, 0, 0)

    def move_to(self, x: float, y: float, yaw: float) -> None:
        self._spot = x, y, yaw

    def add(
        self, kind: int, centre: Vector, size: Vector, material: Material, tilt: Vector = (0, 0, 0)
    ) -> None:
        """`tilt` is (yaw, pitch, roll). A cylinder stands along its own z."""
        x, y, yaw = self._spot
        cos, sin = math.cos(yaw), math.sin(yaw)
        place = x + cos * centre[0] - sin * centre[1], y + sin * centre[0] + cos * centre[1]
        turned = yaw + tilt[0], tilt[1], tilt[2]
        self._rows.append((*place, centre[2], *size, *turned, kind, *material))

    def stand(self, kind: int, base: Vector, size: Vector, material: Material) -> None:
        """An upright solid, placed by the middle of its underside."""
        self.add(kind, (base[0], base[1], base[2] + size[2] / 2), size, material)

    def rod(self, start: Vector, end: Vector, thickness: float, material: Material) -> None:
        x, y, z = (b - a for a, b in zip(start, end, strict=True))
        centre = start[0] + x / 2, start[1] + y / 2, start[2] + z / 2
        tilt = math.atan2(y, x), math.atan2(math.hypot(x, y), z), 0
        self.add(BOX, centre, (thickness, thickness, math.hypot(x, y, z)), material, tilt)

    def packed(self) -> Floats:
        rows = np.array(self._rows).reshape(-1, COLUMNS - 6)
        axes = rotation(*rows[:, 6:9].T).swapaxes(1, 2).reshape(-1, 9)
        return np.hstack([rows[:, :3], rows[:, 3:6] / 2, axes, rows[:, 9:]], dtype=np.float32)


def carried(solids: Floats, turn: Floats, shift: Floats) -> Floats:
    """Packed solids after a rotation and then a shift."""
    moved = solids.copy()
    moved[:, :HALF_SIZE] = solids[:, :HALF_SIZE] @ turn.T + shift
    moved[:, AXES:KIND] = (solids[:, AXES:KIND].reshape(-1, 3) @ turn.T).reshape(-1, 9)
    return moved


def scaled(solids: Floats, centre: Floats, factor: float) -> Floats:
    """Packed solids, grown about a point."""
    grown = solids.copy()
    grown[:, :HALF_SIZE] = centre + factor * (solids[:, :HALF_SIZE] - centre)
    grown[:, HALF_SIZE:AXES] *= factor
    return grown
