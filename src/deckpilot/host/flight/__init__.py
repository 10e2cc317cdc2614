"""One flight, from the first message to the deck until the motors have stopped."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower.binding import Follower, check_deck, crop_for, duration_of
from deckpilot.firmware.messages import Prediction, Status
from deckpilot.firmware.native import load_library
from deckpilot.firmware.pilot.binding import DroneState, Phase, Pilot
from deckpilot.host.deck import Deck
from deckpilot.host.drone import Drone, MessageLink
from deckpilot.host.flight.plan import Ending, FlightPlan, Progress
from deckpilot.host.flight.signals import Interrupts, landing_on_signals
from deckpilot.host.flight.steering import Steering
from deckpilot.host.flight_log import FlightLog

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
) -> Ending:
    """Whatever is raised on the way, the drone has landed and stopped before it gets through.

    On the main thread and without `interrupts`, it also lands on Ctrl-C and other signals.
    """
    if drone.control_problem:
        raise DeckpilotError(f"{drone.control_problem}; set it back, with cfclient")
    takes_signals = interrupts is None and threading.current_thread() is threading.main_thread()
    with landing_on_signals() if takes_signals else nullcontext(interrupts) as asked:
        return _Flight(drone, Deck(deck, drone.now), plan, log, asked or Interrupts(), watch).run()


class _Flight:
    def __init__(
        self,
        drone: Drone,
        deck: Deck,
        plan: FlightPlan,
        log: FlightLog,
        interrupts: Interrupts,
        watch: Callable[[Progress], None],
    ) -> None:
        self.drone, self.deck, self.log = drone, deck, log
        self.interrupts, self.watch = interrupts, watch
        load_library()
        self.start = drone.now()
        status = self._greet(plan)
        settings = replace(plan.settings, duration=duration_of(plan.settings, plan.blind_seconds))
        self.pilot = Pilot(settings, drone.now())
        self.follower = Follower(self.pilot, settings, status.traits, drone.now())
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

    def _greet(self, plan: FlightPlan) -> Status:
        """Learn what the deck runs, and set its crop."""
        status = self._await_status()
        check_deck(status, plan.blind_seconds)
        self.deck.crop = crop_for(plan.settings, status.traits, plan.gimbal)
        return self._await_status()

    def _await_status(self) -> Status:
        began = self.time
        while self.time - began < _STATUS_SECONDS and not self.interrupts.land:
            self.deck.poll()
            if self.deck.status and self.deck.has_crop:
                return self.deck.status
            self.drone.next_state(_TICK_SECONDS)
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
                self.log.record(self.time, "state", *state.position, *angles, state.battery_volts)
            exchange(state)
            self._command()
            person = self.follower.person(self.drone.now())
            self.watch(Progress(self.time, pilot.phase, self.state, person, self.predictions))
        is_crash = pilot.phase is Phase.CRASHED
        return Ending(str(pilot.phase), pilot.reason if is_crash else str(self.ending_reason))

    def _exchange(self, state: DroneState | None) -> None:
        if state:
            age = self.deck.send_attitude(state.pitch, state.roll, state.time)
            self.log.record(self.time, "attitude", state.pitch, state.roll, age)
        for arrival in self.deck.poll():
            if isinstance(arrival, Prediction):
                self._take(arrival)

    def _take(self, prediction: Prediction) -> None:
        used, outputs = self.follower.observe(prediction), prediction.outputs.tolist()
        if len(outputs) not in (4, 5):
            return
        self.predictions += 1
        details = prediction.crop_row, self.deck.age(prediction), prediction.flags, int(used)
        self.log.record(self.time, "prediction", prediction.frame, *[*outputs, 1.0][:5], *details)
        if used and (person := self.follower.person(self.drone.now())):
            self.log.record(self.time, "person", *person)

    def _command(self) -> None:
        now, pilot, before = self.drone.now(), self.pilot, self.pilot.phase
        if self.interrupts.land or self.interrupts.cut_motors:
            self.ending_reason = self.ending_reason or "asked to stop"
        if problem := self.log.problem:
            self.ending_reason = self.ending_reason or f"the log failed ({problem})"
        self.follower.wish(now)
        pilot.step(now, land=self.ending_reason is not None)
        if pilot.phase is not before:
            self._enter(pilot.phase)
        if self.steering and self.state and pilot.is_aloft:
            self.steering.steer(self.state, pilot.velocity, pilot.yaw_rate)
            self.log.record(self.time, "setpoint", *pilot.velocity, pilot.yaw_rate)

    def _enter(self, phase: Phase) -> None:
        reason = self.pilot.reason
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
