"""The stock firmware's high-level commander, which flies a plan without any link."""

import math
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from deckpilot.dronesim.trajectories import Course, Point, at_rest, joining
from deckpilot.geometry import Doubles

TICK_SECONDS = 0.01


class PlanState(Enum):
    IDLE = auto()  # it asks for no thrust
    FLYING = auto()  # and hovers at the end
    LANDING = auto()  # and is idle at the end
    DISABLED = auto()  # it asks for nothing


class Planner:
    """A method that gives False has been refused. A yaw of None keeps the present one.

    `point` is the goal of the latest tick, or the estimate while there is no plan. Take-offs,
    landings and trajectories start from there, even if a newer plan has been given since.
    """

    def __init__(self) -> None:
        self.plan, self.time = PlanState.IDLE, 0.0
        self.point: Point = (0.0, 0.0, 0.0, 0.0)
        self._velocity = (0.0, 0.0, 0.0)
        self._trajectory, self._began = joining(at_rest(self.point), at_rest(self.point), 0), 0.0

    @property
    def is_active(self) -> bool:
        return self.plan is PlanState.FLYING or self.plan is PlanState.LANDING

    @property
    def has_finished(self) -> bool:
        return self.time - self._began >= self._trajectory.seconds

    def tick(self, estimate: Point, velocity: tuple[float, float, float]) -> None:
        if self.plan is PlanState.LANDING and self.has_finished:
            self.plan = PlanState.IDLE
        if self.is_active:
            with np.errstate(all="ignore"):
                self.point = self._trajectory.point(self.time - self._began)
            if not math.isfinite(sum(self.point)):
                self.plan = PlanState.DISABLED
        if not self.is_active:
            self.point, self._velocity = estimate, velocity

    def stop(self) -> None:
        self.plan = PlanState.IDLE

    def take_off(self, height: float, yaw: float | None, seconds: float) -> bool:
        return self.plan is PlanState.IDLE and self._vertically(
            PlanState.FLYING, height, yaw, seconds
        )

    def land(self, height: float, yaw: float | None, seconds: float) -> bool:
        is_allowed = self.plan is not PlanState.LANDING
        return is_allowed and self._vertically(PlanState.LANDING, height, yaw, seconds)

    def go_to(
        self, goal: Point, seconds: float, *, relative: bool = False, linear: bool = False
    ) -> None:
        start = self._planned_motion() if relative or seconds > 0 else at_rest(goal)
        end = at_rest(np.add(goal, start[0] * relative))
        end[0, 3] = _the_short_way(start[0, 3], end[0, 3])
        if linear and seconds > 0:
            start[1:] = 0
            start[1] = end[1] = (end[0] - start[0]) / seconds
        start[2, 3] = 0
        self.fly(joining(start, end, seconds))

    def fly(
        self, trajectory: Course, *, from_here: bool = False, from_this_yaw: bool = False
    ) -> None:
        if from_here:
            first = trajectory.point(0)
            x, y, z, turn = (here - at for here, at in zip(self.point, first, strict=True))
            is_turned = from_this_yaw and not trajectory.is_reversed and math.isfinite(turn)
            turn = math.remainder(turn, math.tau) if is_turned else 0.0
            trajectory = replace(trajectory, shift=(x, y, z), turn=turn)
        self.plan, self._trajectory, self._began = PlanState.FLYING, trajectory, self.time

    def _planned_motion(self) -> Doubles:
        if self.is_active:
            return self._trajectory.motion(self.time - self._began)
        return np.array([self.point, (*self._velocity, 0), (0,) * 4])

    def _vertically(
        self, plan: PlanState, height: float, yaw: float | None, seconds: float
    ) -> bool:
        x, y, _, present = self.point
        end = x, y, height, present if yaw is None else _the_short_way(present, yaw)
        self.fly(joining(at_rest(self.point), at_rest(end), seconds))
        self.plan = plan
        return True


def _the_short_way(start: float, goal: float) -> float:
    return start + (goal - start + math.pi) % math.tau - math.pi
