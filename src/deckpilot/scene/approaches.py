"""Takes of what a drone sees as it flies up to the face of an adult in a laboratory."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from deckpilot import geometry
from deckpilot.geometry import Doubles
from deckpilot.scene import postures
from deckpilot.scene.camera import random_camera
from deckpilot.scene.people import random_person
from deckpilot.scene.places import laboratory
from deckpilot.scene.renderer import render
from deckpilot.scene.staging import Framing, framed, random_attitude
from deckpilot.scene.takes import FRAMES_PER_TAKE, RenderedFrame

NEAREST, FARTHEST = 0.7, 6.5
_LOWEST, _HIGHEST = 0.3, 2.1


def render_approaches(seed: int, take: int) -> Iterator[RenderedFrame]:
    random = Random(f"approaches/{seed}/{take}")
    noise = np.random.default_rng(random.getrandbits(64))
    place = laboratory(random, (random.uniform(3.6, 6), random.uniform(2.5, 4.5)))
    person = random_person(random)
    for _ in range(FRAMES_PER_TAKE):
        figure, staged = person.posed(_posture(random)), None
        # Half are within 1.75 m, since a flight spends most of its time there.
        x = NEAREST * (FARTHEST / NEAREST) ** random.random() ** 1.3
        while not staged:
            staged = framed(random, place, figure, _framing(random, x, figure.head[2]))
        view, figure = staged
        pose = geometry.relative_pose(figure.head, figure.heading, view.position, view.yaw)
        image = render(place, [figure], view, random_camera(random), noise)
        yield RenderedFrame(image, pose, view.pitch, view.roll)


def _posture(random: Random) -> Doubles:
    posture, draw = postures.standing(random), random.random()
    if draw < 0.35:
        return posture + min(1, random.uniform(0.2, 2)) * postures.kneel(random, upright=True)
    if draw < 0.5:
        return posture + postures.stride(random.uniform(0, math.tau), random.uniform(0.4, 1.2))
    return posture


def _framing(random: Random, x: float, head_height: float) -> Framing:
    """A follower mostly has the face before it, and is low only while it is still far off."""
    uniform, gauss = random.uniform, random.gauss
    across = gauss(0, 0.15) if random.random() < 0.6 else uniform(-0.7, 0.7)
    height = uniform(_LOWEST, _HIGHEST)
    if random.random() < 1 / x:
        height = gauss(head_height, 0.25)
    phi = random.triangular(-1.2, 1.2)
    return Framing(x, across, height, phi, *random_attitude(random))
