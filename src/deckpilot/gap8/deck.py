"""The whole AI-deck in simulated time. docs/simulator.md says what it models and refuses."""

import math
from functools import partial

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip
from deckpilot.gap8.cpx import Packet
from deckpilot.gap8.esp32 import Esp32, WifiMode, WifiState
from deckpilot.gap8.himax import Exposure, Himax, Scene, Sensor, SensorFrame
from deckpilot.gap8.program import Program
from deckpilot.gap8.wiring import SPI_FRAME_BYTES, Input, Signal, WiredChip

__all__ = ["Exposure", "Scene", "Sensor", "SensorFrame", "SimulatedDeck", "WifiMode", "WifiState"]

_UART_BYTE_SECONDS = 10 / chip.DECK_BAUD
# The bootloader hands over with the UART's pin driven, and no image can help that.
_RELEASE_SECONDS = 0.05


class SimulatedDeck:
    """A deck whose bootloader has just started `image`. `program` only names functions in faults.

    Times are seconds since that start. `scene` gives the upright picture of each frame: grey,
    or for a colour `sensor` also (rows, columns, 3). A whole binned one serves for any format.
    With `lighthouse`, that deck sends on the UART's wire, and driving it is a fault. With
    `lenient`, the image is spared the hazards that only some chips or moments have.
    """

    def __init__(
        self,
        image: bytes,
        program: Program | None = None,
        *,
        sensor: Sensor = Sensor.GREY,
        lighthouse: bool = False,
        lenient: bool = False,
    ) -> None:
        self.scene: Scene = lambda frame: np.full((frame.rows, frame.columns), 128, np.uint8)
        self.led: list[tuple[float, bool]] = []
        self.drives_uart = True
        self._lighthouse = lighthouse
        self._chip = WiredChip(image, program)
        if lenient:
            self._chip.be_lenient()
        self._chip.at(_RELEASE_SECONDS, self._check_uart_wire)
        self._camera = Himax(self._chip, lambda exposure: self.scene(exposure), sensor)
        self._esp32 = Esp32(self._chip)
        self._run_to = 0.0
        self._uart_free_at = 0.0
        self._uart_bursts: list[tuple[float, bytearray]] = []
        self._uart_last_byte_at = 0.0
        self._chip.listeners |= {
            Signal.LED: lambda on: self.led.append((self.time, bool(on))),
            Signal.UART_DRIVEN: self._note_uart_drive,
            Signal.UART_BYTE: self._collect_uart_byte,
        }

    def run(self, seconds: float) -> None:
        """Raises `SimulatorFault` if the program does what the deck would not survive."""
        if not 0 <= seconds < math.inf:
            raise DeckpilotError(f"cannot run the deck for {seconds} s; give a finite time from 0")
        self._run_to += seconds
        self._chip.run_until(self._run_to)

    @property
    def time(self) -> float:
        return self._chip.time

    @property
    def cluster_hz(self) -> int:
        """0 while the cluster is unpowered."""
        return self._chip.cluster_hz

    @property
    def millivolts(self) -> int:
        return self._chip.millivolts

    @property
    def console(self) -> str:
        """What `gap8_print` wrote, which a real deck does not show."""
        return self._chip.console

    def read(self, address: int, size: int) -> bytes:
        return self._chip.read(address, size)

    def hang_hyperbus(self, hangs: bool) -> None:
        """Reads of the external memory that start from now on never end."""
        self._chip.hang_hyperbus(hangs)

    @property
    def frames(self) -> list[SensorFrame]:
        """Every frame that has left the sensor."""
        return self._camera.frames

    @property
    def camera_stalled(self) -> bool:
        """No pixels leave the sensor, even in mid-frame. It still answers on I2C."""
        return self._camera.stalled

    @camera_stalled.setter
    def camera_stalled(self, stalled: bool) -> None:
        self._camera.stalled = stalled

    @property
    def link_stalled(self) -> bool:
        """Wi-Fi carries nothing either way, so the ESP32's queues back up to the GAP8."""
        return self._esp32.link_stalled

    @link_stalled.setter
    def link_stalled(self, stalled: bool) -> None:
        self._esp32.link_stalled = stalled
        self._esp32.route()

    @property
    def esp32_dead(self) -> bool:
        """The ESP32 is frozen with its ready line low. It keeps its Wi-Fi and its queues."""
        return self._esp32.spi.dead

    @esp32_dead.setter
    def esp32_dead(self, dead: bool) -> None:
        self._esp32.spi.dead = dead
        self._esp32.route()

    @property
    def wifi(self) -> WifiState | None:
        return self._esp32.wifi

    def connect(self) -> None:
        self._esp32.connect()

    def disconnect(self, *, abruptly: bool = False) -> None:
        """After an abrupt loss, the ESP32 serves nobody until it next tries to send a packet."""
        self._esp32.disconnect(abruptly)

    def send(self, packet: Packet) -> None:
        """From the STM32 if that is the packet's source, else from the Wi-Fi client."""
        self._esp32.send(packet)

    def send_raw_spi(self, frame: bytes) -> None:
        """Make the ESP32 clock out these bytes in one transfer, whatever they claim to be."""
        self._esp32.spi.send(frame[:SPI_FRAME_BYTES])
        self._esp32.route()

    def receive(self) -> list[tuple[float, Packet]]:
        """What reached the host and the STM32 since the last call, timed as it left its sender."""
        packets, self._esp32.delivered = self._esp32.delivered, []
        return packets

    def uart_write(self, data: bytes) -> None:
        """The bytes arrive at the baud rate, after any that are still on their way."""
        self._uart_free_at = max(self._uart_free_at, self.time)
        for byte in data:
            self._uart_free_at += _UART_BYTE_SECONDS
            self._chip.at(self._uart_free_at, partial(self._chip.drive, Input.UART_BYTE, byte))

    def uart_read(self) -> list[tuple[float, bytes]]:
        """Runs of bytes without a pause since the last call, each with the time when it began."""
        bursts, self._uart_bursts = self._uart_bursts, []
        return [(time, bytes(data)) for time, data in bursts]

    def _note_uart_drive(self, driven: int) -> None:
        self.drives_uart = bool(driven)
        self._check_uart_wire()

    def _check_uart_wire(self) -> None:
        if self._lighthouse and self.drives_uart and self.time >= _RELEASE_SECONDS:
            self._chip.fail("the UART's transmit pin is driven, against the Lighthouse deck")

    def _collect_uart_byte(self, byte: int) -> None:
        paused = self.time - self._uart_last_byte_at > 1.05 * _UART_BYTE_SECONDS
        if paused or not self._uart_bursts:
            self._uart_bursts.append((self.time, bytearray()))
        self._uart_bursts[-1][1].append(byte)
        self._uart_last_byte_at = self.time
