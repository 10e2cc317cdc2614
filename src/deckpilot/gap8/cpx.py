"""CPX, the packets that the Crazyflie, the deck's two chips and a host exchange."""

import struct
from dataclasses import dataclass
from enum import IntEnum

from deckpilot.errors import DeckpilotError

MAX_PAYLOAD = 1020
HEADER_BYTES = 2
LENGTH = struct.Struct("<H")
_LAST = 0x40


class Target(IntEnum):
    STM32 = 1
    ESP32 = 2
    HOST = 3
    GAP8 = 4


class Function(IntEnum):
    SYSTEM = 1
    CONSOLE = 2
    CRTP = 3
    WIFI_CONTROL = 4
    APP = 5
    TEST = 14
    BOOTLOADER = 15


class CpxError(DeckpilotError):
    """Bytes that are not a CPX packet, or a packet that CPX cannot carry."""


@dataclass(frozen=True)
class Packet:
    """The numbers are those of `Target` and `Function`, or others that fit the header."""

    source: int
    destination: int
    function: int
    data: bytes
    last: bool = True

    def __post_init__(self) -> None:
        if not (0 <= self.source < 8 and 0 <= self.destination < 8 and 0 <= self.function < 64):
            raise CpxError(
                f"CPX cannot carry function {self.function} from {self.source} to "
                f"{self.destination}; use targets below 8 and a function below 64"
            )
        if len(self.data) > MAX_PAYLOAD:
            raise CpxError(
                f"a CPX packet holds {MAX_PAYLOAD:,} bytes, not {len(self.data):,}; split the data"
            )

    def encode(self) -> bytes:
        """The header and the data."""
        route = self.destination | self.source << 3 | (_LAST if self.last else 0)
        return bytes((route, self.function)) + self.data

    @classmethod
    def decode(cls, encoded: bytes) -> "Packet":
        _check_length(len(encoded))
        route, function = encoded[:HEADER_BYTES]
        if function >> 6:
            raise CpxError(
                f"a packet has CPX version {function >> 6}, not 0; check the deck's firmware"
            )
        return cls(route >> 3 & 7, route & 7, function, encoded[HEADER_BYTES:], bool(route & _LAST))

    def frame(self) -> bytes:
        """The packet as TCP and SPI carry it, behind its length."""
        return LENGTH.pack(HEADER_BYTES + len(self.data)) + self.encode()


def take_frame(stream: bytearray) -> Packet | None:
    """Remove the first frame from `stream`, or return None while it is incomplete.

    Frames have no marker to find again, so after a `CpxError` the stream is of no further use.
    """
    if len(stream) < LENGTH.size:
        return None
    (length,) = LENGTH.unpack_from(stream)
    _check_length(length)
    end = LENGTH.size + length
    if len(stream) < end:
        return None
    packet = Packet.decode(bytes(stream[LENGTH.size : end]))
    del stream[:end]
    return packet


def _check_length(length: int) -> None:
    if not HEADER_BYTES <= length <= HEADER_BYTES + MAX_PAYLOAD:
        raise CpxError(
            f"a CPX frame has length {length:,}, outside {HEADER_BYTES} to "
            f"{HEADER_BYTES + MAX_PAYLOAD:,}; check that the other end speaks CPX"
        )
