"""Which surface each sample of the image sees.

A pixel has two samples on a diagonal, so the grid has twice as many rows as the image. Solids are
ray cast and the body is rasterised, both in the camera's frame: x forward, y left, z up. A sample's
ray is (1, left, up), so the distance along it is the depth.
"""

from typing import NamedTuple

import numpy as np

from deckpilot.compiled import Floats, Indices, compiled
from deckpilot.geometry import FRAME_SIZE
from deckpilot.scene.solids import AXES, BOX, CYLINDER, HALF_SIZE, KIND

ROWS, COLUMNS = 2 * FRAME_SIZE[0], FRAME_SIZE[1]
NOTHING = -1
_NEAR, _FAR = 0.03, 1e6
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-9)


class RayHits(NamedTuple):
    left: Floats
    up: Floats
    depth: Floats
    surface: Indices  # a solid's row; after the solids, a face of the body
    corners: Floats  # for the body: the weights of its face's first two corners


@compiled
def empty_samples(focal: float, barrel: float) -> RayHits:
    left, up = np.empty((ROWS, COLUMNS), np.float32), np.empty((ROWS, COLUMNS), np.float32)
    for row in range(ROWS):
        v = (ROWS / 2 - row - 0.5) / 2 / focal
        for column in range(COLUMNS):
            u = (COLUMNS / 2 - column - 0.25 - 0.5 * (row & 1)) / focal
            stretch = 1 + barrel * (u * u + v * v)
            left[row, column], up[row, column] = u * stretch, v * stretch
    depth = np.full((ROWS, COLUMNS), _FAR, np.float32)
    surface = np.full((ROWS, COLUMNS), NOTHING, np.int32)
    return RayHits(left, up, depth, surface, np.empty((ROWS, COLUMNS, 2), np.float32))


@compiled
def _span(low: float, high: float, scale: float, shrink: float, count: int) -> tuple[int, int]:
    """The samples that slopes from `low` to `high` may reach, however the lens bends them."""
    first, last = (
        count / 2 - scale * max(high, high * shrink),
        count / 2 - scale * min(low, low * shrink),
    )
    return int(min(max(first - 1, 0), count)), int(min(max(last + 2, 0), count))


@compiled
def _bounds(solid: Floats, corners: Floats) -> tuple[float, float, float, float]:
    """The range of slopes, left then up, of the part of a solid's box in front of the camera."""
    for corner in range(8):
        for k in range(3):
            corners[corner, k] = solid[k]
            for axis in range(3):
                sign = 1 if corner >> axis & 1 else -1
                corners[corner, k] += sign * solid[HALF_SIZE + axis] * solid[AXES + 3 * axis + k]
    left, right, top, bottom = -_FAR, _FAR, -_FAR, _FAR
    for a in range(8):
        for b in (a, a ^ 1, a ^ 2, a ^ 4):  # the corner, and where its edges leave the view
            if corners[a, 0] > _NEAR and (a == b or corners[b, 0] <= _NEAR):
                x = corners[a, 0] if a == b else _NEAR
                share = 0.0 if a == b else (corners[a, 0] - x) / (corners[a, 0] - corners[b, 0])
                u = (corners[a, 1] + share * (corners[b, 1] - corners[a, 1])) / x
                v = (corners[a, 2] + share * (corners[b, 2] - corners[a, 2])) / x
                left, right, top, bottom = max(left, u), min(right, u), max(top, v), min(bottom, v)
    return right, left, bottom, top


@compiled
def cast_solids(samples: RayHits, solids: Floats, focal: float, barrel: float) -> None:
    corners, unit = np.empty((8, 3), np.float32), np.empty((3, 4), np.float32)
    shrink = 1 / (1 + 2 * barrel)
    for index, solid in enumerate(solids):
        right, left, bottom, top = _bounds(solid, corners)
        start, stop = _span(right, left, focal, shrink, COLUMNS)
        first, last = _span(bottom, top, 2 * focal, shrink, ROWS)
        if start >= stop:
            continue
        for axis in range(3):  # to where the solid spans -1..1; the last column is the camera
            unit[axis, 3] = 0
            for k in range(3):
                unit[axis, k] = solid[AXES + 3 * axis + k] / solid[HALF_SIZE + axis]
                unit[axis, 3] -= unit[axis, k] * solid[k]
        _cast(samples, unit, int(solid[KIND]), index, (first, last, start, stop))


