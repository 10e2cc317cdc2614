"""Byte streams that reconnect by themselves, and never make their user wait."""

import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

import serial

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.cpx import CpxError, Packet, take_frame
from deckpilot.host.links.addresses import Endpoint

CONNECT_SECONDS = 3.0
SILENCE_SECONDS = 4.0  # longer than the deck's Wi-Fi is known to pause
_RETRY_SECONDS = _POLL_SECONDS = 0.1
_PARTING_SECONDS = 0.5
_OUTBOX_ITEMS = 64
_BAUD = 115_200

Item = TypeVar("Item")


class Outbox(Generic[Item]):
    """Hands items to `deliver` in order, on a thread of its own. When full, it drops the oldest."""

    def __init__(self, deliver: Callable[[Item], None]) -> None:
        self._items: dict[Hashable, Item] = {}
        self._changed, self._closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, args=(deliver,), daemon=True)
        self._thread.start()

    def put(self, item: Item, replaces: Hashable = None) -> None:
        """A waiting item with the same `replaces` is dropped."""
        with self._changed:
            self._items.pop(replaces, None)
            self._items[replaces or object()] = item
            if len(self._items) > _OUTBOX_ITEMS:
                del self._items[next(iter(self._items))]
            self._changed.notify()

    def close(self) -> None:
        """What is waiting gets a moment to leave."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(_PARTING_SECONDS)

    def _run(self, deliver: Callable[[Item], None]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item = self._items.pop(next(iter(self._items)))
            deliver(item)


class Stream(ABC):
    """The first connection is made at once, and raises OSError if it fails."""

    def __init__(self) -> None:
        self.reconnections = 0
        self._open()
        self._up, self._closed = threading.Event(), threading.Event()
        self._up.set()
        self._outbox = Outbox(self._deliver)
        self._reader = threading.Thread(target=self._run, daemon=True)
        self._reader.start()

    def close(self) -> None:
        self._outbox.close()
        self._closed.set()
        self._up.set()
        self._reader.join(2 * _PARTING_SECONDS)

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _read(self) -> None:
        """Pass on whatever comes within a moment."""

    @abstractmethod
    def _write(self, data: bytes) -> None: ...

    @abstractmethod
    def _shut(self) -> None: ...

    def _deliver(self, data: bytes) -> None:
        self._up.wait()
        if not self._closed.is_set():
            with suppress(OSError):  # the reader finds the same fault, and reconnects
                self._write(data)

    def _run(self) -> None:
        while not self._closed.is_set():
            with suppress(OSError, CpxError):
                while not self._closed.is_set():
                    self._read()
            self._up.clear()
            self._shut()
            while not self._closed.wait(_RETRY_SECONDS):
                with suppress(OSError):
                    self._open()
                    self.reconnections += 1
                    break
            self._up.set()


class CpxSocket(Stream):
    """Packets of a function without a handler are dropped. `greeting` opens every connection."""

    def __init__(self, address: Endpoint, greeting: Packet | None = None) -> None:
        self.handlers: dict[int, Callable[[Packet], None]] = {}
        self._address, self._greeting = address.resolved(), greeting
        try:
            super().__init__()
        except OSError as error:
            raise DeckpilotError(
                f"{address}: no connection ({error.strerror or error}); check that the drone is on "
                "and that this computer has joined the deck's network"
            ) from None

    def send(self, packet: Packet, replaces: Hashable = None) -> None:
        self._outbox.put(packet.frame(), replaces)

    def _open(self) -> None:
        self._socket = connection = socket.create_connection(self._address, CONNECT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # What the system has accepted can no longer be replaced by something newer.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2048)
        connection.settimeout(_POLL_SECONDS)
        self._received = bytearray()
        self._unanswered_since: float | None = None
        if self._greeting:
            connection.sendall(self._greeting.frame())

    def _read(self) -> None:
        try:
            data = self._socket.recv(65536)
        except TimeoutError:
            since = self._unanswered_since
            if since and time.monotonic() - since > SILENCE_SECONDS:
                raise
            return
        if not data:
            raise ConnectionResetError
        self._unanswered_since = None
        self._received += data
        while packet := take_frame(self._received):
            if handler := self.handlers.get(packet.function):
                handler(packet)

    def _write(self, data: bytes) -> None:
        connection = self._socket  # half a frame must never reach the next connection
        self._unanswered_since = self._unanswered_since or time.monotonic()
        while data:
            with suppress(TimeoutError):
                data = data[connection.send(data) :]

    def _shut(self) -> None:
        with self._socket as connection, suppress(OSError):
            # Closing with bytes unread resets the connection, which can lose the last commands.
            connection.shutdown(socket.SHUT_WR)
            deadline = time.monotonic() + _PARTING_SECONDS
            while self._closed.is_set() and time.monotonic() < deadline:
                with suppress(TimeoutError):
                    if not connection.recv(65536):
                        break


class SerialPort(Stream):
    def __init__(self, port: str, on_bytes: Callable[[bytes], None]) -> None:
        self._port, self._on_bytes = port, on_bytes
        try:
            super().__init__()
        except OSError as error:
            raise DeckpilotError(
                f"{port}: {error.strerror or error}; check the cable and your right to use the port"
            ) from None

    def send(self, data: bytes, replaces: Hashable = None) -> None:
        self._outbox.put(data, replaces)

    def _open(self) -> None:
        self._serial = serial.Serial(self._port, _BAUD, timeout=_POLL_SECONDS, exclusive=True)
        self._writing = threading.Lock()

    def _read(self) -> None:
        self._on_bytes(self._serial.read(self._serial.in_waiting or 1))

    def _write(self, data: bytes) -> None:
        with self._writing:
            self._serial.write(data)
        time.sleep(len(data) * 10 / _BAUD)  # no faster than the wire, so nothing queues behind it

    def _shut(self) -> None:
        self._serial.cancel_write()
        with self._writing:
            self._serial.close()
