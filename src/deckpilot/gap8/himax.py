"""The deck's camera, a Himax HM01B0: its registers behind I2C, and the timing of its frames."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.wiring import Input, Signal, WiredChip

_I2C_ADDRESS = 0x24

_FRAME_COUNT = 0x0005
_MODE = 0x0100
_ORIENTATION = 0x0101
_RESET = 0x0103
_COMMIT = 0x0104
_INTEGRATION_LINES = 0x0202
_ANALOGUE_GAIN = 0x0205
_DIGITAL_GAIN = 0x020E
_FRAME_LINES = 0x0340
_LINE_CLOCKS = 0x0342
_BINNING = (0x0383, 0x0387, 0x0390)
_TEST_PATTERN = 0x0601
_SYNC_SHIFT = 0x1012
_AUTO_EXPOSURE = 0x2100
_WINDOW = 0x3010
_CLOCK_DIVIDER = 0x3060
_OSCILLATOR = 0x3067

# From each address on. Every other register starts as 0.
_DEFAULTS = {
    0x0000: b"\x01\xb0",
    _FRAME_COUNT: b"\xff\x02",
    _INTEGRATION_LINES: b"\x01\x08",
    _DIGITAL_GAIN: b"\x01\x00",
    _FRAME_LINES: b"\x02\x32\x01\x72",
    _BINNING[0]: b"\x01",
    _BINNING[1]: b"\x01",
    _SYNC_SHIFT: b"\x07",
    _AUTO_EXPOSURE: b"\x01",
    _CLOCK_DIVIDER: b"\x0a",
}

_BINNED_SIZE = (162, 162)
# By binning and window: rows, columns, the fewest lines in a frame and clocks in a line.
_FORMATS = {
    ((1, 1, 0), 0): (324, 324, 344, 376),
    ((1, 1, 0), 1): (244, 324, 260, 376),
    ((3, 3, 3), 0): (162, 162, 170, 215),
    ((3, 3, 3), 1): (122, 162, 128, 215),
}


class Sensor(StrEnum):
    """No source settles what the colour sensor gives when it bins, so it comes in both ways."""

    GREY = "grey"
    COLOUR = "colour"  # binning mixes each cell's red, greens and blue
    COLOUR_BINNING_ALIKE = "colour binning alike"  # binning keeps the mosaic


@dataclass(frozen=True)
class Exposure:
    """What a frame shows: `time` is the middle of its middle row's exposure of `seconds`."""

    time: float
    seconds: float
    gain: float
    rows: int
    columns: int


class SensorFrame(NamedTuple):
    time: float
    last_pixel_time: float
    whole: bool


Scene = Callable[[Exposure], NDArray[np.uint8]]


@dataclass(frozen=True)
class _Plan:
    """A frame whose exposure has begun, and whose first row leaves at `start`."""

    start: float
    line_seconds: float
    exposure: Exposure


