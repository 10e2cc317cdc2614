"""A random person, and that person posed somewhere in the world."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from deckpilot.compiled import Floats, compiled
from deckpilot.geometry import Doubles, rotation
from deckpilot.scene import textures as tex
from deckpilot.scene.body import STANDARD_STATURE, skin, template, vertex_normals
from deckpilot.scene.furniture import seat
from deckpilot.scene.outfit import Outfit, random_outfit, region
from deckpilot.scene.solids import CYLINDER, ELLIPSOID, Material, Solids, carried, scaled, shade

CHILD_STATURES = (0.9, 1.5)
_SEAT_HEIGHT = 0.42


@dataclass(frozen=True, eq=False)
class Figure:
    """A posed person in world coordinates."""

    vertices: Floats
    worn: Floats  # solids: hair, hat, bag, skirt or chair
    outfit: Outfit
    head: Doubles  # its centre
    heading: float  # where the face points

    def moved(self, x: float, y: float, turn: float) -> "Figure":
        """Turned about the origin, then shifted."""
        matrix, shift = rotation(turn, 0, 0).astype("f"), np.array([x, y, 0], "f")
        vertices, worn = self.vertices @ matrix.T + shift, carried(self.worn, matrix, shift)
        return Figure(vertices, worn, self.outfit, matrix @ self.head + shift, self.heading + turn)


@dataclass(frozen=True, eq=False)
class Person:
    points: Floats  # as in the body's template
    outfit: Outfit
    worn: dict[str, Floats]  # solids, by the bone that carries them

    def posed(self, posture: Doubles) -> Figure:
        """On the floor, with the head above the origin and facing along x."""
        body = template()
        turns = np.ascontiguousarray(rotation(*posture.T), np.float32)
        vertices, rotations, shifts = skin(
            self.points, body.weights, body.parents, turns, body.hanging
        )
        skull = body.bones.index("head")
        head = rotations[skull] @ self.points[-1] + shifts[skull]
        origin = np.array([head[0], head[1], vertices[:, 2].min()])
        worn = [
            carried(
                solids, rotations[body.bones.index(bone)], shifts[body.bones.index(bone)] - origin
            )
            for bone, solids in self.worn.items()
        ]
        heading = math.atan2(rotations[skull, 1, 0], rotations[skull, 0, 0])
        centre = (head - origin).astype(np.float64)
        figure = Figure(vertices - origin, np.vstack(worn), self.outfit, centre, heading)
        return figure.moved(0, 0, -heading)

    def seated(self, posture: Doubles, random: Random) -> Figure:
        """As `posed`, on a chair. A child's feet dangle."""
        body, figure, chair = template(), self.posed(posture), Solids()
        hips = figure.vertices[body.weights[:, body.bones.index("pelvis")] > 0.3]
        lowest = float(hips[:, 2].min())
        lift = np.array([0, 0, max(_SEAT_HEIGHT - lowest, 0)], np.float32)
        chair.move_to(float(hips[:, 0].mean()) + 0.06, float(hips[:, 1].mean()), 0)
        seat(chair, random, lowest + float(lift[2]))
        worn = np.vstack([carried(figure.worn, np.eye(3, dtype="f"), lift), chair.packed()])
        return Figure(figure.vertices + lift, worn, self.outfit, figure.head + lift, figure.heading)


def random_person(random: Random, stature: float | None = None) -> Person:
    """An adult, unless `stature` is a child's."""
    body, outfit = template(), random_outfit(random)
    stature = stature or min(max(random.gauss(1.74, 0.085), 1.5), 1.98)
    build = np.array([random.gauss(0, 1) for _ in body.components], np.float32).clip(-2.3, 2.3)
    points = body.mean + np.tensordot(build, body.components, 1)
    vertices = points[: len(body.weights)]
    loose, hair = random.uniform(0.006, 0.032), random.uniform(0.004, 0.025)
    thickness = np.array([0, hair, loose, random.uniform(0.005, 0.022), 0.01], np.float32)
    vertices += (
        vertex_normals(vertices, body.faces) * thickness[_regions(outfit, body.landmarks), None]
    )

    points = _proportioned(points, stature)
    return Person(points, outfit, _worn(random, outfit, points, stature))


