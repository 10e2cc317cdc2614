"""Things that stand on floors and hang on walls, each built at the current spot, facing along x.

Several are about as tall and narrow as a person, so that a model learns the difference.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from random import Random

from deckpilot.scene import textures as tex
from deckpilot.scene.solids import (
    BOX,
    CYLINDER,
    ELLIPSOID,
    Material,
    Solids,
    Vector,
    log_uniform,
    shade,
    textured,
)

REACH = 0.8  # metres from its spot within which any piece of furniture stays


def anything(random: Random) -> Material:
    if random.random() < 0.55:
        return textured(random, tex.CLOUDS, shade(random), 0.3, 1.5)
    return textured(random, tuple(range(len(tex.KINDS))), shade(random), 0.9, 1.0)


def oddments(out: Solids, random: Random, height: float, width: float) -> None:
    for _ in range(random.randint(0, 4)):
        size = random.uniform(0.04, 0.3), random.uniform(0.08, 0.5), random.uniform(0.08, 0.45)
        base = random.uniform(-0.1, 0.1), random.uniform(-0.4, 0.4) * width, height
        if random.random() < 0.25:
            _bottle(out, random, base, random.uniform(0.2, 0.5))
        else:
            out.stand(random.choice((BOX, BOX, CYLINDER, ELLIPSOID)), base, size, anything(random))


def _bottle(out: Solids, random: Random, base: Vector, height: float) -> None:
    """Or a vase, or a fire extinguisher: shoulders, a neck and a cap."""
    (x, y, z), uniform = base, random.uniform
    width, trunk = height * uniform(0.2, 0.42), height * uniform(0.5, 0.75)
    glass = textured(random, tex.CLOUDS * 2 + tex.STRIPES + tex.PATCHES, shade(random), 0.9, height)
    neck = width * uniform(0.25, 0.5)
    out.stand(CYLINDER, base, (width, width, trunk), glass)
    out.add(ELLIPSOID, (x, y, z + trunk), (width, width, height * uniform(0.12, 0.5)), glass)
    out.stand(CYLINDER, (x, y, z + trunk), (neck, neck, height - trunk), glass)
    if random.random() < 0.75:
        size = 1.15 * neck, 1.15 * neck, height * uniform(0.04, 0.16)
        out.add(CYLINDER, (x, y, z + height), size, Material(shade(random)))
    if random.random() < 0.5:
        label = 1.02 * width, 1.02 * width, trunk * uniform(0.2, 0.6)
        out.stand(CYLINDER, (x, y, z + trunk * uniform(0.1, 0.4)), label, anything(random))


def bottles(out: Solids, random: Random) -> None:
    """On a counter. Most are far too large, which is how a real one looks from close by."""
    top, height = random.uniform(0.02, 0.9), log_uniform(random, 0.3, 1.6)
    out.stand(BOX, (0, 0, 0), (0.6, 1.4, top), anything(random))
    for place in random.sample((-0.5, 0, 0.5), random.randint(1, 3)):
        _bottle(out, random, (0, place, top), height * random.uniform(0.85, 1.1))


def table(out: Solids, random: Random) -> None:
    width, height, legs = random.uniform(0.6, 1.4), random.uniform(0.45, 0.9), anything(random)
    out.stand(BOX, (0, 0, height), (0.7, width, 0.04), anything(random))
    for x, y in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        out.stand(BOX, (0.3 * x, 0.45 * width * y, 0), (0.05, 0.05, height), legs)
    oddments(out, random, height, width)
    if random.random() < 0.5:
        screen = Material(0.04, tex.PATCHES[0], 0.8, glow=random.choice((0, 0, 1.2)))
        out.stand(BOX, (-0.1, 0, height + 0.15), (0.04, 0.55, 0.34), screen)
        out.stand(BOX, (-0.12, 0, height), (0.05, 0.07, 0.2), legs)


def chair(out: Solids, random: Random) -> None:
    cover, back = Material(shade(random)), random.uniform(0.25, 0.65)
    out.stand(CYLINDER, (0, 0, 0), (0.06, 0.06, 0.45), cover)
    out.stand(CYLINDER, (0, 0, 0.03), (0.55, 0.55, 0.04), cover)
    out.stand(BOX, (0, 0, 0.44), (0.46, 0.48, 0.08), cover)
    out.stand(random.choice((BOX, ELLIPSOID)), (-0.22, 0, 0.55), (0.1, 0.46, back), cover)
    if random.random() < 0.2:
        out.stand(BOX, (-0.24, 0, 0.58 + back), (0.07, 0.28, 0.14), cover)


def seat(out: Solids, random: Random, height: float = 0.46) -> None:
    """A dining chair, a stool or an armchair."""
    wood, back, draw = Material(shade(random)), random.uniform(0.3, 0.6), random.random()
    if draw < 0.25:
        cover = anything(random)
        out.stand(BOX, (0, 0, 0.05), (0.5, 0.6, height - 0.05), cover)
        out.stand(BOX, (-0.32, 0, 0.05), (0.16, 0.85, height + back), cover)
        for y in (-0.37, 0.37):
            out.stand(BOX, (0, y, 0.05), (0.55, 0.14, height + 0.12), cover)
        return
    out.stand(BOX, (0, 0, height - 0.04), (0.42, 0.44, 0.04), wood)
    for x, y in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        post = height + back * (x < 0 and draw < 0.85)
        out.stand(BOX, (0.2 * x, 0.2 * y, 0), (0.04, 0.04, post), wood)
    for slat in range(random.randint(1, 3) * (draw < 0.85)):
        size = 0.03, 0.42, random.uniform(0.04, 0.16)
        out.add(BOX, (-0.21, 0, height + back * (1 - 0.3 * slat)), size, wood)


def _coat(out: Solids, random: Random, x: float, y: float, collar: float) -> None:
    uniform = random.uniform
    cloth = textured(random, tex.CLOUDS * 3 + tex.STRIPES, shade(random), 0.5, 0.6)
    width, length = uniform(0.22, 0.48), min(uniform(0.55, 1.1), collar - 0.1)
    out.add(ELLIPSOID, (x, y, collar - 0.16), (0.16, width, 0.32), cloth)
    out.stand(CYLINDER, (x, y, collar - length), (0.16, width, length - 0.16), cloth)
    for side in (-1, 1):
        shoulder = x, y + side * 0.45 * width, collar - 0.12
        out.rod(shoulder, (x, y + side * uniform(0.4, 0.7) * width, collar - 0.7), 0.09, cloth)


def coats(out: Solids, random: Random) -> None:
    """On a stand, or over a chair's back."""
    if random.random() < 0.3:
        seat(out, random)
        return _coat(out, random, -0.24, 0, random.uniform(0.85, 1.05))
    height, metal = random.uniform(1.6, 1.9), Material(shade(random))
    out.rod((0, 0, 0), (0, 0, height), 0.04, metal)
    out.stand(CYLINDER, (0, 0, 0), (0.4, 0.4, 0.04), metal)
    for _ in range(random.randint(1, 3)):
        x, y = random.gauss(0, 0.08), random.gauss(0, 0.1)
        _coat(out, random, x, y, height - random.uniform(0.05, 0.3))


