"""The ESP32 as the GAP8's SPI slave, with the handshake of its stock firmware."""

from collections import deque
from collections.abc import Callable
from enum import Enum, auto

from deckpilot.gap8.cpx import CpxError, Packet, take_frame
from deckpilot.gap8.wiring import SPI_FRAME_BYTES, Input, Signal, WiredChip

_SEND_SLOTS = 10
# The queue's 10 slots, and the packet that the router holds.
_RECEIVE_SLOTS = 11
# No source gives these two: an interrupt's delay, and a task's in setting up a transfer.
_RELEASE_SECONDS = 10e-6
_SET_UP_SECONDS = 50e-6


class _State(Enum):
    IDLE = auto()
    SETTING_UP = auto()
    READY = auto()
    SELECTED = auto()
    FINISHING = auto()


class SpiSlave:
    """What it sends is fixed before the ready line rises, and is gone after any transfer.

    `received` holds packets with the time at which their transfer began.
    """

    def __init__(self, chip: WiredChip, route: Callable[[], None]) -> None:
        self.received: deque[tuple[float, Packet]] = deque()
        self._chip = chip
        self._route = route
        self._state = _State.IDLE
        self._dead = False
        self._woken = False
        self._asleep = True
        self._waiting: deque[bytes] = deque()
        self._reply = b""
        self._buffer = bytearray(SPI_FRAME_BYTES)
        self._selected_at = 0.0
        chip.listeners |= {
            Signal.REQUEST: self._request,
            Signal.SPI_SELECT: self._select,
            Signal.SPI_RELEASE: self._release,
        }

    @property
    def dead(self) -> bool:
        return self._dead

    @dead.setter
    def dead(self, dead: bool) -> None:
        self._dead = dead
        if dead:
            self._chip.set_spi_reply(b"")
        self._enter(_State.READY if dead and self._state is _State.SELECTED else self._state)

    @property
    def has_room(self) -> bool:
        return len(self._waiting) < _SEND_SLOTS

    def send(self, frame: bytes) -> None:
        self._waiting.append(frame)
        self._woken = True

    def serve(self) -> None:
        """Set up the next transfer, if there is a reason to and the last packet found room."""
        if self._state is not _State.IDLE or self._dead or len(self.received) > _RECEIVE_SLOTS:
            return
        if not (self._waiting or self._woken):
            return
        self._enter(_State.SETTING_UP)
        # Only a task that found its queue empty clears the flag, so a burst ends in an empty frame.
        self._woken &= not self._asleep
        self._chip.at(self._chip.time + _SET_UP_SECONDS, self._set_up)

    def _set_up(self) -> None:
        self._reply = self._waiting.popleft() if self._waiting else b""
        self._enter(_State.READY)
        self._route()

    def _enter(self, state: _State) -> None:
        self._state = state
        raised = state in (_State.READY, _State.SELECTED, _State.FINISHING)
        self._chip.drive(Input.READY, raised and not self._dead)

    def _request(self, raised: int) -> None:
        if raised and not self._dead:
            self._woken = True
            self.serve()

    def _select(self, _: int) -> None:
        """A transfer that begins before the ESP32 is ready is lost."""
        listening = self._state is _State.READY and not self._dead
        self._chip.set_spi_reply(self._reply if listening else b"")
        if listening:
            self._selected_at = self._chip.time
            self._enter(_State.SELECTED)

    def _release(self, count: int) -> None:
        if self._state is not _State.SELECTED:
            return
        # Its DMA stores whole words, and what the GAP8 did not send is left from earlier frames.
        sent = self._chip.spi_sent(count - count % 4)
        self._buffer[:2] = bytes(2)
        self._buffer[: len(sent)] = sent
        self._enter(_State.FINISHING)
        self._chip.at(self._chip.time + _RELEASE_SECONDS, self._finish)

    def _finish(self) -> None:
        try:
            packet = take_frame(self._buffer.copy()) if any(self._buffer[:2]) else None
        except CpxError:
            self._chip.fail(
                f"SPI frame that begins {self._buffer[:4].hex(' ')}, whose length or version the "
                "ESP32 trusts and CPX does not allow"
            )
        if packet:
            self.received.append((self._selected_at, packet))
        self._asleep = not self._waiting
        self._enter(_State.IDLE)
        self._route()
