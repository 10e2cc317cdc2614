"""The brightness of the surface that each sample sees. Everything is in the camera's frame."""

from typing import NamedTuple

import numpy as np

from deckpilot.compiled import Floats, Indices, compiled
from deckpilot.scene import outfit as clothes
from deckpilot.scene import solids as solid
from deckpilot.scene import textures as tex
from deckpilot.scene.solids import Vector
from deckpilot.scene.visibility import COLUMNS, NOTHING, ROWS, RayHits


class Lighting(NamedTuple):
    lights: Floats
    ambient: float
    sky: float
    up: Vector  # the world's vertical
    feet: Floats  # a row for each person, who darkens the floor there


class Mesh(NamedTuple):
    faces: Indices
    attributes: Floats  # each vertex's normal, then its landmarks
    outfit: clothes.Outfit


@compiled
def shade_solids(
    samples: RayHits, solids: Floats, bank: Floats, lighting: Lighting, focal: float
) -> Floats:
    image = np.empty((ROWS, COLUMNS), np.float32)
    left, up, depths, surfaces, _ = samples
    lights, ambient, sky, vertical, feet = lighting
    for row in range(ROWS):
        for column in range(COLUMNS):
            i, depth = surfaces[row, column], depths[row, column]
            if i == NOTHING or i >= len(solids):
                image[row, column] = sky
                continue
            ray = 1.0, float(left[row, column]), float(up[row, column])
            point = float(depth), depth * ray[1], depth * ray[2]
            normal, u, v = _surface(solids, i, point)
            value = float(solids[i, solid.GLOW])
            if value == 0:
                shadow = 1.0
                for n in range(len(feet)):
                    away = point[0] - feet[n, 0], point[1] - feet[n, 1], point[2] - feet[n, 2]
                    shadow *= 1 - 0.5 * max(1 - 4 * _dot(away, away), 0)
                light = _light(lights, ambient, vertical, point, normal)
                value = solids[i, solid.ALBEDO] * light * shadow
            if solids[i, solid.CONTRAST] > 0:
                scale = 1 / solids[i, solid.TILE_SIZE]
                footprint = depth * scale / (focal * (0.4 + 0.6 * abs(_dot(normal, ray))))
                offset = 0.37 * solids[i, solid.HALF_SIZE + 1] * 31 % 1  # no two look the same
                texel = tex.sample(
                    bank, int(solids[i, solid.TEXTURE]), u * scale + offset, v * scale, footprint
                )
                value *= max(1 + solids[i, solid.CONTRAST] * texel, 0.05)
            image[row, column] = value
    return image


@compiled
def shade_body(
    image: Floats,
    samples: RayHits,
    first_index: int,
    mesh: Mesh,
    bank: Floats,
    lighting: Lighting,
    focal: float,
) -> None:
    at = np.empty(mesh.attributes.shape[1])
    for row in range(ROWS):
        for column in range(COLUMNS):
            if samples.surface[row, column] < first_index:
                continue
            a, b, c = mesh.faces[samples.surface[row, column] - first_index]
            of_a, of_b = samples.corners[row, column]
            for k in range(len(at)):
                base = mesh.attributes[c, k]
                at[k] = (
                    base
                    + of_a * (mesh.attributes[a, k] - base)
                    + of_b * (mesh.attributes[b, k] - base)
                )
            depth = float(samples.depth[row, column])
            point = depth, depth * samples.left[row, column], depth * samples.up[row, column]
            light = _light(
                lighting.lights, lighting.ambient, lighting.up, point, (at[0], at[1], at[2])
            )
            albedo = clothes.albedo(mesh.outfit, bank, at[3], at[4], at[5], at[6], depth / focal)
            image[row, column] = (
                albedo * light * (0.65 + 0.35 * abs(at[0]))
            )  # dimmer at the outline


@compiled
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def _vector(rows: Floats, row: int, start: int) -> Vector:
    return float(rows[row, start]), float(rows[row, start + 1]), float(rows[row, start + 2])


@compiled
def _surface(solids: Floats, i: int, point: Vector) -> tuple[Vector, float, float]:
    """The normal at a point of a solid, and the point's texture coordinates in metres."""
    offset = point[0] - solids[i, 0], point[1] - solids[i, 1], point[2] - solids[i, 2]
    ax, ay = _vector(solids, i, solid.AXES), _vector(solids, i, solid.AXES + 3)
    az, half = _vector(solids, i, solid.AXES + 6), _vector(solids, i, solid.HALF_SIZE)
    x, y, z = _dot(offset, ax), _dot(offset, ay), _dot(offset, az)
    inside_x, inside_y, inside_z = half[0] - abs(x), half[1] - abs(y), half[2] - abs(z)
    kind = solids[i, solid.KIND]
    if kind == solid.BOX:
        on_top = inside_z < min(inside_x, inside_y)
        on_front = not on_top and inside_x < inside_y
        nx, ny, nz = x * on_front, y * (not on_top and not on_front), z * on_top
    else:
        on_top = kind == solid.CYLINDER and inside_z < 1e-3
        nx, ny = x / half[0] ** 2 * (not on_top), y / half[1] ** 2 * (not on_top)
        nz = z / half[2] ** 2 * (on_top or kind == solid.ELLIPSOID)
    scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-20)
    normal = (
        scale * (nx * ax[0] + ny * ay[0] + nz * az[0]),
        scale * (nx * ax[1] + ny * ay[1] + nz * az[1]),
        scale * (nx * ax[2] + ny * ay[2] + nz * az[2]),
    )
    return (normal, x, y) if on_top else (normal, x + y, z)


@compiled
def _light(lights: Floats, ambient: float, up: Vector, point: Vector, normal: Vector) -> float:
    total = ambient * (0.8 + 0.25 * _dot(normal, up))
    for i in range(len(lights)):
        towards = lights[i, 0] - point[0], lights[i, 1] - point[1], lights[i, 2] - point[2]
        squared, reach = _dot(towards, towards) + 0.01, lights[i, 4] ** 2
        facing = max(0.85 * _dot(towards, normal) / np.sqrt(squared) + 0.15, 0.0)
        total += lights[i, 3] * facing * reach / (reach + squared)
    return total
