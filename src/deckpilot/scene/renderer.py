"""One camera frame of a place, with or without a person."""

import numpy as np
from numpy.typing import NDArray

from deckpilot.compiled import Floats
from deckpilot.geometry import rotation
from deckpilot.scene.body import template, vertex_normals
from deckpilot.scene.camera import Camera, Viewpoint
from deckpilot.scene.people import Figure
from deckpilot.scene.places import Place
from deckpilot.scene.shading import Lighting, Mesh, shade_body, shade_solids
from deckpilot.scene.solids import Vector, carried
from deckpilot.scene.visibility import cast_solids, draw_mesh, empty_samples


def render(
    place: Place, figure: Figure | None, view: Viewpoint, camera: Camera, noise: np.random.Generator
) -> NDArray[np.uint8]:
    """A 160x160 frame."""
    return camera.develop(incoming_light(place, figure, view, camera), view.smear, noise)


def incoming_light(place: Place, figure: Figure | None, view: Viewpoint, camera: Camera) -> Floats:
    turn = rotation(view.yaw, view.pitch, view.roll).T.astype(np.float32)
    shift = -turn @ view.position.astype(np.float32)
    solids = carried(
        np.vstack([place.solids, figure.worn]) if figure else place.solids, turn, shift
    )
    lights = place.lights.copy()
    lights[:, :3] = lights[:, :3] @ turn.T + shift
    feet = figure.head * (1, 1, 0) if figure else np.array([0.0, 0, -100])
    lighting = Lighting(
        lights, place.ambient, place.sky, _vector(turn[:, 2]), _vector(turn @ feet + shift)
    )

    samples = empty_samples(camera.focal, camera.barrel)
    cast_solids(samples, solids, camera.focal, camera.barrel)
    light = shade_solids(samples, solids, place.textures, lighting, camera.focal)
    if figure:
        body, vertices = template(), figure.vertices @ turn.T + shift
        draw_mesh(samples, vertices, body.faces, len(solids), camera.focal, camera.barrel)
        attributes = np.hstack([vertex_normals(vertices, body.faces), body.landmarks])
        mesh = Mesh(body.faces, attributes, figure.outfit)
        shade_body(light, samples, len(solids), mesh, place.textures, lighting, camera.focal)
    return light[0::2] + light[1::2]


def _vector(array: NDArray[np.floating]) -> Vector:
    return float(array[0]), float(array[1]), float(array[2])
