"""A drone and a person in a room. The world's frame is the one that the drone starts in."""

import math
from bisect import bisect_left
from collections import deque
from dataclasses import replace
from functools import cached_property, lru_cache
from random import Random

import numpy as np
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.dronesim.airframe import RESTING_HEIGHT, State
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.scenarios import (
    DOORWAY_ASIDE,
    DOORWAY_WIDTH,
    WALK_RADIUS,
    Act,
    Scenario,
    act,
)
from deckpilot.errors import DeckpilotError
from deckpilot.geometry import Doubles
from deckpilot.scene import postures
from deckpilot.scene.camera import Viewpoint, random_camera
from deckpilot.scene.people import Figure, random_person
from deckpilot.scene.places import Place, room
from deckpilot.scene.renderer import render
from deckpilot.scene.solids import BOX, Material, Solids

EXPOSURE_SECONDS = 0.01
_REMEMBERED_STEPS = 400
_BEHIND_DRONE, _BEHIND_PERSON = 1.2, 2 * WALK_RADIUS + 0.4


class World:
    """`seed` draws the room, the lens, the noise and, unless `subject` is given, the person.

    None of them can occur in a rendered data set. The scenario's time starts when the drone is
    within 5 cm of `take_off_height`.
    """

    def __init__(
        self,
        drone: Crazyflie,
        scenario: str,
        seed: int,
        *,
        subject: int | None = None,
        distance: float = 6.0,
        take_off_height: float = 0.5,
    ) -> None:
        if scenario not in tuple(Scenario):
            raise DeckpilotError(f"there is no scenario {scenario!r}; use {', '.join(Scenario)}")
        if not 1 <= distance <= 10:
            raise DeckpilotError("the person must start 1 to 10 m from the drone")
        self.drone, self.scenario = drone, Scenario(scenario)
        self.began = math.inf  # when the scenario's time started, on the drone's clock
        self._seed, self._begin_height = seed, RESTING_HEIGHT + take_off_height - 0.05

        own = Random(f"flight/subject/{seed if subject is None else subject}")
        self.stature = own.uniform(1.65, 1.85)
        self._person = random_person(own, self.stature)
        random = Random(f"flight/run/{seed}")
        self._standing = postures.standing(random, gestures=False)
        self._kneel = postures.kneel(random, upright=True)
        self._spot = distance, random.uniform(-0.3, 0.3)
        self._heading, self._side = math.pi + random.uniform(-0.15, 0.15), random.choice((-1, 1))
        self._camera = random_camera(random)
        self._half_length = (_BEHIND_DRONE + distance + _BEHIND_PERSON) / 2
        self._into_room = np.array([_BEHIND_DRONE - self._half_length, 0, 0])
        self._posed = lru_cache(8)(self._pose)
        self._past = deque([(drone.time, drone.true)], _REMEMBERED_STEPS)
        self._frozen: tuple[float, State] | None = None

    @property
    def time(self) -> float:
        return self.drone.time

    def step(self, dt: float) -> None:
        """Steps the drone too. Keep `dt` to 10 ms or less: frames are seen from these moments."""
        self.drone.step(dt)
        self._past.append((self.time, self.drone.true))
        if self.began == math.inf and self.drone.true.position[2] > self._begin_height:
            self.began = self.time

    def freeze_camera(self, frozen: bool) -> None:
        """While it is frozen, the camera repeats one frame, noise and all."""
        self._frozen = (self._frozen or self._past[-1]) if frozen else None

    def head(self, time: float) -> tuple[Doubles, float]:
        """The true centre of the head, and the heading."""
        now = self._act(time)
        height = self._posed(now.kneeling, now.stride_phase, now.vigour).head[2]
        x, y, heading = self._placement(now)
        return np.array([x, y, height]), heading

    def is_hidden(self, time: float) -> bool:
        return self._act(time).aside > DOORWAY_ASIDE - DOORWAY_WIDTH / 2

    def seen_from(self, time: float) -> tuple[float, State]:
        """The moment that a frame exposed at a recent `time` shows, and the drone's state then."""
        if self._frozen:
            return self._frozen
        index = min(bisect_left(self._past, time, key=lambda step: step[0]), len(self._past) - 1)
        moment, state = self._past[index]
        ahead = min(moment - time, 0.01)
        yaw, pitch, roll = (
            a - rate * ahead for a, rate in zip(state[2:5], state.rates, strict=True)
        )
        return time, state._replace(yaw=yaw, pitch=pitch, roll=roll)

    def frame(self, time: float, exposure: float = EXPOSURE_SECONDS) -> NDArray[np.uint8]:
        """The sensor's 162x162 frame, with the middle of its exposure at a recent `time`."""
        time, state = self.seen_from(time)
        yaw_rate, pitch_rate, _ = state.rates
        pixels = self._camera.focal * exposure
        smear = -pitch_rate * pixels, yaw_rate * pixels
        view = Viewpoint(
            self._into_room + state.position, state.yaw, state.pitch, state.roll, smear
        )
        now = self._act(time)
        x, y, heading = self._placement(now)
        figure = self._posed(now.kneeling, now.stride_phase, now.vigour)
        figure = figure.moved(x + self._into_room[0], y, heading)
        noise = np.random.default_rng(Random(f"{self._seed}/{time:.6f}").getrandbits(64))
        margin = (geometry.BINNED_SIZES[0][0] - geometry.FRAME_SIZE[0]) // 2
        return np.pad(render(self._place, [figure], view, self._camera, noise), margin, "edge")

    @cached_property
    def _place(self) -> Place:
        random = Random(f"flight/room/{self._seed}")
        free = self._half_length, random.uniform(3.3, 4.5)
        place = room(random, free, tidy=random.random() < 0.5)
        if self.scenario is not Scenario.LEAVE:
            return place
        doorway, (x, y, _) = Solids(), self._placement(Act(aside=DOORWAY_ASIDE))
        base = x + self._into_room[0], y, 0
        doorway.stand(BOX, base, (1.2, DOORWAY_WIDTH + 0.3, 2.3), Material(0.5))
        return replace(place, solids=np.vstack([place.solids, doorway.packed()]))

    def _act(self, time: float) -> Act:
        return act(self.scenario, time - self.began)

    def _placement(self, now: Act) -> tuple[float, float, float]:
        x, y = self._spot
        return x + now.away, y + self._side * now.aside, self._heading - self._side * now.turned

    def _pose(self, kneeling: float, stride_phase: float, vigour: float) -> Figure:
        posture = self._standing + kneeling * self._kneel + postures.stride(stride_phase, vigour)
        return self._person.posed(posture)
