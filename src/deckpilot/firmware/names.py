"""The outputs' names, as the flash image holds them and as a peer collects them."""

from deckpilot.firmware.messages import Message, Names, NamesRequest
from deckpilot.graph.signature import Signature

MAX_NAME_BYTES = 64  # so that one fits a message on every link


def packed_names(signature: Signature) -> list[bytes]:
    return [packed_name(output.name) for output in signature.outputs]


def packed_name(name: str) -> bytes:
    """A longer name keeps its end, where exporters put what tells outputs apart."""
    end = name.replace("\0", " ").encode(errors="replace")[-MAX_NAME_BYTES:]
    return end.decode(errors="ignore").encode() + b"\0"


class NameCollector:
    """Send `request` now and then, and `add` what arrives, until `names` is there.

    An image from a build folder of version 1 never answers.
    """

    def __init__(self) -> None:
        self.names: list[str] | None = None
        self._known: list[str] = []

    @property
    def request(self) -> NamesRequest:
        return NamesRequest(len(self._known))

    def add(self, message: Message) -> None:
        if isinstance(message, Names) and message.first == len(self._known):
            self._known += message.rest.decode(errors="replace").split("\0")[:-1]
            self.names = self._known if len(self._known) >= message.outputs else None