def hooks(out: Solids, random: Random) -> None:
    collar = random.uniform(1.3, 1.8)
    for place in range(random.randint(1, 3)):
        _coat(out, random, 0.09, 0.35 * place, collar)


def lamp(out: Solids, random: Random) -> None:
    """A globe or a shade, on a pole or on a bulging foot that stands on a side table."""
    uniform, stem = random.uniform, anything(random)
    if random.random() < 0.5:
        height = uniform(1.1, 1.7)
        out.stand(CYLINDER, (0, 0, 0), (0.3, 0.3, 0.03), stem)
        out.rod((0, 0, 0), (0, 0, height), uniform(0.02, 0.07), stem)
    else:
        top, foot, girth = uniform(0.4, 0.9), uniform(0.2, 0.45), uniform(0.1, 0.3)
        out.stand(BOX, (0, 0, 0), (0.4, uniform(0.3, 0.7), top), anything(random))
        out.stand(ELLIPSOID, (0, 0, top), (girth, girth, foot), stem)
        height = top + foot
    width, light = uniform(0.16, 0.45), Material(shade(random), glow=random.choice((0, 0, 1, 4)))
    size = width, width, width * uniform(0.6, 1.3)
    out.stand(random.choice((CYLINDER, ELLIPSOID)), (0, 0, height), size, light)


