"""Labelled frames. A take is one person in one place, seen from several random viewpoints."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

import numpy as np
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.compiled import Floats
from deckpilot.geometry import Doubles
from deckpilot.scene import postures, staging
from deckpilot.scene.backdrops import Photographs, random_backdrop, with_scraps
from deckpilot.scene.camera import Viewpoint, harshened, random_camera
from deckpilot.scene.people import CHILD_STATURES, Figure, Person, random_person
from deckpilot.scene.places import Place, laboratory, open_stage, random_place
from deckpilot.scene.renderer import look
from deckpilot.scene.staging import Cast, TakeOptions

__all__ = ["FRAMES_PER_TAKE", "Cast", "RenderedFrame", "TakeOptions", "render_take"]

FRAMES_PER_TAKE = 10
_OVEREXPOSED_SHARE = 0.12
_LABORATORY_TOP = 0.3  # the lightest albedo that stands out from the walls
# Of a mixed cast.
_CHILD_SHARE, _GROUP_SHARE, _FROM_BELOW_SHARE = 0.15, 0.25, 0.07
# Beyond the first, a child's head is under 5 pixels, and nothing tells them from a distant adult.
_CHILD_METRES, _FLOOR_METRES, _FROM_BELOW_METRES = 3.5, 4.5, 1.8
_BACKDROP_SHARE = 0.4  # of takes, where there are photographs
_HEAD_RADIUS = 0.3  # with its hair and hat


@dataclass(frozen=True, eq=False)
class RenderedFrame:
    image: NDArray[np.uint8]
    pose: Doubles | None  # the nearest person's x, y, z and phi; None when nobody is there
    pitch: float
    roll: float
    others: tuple[Doubles, ...] = ()  # the poses of people further off, whose heads are not hidden


Named = tuple[RenderedFrame, str, str]  # with its subject and its room


def in_takes(
    take: Callable[[int], Iterator[RenderedFrame]], seed: int, numbers: range
) -> Iterator[Named]:
    """The frames of these numbers, of which the first begins a take."""
    for first in numbers[::FRAMES_PER_TAKE]:
        number = first // FRAMES_PER_TAKE
        name = f"s{seed}t{number}"
        yield from ((frame, name, name) for frame in islice(take(number), numbers.stop - first))


def render_take(
    seed: int, take: int, options: TakeOptions, photographs: Photographs = ()
) -> Iterator[RenderedFrame]:
    """The same arguments always give the same frames. No photograph may show a person."""
    random = Random(f"{seed}/{take}")
    noise = np.random.default_rng(random.getrandbits(64))
    if options.laboratory and options.cast is Cast.MIXED:
        options = replace(options, cast=Cast.ADULTS)
    has_backdrop = bool(photographs) and random.random() < _BACKDROP_SHARE
    new_place = open_stage if has_backdrop else laboratory if options.laboratory else random_place
    place, (person, is_child) = new_place(random), _somebody(random, options)
    while 2 * place.free[0] < options.distances[0] + 1:
        place = new_place(random)
    if photographs:
        place = replace(place, textures=with_scraps(place.textures, random, photographs))
    if is_child:
        options = _within(options, _CHILD_METRES)
    for _ in range(FRAMES_PER_TAKE):
        # Empty frames are staged in the same way, so that only the people tell them apart.
        view, figures = _people(random, place, person, options)
        props = [] if options.laboratory else [staging.props(random, view, figures[0])]
        dressed = replace(place, solids=np.vstack([place.solids, *props]))
        if has_backdrop:
            backdrop = random_backdrop(random, photographs, view.pitch, view.roll)
            dressed = replace(dressed, backdrop=backdrop)
        if random.random() < options.empty_share:
            figures = []
        camera = random_camera(random)
        if not options.laboratory and random.random() < _OVEREXPOSED_SHARE:
            camera = replace(camera, brightness=random.uniform(0.5, 0.72))
        if options.harsh:
            camera = harshened(camera, random)
        light, depth = look(dressed, figures, view, camera)
        poses = [
            geometry.relative_pose(f.head, f.heading, view.position, view.yaw) for f in figures
        ]
        others = tuple(pose for pose in poses[1:] if not _is_hidden(pose, view, depth))
        image = camera.develop(light, view.smear, noise)
        yield RenderedFrame(image, poses[0] if poses else None, view.pitch, view.roll, others)


def _somebody(random: Random, options: TakeOptions) -> tuple[Person, bool]:
    """And whether they are a child."""
    share = {Cast.MIXED: _CHILD_SHARE, Cast.CHILDREN: 1}.get(options.cast, 0)
    stature = random.uniform(*CHILD_STATURES) if random.random() < share else None
    person = random_person(random, stature)
    while options.laboratory and person.outfit.top > _LABORATORY_TOP:
        person = random_person(random, stature)
    return person, stature is not None


def _posed(random: Random, person: Person, options: TakeOptions) -> tuple[Figure, bool]:
    """And whether they sit or lie on the floor."""
    shares = {Cast.MIXED: (80, 11, 6, 3), Cast.SEATED: (0, 2, 1, 0)}.get(options.cast, (1, 0, 0, 0))
    kind = random.choices(("upright", "chair", "floor", "lying"), shares)[0]
    if kind == "upright":
        return person.posed(
            postures.random_posture(random, may_kneel=not options.laboratory)
        ), False
    if kind == "chair":
        return person.seated(postures.on_a_chair(random), random), False
    return person.posed(
        (postures.lying if kind == "lying" else postures.on_the_floor)(random)
    ), True


def _people(
    random: Random, place: Place, person: Person, options: TakeOptions
) -> tuple[Viewpoint, list[Figure]]:
    """The nearest comes first."""
    figure, is_on_the_floor = _posed(random, person, options)
    is_mixed = options.cast is Cast.MIXED
    may_be_close = is_mixed and options.distances[0] < _FROM_BELOW_METRES
    from_below = may_be_close and random.random() < _FROM_BELOW_SHARE
    farthest = _FROM_BELOW_METRES if from_below else _FLOOR_METRES if is_on_the_floor else math.inf
    view, figure = staging.stage(random, place, figure, _within(options, farthest), from_below)
    figures, companions = [figure], int(options.cast is Cast.PAIRS)
    if is_mixed and random.random() < _GROUP_SHARE:
        companions = random.choice((1, 1, 1, 2, 2, 3))
    for _ in range(companions):
        companion, is_child = _somebody(random, options)
        placed = staging.behind(random, place, view, figures, _posed(random, companion, options)[0])
        if placed and not (is_child and math.dist(placed.head, view.position) > _CHILD_METRES + 1):
            figures.append(placed)
    return view, figures


def _within(options: TakeOptions, farthest: float) -> TakeOptions:
    """Unless the user asked for nothing nearer."""
    near, far = options.distances
    return replace(options, distances=(near, min(far, farthest))) if near < farthest else options


def _is_hidden(pose: Doubles, view: Viewpoint, depth: Floats) -> bool:
    row, column = geometry.project(pose[:3], view.pitch, view.roll)
    if not (0 <= row < len(depth) and 0 <= column < depth.shape[1]):
        return False
    own = math.cos(view.pitch) * pose[0] - math.sin(view.pitch) * pose[2]
    return bool(depth[int(row), int(column)] < own - _HEAD_RADIUS)
