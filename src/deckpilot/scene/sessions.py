"""Recordings like the pitch paper's: few people in few laboratories, in runs of similar frames.

Each person has one session. In its first fifth the drone stands level on a cart, and in the rest a
pilot flies it. The poses are exact, as motion capture's are, but the attitude is an estimate.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from deckpilot import geometry
from deckpilot.geometry import Doubles
from deckpilot.scene import postures
from deckpilot.scene.camera import Viewpoint, random_camera
from deckpilot.scene.people import random_person
from deckpilot.scene.places import laboratory
from deckpilot.scene.renderer import render
from deckpilot.scene.takes import Named, RenderedFrame

FRAME_SECONDS, _EXPOSURE_SECONDS = 0.2, 0.01
_CART_SHARE = 0.2
_RANGES, _FLOWN_HEIGHTS, _CART_HEIGHTS = (1.0, 3.5), (0.7, 2.1), (1.0, 1.6)
_BEARING, _PHI = 0.57, 1.2  # the most, in radians
_TILTS, _ESTIMATE_ERROR = (math.radians(1), math.radians(8)), math.radians(1)  # root mean square
_GRAVITY, _STEP_SECONDS = 9.81, 0.01
_POSTURE_SECONDS, _STRIDE_SECONDS = 4.0, 1.1
_WAVES = 8


@dataclass(frozen=True)
class Sessions:
    """People and rooms are numbered, and a number means the same one in every set."""

    frames: int
    people: int
    rooms: int
    first_person: int = 0
    first_room: int = 0

    def render(self, numbers: range) -> Iterator[Named]:
        for session, indices in self._parts(numbers):
            yield from session.render(indices)

    def attitudes(self, delay: float) -> Doubles:
        """Each frame's pitch and roll, as estimated so many seconds before it."""
        parts = self._parts(range(self.frames))
        return np.hstack([session.estimate(indices, delay) for session, indices in parts])

    def _parts(self, numbers: range) -> Iterator[tuple["_Session", NDArray[np.int64]]]:
        for who, own in groupby(numbers, lambda number: number * self.people // self.frames):
            first, end = (math.ceil(n * self.frames / self.people) for n in (who, who + 1))
            room = self.first_room + who % self.rooms
            yield _Session(self.first_person + who, room, end - first), np.array([*own]) - first


class _Wander:
    """A smooth random signal of variance 1, of waves from one to four times `seconds` long."""

    def __init__(self, random: Random, seconds: float) -> None:
        self._rates = np.array([math.tau / seconds / 4 ** random.random() for _ in range(_WAVES)])
        self._phases = np.array([random.uniform(0, math.tau) for _ in range(_WAVES)])

    def __call__(self, time: Doubles, integrals: int = 0) -> Doubles:
        waves = np.cos(np.multiply.outer(time, self._rates) + self._phases)
        return np.asarray(waves @ self._rates**-integrals * math.sqrt(2 / _WAVES))

    def within(self, time: Doubles, low: float, high: float) -> Doubles:
        """Evenly spread."""
        return np.asarray(low + (high - low) * ndtr(self(time)))


class _Session:
    def __init__(self, person: int, room: int, frames: int) -> None:
        self._person, self._room, self._frames = person, room, frames
        random = Random(f"session/{person}/{room}")
        self._cart_height, self._way = random.uniform(*_CART_HEIGHTS), random.uniform(0, math.tau)
        self._range, self._height, self._bearing, self._phi, self._turn, self._unrest = (
            _Wander(random, seconds) for seconds in (6, 5, 4, 5, 30, 8)
        )
        self._middle, self._sway, self._error = (
            (_Wander(random, seconds), _Wander(random, seconds)) for seconds in (25, 0.9, 2)
        )

    def render(self, indices: NDArray[np.int64]) -> Iterator[Named]:
        room = Random(f"session/room/{self._room}")
        place, camera = laboratory(room), random_camera(room)
        person = random_person(Random(f"session/person/{self._person}"))
        times, flown = indices.astype(np.float64) * FRAME_SECONDS, self._is_flown(indices)
        (drone, spot, yaw), later = (self._layout(times + t, flown) for t in (0, _EXPOSURE_SECONDS))
        (pitch, roll), estimate = self._attitude(times, flown), self.estimate(indices, 0)
        turned = pitch - self._attitude(times + _EXPOSURE_SECONDS, flown)[0], later[2] - yaw
        speed = np.hypot(*(later[1] - spot)) / _EXPOSURE_SECONDS
        height = np.where(flown, self._height.within(times, *_FLOWN_HEIGHTS), self._cart_height)
        heading = yaw + math.pi + self._phi.within(times, -_PHI, _PHI)
        for n, index in enumerate(indices.tolist()):
            posture = self._posture(times[n], speed[n])
            figure = person.posed(posture).moved(spot[0, n], spot[1, n], heading[n])
            smear = turned[0][n] * camera.focal, turned[1][n] * camera.focal
            view = Viewpoint(np.append(drone[:, n], height[n]), yaw[n], pitch[n], roll[n], smear)
            noise = np.random.default_rng([self._person, self._room, index])
            image = render(place, [figure], view, camera, noise)
            pose = geometry.relative_pose(figure.head, figure.heading, view.position, view.yaw)
            frame = RenderedFrame(image, pose, estimate[0, n], estimate[1, n])
            yield frame, f"person{self._person}", f"room{self._room}"

    def estimate(self, indices: NDArray[np.int64], delay: float) -> Doubles:
        times = indices.astype(np.float64) * FRAME_SECONDS - delay
        errors = np.array([error(times) for error in self._error]) * _ESTIMATE_ERROR
        return self._attitude(times, self._is_flown(indices)) + errors

    def _is_flown(self, indices: NDArray[np.int64]) -> NDArray[np.bool_]:
        return indices >= _CART_SHARE * self._frames

    def _layout(self, times: Doubles, flown: NDArray[np.bool_]) -> tuple[Doubles, Doubles, Doubles]:
        """The drone's and the person's x and y, and the drone's yaw."""
        way = self._way + 1.5 * self._turn(times)
        half = self._range.within(times, *_RANGES) / 2 * np.array([np.cos(way), np.sin(way)])
        middle = np.array([axis.within(times, -0.6, 0.6) for axis in self._middle])
        sway = np.array([axis(times, integrals=2) for axis in self._sway])
        sway *= _GRAVITY * self._unrest.within(times, *_TILTS) * flown
        yaw = way + self._bearing.within(times, -_BEARING, _BEARING)
        return middle - half + sway, middle + half, yaw

    def _attitude(self, times: Doubles, flown: NDArray[np.bool_]) -> Doubles:
        """The pitch and roll that give the drone its acceleration."""
        before, now, after = (self._layout(times + n * _STEP_SECONDS, flown) for n in (-1, 0, 1))
        x, y = (before[0] - 2 * now[0] + after[0]) / _STEP_SECONDS**2 / _GRAVITY * flown
        cos, sin = np.cos(now[2]), np.sin(now[2])
        return np.asarray(np.arctan([cos * x + sin * y, sin * x - cos * y]))

    def _posture(self, time: float, speed: float) -> Doubles:
        count, share = divmod(time / _POSTURE_SECONDS, 1)
        last, coming = (
            postures.standing(Random(f"session/posture/{self._person}/{count + n:.0f}"))
            for n in (0, 1)
        )
        stride = postures.stride(math.tau * time / _STRIDE_SECONDS, min(speed, 1))
        return last + share * (coming - last) + stride
