"""The simulated GAP8 as the deck's other parts see it: its pins, and one line of time for all."""

import ctypes
import heapq
import itertools
from collections.abc import Callable
from enum import IntEnum
from typing import NoReturn

from deckpilot.gap8.chip import FLASH_IMAGE_OFFSET
from deckpilot.gap8.image import read_image
from deckpilot.gap8.program import Program
from deckpilot.gap8.simulator import Chip, SimulatorFault

SPI_FRAME_BYTES = 1024
_SIGNAL_SLOTS = 16

Signal = IntEnum(
    "Signal",
    "LED REQUEST UART_DRIVEN CAMERA_HZ UART_BYTE I2C_START I2C_WRITE I2C_READ SPI_SELECT "
    "SPI_RELEASE FRAME_END",
    start=0,
)
Input = IntEnum("Input", "READY UART_BYTE I2C_REPLY FRAME_CUT", start=0)


class WiredChip(Chip):
    """The chip at the moment when the bootloader jumps to the image, which is time 0."""

    def __init__(self, image: bytes, program: Program | None) -> None:
        entry, segments = read_image(image)
        super().__init__("the simulated deck", entry, segments, program)
        self.write_flash(FLASH_IMAGE_OFFSET, image)
        self._library.deck_leave_bootloader(self._machine)
        self.listeners: dict[int, Callable[[int], None]] = {}
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._fault: str | None = None

    @property
    def time(self) -> float:
        return float(self._library.deck_seconds(self._machine))

    @property
    def cluster_hz(self) -> int:
        return int(self._library.deck_cluster_hz(self._machine))

    @property
    def millivolts(self) -> int:
        return int(self._library.deck_millivolts(self._machine))

    def at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (time, next(self._order), action))

    def run_until(self, end: float) -> None:
        signals = (ctypes.c_uint32 * (2 * _SIGNAL_SLOTS))()
        while not self._fault:
            stop = min(end, self._agenda[0][0]) if self._agenda else end
            count = self._library.deck_run(self._machine, stop, signals)
            if count < 0:
                raise SimulatorFault(self._describe_fault())
            for index in range(count):
                self.listeners[signals[2 * index]](signals[2 * index + 1])
            if self._agenda and self._agenda[0][0] <= self.time:
                heapq.heappop(self._agenda)[2]()
            elif self.time >= end:
                return
        raise SimulatorFault(self._fault)

    def fail(self, cause: str) -> NoReturn:
        """Stop for good, because the program did something that another part would not survive."""
        self._fault = f"{self._name}: {cause}, at {self.time:.6f} s"
        raise SimulatorFault(self._fault)

    def drive(self, pin: Input, value: int = 0) -> None:
        self._library.deck_input(self._machine, pin, value)

    def begin_frame(self, pixels: bytes, rows: int, columns: int, line_seconds: float) -> None:
        self._library.deck_begin_frame(self._machine, pixels, rows, columns, line_seconds)

    def set_spi_reply(self, reply: bytes) -> None:
        self._library.deck_set_spi_reply(self._machine, reply.ljust(SPI_FRAME_BYTES, b"\0"))

    def spi_sent(self, count: int) -> bytes:
        sent = self._library.deck_spi_sent(self._machine)
        return ctypes.string_at(sent, min(count, SPI_FRAME_BYTES))