def _youth(stature: float) -> float:
    """1 for the smallest child, and 0 for adults."""
    smallest, tallest = CHILD_STATURES
    return max(tallest - stature, 0) / (tallest - smallest)


def _proportioned(points: Floats, stature: float) -> Floats:
    """Heads vary less than bodies: an adult is 7.5 heads tall, and a child of 0.9 m five.

    Children also have shorter legs, a broader trunk and a rounder head for their height.
    """
    body, youth, scale = template(), _youth(stature), stature / STANDARD_STATURE
    on_head = np.append(body.weights[:, body.bones.index("head")], np.zeros(len(body.bones) + 1))
    growth = scale ** -np.array([0.6, 0.6 + 0.12 * youth, 0.6 - 0.08 * youth]) - 1
    head = on_head[:, None] * growth * (points - points[-1])
    hips = points[len(body.weights), 2]
    points = points * (1 + np.array([0.15, 0.08, 0]) * youth * (1 - on_head[:, None])) + head
    points[:, 2] -= 0.17 * youth * np.minimum(points[:, 2], hips)
    if youth:
        scale = stature / np.ptp(points[: len(body.weights), 2])
    return np.asarray(points * scale, np.float32)


@compiled
def _regions(outfit: Outfit, landmarks: Floats) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    return np.array([region(outfit, mark[0], mark[2], mark[3]) for mark in landmarks])


def _worn(random: Random, outfit: Outfit, points: Floats, stature: float) -> dict[str, Floats]:
    uniform, body = random.uniform, template()
    head, chest, pelvis = Solids(), Solids(), Solids()
    x, _, z = map(float, points[-1])
    small = 1 - 0.45 * _youth(stature)
    hair, style = Material(outfit.hair, tex.CLOUDS[0], 0.4, 0.3), random.random()
    if style < 0.22:  # long or full hair
        drop = uniform(0, 0.2)
        size = 0.19, uniform(0.19, 0.25), 0.25 + drop
        head.add(ELLIPSOID, (x - 0.035, 0, z + 0.005 - drop / 2), size, hair)
    elif style < 0.3:  # a bun or ponytail
        head.add(ELLIPSOID, (x - 0.12, 0, z + uniform(-0.08, 0.08)), (0.1, 0.09, 0.15), hair)
    if random.random() < 0.2:  # a cap, hat or helmet
        cap = Material(shade(random))
        head.add(ELLIPSOID, (x - 0.008, 0, z + 0.075), (0.23, 0.19, uniform(0.12, 0.17)), cap)
        head.add(CYLINDER, (x + uniform(0, 0.08), 0, z + 0.05), (0.21, 0.16, 0.012), cap)
    if random.random() < 0.15:  # a hood or scarf
        chest.add(ELLIPSOID, (x - 0.09, 0, z - 0.15), (0.2, 0.25, 0.12), Material(outfit.top))
    if random.random() < 0.07:
        chest.add(ELLIPSOID, (x - 0.24, 0, z - 0.42), (0.22, 0.32, 0.48), Material(shade(random)))
    if random.random() < 0.1:  # a skirt or long coat
        hips = float(points[len(body.weights), 2])
        cloth = Material(random.choice((outfit.top, outfit.trousers)), tex.CLOUDS[0], 0.3)
        length = uniform(0.3, 0.5) * small
        pelvis.stand(CYLINDER, (0.03, 0, hips - length), (0.3 * small, 0.42 * small, length), cloth)
    return {
        "head": scaled(head.packed(), points[-1], small**0.25),
        "chest": scaled(chest.packed(), points[-1], small**0.7),
        "pelvis": pelvis.packed(),
    }
