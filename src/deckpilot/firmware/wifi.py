"""The one part of a flash image that is filled in after the build: its Wi-Fi settings."""

import struct
from dataclasses import dataclass, field

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.image import loaded_part

MARKER = b"deckpilot wifi 1"
MAX_SSID_BYTES = 31
# WPA allows 63, but the ESP32's firmware would overrun its 50-byte buffer.
MIN_KEY_BYTES, MAX_KEY_BYTES = 8, 48
OFF, ACCESS_POINT, STATION = range(3)
# After the marker: build id, mode, then name and key, each ending in NUL. See app/settings.h.
_BLOCK = struct.Struct(f"<QB{MAX_SSID_BYTES + 1}s{MAX_KEY_BYTES + 1}s")


@dataclass(frozen=True)
class Wifi:
    """Whoever is on this network can command the drone, so there is always a key."""

    access_point: bool
    ssid: str
    key: str = field(repr=False)

    def __post_init__(self) -> None:
        if not (self.ssid.isprintable() and 1 <= len(self.ssid.encode()) <= MAX_SSID_BYTES):
            raise DeckpilotError(f"the network's name must be 1 to {MAX_SSID_BYTES} bytes of text")
        plain = self.key.isascii() and self.key.isprintable()
        if not (plain and MIN_KEY_BYTES <= len(self.key) <= MAX_KEY_BYTES):
            raise DeckpilotError(
                f"the Wi-Fi key must be {MIN_KEY_BYTES} to {MAX_KEY_BYTES} ASCII characters, "
                "which is what the deck's ESP32 takes"
            )


def with_wifi(image: bytes, wifi: Wifi) -> bytes:
    patched, start = bytearray(image), _block_start(image)
    mode = ACCESS_POINT if wifi.access_point else STATION
    build_id = _BLOCK.unpack_from(image, start)[0]
    _BLOCK.pack_into(patched, start, build_id, mode, wifi.ssid.encode(), wifi.key.encode())
    return bytes(patched)


def build_id_of(image: bytes) -> str:
    return f"{_BLOCK.unpack_from(image, _block_start(image))[0]:016x}"


def _block_start(image: bytes) -> int:
    program = loaded_part(image)  # weights may hold any bytes
    start = program.find(MARKER) + len(MARKER)
    if program.count(MARKER) != 1 or start + _BLOCK.size > len(program):
        raise DeckpilotError("it is not a deckpilot image; make one with `deckpilot build`")
    return start
