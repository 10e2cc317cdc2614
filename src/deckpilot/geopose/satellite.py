"""A place as a far camera sees it: parallel rays, one sun, and a little haze and noise."""

import math
from typing import NamedTuple

import numpy as np

from deckpilot.compiled import Floats, compiled
from deckpilot.geopose.cities import CELL, STOREY, CityPlace
from deckpilot.geopose.pose import Heights, Pixels, Pose

MAX_PIXEL_SIZE = 0.85  # metres
_MIN_PIXEL_SIZE = 0.7
_OFF_NADIR, _SUN_ELEVATION = np.radians([8, 42]), np.radians([38, 65])
_Vector = tuple[float, float, float]


class SatelliteShot(NamedTuple):
    pixel_size: float
    pose: Pose
    sun_azimuth: float
    sun_elevation: float

    @classmethod
    def draw(cls, random: np.random.Generator) -> "SatelliteShot":
        size = round(random.uniform(_MIN_PIXEL_SIZE, MAX_PIXEL_SIZE), 3)
        pose = Pose(math.tan(random.uniform(*_OFF_NADIR)) / size, random.uniform(0, math.tau))
        return cls(size, pose, random.uniform(0, math.tau), random.uniform(*_SUN_ELEVATION))


def photograph(
    place: CityPlace, shot: SatelliteShot, side: int, random: np.random.Generator
) -> tuple[Pixels, Heights]:
    """A pixel's colour is the mean of two rays, and its height that of the ray at its centre."""
    cells = shot.pixel_size / CELL
    cos, sin = cells * math.cos(place.heading), cells * math.sin(place.heading)
    (right, down), level = shot.pose.flow, math.cos(shot.sun_elevation)
    lean = (right * cos - down * sin, right * sin + down * cos)
    azimuth = shot.sun_azimuth
    sun = (level * math.cos(azimuth), level * math.sin(azimuth), math.sin(shot.sun_elevation))
    light, heights = _trace(place.heights, place.tops, place.walls, side, (cos, sin), lean, sun)
    light *= random.normal(random.uniform(0.9, 1.15), 0.025, 3).astype(np.float32)
    light += random.uniform(0, 18) + 2 * random.standard_normal(light.shape, np.float32)
    return light.clip(0, 255).astype(np.uint8), heights


@compiled
def _trace(
    terrain: Floats,
    tops: Floats,
    walls: Floats,
    side: int,
    turn: tuple[float, float],
    lean: tuple[float, float],
    sun: _Vector,
) -> tuple[Floats, Floats]:
    light, heights = np.zeros((side, side, 3), np.float32), np.zeros((side, side), np.float32)
    ceiling, wrap = float(terrain.max()), len(terrain) - 1
    for row in range(side):
        for column in range(side):
            for offset in (0.4, 0.0):
                u, v = column + offset - side / 2, row + offset - side / 2
                # Far from the origin, so that truncating a coordinate rounds it down.
                x = 64 * len(terrain) + u * turn[0] - v * turn[1]
                y = 64 * len(terrain) + u * turn[1] + v * turn[0]
                free, z = _hit(terrain, ceiling, x, y, lean)
                j, i = int(x + z * lean[0]) & wrap, int(y + z * lean[1]) & wrap
                on_wall = terrain[i, j] - z > 0.3
                heights[row, column] = z if on_wall else terrain[i, j]
                brightness = _facing(terrain, i, j, on_wall, sun)
                outside = (x + free * lean[0], y + free * lean[1], free + 0.4)
                if brightness > 0 and _shaded(terrain, ceiling, outside, sun):
                    brightness = 0.0
                brightness = 0.45 + 0.7 * brightness
                facade = on_wall and walls[i, j, 0] > 0
                if facade and 1.1 < z % STOREY < 2.5 and (i + j) % 7 < 5:
                    brightness *= 0.5  # a window
                for band in range(3):
                    colour = walls[i, j, band] if facade else tops[i, j, band]
                    light[row, column, band] += brightness * colour / 2
    return light, heights


@compiled
def _height_at(terrain: Floats, x: float, y: float) -> float:
    wrap = len(terrain) - 1
    return float(terrain[int(y) & wrap, int(x) & wrap])


@compiled
def _hit(
    terrain: Floats, ceiling: float, x: float, y: float, lean: tuple[float, float]
) -> tuple[float, float]:
    """The heights just above and just below where a ray first meets something."""
    step = 0.8 / max(math.hypot(lean[0], lean[1]), 0.4)
    z = ceiling
    while z > _height_at(terrain, x + z * lean[0], y + z * lean[1]):
        z -= step
    free, z = z + step, max(z, 0.0)
    for _ in range(7):
        middle = (free + z) / 2
        if middle > _height_at(terrain, x + middle * lean[0], y + middle * lean[1]):
            free = middle
        else:
            z = middle
    return free, z


@compiled
def _facing(terrain: Floats, i: int, j: int, on_wall: bool, sun: _Vector) -> float:
    wrap = len(terrain) - 1
    slope_x = (terrain[i, (j + 1) & wrap] - terrain[i, (j - 1) & wrap]) / (2 * CELL)
    slope_y = (terrain[(i + 1) & wrap, j] - terrain[(i - 1) & wrap, j]) / (2 * CELL)
    if not on_wall and math.hypot(slope_x, slope_y) > 2:  # the top of an edge, or its foot
        return sun[2]
    towards = sun[2] - slope_x * sun[0] - slope_y * sun[1]
    return max(float(towards) / math.sqrt(1 + slope_x**2 + slope_y**2), 0.0)


@compiled
def _shaded(terrain: Floats, ceiling: float, point: _Vector, sun: _Vector) -> bool:
    x, y, z = point
    while z < ceiling:
        x, y, z = x + sun[0] / CELL, y + sun[1] / CELL, z + sun[2]
        if _height_at(terrain, x, y) > z:
            return True
    return False