def bicycle(out: Solids, random: Random) -> None:
    radius, tube = random.uniform(0.22, 0.35), Material(shade(random))
    tyre, thickness = Material(random.uniform(0.02, 0.1)), log_uniform(random, 0.03, 0.12)
    for hub in (-0.45, 0.45):
        turns = [n * math.tau / 10 for n in range(11)]
        rim = [(0, hub + radius * math.cos(t), radius * (1 + math.sin(t))) for t in turns]
        for start, end in pairwise(rim):
            out.rod(start, end, thickness, tyre)
        out.rod((0, hub, radius), (0, 0.6 * hub, 3 * radius), thickness, tube)
        out.rod((0, 0, radius), (0, 0.7 * hub, 2.4 * radius), thickness, tube)
    out.rod((0, -0.3, 2.4 * radius), (0, 0.3, 2.4 * radius), thickness, tube)
    out.rod((-0.28, 0.27, 3 * radius), (0.28, 0.27, 3 * radius), 0.03, tube)
    out.add(ELLIPSOID, (0, -0.27, 3 * radius), (0.15, 0.28, 0.08), tyre)


def cabinet(out: Solids, random: Random) -> None:
    size = random.uniform(0.3, 0.6), random.uniform(0.35, 1.4), random.uniform(0.5, 2.2)
    full = textured(random, tex.SHELVES + tex.WINDOWS, shade(random), 1.0, 1.4)
    out.stand(BOX, (0, 0, 0), size, random.choice((full, anything(random))))
    oddments(out, random, size[2], size[1])


def sofa(out: Solids, random: Random) -> None:
    cover = anything(random)
    out.stand(BOX, (0, 0, 0.05), (0.7, 1.4, 0.4), cover)
    out.stand(BOX, (-0.25, 0, 0.4), (0.2, 1.4, 0.45), cover)
    oddments(out, random, 0.45, 1.2)


def pile(out: Solids, random: Random) -> None:
    height = 0.0
    for _ in range(random.randint(1, 4)):
        size = random.uniform(0.2, 0.7), random.uniform(0.2, 0.7), random.uniform(0.2, 0.6)
        kind = random.choice((BOX, BOX, CYLINDER, ELLIPSOID))
        out.stand(kind, (0, random.uniform(-0.1, 0.1), height), size, anything(random))
        height += size[2] * 0.95


def jumble(out: Solids, random: Random) -> None:
    """An irregular heap, such as a motorbike, a robot or a loaded coat rack."""
    height, spread, main = random.uniform(0.5, 1.9), random.uniform(0.08, 0.4), anything(random)
    for _ in range(random.randint(6, 16)):
        x, y = (random.uniform(-spread, spread) for _ in range(2))
        size = random.uniform(0.05, 0.35), random.uniform(0.05, 0.35), random.uniform(0.1, 0.7)
        tilt = random.uniform(0, 6), random.gauss(0, 0.6), 0
        material = main if random.random() < 0.6 else anything(random)
        kind = random.choice((BOX, CYLINDER, ELLIPSOID))
        out.add(kind, (x, y, random.uniform(0.1, height)), size, material, tilt)


def stand(out: Solids, random: Random) -> None:
    """A lamp, fan, sign or camera, on a pole or a tripod."""
    height, metal = random.uniform(0.9, 2.0), Material(shade(random))
    fork = height * random.choice((0.05, 0.4, 0.95))
    out.rod((0, 0, fork), (0, 0, height), random.uniform(0.02, 0.08), metal)
    for leg in range(3):
        out.rod(
            (0.35 * math.cos(leg * 2.1), 0.35 * math.sin(leg * 2.1), 0), (0, 0, fork), 0.03, metal
        )
    size = random.uniform(0.08, 0.4), random.uniform(0.12, 0.6), random.uniform(0.12, 0.6)
    top = anything(random)._replace(glow=random.choice((0, 0, 0, 3)))
    out.stand(random.choice((BOX, CYLINDER, ELLIPSOID)), (0, 0, height), size, top)


def foliage(out: Solids, random: Random, height: float, radius: float, clumps: int) -> None:
    green = textured(random, tex.LEAVES, random.uniform(0.06, 0.3), 1.0, 2 * radius)
    for _ in range(clumps):
        x, y, z = (random.gauss(0, 0.45 * radius) for _ in range(3))
        wide, flat = radius * random.uniform(0.15, 0.8), radius * random.uniform(0.1, 0.5)
        tilt = random.uniform(0, 6), random.uniform(-1, 1), 0
        out.add(ELLIPSOID, (x, y, height + 1.3 * z), (wide, flat, flat), green, tilt)


