"""A Crazyflie 2.1 on stock firmware. Angles are radians, with deckpilot's signs."""

import math
from random import Random

from deckpilot.dronesim.airframe import Airframe, Demand, State
from deckpilot.dronesim.controller import Controller, Setpoint
from deckpilot.dronesim.estimator import Estimator
from deckpilot.dronesim.planner import TICK_SECONDS, Planner, PlanState
from deckpilot.dronesim.supervisor import Supervisor
from deckpilot.firmware.pilot.binding import Vector
from deckpilot.host.links.telemetry import Info

_LONGEST_STEP = 0.005
# At full thrust. A hover thus sags by 0.4 V, and drains a full battery in about 5 minutes.
_SAG_VOLTS, _DRAIN_VOLTS_PER_SECOND = 0.55, 0.003
_BRUSHED_LOW_VOLTS, _BRUSHLESS_LOW_VOLTS = 3.2, 3.35


class Crazyflie:
    """It starts on the ground at the origin, facing along x. Without `auto_arm` it is a Brushless.

    It has a Flow deck, or a Lighthouse deck in its place. `positioning` is whether that works; it,
    `resting_volts` and the Multi-ranger's `ranges` may be changed at any time.
    """

    def __init__(
        self,
        seed: int,
        *,
        auto_arm: bool = True,
        positioning: bool = True,
        volts: float = 4.15,
        plain_floor: bool = False,
        lighthouse: bool = False,
        multiranger: bool = False,
    ) -> None:
        self.time = 0.0
        self.positioning, self.resting_volts = positioning, volts
        self.has_lighthouse, self.has_multiranger = lighthouse, multiranger
        self.low_volts = _BRUSHED_LOW_VOLTS if auto_arm else _BRUSHLESS_LOW_VOLTS
        self.ranges = [math.inf] * 5  # front, left, back, right and up
        self.airframe, self.supervisor, self.planner = Airframe(), Supervisor(auto_arm), Planner()
        self.estimate = State()
        random = Random(f"estimator/{seed}")
        self.estimator = Estimator(random, plain_floor=plain_floor, is_absolute=lighthouse)
        self.is_streamed = False  # then the planner is outranked
        self.controller, self._next_tick = Controller(), 0.0
        self._setpoint: Setpoint | None = None

    @property
    def true(self) -> State:
        return self.airframe.state

    @property
    def battery_volts(self) -> float:
        return self.resting_volts - _SAG_VOLTS * self.airframe.thrust

    @property
    def info(self) -> Info:
        return Info(self.supervisor.bits + Info.PLANNER_ACTIVE.value * self.planner.is_active)

    def arm(self, armed: bool = True) -> bool:
        return self.supervisor.arm(armed)

    def reset_estimator(self) -> None:
        self.estimator.reset(self.true)

    def set_velocity_world(self, velocity: Vector, yaw_rate: float) -> None:
        self._stream(Setpoint(velocity, yaw_rate))

    def set_hover(self, forward: float, left: float, yaw_rate: float, height: float) -> None:
        self._stream(Setpoint((forward, left, 0), yaw_rate, height=height, in_body_frame=True))

    def set_position(self, position: Vector, yaw: float) -> None:
        self._stream(Setpoint(place=position[:2], height=position[2], yaw=yaw))

    def stop(self) -> None:
        """The stop setpoint. Silence after it still locks a drone that has just flown."""
        self._stream(None)

    def notify_setpoint_stop(self) -> None:
        """Hands over to the planner, which asks for no thrust unless it has been given a plan."""
        self.is_streamed = False
        self.planner.point = (*self.estimate.position, self.estimate.yaw)

    def emergency_stop(self) -> None:
        self.supervisor.lock()

    def step(self, dt: float) -> None:
        count = math.ceil(dt / _LONGEST_STEP - 1e-6)
        for _ in range(count):
            self._step(dt / count)

    def _stream(self, setpoint: Setpoint | None) -> None:
        self._setpoint, self.is_streamed = setpoint, True
        self.planner.stop()
        self.supervisor.note_setpoint()

    def _tick_planner(self) -> None:
        planner, estimate = self.planner, self.estimate
        planner.tick((*estimate.position, estimate.yaw), estimate.velocity)
        if not self.is_streamed and planner.plan is not PlanState.DISABLED:
            x, y, z, yaw = planner.point
            self._setpoint = (
                Setpoint(place=(x, y), height=z, yaw=yaw) if planner.is_active else None
            )
            self.supervisor.note_setpoint()

    def _step(self, dt: float) -> None:
        can_fly = self.supervisor.can_fly
        if self.time >= self._next_tick - 1e-9:
            self._next_tick += TICK_SECONDS
            if can_fly:
                self._tick_planner()
        demand = self.controller.demand(self._setpoint if can_fly else None, self.estimate, dt)
        if self.supervisor.levels_out:
            demand = Demand(demand.thrust)
        self.supervisor.step(demand.thrust > 0, dt)
        self.airframe.step(demand, self.estimate, dt)
        self.estimate = self.estimator.step(self.airframe.state, self.positioning, dt)
        self.resting_volts -= _DRAIN_VOLTS_PER_SECOND * self.airframe.thrust * dt
        self.planner.time = self.time = self.time + dt
