"""Postures as a (yaw, pitch, roll) for each bone, from standing straight. They blend linearly."""

import math
from random import Random

import numpy as np

from deckpilot.geometry import Doubles
from deckpilot.scene.body import template

_SIDES = (("left", 1), ("right", -1))
# Degrees: the upper arm's twist inwards, swing forwards and lift sideways, and the elbow's bend.
_HANGING = ((0, 25), (-8, 10), (4, 14), (5, 30))
_GESTURES = (
    ((55, 80), (10, 25), (5, 15), (85, 110)),  # folded
    ((5, 45), (-10, 25), (5, 15), (60, 120)),  # holding something
    ((60, 80), (-25, -10), (5, 15), (30, 60)),  # in a pocket
    ((50, 80), (-40, -25), (10, 25), (70, 100)),  # on the hip
    ((-60, 30), (0, 130), (0, 70), (0, 120)),  # waving or pointing
    ((0, 10), (-10, 20), (20, 100), (0, 40)),  # held out
)
# Degrees: each leg's hip swing forwards and knee bend; then the chest's lean.
_KNEELS = (
    ((0, 97), (0, 97), 3),
    ((85, 88), (-3, 95), 8),
    ((-3, 95), (85, 88), 8),
    ((55, 148), (55, 148), 10),
    ((105, 135), (105, 135), 30),
)


def _posture(**degrees: tuple[float, float, float]) -> Doubles:
    return np.radians([degrees.get(bone, (0, 0, 0)) for bone in template().bones])


def standing(random: Random, *, gestures: bool = True) -> Doubles:
    """The head looks along x, give or take its tilt; the body may be turned a little under it."""
    gauss, angles = random.gauss, {}
    shared = random.choice(_GESTURES) if gestures and random.random() < 0.25 else None
    for side, sign in _SIDES:
        own = random.choice(_GESTURES) if gestures and random.random() < 0.12 else _HANGING
        twist, swing, lift, elbow = (random.uniform(*span) for span in shared or own)
        angles[f"{side}_upper_arm"] = (-sign * twist, -swing, sign * lift)
        angles[f"{side}_forearm"] = (0, -elbow, 0)
        angles[f"{side}_thigh"] = (sign * gauss(6, 5), gauss(-1, 4), sign * gauss(1.5, 2.5))
        angles[f"{side}_shin"] = (0, abs(gauss(0, 6)), 0)
    turned = gauss(0, 9)
    return _posture(
        pelvis=(turned, gauss(0, 2), gauss(0, 2)),
        chest=(0, gauss(2, 5), gauss(0, 3)),
        neck=(-turned, gauss(0, 5), 0),
        head=(0, gauss(0, 7), gauss(0, 4)),
        **angles,
    )


def stride(phase: float, vigour: float = 1.0) -> Doubles:
    """What walking adds to a standing posture. `phase` grows by 2 pi every two steps."""
    angles = {}
    for side, sign in _SIDES:
        swing = sign * math.sin(phase)
        angles[f"{side}_thigh"] = (0.0, -24 * swing - 6, 0.0)
        angles[f"{side}_shin"] = (0, 8 + 45 * max(sign * math.cos(phase + 0.5), 0), 0)
        angles[f"{side}_upper_arm"] = (0, 17 * swing, 0)
    return vigour * _posture(**angles)


def kneel(random: Random, *, upright: bool = False) -> Doubles:
    """What kneeling or, unless `upright`, crouching adds to a standing posture."""
    *legs, lean = random.choice(_KNEELS[:3] if upright else _KNEELS)
    angles = {"chest": (0.0, lean, 0.0), "neck": (0.0, -lean, 0.0)}
    for (side, _), (hip, knee) in zip(_SIDES, legs, strict=True):
        angles[f"{side}_thigh"] = (0, -hip, 0)
        angles[f"{side}_shin"] = (0, knee, 0)
        angles[f"{side}_foot"] = (0, 65 if knee - hip > 60 else hip - knee, 0)
    return _posture(**angles)


def _legs(random: Random, hip: float, knee: float, lean: float) -> Doubles:
    """`hip` is the thighs' swing forwards, and `lean` the chest's, both in degrees."""
    angles = {"chest": (0.0, lean, 0.0), "neck": (0.0, -0.8 * lean, 0.0)}
    for side, sign in _SIDES:
        angles[f"{side}_thigh"] = (sign * random.gauss(3, 7), -hip + random.gauss(0, 4), 0)
        angles[f"{side}_shin"] = (0, knee + random.gauss(0, 8), 0)
    return _posture(**angles)


def on_a_chair(random: Random) -> Doubles:
    """For `Person.seated`."""
    uniform = random.uniform
    return standing(random) + _legs(random, uniform(78, 90), uniform(60, 100), uniform(-8, 22))


def on_the_floor(random: Random) -> Doubles:
    """Sitting with the legs stretched out, drawn up or crossed."""
    uniform, posture, draw = random.uniform, standing(random), random.random()
    if draw < 0.3:
        return posture + _legs(random, 88, uniform(0, 20), uniform(-10, 20))
    if draw < 0.55:
        bend = uniform(25, 50)
        return posture + _legs(random, 90 + bend, 2 * bend + 10, uniform(0, 20))
    crossed = {}
    for side, sign in _SIDES:
        crossed[f"{side}_thigh"] = (sign * uniform(30, 45), -95.0, 0.0)
        crossed[f"{side}_shin"] = (0, 20, -sign * uniform(120, 140))
    return posture + _posture(chest=(0, uniform(0, 15), 0), **crossed)


def lying(random: Random) -> Doubles:
    """On the back, front or side, or on all fours."""
    uniform, posture, draw = random.uniform, standing(random, gestures=False), random.random()
    if draw < 0.3:
        arms = {f"{side}_upper_arm": (0.0, -75.0, 0.0) for side, _ in _SIDES}
        raised = _posture(pelvis=(0, 78, 0), neck=(0, -uniform(20, 60), 0), **arms)
        return posture + raised + _legs(random, 80, 90, 0)
    if draw < 0.6:
        bend = uniform(0, 60)
        side = _posture(pelvis=(0, 0, random.choice((-88, 88))))
        return posture + side + _legs(random, bend, bend, 0)
    over = random.choice((-1, 1))
    return posture + _posture(pelvis=(0, 88 * over, 0), neck=(0, -uniform(10, 50) * over, 0))


def random_posture(random: Random, *, may_kneel: bool = True) -> Doubles:
    """Standing, walking or kneeling."""
    posture, draw = standing(random), random.random()
    if draw < 0.3:
        return posture + stride(random.uniform(0, math.tau), random.uniform(0.4, 1.2))
    if draw < 0.46 and may_kneel:
        return posture + min(1, random.uniform(0.2, 2)) * kneel(random)
    return posture
