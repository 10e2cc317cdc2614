"""Labelled frames. A take is one person in one place, seen from several random viewpoints."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

import numpy as np
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles
from deckpilot.scene.camera import Viewpoint, random_camera
from deckpilot.scene.furniture import FURNITURE, REACH, anything
from deckpilot.scene.people import Figure, random_person
from deckpilot.scene.places import Place, laboratory, random_place
from deckpilot.scene.postures import random_posture
from deckpilot.scene.renderer import render
from deckpilot.scene.solids import BOX, Solids

FRAMES_PER_TAKE = 10
_LEVEL_SHARE, _OVEREXPOSED_SHARE = 0.2, 0.12
_LABORATORY_TOP = 0.3  # the lightest albedo that stands out from the walls
_EDGE_SLOPE = geometry.FRAME_SIZE[1] / 2 / geometry.FOCAL_PIXELS


@dataclass(frozen=True)
class TakeOptions:
    empty_share: float = 0.15
    distances: tuple[float, float] = (0.5, 6.5)  # of x, in metres
    pitch_range: float | None = None  # uniform within this many radians, instead of flight-like
    # As in the published data: a tidy room; a person on their feet, darker than its walls, who
    # more or less faces the camera; and a camera at chest or head height that keeps them central.
    laboratory: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.empty_share <= 1:
            raise DeckpilotError("the share of empty frames must be 0 to 1")
        if not 0.4 <= self.distances[0] <= self.distances[1] <= 8:
            raise DeckpilotError("give the near distance, then the far one, within 0.4 to 8 m")
        if not 0 <= (self.pitch_range or 0) <= math.radians(40):
            raise DeckpilotError("the pitch range must be 0 to 40 degrees")


@dataclass(frozen=True, eq=False)
class Frame:
    image: NDArray[np.uint8]
    pose: Doubles | None  # x, y, z and phi; None when nobody is there
    pitch: float
    roll: float


def render_take(seed: int, take: int, options: TakeOptions) -> Iterator[Frame]:
    """The same arguments always give the same frames."""
    random = Random(f"{seed}/{take}")
    noise = np.random.default_rng(random.getrandbits(64))
    new_place = laboratory if options.laboratory else random_place
    place, person = new_place(random), random_person(random)
    while options.laboratory and person.outfit.top > _LABORATORY_TOP:
        person = random_person(random)
    while 2 * place.free[0] < options.distances[0] + 1:
        place = new_place(random)
    for _ in range(FRAMES_PER_TAKE):
        # Empty frames are staged in the same way, so that only the person tells them apart.
        posture = random_posture(random, may_kneel=not options.laboratory)
        view, figure = _stage(random, place, person.posed(posture), options)
        props = [] if options.laboratory else [_props(random, view, figure)]
        dressed = replace(place, solids=np.vstack([place.solids, *props]))
        present = random.random() >= options.empty_share
        camera = random_camera(random)
        if not options.laboratory and random.random() < _OVEREXPOSED_SHARE:
            camera = replace(camera, brightness=random.uniform(0.5, 0.72))
        image = render(dressed, figure if present else None, view, camera, noise)
        pose = geometry.relative_pose(figure.head, figure.heading, view.position, view.yaw)
        yield Frame(image, pose if present else None, view.pitch, view.roll)


def _attitude(random: Random, options: TakeOptions) -> tuple[float, float]:
    def bunched(degrees: float) -> float:
        return math.radians(random.choice((-1, 1)) * min(random.expovariate(1 / degrees), 20))

    if options.pitch_range is not None:
        return random.uniform(-1, 1) * options.pitch_range, bunched(3)
    return (0.0, 0.0) if random.random() < _LEVEL_SHARE else (bunched(4), bunched(3))


def _framing(random: Random, options: TakeOptions) -> tuple[float, float, float]:
    """How far towards the image's edge the head is, the camera's height, and phi."""
    uniform = random.uniform
    if options.laboratory:
        return uniform(-0.7, 0.7), uniform(1.1, 1.7), uniform(-1.2, 1.2)
    across = uniform(-1, 1) if uniform(0, 1) < 0.65 else random.gauss(0, 0.25)
    height = uniform(0.3, 2.0) if uniform(0, 1) < 0.7 else uniform(1.1, 1.8)
    phi = random.gauss(0, 0.75) if uniform(0, 1) < 0.65 else uniform(-math.pi, math.pi)
    return across, height, phi


def _stage(
    random: Random, place: Place, figure: Figure, options: TakeOptions
) -> tuple[Viewpoint, Figure]:
    """Camera and person in the free area, with the head somewhere in the frame."""
    (near, far), uniform = options.distances, random.uniform
    pitch, roll = _attitude(random, options)
    for attempt in itertools.count(1):
        if attempt % 100 == 0:  # no framing suits this attitude and these distances
            pitch, roll = _attitude(random, options)
        # Most flying happens close to the person.
        evenly = options.laboratory or uniform(0, 1) < 0.3
        x = near + (far - near) * (uniform(0, 1) if evenly else random.betavariate(1.4, 3))
        for _ in range(30):
            across, height, phi = _framing(random, options)
            y, yaw = x * across * _EDGE_SLOPE, uniform(0, math.tau)
            cos, sin = math.cos(yaw), math.sin(yaw)
            step = np.array([cos * x - sin * y, sin * x + cos * y])
            slack = np.array(place.free) - np.abs(step) / 2 - 0.25
            if slack.min() < 0:
                continue
            pixel = geometry.project((x, y, figure.head[2] - height), pitch, roll)
            if not all(0 <= at < side for at, side in zip(pixel, geometry.FRAME_SIZE, strict=True)):
                continue
            start = slack * (uniform(-1, 1), uniform(-1, 1)) - step / 2
            smear = 0.0 if pitch == roll == 0 else min(random.expovariate(1 / 0.7), 3)
            motion = random.gauss(0, 0.7) * smear, random.gauss(0, 1) * smear
            view = Viewpoint(np.append(start, height), yaw, pitch, roll, motion)
            return view, figure.moved(start[0] + step[0], start[1] + step[1], yaw + math.pi + phi)
    raise AssertionError


def _props(random: Random, view: Viewpoint, figure: Figure) -> NDArray[np.float32]:
    """Furniture out in the open: beside or behind the person, or low in front of their legs."""
    out, sight = Solids(), figure.head[:2] - view.position[:2]
    distance, bearing = math.hypot(*sight), math.atan2(sight[1], sight[0])
    for _ in range(random.choice((0, 0, 1, 2, 4))):
        reach, turn = random.uniform(1.3, 7), random.gauss(0, 0.6)
        if (
            reach * math.cos(turn) > distance + REACH + 0.3
            or reach * abs(math.sin(turn)) > REACH + 0.3
        ):
            spot = view.position[:2] + reach * np.array(
                [math.cos(bearing + turn), math.sin(bearing + turn)]
            )
            out.move_to(spot[0], spot[1], random.uniform(0, math.tau))
            random.choice(FURNITURE)(out, random)
    if distance > 1.8 and random.random() < 0.08:
        out.move_to(figure.head[0], figure.head[1], bearing)
        height = min(view.position[2], figure.head[2] - 0.6, random.uniform(0.4, 1))
        size = 0.5, random.uniform(0.5, 2), max(height, 0.1)
        out.stand(BOX, (-0.8, random.uniform(-0.4, 0.4), 0), size, anything(random))
    return out.packed()
