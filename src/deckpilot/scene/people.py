"""A random person, and that person posed somewhere in the world."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from deckpilot.compiled import Floats, compiled
from deckpilot.geometry import Doubles, rotation
from deckpilot.scene import textures as tex
from deckpilot.scene.body import STANDARD_STATURE, skin, template, vertex_normals
from deckpilot.scene.outfit import Outfit, random_outfit, region
from deckpilot.scene.solids import CYLINDER, ELLIPSOID, Material, Solids, carried, shade


@dataclass(frozen=True, eq=False)
class Figure:
    """A posed person in world coordinates."""

    vertices: Floats
    worn: Floats  # solids: hair, hat, bag or skirt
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


def random_person(random: Random, stature: float | None = None) -> Person:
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

    scale = stature / STANDARD_STATURE
    on_head = np.append(body.weights[:, body.bones.index("head")], np.zeros(len(body.bones) + 1))
    points += (on_head * (scale**-0.6 - 1))[:, None] * (points - points[-1])  # heads vary less
    points *= scale
    return Person(points, outfit, _worn(random, outfit, points))


@compiled
def _regions(outfit: Outfit, landmarks: Floats) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    return np.array([region(outfit, mark[0], mark[2], mark[3]) for mark in landmarks])


def _worn(random: Random, outfit: Outfit, points: Floats) -> dict[str, Floats]:
    uniform, body = random.uniform, template()
    head, chest, pelvis = Solids(), Solids(), Solids()
    x, _, z = map(float, points[-1])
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
        length = uniform(0.3, 0.5)
        pelvis.stand(CYLINDER, (0.03, 0, hips - length), (0.3, 0.42, length), cloth)
    return {"head": head.packed(), "chest": chest.packed(), "pelvis": pelvis.packed()}
