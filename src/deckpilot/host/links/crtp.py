"""Opening and closing cflib's Crazyflie, with time limits and with a TCP driver of our own."""

import logging
import queue
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cflib.crtp
from cflib.crazyflie import Crazyflie
from cflib.crtp.crtpstack import CRTPPacket, CRTPPort
from cflib.crtp.radiodriver import RadioDriver, set_retries_before_disconnect

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.cpx import Function, Packet, Target
from deckpilot.host.links.streams import CpxSocket

TAKE_CRTP = Packet(Target.HOST, Target.STM32, Function.SYSTEM, b"\x21\x01")
RETURN_CRTP = Packet(Target.HOST, Target.STM32, Function.SYSTEM, b"\x21\x00")
ANSWER_SECONDS = 4.0
_HANDSHAKE_SECONDS = 60.0
_RADIO_RETRIES = 20_000  # cflib gives up for good after 100, which a short fade can use up
_INBOX_PACKETS = 1024


class TcpDriver:
    """In place of cflib's, which hangs after a reset, misses a lost peer and prints."""

    needs_resending = False

    def __init__(self, socket: CpxSocket) -> None:
        self._socket = socket
        self._inbox = queue.Queue[bytes](_INBOX_PACKETS)

    def connect(self, *_: object) -> None:
        self._socket.handlers[Function.CRTP] = lambda packet: self._take(packet.data)

    def send_packet(self, packet: Any) -> None:
        data = bytes([packet.header, *packet.data])
        # Of each high-level command only the newest waits to leave, in their order.
        replaces = data[:2] if packet.port == CRTPPort.SETPOINT_HL else None
        self._socket.send(Packet(Target.HOST, Target.STM32, Function.CRTP, data), replaces)

    def receive_packet(self, wait: float) -> Any:
        with suppress(queue.Empty):
            if data := self._inbox.get(timeout=wait):
                return CRTPPacket(data[0], data[1:])

    def close(self) -> None:
        self._take(b"")  # wakes cflib's thread

    def _take(self, data: bytes) -> None:
        with suppress(queue.Full):
            self._inbox.put_nowait(data)


class _PatientRadio(RadioDriver):  # type: ignore[misc]
    """cflib's ends the link for good once a packet has waited for 2 s."""

    def send_packet(self, packet: Any) -> bool:
        while self._radio:  # until it is closed
            with suppress(queue.Full):
                self.out_queue.put(packet, timeout=0.1)
                return True
        return False


def radio_driver() -> Any:
    set_retries_before_disconnect(_RADIO_RETRIES)
    return _PatientRadio()


def open_crazyflie(uri: str, driver: Callable[[], Any]) -> Any:
    """Returns once the tables of variables and every parameter have been read."""
    logging.getLogger("cflib").addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", "Using legacy TYPE_|The supervisor subsystem requires")
    crazyflie = Crazyflie()  # without its cache, which it reads with eval()
    # Its pings run on a thread that can deadlock with a lost link, and then holds the process.
    crazyflie.link_statistics.start = lambda: None
    settled, heard, failures = threading.Event(), threading.Event(), list[str]()

    def fail(_: str, message: str) -> None:
        failures.append(message.partition("\n")[0])
        settled.set()

    crazyflie.fully_connected.add_callback(lambda _: settled.set())
    crazyflie.packet_received.add_callback(lambda _: heard.set())
    crazyflie.connection_failed.add_callback(fail)
    crazyflie.connection_lost.add_callback(fail)
    try:
        cflib.crtp.CLASSES.insert(0, driver)
        try:
            crazyflie.open_link(uri)
        finally:
            cflib.crtp.CLASSES.remove(driver)
        deadline = time.monotonic() + _HANDSHAKE_SECONDS
        while not settled.wait(ANSWER_SECONDS):
            if not heard.is_set() or time.monotonic() > deadline:
                fail(uri, "the drone does not answer")
            heard.clear()
        if failures:
            raise DeckpilotError(
                f"{uri}: {failures[0]}; check the address, that the drone is on, and that no "
                "other program is connected to it"
            )
    except BaseException:
        close_crazyflie(crazyflie)
        raise
    return crazyflie


def close_crazyflie(crazyflie: Any) -> None:
    """Without cflib's parting setpoint of no thrust, which would end a landing in mid-air."""
    link, crazyflie.link = crazyflie.link, None
    crazyflie.incoming.stop()
    if link:
        link.close()
    crazyflie.close_link()
