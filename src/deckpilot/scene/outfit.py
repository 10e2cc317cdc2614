"""Skin, hair and clothes, painted by where a point lies on the mean body."""

from random import Random
from typing import NamedTuple

from deckpilot.compiled import Floats, compiled
from deckpilot.scene import textures as tex
from deckpilot.scene.solids import log_uniform, shade

SKIN, HAIR, TOP, TROUSERS, SHOES = range(5)
_EYE_HEIGHT, _MOUTH_HEIGHT, _FACE_FRONT = 1.607, 1.54, 0.105


class Outfit(NamedTuple):
    """Albedos, and limits in metres on the mean body."""

    skin: float
    hair: float
    top: float
    trousers: float
    shoes: float
    beard: float  # a factor on the skin, which also serves for masks
    glasses: float
    fringe: float
    nape: float
    collar: float
    sleeve: float
    hem: float
    cuff: float
    front: float  # a patch on the chest: a print, or what an open jacket shows
    front_width: float
    front_height: float
    pattern: float
    pattern_contrast: float
    pattern_size: float


def random_outfit(random: Random) -> Outfit:
    uniform, chance = random.uniform, random.random
    skin = uniform(0.25, 0.62) if chance() < 0.7 else uniform(0.08, 0.3)
    hair = log_uniform(random, 0.02, 0.14) if chance() < 0.75 else uniform(0.14, 0.7)
    front = random.choice(
        ((0.0, 0.0), (0.0, 0.0), (uniform(0.02, 0.09), 0.5), (uniform(0.05, 0.13), 0.08))
    )
    return Outfit(
        skin=skin,
        hair=hair,
        top=log_uniform(random, 0.03, 0.3) if chance() < 0.35 else shade(random),
        trousers=log_uniform(random, 0.03, 0.25) if chance() < 0.7 else shade(random),
        shoes=shade(random),
        beard=random.choices((1.0, uniform(0.25, 0.8), 0.8 / skin), (70, 24, 6))[0],
        glasses=uniform(0.2, 0.8) if chance() < 0.25 else 1.0,
        fringe=uniform(1.635, 1.685) if chance() < 0.92 else 1.8,
        nape=uniform(1.48, 1.56),
        collar=uniform(1.40, 1.49),
        sleeve=uniform(0.1, 0.25) if chance() < 0.4 else uniform(0.36, 0.5),
        hem=uniform(0.8, 1.02),
        cuff=uniform(0.4, 0.65) if chance() < 0.13 else 0.06,
        front=shade(random),
        front_width=front[0],
        front_height=front[1],
        pattern=float(random.choice(tex.STRIPES + tex.TILES + tex.PATCHES + tex.LEAVES)),
        pattern_contrast=uniform(0.2, 0.9) if chance() < 0.3 else 0.0,
        pattern_size=log_uniform(random, 0.3, 1.2),
    )


@compiled
def region(outfit: Outfit, x: float, z: float, down_arm: float) -> int:
    if down_arm > 0.05:
        return TOP if down_arm < outfit.sleeve else SKIN
    if z > outfit.collar + 0.35 * min(0.06 - x, 0.06):
        if x > 0.085:
            hairline = min(outfit.fringe, outfit.fringe - 0.06 + 2 * (x - 0.085))
        else:
            hairline = min(outfit.nape + 1.6 * max(x, 0.0), 1.62)
        return HAIR if z > hairline else SKIN
    if z > outfit.hem:
        return TOP
    if z > max(outfit.cuff, 0.08):
        return TROUSERS
    return SKIN if z > 0.08 else SHOES


@compiled
def albedo(
    outfit: Outfit, bank: Floats, x: float, y: float, z: float, down_arm: float, footprint: float
) -> float:
    part, across = region(outfit, x, z, down_arm), y + 0.7 * x
    if part == SKIN:
        return outfit.skin * _face(outfit, x, abs(y), z)
    folds = 1 + 0.35 * tex.sample(bank, tex.CLOUDS[0], 2 * across, z, 2 * footprint)
    if part == TOP:
        if x > 0.05 and abs(y) < outfit.front_width and abs(z - 1.28) < outfit.front_height:
            ink = tex.sample(bank, tex.PATCHES[0], 2 * y, 2 * z, 2 * footprint)
            return outfit.front * (1 + 0.06 / outfit.front_height * ink)
        size = outfit.pattern_size
        pattern = tex.sample(bank, int(outfit.pattern), across / size, z / size, footprint / size)
        return outfit.top * folds * (1 + outfit.pattern_contrast * pattern)
    return folds * (
        outfit.hair if part == HAIR else outfit.shoes if part == SHOES else outfit.trousers
    )


@compiled
def _face(outfit: Outfit, x: float, side: float, z: float) -> float:
    """A factor on the skin, with the shadows that the mesh does not cast."""
    if not 1.45 < z < 1.65 or x < 0.06:
        return 1.0
    if z < 1.497:
        return 0.65
    factor = outfit.beard if z < 1.56 + 0.2 * side else 1.0
    if x > _FACE_FRONT:
        if ((side - 0.031) / 0.021) ** 2 + ((z - _EYE_HEIGHT - 0.005) / 0.013) ** 2 < 1:
            factor *= 0.45
        if side < 0.024 and abs(z - _MOUTH_HEIGHT) < 0.006 and outfit.beard <= 1:
            factor *= 0.6
        if abs(z - _EYE_HEIGHT) < 0.016:
            factor *= outfit.glasses
    return factor
