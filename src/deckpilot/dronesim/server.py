"""A simulated Crazyflie and its deck on loopback, in real time."""

import math
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from deckpilot.dronesim.crtp import PROTOCOL, CrtpService
from deckpilot.dronesim.decks import WorldDeck
from deckpilot.dronesim.planner import TICK_SECONDS
from deckpilot.dronesim.world import World
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.wire import Decoder, encode
from deckpilot.gap8.cpx import CpxError, Function, Packet, Target, take_frame
from deckpilot.host.links.crtp import RETURN_CRTP, TAKE_CRTP
from deckpilot.host.links.telemetry import Info

LOOPBACK = "127.0.0.1"
_STEP_SECONDS = 0.005
_LAG_SECONDS = 0.05  # further behind the clock than this, frames are skipped to catch up
_BACKLOG_BYTES, _CLIENTS = 1 << 18, 16


class _Client:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self.decoder, self.is_open = connection, Decoder(), True
        self._received, self._unsent = bytearray(), bytearray()

    def fileno(self) -> int:
        return self.socket.fileno()

    def read(self) -> list[Packet]:
        packets = []
        try:
            data = self.socket.recv(65536)
            self.is_open = bool(data)
            self._received += data
            while packet := take_frame(self._received):
                packets.append(packet)
        except (OSError, CpxError):
            self.is_open = False
        return packets

    def send(self, source: Target, function: Function, data: bytes) -> None:
        if len(self._unsent) < _BACKLOG_BYTES:
            self._unsent += Packet(source, Target.HOST, function, data).frame()
        with suppress(OSError):  # a full buffer is tried again; a lost client shows on reading
            del self._unsent[: self.socket.send(self._unsent)]


class Server(ExitStack):
    """Unlike the ESP32 it takes several clients, so that one can stand in for the radio.

    CRTP belongs to the last that asked for the bridge, and the deck answers the last that spoke to
    it. A port of 0 is any free one. `report` is given a line for each event.
    """

    def __init__(
        self,
        world: World,
        deck: WorldDeck,
        ports: Sequence[int],
        report: Callable[[str], None] = lambda _: None,
        protocol: int = PROTOCOL,
    ) -> None:
        super().__init__()
        self.world, self.deck, self._report = world, deck, report
        self.crtp = CrtpService(world.drone, protocol)
        self.on_step: Callable[[], None] = lambda: None
        self.pilot: _Client | None = None
        self._deck_peer: _Client | None = None
        self._clients, self._reported = list[_Client](), set[str]()
        self._listeners = [self._listen(port) for port in ports]
        self.addresses = [f"tcp://{LOOPBACK}:{s.getsockname()[1]}" for s in self._listeners]
        self.callback(self._drop_clients)
        world.frame(world.time)  # the first frame loads the renderer, which takes seconds

    def run(self, stop: threading.Event) -> None:
        origin = time.perf_counter() - self.world.time
        while not stop.is_set():
            wait = max(self._next_step() - (time.perf_counter() - origin), 0)
            waiting: list[socket.socket | _Client] = [*self._listeners, *self._clients]
            received = list[tuple[_Client, Packet]]()
            for ready in select.select(waiting, [], [], wait)[0]:
                if isinstance(ready, _Client):
                    received += [(ready, packet) for packet in ready.read()]
                else:
                    self._accept(ready)
            now = time.perf_counter() - origin
            if now - self.world.time > TICK_SECONDS:
                received = self._replay_commands(received, now)
            # Time first: the deck would mistake a message that came early for a quick one.
            self._advance(now, now)
            for client, packet in received:
                self._route(client, packet)
            self._forward_messages()
            self._tidy()
            self.on_step()

    def _listen(self, port: int) -> socket.socket:
        try:
            return self.enter_context(socket.create_server((LOOPBACK, port)))
        except OSError as error:
            self.close()
            cause = os.strerror(error.errno or 0)
            raise DeckpilotError(f"port {port}: {cause}; choose another") from None

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            client = _Client(listener.accept()[0])
            client.is_open = len(self._clients) < _CLIENTS
            self._clients.append(client)

    def _drop_clients(self) -> None:
        for client in self._clients:
            client.socket.close()

    def _next_step(self) -> float:
        return (math.floor(self.world.time / _STEP_SECONDS + 1e-3) + 1) * _STEP_SECONDS

    def _replay_commands(
        self, received: list[tuple[_Client, Packet]], now: float
    ) -> list[tuple[_Client, Packet]]:
        """Spreads the drone's packets over the time that this computer was busy, and returns the
        others. Taken at one moment, a landing would cancel the goal before it."""
        commands = [one for one in received if one[1].destination == Target.STM32]
        began = self.world.time
        for index, command in enumerate(commands):
            self._advance(began + (now - began) * index / max(len(commands) - 1, 1), now)
            self._route(*command)
        return [one for one in received if one[1].destination != Target.STM32]

    def _advance(self, until: float, now: float) -> None:
        world, is_stalled = self.world, self.deck.camera_stalled
        while until - world.time > 1e-4:
            world.step(min(until, self._next_step()) - world.time)
            for packet in self.crtp.tick():
                if self.pilot:
                    self.pilot.send(Target.STM32, Function.CRTP, packet)
            self.deck.camera_stalled = is_stalled or now - world.time > _LAG_SECONDS
            self.deck.advance(world.time)
        self.deck.camera_stalled = is_stalled

    def _route(self, client: _Client, packet: Packet) -> None:
        route = packet.destination, packet.function
        if route == (Target.GAP8, Function.APP):
            self._deck_peer = client
            for message in client.decoder.feed(packet.data):
                self.deck.send(message)
        elif route == (Target.STM32, Function.CRTP) and client is self.pilot:
            if reply := self.crtp.answer(packet.data):
                client.send(Target.STM32, Function.CRTP, reply)
        elif route == (Target.STM32, Function.SYSTEM):
            if packet.data == TAKE_CRTP.data:
                self._hand_over(client)
            elif packet.data == RETURN_CRTP.data:
                self._hand_over(None)

    def _hand_over(self, pilot: _Client | None) -> None:
        self.pilot = pilot
        self.crtp.log.blocks.clear()  # as the firmware does when its link goes down

    def _forward_messages(self) -> None:
        for message in self.deck.receive():
            if self._deck_peer:
                self._deck_peer.send(Target.GAP8, Function.APP, encode(message))

    def _tidy(self) -> None:
        for client in [client for client in self._clients if not client.is_open]:
            client.socket.close()
            self._clients.remove(client)
            if client is self.pilot:
                self._hand_over(None)
        drone = self.world.drone
        facts = {f"ignoring {what}, which are not simulated" for what in self.crtp.unsupported}
        facts.add("on the ground" if drone.airframe.on_ground else "in the air")
        if self.world.has_collided:
            facts.add("collided with a wall or furniture; restart the simulator")
        elif drone.info & Info.LOCKED:
            facts.add("locked, as by a watchdog or an emergency stop; restart the simulator")
        for fact in sorted(facts - self._reported):
            self._report(f"{self.world.time:7.1f} s  {fact}")
        self._reported = facts
