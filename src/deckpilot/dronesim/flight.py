"""One flight of the real host code in simulated time, scored against the truth."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.dronesim.airframe import RESTING_HEIGHT
from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import Perception, deck_for
from deckpilot.dronesim.faults import Failure, Fault, FillingLog
from deckpilot.dronesim.planner import PlanState
from deckpilot.dronesim.rig import TICK_SECONDS, Rig
from deckpilot.dronesim.world import World
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.firmware.messages import Prediction
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.geometry import Doubles
from deckpilot.host.flight import Ending, FlightPlan, Progress, fly
from deckpilot.host.flight.plan import PLANS
from deckpilot.host.flight.signals import Interrupts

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

    They are None if it never got past the take-off, or if nobody is there.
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

    def summary(self) -> dict[str, float | str | None]:
        bulky = "trajectory", "frames", "log"
        return {name: value for name, value in vars(self).items() if name not in bulky}


def simulate(
    model: Perception,
    scenario: str = "stand",
    seed: int = 0,
    plan: FlightPlan = PLANS["safe"],
    log: Path | None = None,
    faults: Sequence[Fault] = (),
    *,
    subject: int | None = None,
    distance: float | None = None,
    drone: Crazyflie | None = None,
    frame_rate: float = 0,
    blind_landing: bool = False,
    interrupts: Interrupts | None = None,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Flight:
    """`model` is an ONNX model, `Firmware(build_folder)`, or None for perfect perception.

    `distance` replaces the plan's `start_distance`, and `drone` the usual one, which has a Flow
    deck and stands on a plain floor. `frame_rate` is how many camera frames a second are kept.
    A landing uses no prediction, so with `blind_landing` none is computed.
    """
    settings, drone = plan.settings, drone or Crazyflie(seed, plain_floor=True)
    for _ in range(round(_SWITCHED_ON_SECONDS / 0.1)):
        drone.estimator.step(drone.true, drone.positioning, 0.1)
    world = World(
        drone,
        scenario,
        seed,
        subject=subject,
        distance=plan.start_distance if distance is None else distance,
        take_off_height=settings.take_off_height,
    )
    rig = Rig(world, deck_for(model, world), seed, faults)
    recorder = _Witness(world, rig, frame_rate)
    rig.on_tick = recorder.sample

    def follow(progress: Progress) -> None:
        recorder.phase = progress.phase
        rig.is_blind |= blind_landing and progress.phase is Phase.LANDING
        watch(progress)

    with (
        tempfile.TemporaryDirectory() as scratch,
        FillingLog(
            log or Path(scratch, "flight.csv"), lambda: Failure.FULL_DISK in rig.failures
        ) as flight_log,
    ):
        ending = fly(rig, rig, plan, flight_log, interrupts or Interrupts(), follow)
    ending = _true_ending(ending, world, rig)
    path = recorder.trajectory()
    apart = np.linalg.norm(path.heads[..., :3] - path.drone[:, None, :3], axis=2)
    return Flight(
        *_errors(path, settings),
        closest_m=float(apart.min()) if world.actors else None,
        farthest_m=float(np.hypot(*path.drone.T[:2]).max()),
        highest_m=float(path.drone[:, 2].max()),
        fastest_m_s=recorder.fastest,
        clearance_m=world.clearance,
        ended=ending.ended,
        reason=ending.reason,
        trajectory=path,
        frames=recorder.frames,
        log=flight_log.path if log else None,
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
