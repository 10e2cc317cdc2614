"""A person who plays a role."""

import math
from functools import lru_cache
from random import Random

from deckpilot.dronesim.scenarios import Act, Role, Seat
from deckpilot.firmware.pilot.binding import Vector
from deckpilot.geometry import Doubles
from deckpilot.scene import postures
from deckpilot.scene.people import Figure, random_person

# Posing a body is slow, so there are only so many postures.
_KNEELING_STEPS, _STRIDE_STEPS, _VIGOUR_STEPS = 45, 24, 10


class Actor:
    """`own` draws the person. Times are the scenario's."""

    def __init__(self, role: Role, own: Random, standing: Doubles, kneel: Doubles) -> None:
        self.act, self.stature = role.act, own.uniform(*role.statures)
        self._person = random_person(own, self.stature)
        self._standing, self._kneel = standing, kneel
        self._seated: Figure | None = None
        if role.seat is Seat.CHAIR:
            self._seated = self._person.seated(postures.on_a_chair(own), own)
        elif role.seat is Seat.FLOOR:
            self._seated = self._person.posed(postures.on_the_floor(own))
        self._posed = lru_cache(256)(self._pose)

    def head(self, time: float) -> tuple[Vector, float]:
        """Its true centre, and the heading."""
        now = self.act(time)
        return (now.x, now.y, float(self._figure(now).head[2])), now.heading

    def figure(self, time: float) -> Figure:
        now = self.act(time)
        return self._figure(now).moved(now.x, now.y, now.heading)

    def _figure(self, now: Act) -> Figure:
        if self._seated:
            return self._seated
        vigour = round(now.vigour * _VIGOUR_STEPS)
        phase = round(now.stride_phase / math.tau * _STRIDE_STEPS) % _STRIDE_STEPS if vigour else 0
        return self._posed(round(now.kneeling * _KNEELING_STEPS), phase, vigour)

    def _pose(self, kneeling: int, phase: int, vigour: int) -> Figure:
        stride = postures.stride(math.tau * phase / _STRIDE_STEPS, vigour / _VIGOUR_STEPS)
        return self._person.posed(
            self._standing + kneeling / _KNEELING_STEPS * self._kneel + stride
        )
