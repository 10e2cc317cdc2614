"""One flight of the real host code in simulated time, scored against the truth."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.dronesim.crazyflie import Crazyflie
from deckpilot.dronesim.decks import Perception, deck_for
from deckpilot.dronesim.faults import Failure, Fault, FillingLog
from deckpilot.dronesim.rig import TICK_SECONDS, Rig
from deckpilot.dronesim.world import World
from deckpilot.firmware.follower_settings import PRESETS
from deckpilot.firmware.following import Phase
from deckpilot.firmware.messages import Prediction
from deckpilot.geometry import Doubles
from deckpilot.host.flight import FlightPlan, Progress, fly
from deckpilot.host.flight.signals import Interrupts

PAPER_SECONDS = 10.0
PAPER_PLAN = FlightPlan(replace(PRESETS["paper"], duration=PAPER_SECONDS))
_SAMPLE_SECONDS = 0.02
_SETTLING_SECONDS = 3.0  # long enough for the watchdog and a fall
_CRASH_SPEED = 1.5  # m/s downwards, as after a drop of 11 cm


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The truth, 50 times a second. Time 0 is the end of the take-off, if there was one."""

    time: Doubles
    drone: Doubles  # rows of x, y, z, yaw, pitch, roll
    head: Doubles  # rows of x, y, z, heading
    phase: tuple[Phase, ...]

    @property
    def distance(self) -> Doubles:
        """To the head, horizontally."""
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

    They are None if it never got past the take-off.
    """

    distance_error_m: float | None
    altitude_error_m: float | None
    closest_m: float  # to the head's centre, at any time
    ended: str  # landed, refused, motors cut or crashed
    reason: str
    trajectory: Trajectory
    frames: list[Shot]
    log: Path | None

    def summary(self) -> dict[str, float | str | None]:
        names = "distance_error_m", "altitude_error_m", "closest_m", "ended", "reason"
        return {name: getattr(self, name) for name in names}


def simulate(
    model: Perception,
    scenario: str = "stand",
    seed: int = 0,
    plan: FlightPlan = PAPER_PLAN,
    log: Path | None = None,
    faults: Sequence[Fault] = (),
    *,
    subject: int | None = None,
    distance: float = 6.0,
    frame_rate: float = 0,
    interrupts: Interrupts | None = None,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Flight:
    """`model` is an ONNX model, `Firmware(build_folder)`, or None for perfect perception.

    `frame_rate` is how many camera frames a second the result keeps. A plan with no duration gets
    the paper's, and a model with no presence output flies blind for that long.
    """
    seconds = plan.settings.duration or plan.blind_seconds or PAPER_SECONDS
    plan = replace(
        plan,
        settings=replace(plan.settings, duration=seconds),
        blind_seconds=seconds if plan.blind_seconds is None else plan.blind_seconds,
    )
    settings, drone = plan.settings, Crazyflie(seed)
    world = World(
        drone,
        scenario,
        seed,
        subject=subject,
        distance=distance,
        take_off_height=settings.take_off_height,
    )
    rig = Rig(world, deck_for(model, world), seed, faults)
    recorder = _Recorder(world, rig, frame_rate, watch)
    rig.on_tick = recorder.sample
    with (
        tempfile.TemporaryDirectory() as scratch,
        FillingLog(
            log or Path(scratch, "flight.csv"), lambda: Failure.FULL_DISK in rig.failures
        ) as flight_log,
    ):
        ending = fly(rig, rig, plan, flight_log, interrupts or Interrupts(), recorder.watch)
    recorder.phase = Phase.REFUSED if ending.ended == "refused" else Phase.LANDED
    ended_at = aloft_at = world.time
    while world.time < min(aloft_at + 0.2, ended_at + _SETTLING_SECONDS):
        rig.tick()
        aloft_at = aloft_at if drone.airframe.on_ground else world.time

    ended = ending.ended
    if ended == "landed" and drone.airframe.hardest_impact > _CRASH_SPEED:
        ended = "crashed"
    path = recorder.trajectory()
    last = _last_second(path)
    errors = path.distance - settings.distance, path.height_above_head - settings.height_offset
    distance_error, altitude_error = (
        float(abs(e[last]).mean()) if last.any() else None for e in errors
    )
    closest = float(np.hypot(path.distance, path.height_above_head).min())
    kept = flight_log.path if log else None
    return Flight(
        distance_error, altitude_error, closest, ended, ending.reason, path, recorder.frames, kept
    )


def _last_second(path: Trajectory) -> NDArray[np.bool_]:
    aloft = np.isin(path.phase, (Phase.FOLLOWING, Phase.HOLDING))
    return np.asarray(aloft & (path.time > path.time.max(initial=-math.inf, where=aloft) - 1))


class _Recorder:
    def __init__(
        self, world: World, rig: Rig, frame_rate: float, watch: Callable[[Progress], None]
    ) -> None:
        self.phase, self.frames = Phase.WAITING, list[Shot]()
        self._world, self._rig, self._frame_rate, self._watch = world, rig, frame_rate, watch
        self._rows, self._phases = list[list[float]](), list[Phase]()

    def watch(self, progress: Progress) -> None:
        self.phase = progress.phase
        self._watch(progress)

    def sample(self) -> None:
        world = self._world
        if world.time < len(self._rows) * _SAMPLE_SECONDS - TICK_SECONDS / 2:
            return
        if len(self.frames) < world.time * self._frame_rate:
            self.frames.append(Shot(len(self._rows), world.frame(world.time), self._rig.prediction))
        state, (head, heading) = world.drone.true, world.head(world.time)
        self._rows.append([world.time, *state.position, *state[2:5], *head, heading])
        self._phases.append(self.phase)

    def trajectory(self) -> Trajectory:
        rows, began = np.array(self._rows), self._world.began
        time = rows[:, 0] - (began if began < math.inf else 0)
        return Trajectory(time, rows[:, 1:7], rows[:, 7:], tuple(self._phases))
