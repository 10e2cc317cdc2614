"""Random rooms, corridors, streets and parks. The floor is z = 0, with the origin in its middle."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from deckpilot.compiled import Floats
from deckpilot.scene import textures as tex
from deckpilot.scene.backdrops import Backdrop
from deckpilot.scene.furniture import FURNITURE, WALL_FITTINGS, anything, foliage, jumble
from deckpilot.scene.solids import (
    BOX,
    CYLINDER,
    ELLIPSOID,
    Material,
    Solids,
    log_uniform,
    shade,
    textured,
)

_FURNITURE_DEPTH = 0.9


@dataclass(frozen=True, eq=False)
class Place:
    solids: Floats
    textures: Floats
    lights: Floats  # rows of x, y, z, strength and the distance at which that is halved
    ambient: float
    sky: float  # the brightness where a ray hits nothing
    free: tuple[float, float]  # nothing stands within these distances of the origin, in x and y
    backdrop: Backdrop | None = None  # takes the sky's place


def random_place(random: Random) -> Place:
    draw = random.random()
    if draw < 0.12:
        return street(random)
    if draw < 0.2:
        return park(random)
    if draw < 0.33:
        return room(random, (random.uniform(5, 16), random.uniform(0.7, 1.5)), corridor=True)
    if draw < 0.47:
        return laboratory(random)
    return room(random, (random.uniform(2.3, 6), random.uniform(1.3, 4.5)))


def laboratory(random: Random, free: tuple[float, float] | None = None) -> Place:
    """A tidy motion-capture room: large, evenly lit, with plain light walls."""
    free = free or (random.uniform(3, 5), random.uniform(2.5, 4))
    return room(random, free, tidy=True)


def room(
    random: Random, free: tuple[float, float], *, corridor: bool = False, tidy: bool = False
) -> Place:
    out, height = Solids(), random.uniform(2.4, 3.3) if corridor else random.uniform(2.5, 4.2)
    x, y = free[0] + _FURNITURE_DEPTH, free[1] + (0.25 if corridor else _FURNITURE_DEPTH)
    floor = textured(random, tex.TILES + tex.CLOUDS * 2 + tex.STRIPES, shade(random), 0.5, 2.5)
    ceiling = textured(random, tex.TILES + tex.CLOUDS * 2, random.uniform(0.3, 0.9), 0.4, 3)
    paint, clutter = _wall_material(random), log_uniform(random, 0.15, 1.6)
    if tidy:
        paint, floor, ceiling = (
            textured(random, tex.CLOUDS, random.uniform(low, 0.9), 0.1, 6)
            for low in (0.6, 0.3, 0.6)
        )
        clutter = random.uniform(0, 0.3)
    out.stand(BOX, (0, 0, -0.1), (2 * x, 2 * y, 0.1), floor)
    out.stand(BOX, (0, 0, height), (2 * x, 2 * y, 0.1), ceiling)
    for turn, (distance, half) in enumerate([(x, y), (y, x)] * 2):
        material = paint if tidy or random.random() < 0.7 else _wall_material(random)
        furnished = not corridor or turn % 2 == 0
        _wall(
            out, random, turn * math.pi / 2, (distance, half, height), material, clutter, furnished
        )
    out.move_to(0, 0, 0)
    _ceiling(out, random, x, y, height)
    lights = [
        (
            *(random.uniform(-x, x), random.uniform(-y, y), random.uniform(0.4, 0.95) * height),
            *(log_uniform(random, 0.2, 2.5), random.uniform(1.5, 6)),
        )
        for _ in range(3)
    ]
    ambient = random.uniform(1, 3) if tidy else log_uniform(random, 0.3, 1.5)
    return Place(out.packed(), tex.texture_bank(random), np.array(lights, "f"), ambient, 0.5, free)


def open_stage(random: Random) -> Place:
    """Only lights, for people and props that stand before a photograph."""
    lights = [
        (
            *(random.uniform(-6, 6) for _ in "xy"),
            random.uniform(1, 5),
            log_uniform(random, 0.1, 2),
            6,
        )
        for _ in range(3)
    ]
    bank, ambient = tex.texture_bank(random), log_uniform(random, 0.4, 1.5)
    return Place(Solids().packed(), bank, np.array(lights, "f"), ambient, 0.0, (6.0, 6.0))


def _wall_material(random: Random) -> Material:
    draw = random.random()
    if draw < 0.62:
        return textured(random, tex.CLOUDS, random.uniform(0.35, 0.9), 0.25, 6)
    if draw < 0.82:
        return textured(random, tex.TILES + tex.STRIPES, random.uniform(0.1, 0.8), 0.6, 2.5)
    busy = tex.PATCHES * 2 + tex.WINDOWS + tex.SHELVES + tex.LEAVES + tex.COLLAGE * 3
    return textured(random, busy, random.uniform(0.15, 0.6), 1.0, 4)


def _wall(
    out: Solids,
    random: Random,
    yaw: float,
    extent: tuple[float, float, float],
    material: Material,
    clutter: float,
    furnished: bool,
) -> None:
    distance, half, height = extent

    def go(inward: float, along: float, turn: float = 0) -> None:
        x, cos, sin = inward - distance, math.cos(yaw), math.sin(yaw)
        out.move_to(cos * x - sin * along, sin * x + cos * along, yaw + turn)

    go(0, 0)
    out.stand(BOX, (-0.05, 0, 0), (0.1, 2 * half, height), material)
    for bottom, tallest in ((0, 0.15), (0, 1.2), (random.uniform(0.8, 2.4), 0.2)):
        if random.random() < min(clutter, 0.3):  # skirting, panelling, a rail or a duct
            size = 0.04 + 0.01 * tallest, 2 * half, tallest * random.uniform(0.3, 1)
            out.stand(BOX, (0, 0, bottom), size, anything(random))
    for _ in range(round(half * clutter * random.uniform(0.5, 2))):
        go(0, random.uniform(-half, half))
        random.choice(WALL_FITTINGS)(out, random)
    for _ in range(round(half * clutter * random.uniform(0, 1.2) * furnished)):
        go(0.35, random.uniform(-half, half), random.gauss(0, 0.1))
        random.choice(FURNITURE)(out, random)


def _ceiling(out: Solids, random: Random, x: float, y: float, height: float) -> None:
    lamp = Material(shade(random), glow=random.choice((0, 2, 5, 10)))
    size = random.choice(((0.6, 0.6), (1.3, 0.15), (0.3, 1.2), (0.25, 0.25)))
    kind, spacing = random.choice((BOX, BOX, CYLINDER)), random.uniform(2, 4)
    for along in np.linspace(-x, x, int(2 * x / spacing) + 2)[1:-1]:
        for across in np.linspace(-y, y, max(int(2 * y / spacing), 1) + 2)[1:-1]:
            out.stand(kind, (along, across, height - 0.08), (*size, 0.08), lamp)
    for _ in range(random.randint(0, 5)):  # beams, ducts and tracking cameras
        size = random.choice(((0.2, 2 * y), (2 * x, 0.1), (0.2, 0.2), (0.15, 0.15)))
        base = random.uniform(-x, x), random.uniform(-y, y), height - 0.2
        out.stand(BOX, base, (*size, 0.2), anything(random))


def street(random: Random) -> Place:
    out, free = Solids(), (12.0, random.uniform(1.5, 6))
    ground = textured(random, tex.CLOUDS + tex.TILES + tex.LEAVES, random.uniform(0.1, 0.4), 0.4, 4)
    out.stand(BOX, (0, 0, -0.1), (300, 300, 0.1), ground)
    for _ in range(random.randint(0, 10)):  # markings and kerbs
        size = random.choice((2.0, 4.0, 60.0)), random.uniform(0.1, 0.3), 0.02
        base = random.uniform(-20, 20), random.uniform(-1, 1) * free[1], 0
        out.stand(BOX, base, size, Material(shade(random)))
    facades = tex.WINDOWS * 3 + tex.PATCHES + tex.TILES + tex.SHELVES + tex.COLLAGE * 3
    for side in (-1, 1):
        x = -60.0
        while x < 60:
            size = random.uniform(6, 25), 10, log_uniform(random, 3, 25)
            base = x + size[0] / 2, side * (free[1] + 5 + log_uniform(random, 0.5, 12)), 0
            out.stand(BOX, base, size, textured(random, facades, random.uniform(0.1, 0.6), 1.2, 9))
            x += size[0] + random.choice((0, 0, 8))
        out.stand(BOX, (side * 75, 0, 0), (5, 90, 7), textured(random, facades, 0.3, 1.2, 25))
    for _ in range(random.randint(4, 16)):
        item = random.choice((_tree, _tree, _car, _car, _post, jumble, random.choice(FURNITURE)))
        x, y = random.uniform(-30, 30), random.choice((-1, 1)) * (free[1] + random.uniform(1, 3))
        out.move_to(x, y if abs(x) < 15 else y * random.uniform(-1, 1), random.gauss(0, 0.1))
        item(out, random)
    for _ in range(random.randint(0, 8)):  # traffic, beyond where people may stand
        x = random.choice((-1, 1)) * (free[0] + 1.5 + log_uniform(random, 1, 20))
        out.move_to(x, random.uniform(-1.2, 1.2) * free[1], random.gauss(0, 0.1))
        _car(out, random)
    _skyline(out, random, 70, random.uniform(5, 25))
    return _outdoors(out, random, free)


def park(random: Random) -> Place:
    out, free = Solids(), (random.uniform(4, 7), random.uniform(3, 7))
    ground = textured(random, tex.CLOUDS + tex.LEAVES + tex.COLLAGE, random.uniform(0.1, 0.4), 1, 6)
    out.stand(BOX, (0, 0, -0.1), (300, 300, 0.1), ground)
    for _ in range(random.randint(2, 10)):
        reach, turn = math.hypot(*free) + random.uniform(1, 12), random.uniform(0, math.tau)
        out.move_to(reach * math.cos(turn), reach * math.sin(turn), random.uniform(0, math.tau))
        random.choice((_tree, _tree, _car, _post, jumble))(out, random)
    _skyline(out, random, 25, random.uniform(10, 40))
    return _outdoors(out, random, free)


def _skyline(out: Solids, random: Random, distance: float, height: float) -> None:
    """A ring of painted screens, which have finer detail than solids can afford."""
    for turn in np.linspace(0, math.tau, 10, endpoint=False):
        kind, size = random.choice(tex.THICKET * 2 + tex.COLLAGE), log_uniform(random, 0.6, 2.5)
        contrast, glow = random.uniform(0.8, 1), log_uniform(random, 0.2, 1.5)
        paint = Material(0, kind, contrast, size * distance, glow)
        out.move_to(distance * math.cos(turn), distance * math.sin(turn), turn)
        extent = 0.1, random.uniform(0.5, 0.8) * distance, random.uniform(0.4, 1) * height
        out.stand(BOX, (0, 0, 0), extent, paint)


def _outdoors(out: Solids, random: Random, free: tuple[float, float]) -> Place:
    sun = random.uniform(-99, 99), random.uniform(-99, 99), 70, log_uniform(random, 0.1, 2), 1000
    sky = log_uniform(random, 0.6, 4)
    return Place(out.packed(), tex.texture_bank(random), np.array([sun], "f"), 0.7, sky, free)


def _tree(out: Solids, random: Random) -> None:
    radius = random.uniform(0.8, 3)
    out.stand(CYLINDER, (0, 0, 0), (0.12 * radius, 0.12 * radius, 3 + radius), Material(0.08))
    foliage(out, random, 2.5 + 1.5 * radius, radius, 25)
    leaf = Material(random.uniform(0.05, 0.25))
    for _ in range(60):  # twigs, for a ragged outline
        x, y, z = (random.gauss(0, 0.6 * radius) for _ in range(3))
        size = radius * random.uniform(0.05, 0.3), radius * 0.1, radius * 0.06
        tilt = random.uniform(0, 6), random.uniform(-1, 1), 0
        out.add(ELLIPSOID, (x, y, 2.5 + 1.5 * radius + 1.3 * z), size, leaf, tilt)


def _car(out: Solids, random: Random) -> None:
    paint = textured(random, tex.PATCHES + tex.CLOUDS, shade(random), 0.6, 3)
    dark, cabin = Material(0.03), random.uniform(0.4, 0.9)
    glass = textured(random, tex.CLOUDS + tex.PATCHES, log_uniform(random, 0.03, 0.4), 1, 1)
    out.stand(BOX, (0, 0, 0.25), (4, 1.7, 0.65), paint)
    out.stand(BOX, (-0.2, 0, 0.9), (2.2, 1.45, cabin), random.choice((paint, anything(random))))
    out.stand(BOX, (-0.2, 0, 0.97), (2.24, 1.25, cabin - 0.15), glass)
    out.stand(BOX, (0, 0, random.uniform(0.35, 0.7)), (4.04, 0.5, 0.12), Material(0.8))  # plates
    lamp = Material(shade(random), glow=random.choice((0, 0, 2)))
    for y in (-0.65, 0.65):
        out.stand(BOX, (0, y, 0.7), (4.04, 0.3, 0.15), lamp)
    for x in (-1.3, 1.3):
        out.add(CYLINDER, (x, 0, 0.32), (0.64, 0.64, 1.75), dark, (0, 0, math.pi / 2))


def _post(out: Solids, random: Random) -> None:
    width = random.uniform(0.06, 0.3)
    out.stand(CYLINDER, (0, 0, 0), (width, width, log_uniform(random, 0.8, 7)), anything(random))
