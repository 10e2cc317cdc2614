"""The addresses that users type for a drone and its deck. None has a default."""

import re
import socket
from typing import NamedTuple

from deckpilot.errors import DeckpilotError
from deckpilot.host.flash import check_uri

CPX_PORT = 5000
_ENDPOINT = re.compile(r"(?:tcp://)?(\w[\w-]{0,62}(?:\.[\w-]{1,63})*)(?::(\d{1,5}))?/?", re.ASCII)
_SERIAL = re.compile(r"serial://(.+)|(/.+|COM\d+)")


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"tcp://{self.host}:{self.port}"

    def resolved(self) -> "Endpoint":
        try:
            return Endpoint(socket.gethostbyname(self.host), self.port)
        except OSError:
            raise DeckpilotError(f"{self}: no such host; check the name") from None


def endpoint(address: str) -> Endpoint:
    match = _ENDPOINT.fullmatch(address)
    if not match or not 0 < int(match[2] or CPX_PORT) < 65536:
        raise DeckpilotError(
            f"{address!r} is not an address; give tcp://HOST:PORT or, for a deck, a serial port"
        )
    return Endpoint(match[1], int(match[2] or CPX_PORT))


def is_radio_uri(uri: str) -> bool:
    try:
        check_uri(uri)
    except DeckpilotError:
        return False
    return True


def serial_port(address: str) -> str | None:
    match = _SERIAL.fullmatch(address)
    return (match[1] or match[2]) if match else None