class Himax:
    def __init__(self, chip: WiredChip, scene: Scene, sensor: Sensor) -> None:
        self._sensor = sensor
        self.frames: list[SensorFrame] = []
        self._chip = chip
        self._scene = scene
        self._hz = 0
        self._stalled = False
        self._message = bytearray()
        self._address = 0
        self._next: _Plan | None = None
        self._leaving: list[Exposure] = []
        self._reading_until = 0.0
        self._reset()
        chip.listeners |= {
            Signal.CAMERA_HZ: self._clock,
            Signal.I2C_START: lambda _: self._message.clear(),
            Signal.I2C_WRITE: self._i2c_write,
            Signal.I2C_READ: self._i2c_read,
            Signal.FRAME_END: self._end_frame,
        }

    @property
    def stalled(self) -> bool:
        return self._stalled

    @stalled.setter
    def stalled(self, stalled: bool) -> None:
        self._stalled = stalled
        if stalled:
            self._chip.drive(Input.FRAME_CUT)

    def _reset(self) -> None:
        self._registers = bytearray(0x10000)
        for address, values in _DEFAULTS.items():
            self._registers[address : address + len(values)] = values
        self._committed: bytes | None = None
        self._halt()

    def _halt(self) -> None:
        self._next = None
        self._reading_until = 0.0
        self._chip.drive(Input.FRAME_CUT)

    def _clock(self, hz: int) -> None:
        self._hz = hz
        if not hz:
            self._halt()
        self._follow_mode()

    def _i2c_write(self, byte: int) -> None:
        self._message.append(byte)
        if not self._hz or self._message[0] != _I2C_ADDRESS << 1:
            return
        if len(self._message) == 3:
            self._address = int.from_bytes(self._message[1:], "big")
        elif len(self._message) > 3:
            self._write(self._address, byte)
            self._address = (self._address + 1) & 0xFFFF

    def _i2c_read(self, _: int) -> None:
        if self._hz and self._message == bytes([_I2C_ADDRESS << 1 | 1]):
            self._chip.drive(Input.I2C_REPLY, self._registers[self._address])
            self._address = (self._address + 1) & 0xFFFF

    def _write(self, address: int, value: int) -> None:
        if address == _RESET:
            self._reset()
        elif address == _COMMIT:
            self._committed = bytes(self._registers)
        elif address >= _MODE:
            self._registers[address] = value
        self._follow_mode()

    def _follow_mode(self) -> None:
        """Standby lets a frame that is being read out finish."""
        if self._registers[_MODE] > 1:
            self._chip.fail(f"camera mode {self._registers[_MODE]}, which is not modelled")
        if not (self._registers[_MODE] and self._hz):
            self._next = None
        elif self._committed and not self._next:
            self._plan(self._committed, None)

    def _plan(self, committed: bytes, previous: _Plan | None) -> None:
        """Exposure overlaps the previous read-out, so a commit shows in the frame after next."""
        registers = self._registers
        if registers[_AUTO_EXPOSURE] & 1 or registers[_TEST_PATTERN] & 1:
            self._chip.fail("the camera's auto-exposure or test pattern, which is not modelled")
        rows, columns, fewest_lines, fewest_clocks = self._format()
        lines, clocks, exposed, digital_gain = (
            int.from_bytes(committed[address : address + 2], "big")
            for address in (_FRAME_LINES, _LINE_CLOCKS, _INTEGRATION_LINES, _DIGITAL_GAIN)
        )
        if lines < fewest_lines or clocks < fewest_clocks:
            self._chip.fail(
                f"camera frame of {lines} lines of {clocks} clocks, while {columns}x{rows} needs "
                f"{fewest_lines} of {fewest_clocks}"
            )
        divider = 2 if registers[_OSCILLATOR] & 1 else 8 >> (registers[_CLOCK_DIVIDER] & 3)
        line_seconds = clocks * divider / self._hz
        seconds = min(max(exposed, 2), lines - 2) * line_seconds
        start = previous.start + lines * line_seconds if previous else self._chip.time + seconds
        start = max(start, self._reading_until + line_seconds)
        gain = 2 ** (committed[_ANALOGUE_GAIN] >> 4 & 7) * (digital_gain >> 2 & 0xFF) / 64
        middle = start + rows / 2 * line_seconds - seconds / 2
        self._next = _Plan(start, line_seconds, Exposure(middle, seconds, gain, rows, columns))
        self._chip.at(start, partial(self._read_out, self._next))

    def _format(self) -> tuple[int, int, int, int]:
        x, y, mode = (self._registers[address] for address in _BINNING)
        key = (x, y, mode), self._registers[_WINDOW] & 1
        if key not in _FORMATS:
            self._chip.fail(f"camera binning {x}, {y}, {mode}, which is neither on nor off")
        return _FORMATS[key]

    def _read_out(self, plan: _Plan) -> None:
        if plan is not self._next or not self._committed:
            return
        exposure = plan.exposure
        self._reading_until = plan.start + exposure.rows * plan.line_seconds
        self._registers[_FRAME_COUNT] = (self._registers[_FRAME_COUNT] + 1) & 0xFF
        self._plan(self._committed, plan)
        if not self._stalled:
            pixels = self._pixels(exposure)
            self._leaving.append(exposure)
            self._chip.begin_frame(pixels, exposure.rows, exposure.columns, plan.line_seconds)

    def _pixels(self, exposure: Exposure) -> bytes:
        upright = self._filtered(self._picture(exposure))
        # The sensor is mounted upside down.
        orientation = self._registers[_ORIENTATION]
        pixels = upright[:: 1 if orientation & 2 else -1, :: 1 if orientation & 1 else -1].tobytes()
        return pixels if self._registers[_SYNC_SHIFT] == 1 else bytes(2) + pixels[:-2]

    def _picture(self, exposure: Exposure) -> NDArray[np.uint8]:
        picture, size = self._scene(exposure), (exposure.rows, exposure.columns)
        if picture.shape[:2] == _BINNED_SIZE and exposure.columns > _BINNED_SIZE[1]:
            top = _BINNED_SIZE[0] - exposure.rows // 2
            picture = picture.repeat(2, axis=0).repeat(2, axis=1)[top : top + exposure.rows]
        shapes = [size] if self._sensor is Sensor.GREY else [size, (*size, 3)]
        if picture.dtype != np.uint8 or picture.shape not in shapes:
            raise DeckpilotError(
                f"the scene gave {picture.dtype} of shape {picture.shape}; return uint8 of shape "
                f"{shapes[-1]}"
            )
        return picture

    def _filtered(self, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Upright, the mosaic starts with red and green, above green and blue."""
        if picture.ndim == 2:
            return picture
        if self._sensor is Sensor.COLOUR and picture.shape[1] == _BINNED_SIZE[1]:
            return np.asarray((picture @ np.array([1, 2, 1]) + 2) // 4, np.uint8)
        rows, columns = np.arange(len(picture))[:, None], np.arange(picture.shape[1])
        return np.asarray(picture[rows, columns, rows % 2 + columns % 2])

    def _end_frame(self, whole: int) -> None:
        self.frames.append(SensorFrame(self._leaving.pop(0).time, self._chip.time, bool(whole)))
