"""A drone and people in a room. The world's frame is the one that the drone starts in."""

import math
from bisect import bisect_left
from collections import deque
from random import Random

import numpy as np
from numpy.typing import NDArray

from deckpilot import geometry
from deckpilot.data.resizing import resize
from deckpilot.dronesim.actors import Actor
from deckpilot.dronesim.airframe import RADIUS, RESTING_HEIGHT, State
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.layout import BEND, Room
from deckpilot.dronesim.posters import HungPoster
from deckpilot.dronesim.rooms import obstacles_in, room_for
from deckpilot.dronesim.scenarios import Scenario, script_for, script_of
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.pilot.binding import Vector
from deckpilot.host.flight.plan import FlightPlan
from deckpilot.scene import postures
from deckpilot.scene.camera import Viewpoint, random_camera
from deckpilot.scene.renderer import look

EXPOSURE_SECONDS = 0.01
_REMEMBERED_STEPS = 400
_CLEARANCE_STEP, _RANGING_SECONDS = 0.01, 0.1
_DRAWN_BELOW, _DRAWN_CUBIC_METRES = 2.0, 0.004
_USUAL = FlightPlan()


class World:
    """`seed` draws the scene, the lens, the noise and, unless `subject` is given, the people.

    None of them can occur in a rendered data set. The scenario's time starts when the drone is
    within 5 cm of `take_off_height`. A drone that touches a wall or furniture stops its motors.
    With `lab`, the room is tidy and evenly lit, as the paper's was.
    """

    def __init__(
        self,
        drone: Crazyflie,
        scenario: str | Room,
        seed: int,
        *,
        subject: int | None = None,
        lab: bool = False,
        distance: float = _USUAL.start_distance,
        take_off_height: float = _USUAL.settings.take_off_height,
    ) -> None:
        room = BEND if scenario == "bend" else scenario
        if not (isinstance(room, Room) or room in tuple(Scenario)):
            names = ", ".join([*Scenario, "bend"])
            raise DeckpilotError(f"there is no scenario {scenario!r:.60}; use {names}")
        if not 1 <= distance <= 10:
            raise DeckpilotError("the person must start 1 to 10 m from the drone")
        self.drone = drone
        self.began = math.inf  # when the scenario's time started, on the drone's clock
        self.clearance = math.inf  # the least so far, from the propellers to walls and furniture
        self._seed, self._begin_height = seed, RESTING_HEIGHT + take_off_height - 0.05

        random = Random(f"flight/run/{seed}")
        stance = postures.standing(random, gestures=False), postures.kneel(random, upright=True)
        self._posters = list[HungPoster]()
        if isinstance(room, Room):
            script, self._posters = script_of(room), [HungPoster(one, room) for one in room.posters]
        else:
            script = script_for(Scenario(room), random, distance)
        name = f"flight/subject/{seed if subject is None else subject}"
        self.actors = [
            Actor(role, Random(name + "/other" * index), *stance)
            for index, role in enumerate(script.roles)
        ]
        self._camera = random_camera(random)
        self._place = room_for(script, Random(f"flight/room/{seed}"), self._posters, lab=lab)
        self._obstacles = obstacles_in(self._place)
        self._measured_at: Vector = (math.inf, 0.0, 0.0)
        self._slack, self._ranged = 0.0, -math.inf
        self._past = deque([(drone.time, drone.true)], _REMEMBERED_STEPS)
        self._frozen: tuple[float, State] | None = None

    @property
    def time(self) -> float:
        return self.drone.time

    @property
    def has_collided(self) -> bool:
        return self.clearance <= 0

    def step(self, dt: float) -> None:
        """Steps the drone too. Keep `dt` to 10 ms or less: frames are seen from these moments."""
        self.drone.step(dt)
        state = self.drone.true
        self._past.append((self.time, state))
        if self.began == math.inf and state.position[2] > self._begin_height:
            self.began = self.time
        if math.dist(state.position, self._measured_at) > self._slack and not self.has_collided:
            self._measure_clearance(state)
        if self.drone.has_multiranger and self.time - self._ranged >= _RANGING_SECONDS:
            self._measure_ranges(state)

    def freeze_camera(self, frozen: bool) -> None:
        """While it is frozen, the camera repeats one frame, noise and all."""
        self._frozen = (self._frozen or self._past[-1]) if frozen else None

    def heads(self, time: float, *, hidden: bool = True) -> list[tuple[Vector, float]]:
        """Each head's true centre and heading. The first is that of the person to follow."""
        time -= self.began
        return [one.head(time) for one in self.actors if hidden or not one.act(time).is_hidden]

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

    def frame(
        self,
        time: float,
        exposure: float = EXPOSURE_SECONDS,
        size: tuple[int, int] = geometry.BINNED_SIZES[0],
    ) -> NDArray[np.uint8]:
        """The sensor's frame, with the middle of its exposure at a recent `time`.

        An unbinned one is enlarged from the binned.
        """
        time, state = self.seen_from(time)
        yaw_rate, pitch_rate, _ = state.rates
        pixels = self._camera.focal * exposure
        smear = -pitch_rate * pixels, yaw_rate * pixels
        view = Viewpoint(np.array(state.position), state.yaw, state.pitch, state.roll, smear)
        figures = [actor.figure(time - self.began) for actor in self.actors]
        noise = np.random.default_rng(Random(f"{self._seed}/{time:.6f}").getrandbits(64))
        margin = (geometry.BINNED_SIZES[0][0] - geometry.FRAME_SIZE[0]) // 2
        sight = look(self._place, figures, view, self._camera)
        for poster in self._posters:
            poster.paint(sight, view, self._camera)
        frame = np.pad(self._camera.develop(sight.light, smear, noise), margin, "edge")
        if size[1] != len(frame):
            frame = resize(frame[None], (size[1], size[1]))[0]
        return frame[(size[1] - size[0]) // 2 :][: size[0]]

    def outlines(self) -> list[list[float]]:
        """Of the walls and the larger furniture: rows of x, y, z, yaw, length, width and height."""
        return self._obstacles.outlines(_DRAWN_BELOW, _DRAWN_CUBIC_METRES)

    def _measure_clearance(self, state: State) -> None:
        now = max(float(self._obstacles.distances(state.position).min()) - RADIUS, 0.0)
        self.clearance = min(self.clearance, now)
        self._measured_at, self._slack = state.position, max(now - self.clearance, _CLEARANCE_STEP)
        if self.has_collided:
            self.drone.emergency_stop()
            self.drone.airframe.state = state._replace(velocity=(0, 0, 0), pitch=0, roll=0)

    def _measure_ranges(self, state: State) -> None:
        forward, left, up = geometry.rotation(state.yaw, state.pitch, state.roll).T
        beams = forward, left, -forward, -left, up
        self.drone.ranges = [self._obstacles.beam(state.position, beam) for beam in beams]
        self._ranged = self.time