def plant(out: Solids, random: Random) -> None:
    height = random.uniform(0.6, 1.6)
    out.stand(CYLINDER, (0, 0, 0), (0.32, 0.32, 0.35), anything(random))
    out.rod((0, 0, 0.3), (0, 0, height), 0.03, Material(0.1))
    foliage(out, random, height, random.uniform(0.3, 0.5), 14)


def frame(out: Solids, random: Random) -> None:
    """A ladder, rack or railing."""
    height, half, metal = random.uniform(0.8, 2.3), random.uniform(0.2, 0.6), anything(random)
    lean, rungs = random.choice((0, 0.4)), random.randint(1, 5)
    for y in (-half, half):
        out.rod((lean, y, 0), (0, y, height), 0.04, metal)
    for rung in range(1, rungs + 1):
        x, z = lean * (1 - rung / rungs), height * rung / rungs
        out.rod((x, -half, z), (x, half, z), 0.04, metal)
    if random.random() < 0.4:  # something hung on it
        out.stand(BOX, (0.05, 0, height * 0.4), (0.08, half * 1.6, height * 0.55), anything(random))


FURNITURE: tuple[Callable[[Solids, Random], None], ...] = (
    *(table, table, chair, chair, seat, cabinet, cabinet, sofa, pile, jumble, stand, plant, frame),
    *(bottles, coats, lamp, bicycle),
)


def _panel(
    out: Solids, random: Random, bottom: float, width: float, height: float, face: Material
) -> None:
    depth, border = random.uniform(0.03, 0.1), random.choice((0, 0.05, 0.12))
    if border:
        size = depth, width + 2 * border, height + 2 * border
        out.stand(BOX, (0, 0, bottom - border), size, Material(shade(random)))
    out.stand(BOX, (0.01, 0, bottom), (depth, width, height), face)


def door(out: Solids, random: Random) -> None:
    _panel(out, random, 0, random.uniform(0.7, 1.6), random.uniform(1.95, 2.2), anything(random))
    if random.random() < 0.5:
        size = 0.14, random.uniform(0.15, 0.5), random.uniform(0.15, 0.7)
        out.stand(BOX, (0, 0, random.uniform(1, 1.4)), size, anything(random))


def window(out: Solids, random: Random) -> None:
    outside = tex.WINDOWS + tex.PATCHES + tex.STRIPES + tex.LEAVES + tex.THICKET + tex.COLLAGE
    view = textured(random, outside, 0.03, 1.0, 2.5)
    view = view._replace(glow=random.choice((0, 1, 2, 5)))
    size = random.uniform(0.6, 2.8), random.uniform(0.8, 1.7)
    _panel(out, random, random.uniform(0.3, 1.1), *size, view)


def picture(out: Solids, random: Random) -> None:
    face = textured(random, tex.PATCHES + tex.CLOUDS + tex.COLLAGE, shade(random), 1.0, 1.2)
    size = random.uniform(0.25, 1.8), random.uniform(0.25, 1.1)
    _panel(out, random, random.uniform(0.8, 1.6), *size, face)


def curtain(out: Solids, random: Random) -> None:
    cloth = textured(random, tex.STRIPES, shade(random), 0.8, 1.2)
    bottom = random.choice((0.1, 0.9))
    size = 0.14, random.uniform(0.4, 3.5), random.choice((0.9, 2.4, 2.6)) - 0.7 * bottom
    out.stand(BOX, (0, 0, bottom), size, cloth)


def fixture(out: Solids, random: Random) -> None:
    """A clock, sign, speaker, pipe or pillar."""
    if random.random() < 0.6:
        size = random.uniform(0.1, 0.3), random.uniform(0.12, 0.45), random.uniform(0.12, 0.55)
        base = 0, 0, random.uniform(0.4, 2.4)
        out.stand(random.choice((BOX, CYLINDER, ELLIPSOID)), base, size, anything(random))
    else:
        width = random.uniform(0.04, 0.5)
        out.stand(random.choice((BOX, CYLINDER)), (0, 0, 0), (width, width, 5), anything(random))


WALL_FITTINGS = (*(door, window, picture) * 2, curtain, *(fixture,) * 3, hooks)
