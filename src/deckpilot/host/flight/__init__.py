"""One flight, from the first message to the deck until the motors have stopped."""

import math
import secrets
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.follower_settings import FollowerSettings
from deckpilot.firmware.following import Follower, Phase, load_follower
from deckpilot.firmware.messages import (
    Attitude,
    Flag,
    Prediction,
    SetCrop,
    Stage,
    Status,
    StatusRequest,
    Trait,
)
from deckpilot.geometry import CENTRE_CROP_ROW
from deckpilot.host.drone import Deck, Drone, DroneState
from deckpilot.host.flight.signals import Interrupts, landing_on_signals
from deckpilot.host.flight_log import FlightLog

_TICK_SECONDS = 0.02  # the longest wait for a state before a setpoint is sent anyway
_STATUS_SECONDS = 3.0
_FLYING = (Phase.TAKING_OFF, Phase.FOLLOWING, Phase.HOLDING, Phase.LANDING)
_NEEDED_STAGES = Stage.CLOCKS | Stage.CLUSTER | Stage.SELF_TEST | Stage.CAMERA


@dataclass(frozen=True)
class FlightPlan:
    settings: FollowerSettings = field(default_factory=FollowerSettings)
    gimbal: bool = True  # applies to models that take the pitch, since others cannot undo it
    # A model with no presence output follows an empty room, so it flies only for this long.
    blind_seconds: float | None = None


@dataclass(frozen=True)
class Progress:
    """For a status line."""

    time: float
    phase: Phase
    state: DroneState | None
    person: tuple[float, ...] | None  # x, y, z and heading, in the world frame
    predictions: int


@dataclass(frozen=True)
class Ending:
    ended: str  # landed, refused, motors cut or crashed
    reason: str


