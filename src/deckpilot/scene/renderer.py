"""One camera frame of a place, with any number of people."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.compiled import Floats
from deckpilot.geometry import rotation
from deckpilot.scene.backdrops import paint_backdrop
from deckpilot.scene.body import template, vertex_normals
from deckpilot.scene.camera import SceneCamera, Viewpoint
from deckpilot.scene.people import Figure
from deckpilot.scene.places import Place
from deckpilot.scene.shading import Lighting, Mesh, shade_body, shade_solids
from deckpilot.scene.solids import carried
from deckpilot.scene.visibility import cast_solids, draw_mesh, empty_samples


class Sight(NamedTuple):
    """For each pixel."""

    light: Floats
    depth: Floats


def render(
    place: Place,
    figures: Sequence[Figure],
    view: Viewpoint,
    camera: SceneCamera,
    noise: np.random.Generator,
) -> NDArray[np.uint8]:
    """A 160x160 frame."""
    return camera.develop(look(place, figures, view, camera).light, view.smear, noise)


def look(place: Place, figures: Sequence[Figure], view: Viewpoint, camera: SceneCamera) -> Sight:
    turn = rotation(view.yaw, view.pitch, view.roll).T.astype(np.float32)
    shift = -turn @ view.position.astype(np.float32)
    solids = carried(np.vstack([place.solids, *(figure.worn for figure in figures)]), turn, shift)
    lights = place.lights.copy()
    lights[:, :3] = lights[:, :3] @ turn.T + shift
    feet = np.array([figure.head * (1, 1, 0) for figure in figures], np.float32).reshape(-1, 3)
    up = float(turn[0, 2]), float(turn[1, 2]), float(turn[2, 2])
    lighting = Lighting(lights, place.ambient, place.sky, up, feet @ turn.T + shift)

    samples = empty_samples(camera.focal, camera.barrel)
    cast_solids(samples, solids, camera.focal, camera.barrel)
    light = shade_solids(samples, solids, place.textures, lighting, camera.focal)
    if place.backdrop:
        paint_backdrop(light, samples, place.backdrop)
    body = template()
    for number, figure in enumerate(figures):
        first_face, vertices = (
            len(solids) + number * len(body.faces),
            figure.vertices @ turn.T + shift,
        )
        draw_mesh(samples, vertices, body.faces, first_face, camera.focal, camera.barrel)
        attributes = np.hstack([vertex_normals(vertices, body.faces), body.landmarks])
        mesh = Mesh(body.faces, attributes, figure.outfit)
        shade_body(light, samples, first_face, mesh, place.textures, lighting, camera.focal)
    return Sight(light[0::2] + light[1::2], samples.depth[0::2])