@compiled
def _cast(
    samples: RayHits, unit: Floats, kind: int, index: int, box: tuple[int, int, int, int]
) -> None:
    """Has no branch that depends on the ray, so that the compiler vectorises it."""
    (xx, xy, xz, x), (yx, yy, yz, y), (zx, zy, zz, z) = unit[0], unit[1], unit[2]
    round_z = _ZERO if kind == CYLINDER else _ONE
    outside = x * x + y * y + round_z * z * z - _ONE
    for row in range(box[0], box[1]):
        left, up = samples.left[row, box[2] : box[3]], samples.up[row, box[2] : box[3]]
        depth, surface = samples.depth[row, box[2] : box[3]], samples.surface[row, box[2] : box[3]]
        for i in range(len(depth)):
            dx, dy = xx + xy * left[i] + xz * up[i], yx + yy * left[i] + yz * up[i]
            dz = zx + zy * left[i] + zz * up[i]
            enter, leave = _slab(z, dz)
            if kind == BOX:
                (enter_x, leave_x), (enter_y, leave_y) = _slab(x, dx), _slab(y, dy)
                enter, leave = max(enter, enter_x, enter_y), min(leave, leave_x, leave_y)
            else:
                inverse = _ONE / (dx * dx + dy * dy + round_z * dz * dz + _TINY)
                middle = -(x * dx + y * dy + round_z * z * dz) * inverse
                half = np.sqrt(max(middle * middle - outside * inverse, _ZERO))
                enter, leave = max(enter, middle - half), min(leave, middle + half)
            hit = (enter < leave) & (enter > _ZERO) & (enter < depth[i])
            depth[i] = enter if hit else depth[i]
            surface[i] = index if hit else surface[i]


@compiled
def _slab(origin: np.float32, direction: np.float32) -> tuple[np.float32, np.float32]:
    inverse = _ONE / (direction if abs(direction) > _TINY else _TINY)
    return -origin * inverse - abs(inverse), -origin * inverse + abs(inverse)


@compiled
def draw_mesh(
    samples: RayHits,
    vertices: Floats,
    faces: Indices,
    first_index: int,
    focal: float,
    barrel: float,
) -> None:
    screen = np.empty((len(vertices), 2), np.float32)
    for index, (depth, left, up) in enumerate(vertices):
        u, v, bent = left / max(depth, _NEAR), up / max(depth, _NEAR), 1.0
        strength = barrel * (u * u + v * v)
        for _ in range(4):  # Newton's method inverts the lens
            bent -= (bent + strength * bent**3 - 1) / (1 + 3 * strength * bent**2)
        screen[index, 0] = COLUMNS / 2 - focal * u * bent
        screen[index, 1] = ROWS / 2 - 2 * focal * v * bent
    for index in range(len(faces)):
        a, b, c = faces[index, 0], faces[index, 1], faces[index, 2]
        ax, ay, bx, by = screen[a, 0], screen[a, 1], screen[b, 0], screen[b, 1]
        cx, cy = screen[c, 0], screen[c, 1]
        area = (ax - cx) * (by - cy) - (bx - cx) * (ay - cy)
        if area > -1e-9 or min(vertices[a, 0], vertices[b, 0], vertices[c, 0]) < _NEAR:
            continue  # faces away, or reaches behind the camera
        for row in range(max(int(min(ay, by, cy)), 0), min(int(max(ay, by, cy)) + 1, ROWS)):
            for column in range(
                max(int(min(ax, bx, cx)), 0), min(int(max(ax, bx, cx)) + 1, COLUMNS)
            ):
                x, y = column + 0.25 + 0.5 * (row & 1) - cx, row + 0.5 - cy
                of_a = (x * (by - cy) - (bx - cx) * y) / area
                of_b = ((ax - cx) * y - x * (ay - cy)) / area
                of_c = 1 - of_a - of_b
                depth = of_a * vertices[a, 0] + of_b * vertices[b, 0] + of_c * vertices[c, 0]
                if min(of_a, of_b, of_c) > -1e-5 and depth < samples.depth[row, column]:
                    samples.depth[row, column] = depth
                    samples.surface[row, column] = first_index + index
                    samples.corners[row, column, 0], samples.corners[row, column, 1] = of_a, of_b
