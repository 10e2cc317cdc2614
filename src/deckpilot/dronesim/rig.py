"""The host's view of a simulated world: a drone and its deck behind imperfect links."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Generic, TypeVar

from deckpilot.dronesim.crtp import tables
from deckpilot.dronesim.decks import WorldDeck
from deckpilot.dronesim.faults import Failure, Fault, corrupted, failures_now
from deckpilot.dronesim.world import World
from deckpilot.firmware.messages import FramePart, Message, Prediction, SetStream, Status
from deckpilot.firmware.pilot.binding import DroneState, Vector
from deckpilot.host.links.telemetry import CLIMB_BIAS, HEALTH, RANGES, STATE, Telemetry

TICK_SECONDS = 0.005
_TICKS_PER_STATE, _TICKS_PER_HEALTH = 2, 20
_RADIO_LOSS, _WIFI_LOSS = 0.02, 0.005
_RADIO_RETRY_SECONDS, _WIFI_RETRY_SECONDS = 0.005, 0.04
_EMPTY_VOLTS = 3.2  # at rest

_Packet = TypeVar("_Packet")


class Link(Generic[_Packet]):
    """One direction. Packets keep their order, so one that is late holds up the next."""

    def __init__(self, random: Random, loss: float, retry: float | None) -> None:
        """A lost packet comes `retry` seconds late, or never."""
        self._random, self._loss, self._retry = random, loss, retry
        self._under_way = deque[tuple[float, _Packet]]()

    def put(self, now: float, packet: _Packet) -> None:
        delay = 0.002 + self._random.expovariate(1 / 0.002)
        is_lost = self._random.random() < self._loss
        if self._retry or not is_lost:
            self._under_way.append((now + delay + is_lost * (self._retry or 0), packet))

    def take(self, now: float) -> list[_Packet]:
        packets = []
        while self._under_way and self._under_way[0][0] <= now:
            packets.append(self._under_way.popleft()[1])
        return packets


class Rig:
    """Both of `host.flight.fly`'s peers. Simulated time passes in `next_state`.

    The drone's log variables go through the host's own telemetry. Commands that a lost radio holds
    up arrive when it returns, as cflib's retries make them.
    """

    def __init__(self, world: World, deck: WorldDeck, seed: int, faults: Sequence[Fault]) -> None:
        self.failures: set[Failure] = set()
        self.prediction: Prediction | None = None  # the deck's latest
        self.on_tick = list[Callable[[], None]]()
        self.has_replied, self.is_blind = True, False
        self._world, self._drone, self._deck, self._faults = world, world.drone, deck, faults
        self._random = random = Random(f"links/{seed}")
        self._ticks, self._has_positioning = 0, self._drone.positioning
        self._commands = Link[Callable[[], object]](random, _RADIO_LOSS, _RADIO_RETRY_SECONDS)
        self._reports = Link[Callable[[], DroneState | None]](random, _RADIO_LOSS, None)
        self._to_deck, self._from_deck = (
            Link[Message](random, _WIFI_LOSS, _WIFI_RETRY_SECONDS) for _ in range(2)
        )
        # Apart from the rest, so that a seed gives one flight whether or not it is watched.
        self._streamed = Link[Message](Random(seed), 0, None)
        self._stream_answers = 0
        parameters = defaultdict[str, dict[str, str]](dict)
        for parameter in tables.parameters(self._drone):
            group, _, name = parameter.name.partition(".")
            parameters[group][name] = str(parameter.value)
        self.telemetry = Telemetry(parameters)
        self._variables = {one.name: one.read for one in tables.log_variables(self._drone)}
        self.control_problem = self.telemetry.control_problem

    def now(self) -> float:
        return self._drone.time

    def next_state(self, timeout: float) -> DroneState | None:
        for _ in range(math.ceil(timeout / TICK_SECONDS)):
            self.tick()
            if states := [s for report in self._reports.take(self.now()) if (s := report())]:
                return states[-1]
        return None

    def arm(self) -> None:
        self._commands.put(self.now(), self._drone.notify_setpoint_stop)
        self._commands.put(self.now(), self._drone.arm)

    def reset_estimator(self) -> None:
        self._commands.put(self.now(), self._drone.reset_estimator)

    def go_to(self, position: Vector, yaw: float) -> None:
        def obey() -> None:
            if self._drone.supervisor.can_fly:
                self._drone.planner.go_to((*position, yaw), 0)
            self._reports.put(self.now(), partial(setattr, self, "has_replied", True))

        self.has_replied = False
        self._commands.put(self.now(), obey)

    def land(self, height: float, seconds: float) -> None:
        supervisor, land = self._drone.supervisor, self._drone.planner.land
        self._commands.put(self.now(), lambda: supervisor.can_fly and land(height, None, seconds))

    def stop(self) -> None:
        self._commands.put(self.now(), self._drone.planner.stop)
        if not self._drone.supervisor.auto_arm:
            self._commands.put(self.now(), partial(self._drone.arm, False))

    def emergency_stop(self) -> None:
        self._commands.put(self.now(), self._drone.emergency_stop)

    def send(self, message: Message) -> None:
        if isinstance(message, SetStream):
            self._deck.send(message)
            self._stream_answers += 1
        else:
            self._to_deck.put(self.now(), message)

    def receive(self) -> list[Message]:
        if Failure.WIFI_STALL in self.failures:
            return []
        return self._from_deck.take(self.now()) + self._streamed.take(self.now())

    def tick(self) -> None:
        if self._faults or self.is_blind:
            self._inject()
        has_radio = Failure.RADIO_LOSS not in self.failures
        takes_commands = has_radio and Failure.HELD_COMMANDS not in self.failures
        for command in self._commands.take(self.now()) if takes_commands else []:
            command()
        self._world.step(TICK_SECONDS)
        now, self._ticks = self.now(), self._ticks + 1
        if has_radio and self._ticks % _TICKS_PER_STATE == 0:
            self._report(now)
        self._deck.advance(now)
        for message in [] if Failure.WIFI_STALL in self.failures else self._to_deck.take(now):
            self._deck.send(message)
        for message in self._deck.receive():
            if isinstance(message, Prediction):
                self.prediction = message
            if Failure.SILENT_DECK not in self.failures:
                link = self._streamed if self._is_of_stream(message) else self._from_deck
                link.put(now, corrupted(message, self.failures, self._random))
        for call in self.on_tick:
            call()

    def _is_of_stream(self, message: Message) -> bool:
        is_answer = isinstance(message, Status) and self._stream_answers > 0
        self._stream_answers -= is_answer
        return is_answer or isinstance(message, FramePart)

    def _report(self, now: float) -> None:
        telemetry = self.telemetry
        if self._ticks % _TICKS_PER_HEALTH == 0:
            health, bias = self._read(HEALTH), self._read([CLIMB_BIAS])
            self._reports.put(now, lambda: telemetry.take_health(health, self.now()))
            self._reports.put(now, lambda: telemetry.take_climb_bias(bias))
            if self._drone.has_multiranger:
                ranges = self._read(RANGES)
                self._reports.put(now, lambda: telemetry.take_ranges(ranges, self.now()))
        stamp, state = round(now * 1000) % 2**24, self._read(STATE)
        self._reports.put(now, lambda: telemetry.state(stamp, state, self.now()))

    def _read(self, names: Sequence[str]) -> dict[str, float]:
        return {name: self._variables[name]() for name in names}

    def _inject(self) -> None:
        world, drone = self._world, self._world.drone
        self.failures = failures = failures_now(self._faults, world)
        drone.positioning = self._has_positioning and Failure.NO_POSITION not in failures
        if Failure.LOW_BATTERY in failures:
            drone.resting_volts = min(drone.resting_volts, _EMPTY_VOLTS)
        self._deck.camera_stalled = self.is_blind or Failure.NO_FRAMES in failures
        world.freeze_camera(Failure.REPEATED_FRAME in failures)
