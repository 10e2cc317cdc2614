"""One flight, from the first message to the deck until the motors have stopped."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from deckpilot.controllers.thread import Counsel
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower.binding import Follower, check_deck, crop_for, duration_of
from deckpilot.firmware.messages import Prediction, SetCrop, Status, Trait
from deckpilot.firmware.native import load_library
from deckpilot.firmware.pilot.binding import DroneState, Phase, Pilot
from deckpilot.geometry import CENTRE_CROP_ROW
from deckpilot.host.deck import Deck
from deckpilot.host.drone import Drone, MessageLink
from deckpilot.host.flight.plan import Ending, FlightPlan, Progress
from deckpilot.host.flight.seat import Seat
from deckpilot.host.flight.signals import Interrupts, landing_on_signals
from deckpilot.host.flight.steering import Steering
from deckpilot.host.flight_log import FlightLog
from deckpilot.host.flight_log.entries import Picture, Result, name_at
from deckpilot.host.results import ResultLink, maps_of

if TYPE_CHECKING:
    from deckpilot.host.flight.model import Expected

__all__ = ["Ending", "FlightLog", "FlightPlan", "Progress", "fly"]

_TICK_SECONDS = 0.02  # the longest wait for a state before the pilot steps anyway
_STATUS_SECONDS = 3.0


def fly(
    drone: Drone,
    deck: MessageLink,
    plan: FlightPlan,
    log: FlightLog,
    interrupts: Interrupts | None = None,
    watch: Callable[[Progress], None] = lambda _: None,
    *,
    counsel: Counsel | None = None,
    model: "Expected | None" = None,
) -> Ending:
    """Whatever is raised on the way, the drone has landed and stopped before it gets through.

    On the main thread and without `interrupts`, it also lands on Ctrl-C and other signals. Without
    `counsel`, the follower is the controller. `model` is the deck's, for its long results.
    """
    if drone.control_problem:
        raise DeckpilotError(f"{drone.control_problem}; set it back, with cfclient")
    with nullcontext(interrupts) if interrupts else landing_on_signals() as asked:
        link = Deck(ResultLink(deck, model.known if model else None), drone.now)
        return _Flight(drone, link, plan, log, asked, watch, counsel, model).run()


class _Flight:
    def __init__(
        self,
        drone: Drone,
        deck: Deck,
        plan: FlightPlan,
        log: FlightLog,
        interrupts: Interrupts,
        watch: Callable[[Progress], None],
        counsel: Counsel | None,
        model: "Expected | None",
    ) -> None:
        self.drone, self.deck, self.log = drone, deck, log
        self.interrupts, self.watch = interrupts, watch
        load_library()
        self.start = drone.now()
        status = self._greet(plan, follows=counsel is None)
        self.model, self.is_pose = model, bool(status.traits & Trait.POSE)
        self.names = tuple(model.names if model else deck.output_names or ())
        settings = replace(plan.settings, duration=duration_of(plan.settings, plan.blind_seconds))
        self.pilot = Pilot(settings, drone.now())
        self.seat = (
            Seat(self.pilot, counsel, log, self.start, status.traits, settings)
            if counsel
            else Follower(self.pilot, settings, status.traits, drone.now())
        )
        self.steering: Steering | None = None
        self.state: DroneState | None = None
        self.armed, self.predictions = False, 0
        self.ending_reason: str | None = None
        log.event(self.time, f"build {status.build_id:016x}")
        log.event(self.time, f"settings {settings}")

    @property
    def time(self) -> float:
        return self.drone.now() - self.start

    def run(self) -> Ending:
        try:
            return self._fly(self._exchange)
        except BaseException as error:
            # The deck or the watcher may be what failed, so land without them.
            self.ending_reason, self.watch = f"an error ({type(error).__name__})", lambda _: None
            self._fly(lambda _: None)
            raise
        finally:
            if self.steering:
                self.steering.secure()
            if self.armed and not self.pilot.is_aloft and self.pilot.phase is not Phase.CUT_OFF:
                self.drone.stop()
            if self.deck.stream_every:
                self.deck.end_stream()

    def _greet(self, plan: FlightPlan, follows: bool) -> Status:
        """Learn what the deck runs, and set its crop."""
        status = self._await_status(needs_names=not follows)
        # Of the deck, another controller needs only its bring-up.
        check_deck(
            status if follows else replace(status, traits=Trait.POSE | Trait.PRESENCE),
            plan.blind_seconds,
        )
        self.deck.crop = SetCrop(0, CENTRE_CROP_ROW)
        if status.traits & Trait.POSE:
            self.deck.crop = crop_for(
                plan.settings, status.traits, plan.gimbal, plan.start_distance
            )
        status = self._await_status()
        self.deck.stream_at(plan.frames)
        return status

    def _await_status(self, needs_names: bool = False) -> Status:
        began, deck = self.time, self.deck
        while self.time - began < _STATUS_SECONDS and not self.interrupts.land:
            deck.poll()
            if deck.status and deck.has_crop and (deck.has_settled_names or not needs_names):
                return deck.status
            self.drone.next_state(_TICK_SECONDS)
        if self.interrupts.land:
            raise DeckpilotError("it was asked to stop before the take-off, so nothing flew")
        raise DeckpilotError("the deck did not answer, so nothing flew; run `deckpilot doctor`")

    def _fly(self, exchange: Callable[[DroneState | None], None]) -> Ending:
        ending = self._loop(exchange)
        self.log.event(self.time, f"ended {ending.ended}: {ending.reason}")
        return ending

    def _loop(self, exchange: Callable[[DroneState | None], None]) -> Ending:
        pilot = self.pilot
        while not pilot.has_ended:
            patience = self.steering.patience if self.steering else _TICK_SECONDS
            state = self.drone.next_state(min(patience, _TICK_SECONDS))
            if self.interrupts.cut_motors and self.armed:
                self.drone.emergency_stop()
                return Ending("motors cut", "the emergency stop was asked for")
            if state:
                self.state = state
                pilot.observe(state, self.steering.unanswered if self.steering else 0)
                angles = state.yaw, state.pitch, state.roll
                volts = state.battery_volts or math.nan  # until the drone has told it
                self.log.record(self.time, "state", *state.position, *angles, volts)
            exchange(state)
            self._command()
            told = self.state, self._person(), self.predictions, isinstance(self.seat, Follower)
            self.watch(Progress(self.time, pilot.phase, *told))
        is_crash = pilot.phase is Phase.CRASHED
        reason = pilot.reason if is_crash else str(self.ending_reason)
        return Ending(
            str(pilot.phase), reason, (*self.seat.notes,) if isinstance(self.seat, Seat) else ()
        )

    def _person(self) -> tuple[float, ...] | None:
        return self.seat.person(self.drone.now()) if isinstance(self.seat, Follower) else None

    def _exchange(self, state: DroneState | None) -> None:
        if state:
            age = self.deck.send_attitude(state.pitch, state.roll, state.time)
            self.log.record(self.time, "attitude", state.pitch, state.roll, age)
        for arrival in self.deck.poll():
            if isinstance(arrival, Prediction):
                self._take(arrival)
            else:
                self.log.picture(Picture(self.time, arrival.number, arrival.pixels))

    def _take(self, prediction: Prediction) -> None:
        age, count, used = self.deck.age(prediction), len(prediction.outputs), False
        if len(self.names) != count:
            self.names = tuple(name_at((), index) for index in range(count))
        if isinstance(self.seat, Follower):
            used = self.seat.observe(prediction)
        elif self.state:
            used = self.seat.observe(prediction, self.names, age, self.state, self.drone.now())
        self.predictions += 1
        view, maps = self.model.view if self.model else (1.0, 1.0), maps_of(prediction)
        result = Result.of(self.time, prediction, self.names, maps, self.is_pose, view)
        self.log.result(result, prediction, age, used)
        if used and (person := self._person()):
            self.log.record(self.time, "person", *person)

    def _command(self) -> None:
        now, pilot, before = self.drone.now(), self.pilot, self.pilot.phase
        if self.interrupts.land or self.interrupts.cut_motors:
            self.ending_reason = self.ending_reason or "asked to stop"
        if problem := self.log.problem:
            self.ending_reason = self.ending_reason or f"the log failed ({problem})"
        self.seat.wish(now)
        if isinstance(self.seat, Seat):
            self.ending_reason = self.ending_reason or self.seat.ending
        pilot.step(now, land=self.ending_reason is not None)
        if pilot.phase is not before:
            self._enter(pilot.phase)
        if self.steering and self.state and pilot.is_aloft:
            self.steering.steer(self.state, pilot.velocity, pilot.yaw_rate)
            self.log.record(self.time, "setpoint", *pilot.velocity, pilot.yaw_rate)

    def _enter(self, phase: Phase) -> None:
        reason = self.pilot.reason
        if isinstance(self.seat, Seat):
            reason = self.seat.explain(reason)
        if phase is Phase.ARMING:
            self.armed = True
            self.drone.arm()
        elif phase is Phase.SETTLING and self.pilot.needs_reset:
            self.drone.reset_estimator()
        elif phase is Phase.TAKING_OFF:
            self.steering = Steering(self.drone, self.pilot.floor_z)
        elif phase in (Phase.LANDING, Phase.REFUSED):
            reason = self.ending_reason = self.ending_reason or reason
        self.log.event(self.time, f"{phase}: {reason}")
