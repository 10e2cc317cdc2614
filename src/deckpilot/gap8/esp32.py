"""The ESP32's stock firmware behind its SPI link: routers, their queues, and Wi-Fi control."""

from collections import deque
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.cpx import Function, Packet, Target
from deckpilot.gap8.esp32_spi import SpiSlave
from deckpilot.gap8.wiring import WiredChip

# The queue's 2 slots, and the packet that the sending task is stuck on.
_WIFI_SLOTS = 3
_UART_PAYLOAD = 98

_RESET_GAP8 = 0x10
_SET_SSID, _SET_KEY, _START_WIFI, _JOINED, _CLIENT = 0x10, 0x11, 0x20, 0x31, 0x32
_TEXT_BUFFER_BYTES = 50
_LONGEST_SSID = 32
_SHORTEST_KEY = 8
# Joining a network always succeeds, after this long and with an address reserved for examples.
_JOIN_SECONDS = 0.1
_STATION_ADDRESS = bytes((192, 0, 2, 1))


class WifiMode(StrEnum):
    STATION = "station"
    ACCESS_POINT = "access point"


class WifiState(NamedTuple):
    mode: WifiMode
    ssid: str
    key: str


class Esp32:
    """Each link has a router, which waits with its oldest packet until the way out has room."""

    def __init__(self, chip: WiredChip) -> None:
        self.wifi: WifiState | None = None
        self.link_stalled = False
        self.delivered: list[tuple[float, Packet]] = []
        self.spi = SpiSlave(chip, self.route)
        self._chip = chip
        self._reachable = False
        self._has_client = False
        self._holds_dead_client = False  # any live one then waits in the socket's backlog
        self._texts = {command: bytearray(_TEXT_BUFFER_BYTES) for command in (_SET_SSID, _SET_KEY)}
        self._from_host: deque[tuple[float, Packet]] = deque()
        self._from_stm32: deque[tuple[float, Packet]] = deque()
        self._from_itself: deque[tuple[float, Packet]] = deque()
        self._to_host: deque[tuple[float, Packet]] = deque()

    def connect(self) -> None:
        if not self._reachable:
            raise DeckpilotError("the simulated deck's Wi-Fi is not up; run it until it is")
        if self._has_client:
            raise DeckpilotError("the simulated deck takes one client; disconnect the first")
        self._has_client = True
        if not self._holds_dead_client:
            self._announce(bytes((_CLIENT, 1)))

    def disconnect(self, abruptly: bool) -> None:
        was_served = self._has_client and not self._holds_dead_client
        self._has_client = False
        self._from_host.clear()
        self._holds_dead_client |= was_served and abruptly
        if was_served and not abruptly:
            self._announce(bytes((_CLIENT, 0)))

    def send(self, packet: Packet) -> None:
        from_stm32 = packet.source == Target.STM32
        if not from_stm32 and not self._has_client:
            raise DeckpilotError("the simulated deck has no Wi-Fi client; connect before sending")
        (self._from_stm32 if from_stm32 else self._from_host).append((self._chip.time, packet))
        self.route()

    def route(self) -> None:
        """Move every packet as far as it can go."""
        moved = not self.spi.dead
        while moved:
            moved = False
            if self._holds_dead_client:
                if self._to_host:
                    self._drop_dead_client()
            elif not self._has_client:
                self._to_host.clear()
            elif not self.link_stalled:
                self.delivered += self._to_host
                self._to_host.clear()
            sources = [self.spi.received, self._from_itself, self._from_stm32]
            is_deaf = self.link_stalled or self._holds_dead_client
            for queue in sources if is_deaf else [*sources, self._from_host]:
                if queue and self._has_room(queue[0][1].destination):
                    self._forward(*queue.popleft())
                    moved = True
        self.spi.serve()

    def _drop_dead_client(self) -> None:
        """Only a send that fails does this: the firmware ignores errors in receiving."""
        self._holds_dead_client = False
        self._to_host.clear()
        self._queue_status(bytes((_CLIENT, 0)))
        if self._has_client:
            self._queue_status(bytes((_CLIENT, 1)))

    def _has_room(self, destination: int) -> bool:
        if destination == Target.GAP8:
            return self.spi.has_room
        return destination != Target.HOST or len(self._to_host) < _WIFI_SLOTS

    def _forward(self, time: float, packet: Packet) -> None:
        if not packet.data:
            return
        if packet.destination == Target.GAP8:
            self.spi.send(packet.frame())
        elif packet.destination == Target.HOST:
            self._to_host.append((time, packet))
        elif packet.destination == Target.STM32:
            for start in range(0, len(packet.data), _UART_PAYLOAD):
                end = start + _UART_PAYLOAD
                last = packet.last and end >= len(packet.data)
                part = replace(packet, data=packet.data[start:end], last=last)
                self.delivered.append((time, part))
        elif packet.destination == Target.ESP32:
            self._obey(packet.function, packet.data[0], packet.data[1:])

    def _obey(self, function: int, command: int, argument: bytes) -> None:
        if function == Function.SYSTEM and command == _RESET_GAP8:
            self._chip.fail("a reset of the GAP8 by the ESP32, which is not modelled")
        if function == Function.WIFI_CONTROL and command in self._texts:
            self._store_text(self._texts[command], argument)
        elif function == Function.WIFI_CONTROL and command == _START_WIFI:
            self._start_wifi(WifiMode.ACCESS_POINT if any(argument[:1]) else WifiMode.STATION)

    def _store_text(self, buffer: bytearray, text: bytes) -> None:
        if len(text) + 2 > len(buffer):
            self._chip.fail(
                f"Wi-Fi name or key of {len(text)} bytes, which overruns the ESP32's buffer for "
                f"{len(buffer) - 2}"
            )
        # The firmware ends the text one byte late, so a character of a longer one can survive.
        buffer[: len(text)] = text
        buffer[len(text) + 1] = 0

    def _start_wifi(self, mode: WifiMode) -> None:
        ssid, key = (self._texts[command].split(b"\0")[0] for command in (_SET_SSID, _SET_KEY))
        if not ssid or (mode is WifiMode.ACCESS_POINT and 0 < len(key) < _SHORTEST_KEY):
            return
        if len(ssid) > _LONGEST_SSID:
            self._chip.fail(f"Wi-Fi name of {len(ssid)} bytes, over the limit of {_LONGEST_SSID}")
        if self.wifi:
            self._chip.fail("Wi-Fi started a second time, which the ESP32's firmware cannot do")
        self.wifi = WifiState(mode, ssid.decode(errors="replace"), key.decode(errors="replace"))
        if mode is WifiMode.ACCESS_POINT:
            self._reachable = True  # An access point reports nothing until a client connects.
        else:
            self._chip.at(self._chip.time + _JOIN_SECONDS, self._join)

    def _join(self) -> None:
        self._reachable = True
        self._announce(bytes([_JOINED]) + _STATION_ADDRESS)

    def _announce(self, status: bytes) -> None:
        self._queue_status(status)
        self.route()

    def _queue_status(self, status: bytes) -> None:
        for destination in (Target.GAP8, Target.STM32):
            packet = Packet(Target.ESP32, destination, Function.WIFI_CONTROL, status)
            self._from_itself.append((self._chip.time, packet))
