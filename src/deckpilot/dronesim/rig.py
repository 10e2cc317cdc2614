"""The host's view of a simulated world: a `Drone` and a `Deck` behind imperfect links."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Generic, TypeVar

from deckpilot.dronesim.decks import WorldDeck
from deckpilot.dronesim.faults import Failure, Fault, corrupted, failures_now
from deckpilot.dronesim.supervisor import Info
from deckpilot.dronesim.world import World
from deckpilot.firmware.messages import Message, Prediction
from deckpilot.host.drone import DroneState, Vector

TICK_SECONDS = 0.005
_TICKS_PER_STATE = 2
_RADIO_LOSS, _WIFI_LOSS = 0.02, 0.005
_RETRANSMISSION_SECONDS = 0.04
_EMPTY_VOLTS = 3.2  # at rest

_Packet = TypeVar("_Packet")


class Link(Generic[_Packet]):
    """One direction. Packets keep their order, so one that is late holds up the next."""

    def __init__(self, random: Random, loss: float) -> None:
        self._random, self._loss = random, loss
        self._under_way = deque[tuple[float, _Packet]]()

    def put(self, now: float, packet: _Packet, *, resent: bool) -> None:
        delay = 0.002 + self._random.expovariate(1 / 0.002)
        is_lost = self._random.random() < self._loss
        if resent or not is_lost:
            self._under_way.append((now + delay + is_lost * _RETRANSMISSION_SECONDS, packet))

    def take(self, now: float) -> list[_Packet]:
        packets = []
        while self._under_way and self._under_way[0][0] <= now:
            packets.append(self._under_way.popleft()[1])
        return packets


class Rig:
    """Both of `host.flight.fly`'s peers. Simulated time passes in `next_state`."""

    def __init__(self, world: World, deck: WorldDeck, seed: int, faults: Sequence[Fault]) -> None:
        self.failures: set[Failure] = set()
        self.prediction: Prediction | None = None  # the deck's latest
        self.on_tick: Callable[[], None] = lambda: None
        self._world, self._deck, self._faults = world, deck, faults
        self._random, self._ticks = Random(f"links/{seed}"), 0
        self._commands = Link[Callable[[], object]](self._random, _RADIO_LOSS)
        self._states = Link[DroneState](self._random, _RADIO_LOSS)
        self._to_deck, self._from_deck = (Link[Message](self._random, _WIFI_LOSS) for _ in range(2))

    def now(self) -> float:
        return self._world.time

    def next_state(self, timeout: float) -> DroneState | None:
        for _ in range(math.ceil(timeout / TICK_SECONDS)):
            self.tick()
            if states := self._states.take(self.now()):
                return states[-1]
        return None

    def arm(self) -> None:
        self._radio(self._world.drone.arm, resent=True)

    def send_velocity(self, velocity: Vector, yaw_rate: float) -> None:
        self._radio(partial(self._world.drone.set_velocity_world, velocity, yaw_rate), resent=False)

    def stop(self) -> None:
        self._radio(self._world.drone.stop, resent=True)
        self._radio(self._world.drone.notify_setpoint_stop, resent=True)

    def emergency_stop(self) -> None:
        self._radio(self._world.drone.emergency_stop, resent=True)

    def send(self, message: Message) -> None:
        self._to_deck.put(self.now(), message, resent=True)

    def receive(self) -> list[Message]:
        return [] if Failure.WIFI_STALL in self.failures else self._from_deck.take(self.now())

    def tick(self) -> None:
        self._inject()
        for command in self._commands.take(self.now()):
            command()
        self._world.step(TICK_SECONDS)
        now, self._ticks = self.now(), self._ticks + 1
        if self._ticks % _TICKS_PER_STATE == 0 and Failure.RADIO_LOSS not in self.failures:
            self._states.put(now, self._state(), resent=False)
        self._deck.advance(now)
        for message in [] if Failure.WIFI_STALL in self.failures else self._to_deck.take(now):
            self._deck.send(message)
        for message in self._deck.receive():
            if isinstance(message, Prediction):
                self.prediction = message
            if Failure.SILENT_DECK not in self.failures:
                self._from_deck.put(
                    now, corrupted(message, self.failures, self._random), resent=True
                )
        self.on_tick()

    def _radio(self, command: Callable[[], object], *, resent: bool) -> None:
        if Failure.RADIO_LOSS not in self.failures:
            self._commands.put(self.now(), command, resent=resent)

    def _state(self) -> DroneState:
        drone = self._world.drone
        position, _, yaw, pitch, roll, _ = drone.estimate
        condition = drone.battery_volts, drone.positioning, not drone.info & Info.LOCKED
        return DroneState(drone.time, position, yaw, pitch, roll, *condition)

    def _inject(self) -> None:
        world, drone = self._world, self._world.drone
        self.failures = failures = failures_now(self._faults, world)
        drone.positioning = Failure.NO_POSITION not in failures
        if Failure.LOW_BATTERY in failures:
            drone.resting_volts = min(drone.resting_volts, _EMPTY_VOLTS)
        self._deck.camera_stalled = Failure.NO_FRAMES in failures
        world.freeze_camera(Failure.REPEATED_FRAME in failures)
