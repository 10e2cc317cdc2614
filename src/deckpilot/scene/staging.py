"""Where a frame's camera, people and loose furniture are."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from random import Random
from typing import NamedTuple

import numpy as np

from deckpilot import geometry
from deckpilot.compiled import Floats
from deckpilot.errors import DeckpilotError
from deckpilot.scene.camera import Viewpoint
from deckpilot.scene.furniture import FURNITURE, REACH, anything
from deckpilot.scene.people import Figure
from deckpilot.scene.places import Place
from deckpilot.scene.solids import BOX, Solids

_LEVEL_SHARE = 0.2
EDGE_SLOPE = geometry.FRAME_SIZE[1] / 2 / geometry.FOCAL_PIXELS
_ELBOW_ROOM = 0.55


class Cast(StrEnum):
    """Who is in the frames. All but `mixed` serve to score a model on one kind."""

    MIXED = "mixed"
    ADULTS = "adults"  # alone, and on their feet or knees
    CHILDREN = "children"  # likewise
    SEATED = "seated"  # one adult, on a chair or the floor
    PAIRS = "pairs"  # two adults


@dataclass(frozen=True)
class TakeOptions:
    empty_share: float = 0.15
    distances: tuple[float, float] = (0.5, 6.5)  # of the nearest person's x, in metres
    pitch_range: float | None = None  # uniform within this many radians, instead of flight-like
    # As in the published data: a tidy room; one adult on their feet, darker than its walls, who
    # more or less faces the camera; and a camera at chest or head height that keeps them central.
    laboratory: bool = False
    cast: Cast = Cast.MIXED
    harsh: bool = False  # see `camera.harshened`

    def __post_init__(self) -> None:
        if not 0 <= self.empty_share <= 1:
            raise DeckpilotError("the share of empty frames must be 0 to 1")
        if not 0.4 <= self.distances[0] <= self.distances[1] <= 8:
            raise DeckpilotError("give the near distance, then the far one, within 0.4 to 8 m")
        if not 0 <= (self.pitch_range or 0) <= math.radians(40):
            raise DeckpilotError("the pitch range must be 0 to 40 degrees")


class Framing(NamedTuple):
    x: float
    across: float  # the head's place from the image's middle, as a share of the way to its edge
    height: float  # of the camera
    phi: float
    pitch: float
    roll: float


def random_attitude(random: Random, pitch_range: float | None = None) -> tuple[float, float]:
    def bunched(degrees: float) -> float:
        return math.radians(random.choice((-1, 1)) * min(random.expovariate(1 / degrees), 20))

    if pitch_range is not None:
        return random.uniform(-1, 1) * pitch_range, bunched(3)
    return (0.0, 0.0) if random.random() < _LEVEL_SHARE else (bunched(4), bunched(3))


def _facing(random: Random) -> float:
    return random.gauss(0, 0.75) if random.random() < 0.65 else random.uniform(-math.pi, math.pi)


def _framing(random: Random, options: TakeOptions, from_below: bool) -> tuple[float, float, float]:
    """How far towards the image's edge the head is, the camera's height, and phi."""
    uniform = random.uniform
    if options.laboratory:
        return uniform(-0.7, 0.7), uniform(1.1, 1.7), uniform(-1.2, 1.2)
    across = uniform(-1, 1) if uniform(0, 1) < 0.65 else random.gauss(0, 0.25)
    heights = random.choices(((0.3, 2.0), (1.1, 1.8), (0.4, 1.0), (0.03, 0.3)), (62, 20, 13, 5))[0]
    return across, uniform(0.03, 1.2) if from_below else uniform(*heights), _facing(random)


def stage(
    random: Random, place: Place, figure: Figure, options: TakeOptions, from_below: bool
) -> tuple[Viewpoint, Figure]:
    """Camera and person in the free area, with the head in the frame unless seen `from_below`."""
    (near, far), uniform = options.distances, random.uniform
    pitch, roll = random_attitude(random, options.pitch_range)
    for attempt in itertools.count(1):
        if attempt % 100 == 0:  # no framing suits this attitude and these distances
            pitch, roll = random_attitude(random, options.pitch_range)
        # Most flying happens close to the person.
        evenly = options.laboratory or uniform(0, 1) < 0.4
        x = near + (far - near) * (uniform(0, 1) if evenly else random.betavariate(1.4, 3))
        for _ in range(30):
            framing = Framing(x, *_framing(random, options, from_below), pitch, roll)
            if staged := framed(random, place, figure, framing, from_below):
                return staged
    raise AssertionError


def framed(
    random: Random, place: Place, figure: Figure, framing: Framing, from_below: bool = False
) -> tuple[Viewpoint, Figure] | None:
    """At a random spot and yaw. None if they do not fit there, or the head is out of the frame."""
    (x, across, height, phi, pitch, roll), uniform = framing, random.uniform
    y, yaw = x * across * EDGE_SLOPE, uniform(0, math.tau)
    cos, sin = math.cos(yaw), math.sin(yaw)
    step = np.array([cos * x - sin * y, sin * x + cos * y])
    slack = np.array(place.free) - np.abs(step) / 2 - 0.25
    if slack.min() < 0:
        return None
    above = figure.head[2] - height
    pixel = geometry.project((x, y, min(above, 0) if from_below else above), pitch, roll)
    if not all(0 <= at < side for at, side in zip(pixel, geometry.FRAME_SIZE, strict=True)):
        return None
    start = slack * (uniform(-1, 1), uniform(-1, 1)) - step / 2
    smear = 0.0 if pitch == roll == 0 else min(random.expovariate(1 / 0.7), 3)
    motion = random.gauss(0, 0.7) * smear, random.gauss(0, 1) * smear
    view = Viewpoint(np.append(start, height), yaw, pitch, roll, motion)
    return view, figure.moved(start[0] + step[0], start[1] + step[1], yaw + math.pi + phi)


def behind(
    random: Random, place: Place, view: Viewpoint, figures: Sequence[Figure], newcomer: Figure
) -> Figure | None:
    """`newcomer` in view and further off than the first of `figures`, if there is room."""
    nearest = math.dist(figures[0].head[:2], view.position[:2])
    for _ in range(20):
        reach = nearest + random.uniform(0.05, random.choice((1.5, 4)))
        bearing = view.yaw + math.atan(random.uniform(-1, 1) * EDGE_SLOPE)
        spot = view.position[:2] + reach * np.array([math.cos(bearing), math.sin(bearing)])
        is_free = all(math.dist(spot, figure.head[:2]) > _ELBOW_ROOM for figure in figures)
        if is_free and reach < 8 and (np.abs(spot) < place.free).all():
            return newcomer.moved(spot[0], spot[1], view.yaw + math.pi + _facing(random))
    return None


def props(random: Random, view: Viewpoint, figure: Figure) -> Floats:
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
