"""The link to a real deck: messages over CPX or a serial port."""

from collections import deque

from deckpilot.firmware.messages import Attitude, Message
from deckpilot.firmware.wire import Decoder, encode
from deckpilot.gap8.cpx import Function, Packet, Target
from deckpilot.host.links.streams import CpxSocket, SerialPort

_INBOX_MESSAGES = 4096  # over two seconds of the fastest stream of frames


class DeckLink:
    """`way` is a socket, or the name of a serial port. Only the newest attitude waits to leave."""

    def __init__(self, way: CpxSocket | str) -> None:
        self.decoder = Decoder()
        self._inbox = deque[Message](maxlen=_INBOX_MESSAGES)
        if isinstance(way, CpxSocket):
            way.handlers[Function.APP] = lambda packet: self._take(packet.data)
        self.stream = way if isinstance(way, CpxSocket) else SerialPort(way, self._take)

    def send(self, message: Message) -> None:
        data, replaces = encode(message), Attitude if isinstance(message, Attitude) else None
        if isinstance(self.stream, CpxSocket):
            self.stream.send(Packet(Target.HOST, Target.GAP8, Function.APP, data), replaces)
        else:
            self.stream.send(data, replaces)

    def receive(self) -> list[Message]:
        return [self._inbox.popleft() for _ in range(len(self._inbox))]

    def _take(self, data: bytes) -> None:
        self._inbox.extend(self.decoder.feed(data))
