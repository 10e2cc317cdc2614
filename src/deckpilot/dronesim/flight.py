"""One flight of the real host code in simulated time, scored against the truth."""

import math
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.controllers import Controller
from deckpilot.controllers.thread import running
from deckpilot.dronesim.airframe import RESTING_HEIGHT
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import ModelDeck, Perception, deck_for
from deckpilot.dronesim.faults import Failure, Fault, FillingLog
from deckpilot.dronesim.in_step import InStep
from deckpilot.dronesim.layout import Room
from deckpilot.dronesim.planner import PlanState
from deckpilot.dronesim.rig import TICK_SECONDS, Rig
from deckpilot.dronesim.truth import Truth
from deckpilot.dronesim.world import World
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.firmware.messages import Prediction
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.geometry import Doubles
from deckpilot.host.flight import Ending, FlightPlan, Progress, fly
from deckpilot.host.flight.model import Expected
from deckpilot.host.flight.plan import PLANS
from deckpilot.host.flight.signals import Interrupts
from deckpilot.host.flight_log.entries import Tap

PAPER_PLAN = PLANS["paper"]
PAPER_SECONDS = PAPER_PLAN.settings.duration
_SAMPLE_SECONDS = 0.02
_SWITCHED_ON_SECONDS = 10.0  # before the flight, in which an estimate on a plain floor is lost
_SETTLING_SECONDS = 3.0  # long enough for the watchdog and a fall
_CRASH_SPEED = 1.5  # m/s downwards, as after a drop of 11 cm
_NOBODY = [((math.nan,) * 3, math.nan)]


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The truth, 50 times a second. Time 0 is the end of the take-off, if there was one."""

    time: Doubles
    drone: Doubles  # rows of x, y, z, yaw, pitch, roll
    heads: Doubles  # for each time and person: x, y, z, heading; NaN in an empty room
    phase: tuple[Phase, ...]

    @property
    def head(self) -> Doubles:
        """Of the person to follow."""
        return self.heads[:, 0]

    @property
    def distance(self) -> Doubles:
        """To that head, horizontally."""
        return np.asarray(np.linalg.norm(self.head[:, :2] - self.drone[:, :2], axis=1))

    @property
    def height_above_head(self) -> Doubles:
        return self.drone[:, 2] - self.head[:, 2]


class Shot(NamedTuple):
    sample: int  # of the trajectory
    pixels: NDArray[np.uint8]
    prediction: Prediction | None  # the deck's latest


@dataclass(frozen=True, eq=False)
class Flight:
    """The errors are means over the last second before the landing began, held or following.

    They are None if it never got past the take-off, if nobody is there, or with another controller
    than the follower.
    """

    distance_error_m: float | None
    altitude_error_m: float | None
    closest_m: float | None  # to any head's centre, at any time
    farthest_m: float  # from the take-off point, horizontally
    highest_m: float
    fastest_m_s: float  # horizontally
    clearance_m: float  # from the propellers to walls and furniture
    ended: str  # landed, refused, hovering, motors cut, collided or crashed
    reason: str
    trajectory: Trajectory
    frames: list[Shot]
    log: Path | None
    traceback: str | None = None  # of a controller that failed
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, float | str | None]:
        bulky = "trajectory", "frames", "log", "traceback", "notes"
        return {name: value for name, value in vars(self).items() if name not in bulky}

    def report(self, page: str | PathLike[str]) -> Path:
        """Writes one HTML page."""
        from deckpilot.host.flight_log.report import report_flight  # matplotlib loads slowly

        if not self.log:
            raise DeckpilotError("this flight kept no log; give it one")
        report_flight(self.log, Path(page))
        return Path(page)


def simulate(
    model: Perception,
    scenario: str | Room = "stand",
    seed: int = 0,
    plan: FlightPlan = PLANS["safe"],
    log: Path | None = None,
    faults: Sequence[Fault] = (),
    *,
    subject: int | None = None,
    lab: bool = False,
    distance: float | None = None,
    drone: Crazyflie | None = None,
    frame_rate: float = 0,
    blind_landing: bool = False,
    interrupts: Interrupts | None = None,
    watch: Callable[[Progress], None] = lambda _: None,
    controller: Controller | None = None,
    expected: Expected | None = None,
    tap: Tap | None = None,
) -> Flight:
    """`model` is an ONNX model, `Firmware(build_folder)`, or None for perfect perception.

    `distance` replaces the plan's `start_distance`, and `drone` the usual one, which has a Flow
    deck and stands on a plain floor. `frame_rate` is how many camera frames a second are kept.
    A landing uses no prediction, so with `blind_landing` none is computed. Without a `controller`,
    the follower flies. `expected` describes the model of a flash image.
    """
    settings, drone = plan.settings, drone or Crazyflie(seed, plain_floor=True)
    for _ in range(round(_SWITCHED_ON_SECONDS / 0.1)):
        drone.estimator.step(drone.true, drone.positioning, 0.1)
    world = World(
        drone,
        scenario,
        seed,
        subject=subject,
        lab=lab,
        distance=plan.start_distance if distance is None else distance,
        take_off_height=settings.take_off_height,
    )
    deck = deck_for(model, world)
    rig, expected = (
        Rig(world, deck, seed, faults),
        deck.expected if isinstance(deck, ModelDeck) else expected,
    )
    if expected and controller is None:
        expected.require_pose()
    recorder = _Witness(world, rig, frame_rate)
    rig.on_tick.append(recorder.sample)

    def follow(progress: Progress) -> None:
        recorder.phase = progress.phase
        rig.is_blind |= blind_landing and progress.phase is Phase.LANDING
        watch(progress)

    with ExitStack() as stack:
        file = log or Path(stack.enter_context(tempfile.TemporaryDirectory()), "flight.csv")
        flight_log = stack.enter_context(
            FillingLog(file, lambda: Failure.FULL_DISK in rig.failures, tap, kept=bool(log))
        )
        thread = stack.enter_context(running(controller))
        truth = Truth(world, flight_log.record, world.time)
        if log or tap:
            truth.tell_room()
            rig.on_tick.append(truth.tell)
        counsel, asked = InStep(thread, rig.now) if thread else None, interrupts or Interrupts()
        told = fly(rig, rig, plan, flight_log, asked, follow, counsel=counsel, model=expected)
        ending = _true_ending(told, world, rig)
        flight = _scored(recorder, world, ending, None if thread else settings)
        for name, score in flight.summary().items():
            if isinstance(score, float):
                flight_log.record(truth.time, "score", score, name=name)
        if ending.ended != told.ended:
            flight_log.event(truth.time, f"ended {ending.ended}: {ending.reason}")
    traceback = thread.traceback if thread else None
    return replace(flight, log=log and flight_log.path, traceback=traceback, notes=told.notes)


def _scored(
    recorder: "_Witness", world: World, ending: Ending, following: FollowerSettings | None
) -> Flight:
    path = recorder.trajectory()
    apart = np.linalg.norm(path.heads[..., :3] - path.drone[:, None, :3], axis=2)
    errors = _errors(path, following) if following else (None, None)
    return Flight(
        *errors,
        closest_m=float(apart.min()) if world.actors else None,
        farthest_m=float(np.hypot(*path.drone.T[:2]).max()),
        highest_m=float(path.drone[:, 2].max()),
        fastest_m_s=recorder.fastest,
        clearance_m=world.clearance,
        ended=ending.ended,
        reason=ending.reason,
        trajectory=path,
        frames=recorder.frames,
        log=None,
    )


def _true_ending(told: Ending, world: World, rig: Rig) -> Ending:
    """Lets time run on until the drone rests, or plainly never will."""
    drone, busy_at = world.drone, world.time
    resting = 0.0
    while resting < 0.2 and world.time < busy_at + _SETTLING_SECONDS:
        rig.tick()
        is_landing = drone.planner.plan is PlanState.LANDING and drone.supervisor.can_fly
        busy_at = world.time if is_landing else busy_at
        resting = resting + TICK_SECONDS if drone.airframe.on_ground and not is_landing else 0
    if world.has_collided:
        return Ending("collided", "it touched a wall or furniture")
    if drone.airframe.hardest_impact > _CRASH_SPEED and told.ended != "motors cut":
        return Ending("crashed", told.reason)
    if told.ended in ("landed", "link lost"):
        is_down = drone.airframe.on_ground and not drone.planner.is_active
        return Ending("landed" if is_down else "hovering", told.reason)
    return told


def _errors(path: Trajectory, settings: FollowerSettings) -> tuple[float | None, float | None]:
    aloft = np.isin(path.phase, (Phase.FOLLOWING, Phase.HOLDING)) & np.isfinite(path.distance)
    last = aloft & (path.time > path.time.max(initial=-math.inf, where=aloft) - 1)
    if not last.any():
        return None, None
    limits = RESTING_HEIGHT + settings.floor, RESTING_HEIGHT + settings.ceiling
    height = np.clip(path.head[last, 2] + settings.height_offset, *limits)
    distance_error = abs(path.distance[last] - settings.distance).mean()
    return float(distance_error), float(abs(path.drone[last, 2] - height).mean())


class _Witness:
    def __init__(self, world: World, rig: Rig, frame_rate: float) -> None:
        self.phase, self.frames, self.fastest = Phase.WAITING, list[Shot](), 0.0
        self._heads = list[list[tuple[float, ...]]]()
        self._world, self._rig, self._frame_rate = world, rig, frame_rate
        self._rows, self._phases = list[list[float]](), list[Phase]()

    def sample(self) -> None:
        world = self._world
        if world.time < len(self._rows) * _SAMPLE_SECONDS - TICK_SECONDS / 2:
            return
        if len(self.frames) < world.time * self._frame_rate:
            self.frames.append(Shot(len(self._rows), world.frame(world.time), self._rig.prediction))
        state = world.drone.true
        self._rows.append([world.time, *state.position, *state[2:5]])
        self._heads.append([(*head, way) for head, way in world.heads(world.time) or _NOBODY])
        self._phases.append(self.phase)
        self.fastest = max(self.fastest, math.hypot(*state.velocity[:2]))

    def trajectory(self) -> Trajectory:
        rows, began = np.array(self._rows), self._world.began
        time = rows[:, 0] - (began if began < math.inf else 0)
        return Trajectory(time, rows[:, 1:], np.array(self._heads), tuple(self._phases))