def fly(
    drone: Drone,
    deck: Deck,
    plan: FlightPlan,
    log: FlightLog,
    interrupts: Interrupts | None = None,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Ending:
    """Whatever is raised on the way, the drone has landed and stopped before it gets through.

    On the main thread and without `interrupts`, it also lands on Ctrl-C and other signals.
    """
    takes_signals = interrupts is None and threading.current_thread() is threading.main_thread()
    with landing_on_signals() if takes_signals else nullcontext(interrupts) as asked:
        return _Flight(drone, deck, plan, log, asked or Interrupts(), watch).run()


def check_model(status: Status, plan: FlightPlan) -> None:
    if not status.traits & Trait.POSE:
        raise DeckpilotError("the deck's model does not give a pose in metres; flash one that does")
    if not status.traits & Trait.PRESENCE and not plan.blind_seconds:
        raise DeckpilotError(
            "the deck's model has no presence output, so it would follow an empty room; "
            "give the flight's length with --blind-seconds"
        )


def micros(seconds: float) -> int:
    return round(seconds * 1e6) % 2**32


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
        self.drone, self.deck, self.plan, self.log = drone, deck, plan, log
        self.interrupts, self.watch = interrupts, watch
        settings = plan.settings
        if plan.blind_seconds is not None:
            if not plan.blind_seconds > 0:
                raise DeckpilotError("--blind-seconds must be more than 0")
            settings = replace(
                settings, duration=min(plan.blind_seconds, settings.duration or math.inf)
            )
        load_follower()
        self.start, self.clock_id = drone.now(), secrets.randbits(32)
        self.status = self._greet()
        self.follower = Follower(settings, micros(self.time))
        self.state: DroneState | None = None
        self.phase, self.armed, self.predictions = Phase.WAITING, False, 0
        self.landing_reason: str | None = None
        log.event(self.time, f"build {self.status.build_id:016x}")
        log.event(self.time, f"settings {settings}")

    @property
    def time(self) -> float:
        return self.drone.now() - self.start

    def run(self) -> Ending:
        try:
            return self._fly(self._exchange)
        except BaseException as error:
            # The deck or the watcher may be what failed, so land without them.
            self.landing_reason, self.watch = f"an error ({type(error).__name__})", lambda _: None
            self._fly(lambda _: None)
            raise
        finally:
            if self.armed:
                self.drone.stop()

    def _greet(self) -> Status:
        """Learn what the deck runs, and set its crop."""
        status = self._ask(
            StatusRequest(self.clock_id), lambda status: status.token == self.clock_id
        )
        if status.stages & _NEEDED_STAGES != _NEEDED_STAGES:
            raise DeckpilotError("the deck has not passed its bring-up; run `deckpilot doctor`")
        check_model(status, self.plan)
        crop = SetCrop(
            self.plan.gimbal and bool(status.traits & Trait.TAKES_PITCH), CENTRE_CROP_ROW
        )
        return self._ask(
            crop, lambda status: (status.gimbal, status.crop_row) == (crop.gimbal, crop.row)
        )

    def _ask(self, request: StatusRequest | SetCrop, answers: Callable[[Status], bool]) -> Status:
        began, asked = self.time, -math.inf
        while self.time - began < _STATUS_SECONDS and not self.interrupts.land:
            if self.time - asked > 0.2:
                self.deck.send(request)
                asked = self.time
            self.drone.next_state(_TICK_SECONDS)
            for message in self.deck.receive():
                if isinstance(message, Status) and answers(message):
                    return message
        raise DeckpilotError("the deck did not answer, so nothing flew; run `deckpilot doctor`")

    def _fly(self, exchange: Callable[[DroneState | None], None]) -> Ending:
        ending = self._loop(exchange)
        self.log.event(self.time, f"ended {ending.ended}: {ending.reason}")
        return ending

    def _loop(self, exchange: Callable[[DroneState | None], None]) -> Ending:
        while True:
            state = self.drone.next_state(_TICK_SECONDS)
            if self.interrupts.cut_motors and self.armed:
                self.drone.emergency_stop()
                return Ending("motors cut", "asked twice to stop")
            if state:
                self.state = state
                if not state.can_fly:
                    why = "the drone's supervisor has stopped it"
                    return Ending("crashed" if self.armed else "refused", why)
                self.follower.observe_drone(
                    micros(state.time - self.start),
                    state.position,
                    state.yaw,
                    state.battery_volts,
                    state.position_valid,
                )
                angles = state.yaw, state.pitch, state.roll
                self.log.record(self.time, "state", *state.position, *angles, state.battery_volts)
            exchange(state)
            if ending := self._command():
                return ending
            self.watch(
                Progress(self.time, self.phase, self.state, self.follower.person, self.predictions)
            )

    def _exchange(self, state: DroneState | None) -> None:
        now, log = self.time, self.log
        if state:
            age = max(now - (state.time - self.start), 0)
            self.deck.send(
                Attitude(self.clock_id, micros(now), micros(age), state.pitch, state.roll)
            )
            log.record(now, "attitude", state.pitch, state.roll, age)
        for message in self.deck.receive():
            if isinstance(message, Prediction):
                self._take(message, now)

    def _take(self, prediction: Prediction, now: float) -> None:
        outputs, traits = prediction.outputs.tolist(), self.status.traits
        if len(outputs) != 4 + bool(traits & Trait.PRESENCE):
            return
        pose, presence = outputs[:4], outputs[4] if traits & Trait.PRESENCE else 1.0
        harmless = 0 if traits & Trait.TAKES_PITCH else Flag.STALE_ATTITUDE
        exposed, sound = prediction.peer_exposed_us, prediction.flags in (0, harmless)
        used = sound and self.follower.observe_person(exposed, pose, presence)
        age = ((micros(now) - exposed + 2**31) % 2**32 - 2**31) / 1e6
        details = prediction.crop_row, age, prediction.flags, int(used)
        self.log.record(now, "prediction", prediction.frame, *pose, presence, *details)
        self.predictions += 1
        if used and self.follower.person:
            self.log.record(now, "person", *self.follower.person)

    def _command(self) -> Ending | None:
        now, follower = self.time, self.follower
        if self.interrupts.land or self.interrupts.cut_motors:
            self.landing_reason = self.landing_reason or "asked to stop"
        if problem := self.log.problem:
            self.landing_reason = self.landing_reason or f"the log failed ({problem})"
        follower.step(micros(now), land=self.landing_reason is not None)
        if follower.phase in _FLYING:
            if not self.armed:
                self.armed = True
                self.drone.arm()
            self.drone.send_velocity(follower.velocity, follower.yaw_rate)
            self.log.record(now, "setpoint", *follower.velocity, follower.yaw_rate)
        if follower.phase != self.phase:
            self.phase = follower.phase
            if self.phase in (Phase.LANDING, Phase.REFUSED):
                self.landing_reason = self.landing_reason or follower.reason
            cause = self.landing_reason if self.phase is not Phase.LANDED else None
            self.log.event(now, f"{self.phase}: {cause or follower.reason}")
        if self.phase in (Phase.LANDED, Phase.REFUSED):
            return Ending(str(self.phase), self.landing_reason or follower.reason)
        return None
