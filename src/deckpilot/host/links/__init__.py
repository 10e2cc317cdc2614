"""Connecting to a drone and its deck, at the addresses that the user gives."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cached_property, partial

from deckpilot.errors import DeckpilotError
from deckpilot.host.links.addresses import Endpoint, endpoint, is_radio_uri, serial_port
from deckpilot.host.links.crtp import RETURN_CRTP, TAKE_CRTP, TcpDriver, radio_driver
from deckpilot.host.links.deck import DeckLink
from deckpilot.host.links.drone import DroneLink
from deckpilot.host.links.streams import CpxSocket


@contextmanager
def connect(uri: str, deck_address: str | None = None) -> Iterator[tuple[DroneLink, DeckLink]]:
    """`uri` is radio://DONGLE/CHANNEL/RATE/ADDRESS or tcp://HOST:PORT.

    `deck_address` is HOST, HOST:PORT, tcp://HOST:PORT or a serial port. If it is the address of a
    tcp:// URI, or is left out with one, both share one socket: the ESP32 takes a single client.
    """
    with Links(uri, deck_address) as links:
        yield links.drone, links.deck


def connect_deck(address: str) -> AbstractContextManager[DeckLink]:
    """The deck alone, with no link to the drone."""
    return _own_link(serial_port(address) or endpoint(address))


@contextmanager
def _own_link(address: str | Endpoint) -> Iterator[DeckLink]:
    deck = DeckLink(address if isinstance(address, str) else CpxSocket(address))
    with closing(deck.stream):
        yield deck


class Links(ExitStack):
    """Each link is opened when first used, so that one can be examined while the other is down."""

    def __init__(self, uri: str, deck_address: str | None, *, needs_deck: bool = True) -> None:
        super().__init__()
        if not (uri.startswith("tcp://") or is_radio_uri(uri)):
            raise DeckpilotError(
                f"{uri!r} is not a drone's address; give radio://DONGLE/CHANNEL/RATE/ADDRESS, "
                "such as cfclient shows, or tcp://HOST:PORT"
            )
        self.uri = uri
        self._bridge = endpoint(uri) if uri.startswith("tcp://") else None
        if deck_address is None and not self._bridge and needs_deck:
            raise DeckpilotError("the radio does not reach the deck; give its address with --deck")
        self.deck_address: str | Endpoint | None = self._bridge
        if deck_address is not None:
            self.deck_address = serial_port(deck_address) or endpoint(deck_address)

    @cached_property
    def drone(self) -> DroneLink:
        driver = partial(TcpDriver, self._bridge_socket) if self._bridge else radio_driver
        drone = DroneLink(self.uri, driver)
        self.callback(drone.close)
        return drone

    @cached_property
    def deck(self) -> DeckLink:
        address = self.deck_address
        assert address
        if (
            self._bridge
            and not isinstance(address, str)
            and address.resolved() == self._bridge.resolved()
        ):
            return DeckLink(self._bridge_socket)
        return self.enter_context(_own_link(address))

    @cached_property
    def _bridge_socket(self) -> CpxSocket:
        socket = CpxSocket(endpoint(self.uri), TAKE_CRTP)
        self.callback(socket.close)
        self.callback(socket.send, RETURN_CRTP)  # or the radio stays deaf until a reboot
        return socket
