"""A build's flash image on the simulated AI-deck, spoken to in messages."""

from pathlib import Path

from deckpilot.codegen.manifest import MANIFEST_FILE, Manifest
from deckpilot.errors import DeckpilotError
from deckpilot.firmware.build import IMAGE_FILE, PROGRAM_FILE
from deckpilot.firmware.messages import Message, Stage, Status, StatusRequest
from deckpilot.firmware.wifi import Wifi, with_wifi
from deckpilot.firmware.wire import Decoder, encode
from deckpilot.gap8.cpx import Function, Packet, Target
from deckpilot.gap8.deck import Sensor, SimulatedDeck
from deckpilot.gap8.program import Program

_BOOT_SECONDS = 2.0
# Far below the least, for the self-test and the check of the weights.
_MACS_A_SECOND, _BYTES_A_SECOND = 100e6, 10e6


class RunningImage:
    """With `wifi`, messages go through the Wi-Fi client; without, through the UART.

    `deck` is the simulator, whose `scene` gives the camera its frames. Its `sensor` is by default
    the one that the image was built for.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        wifi: bool = True,
        lighthouse: bool = False,
        sensor: Sensor | None = None,
    ) -> None:
        folder = Path(folder)
        if not (folder / IMAGE_FILE).is_file():
            raise DeckpilotError(f"{folder} has no {IMAGE_FILE}; make it with `deckpilot build`")
        image = (folder / IMAGE_FILE).read_bytes()
        if wifi:
            image = with_wifi(image, Wifi(True, "simulated", "simulated"))
        manifest = Manifest.load(folder) if (folder / MANIFEST_FILE).exists() else None
        lenient = bool(manifest and not manifest.is_hardened)
        sensor = sensor or (
            Sensor.COLOUR if manifest and manifest.has_colour_camera else Sensor.GREY
        )
        self.deck = SimulatedDeck(
            image,
            Program.load(folder / PROGRAM_FILE),
            sensor=sensor,
            lighthouse=lighthouse,
            lenient=lenient,
        )
        macs = manifest.macs if manifest else 0
        self._boot_seconds = _BOOT_SECONDS + macs / _MACS_A_SECOND + len(image) / _BYTES_A_SECOND
        self.console = ""  # what the Crazyflie's radio console would show
        self._wifi, self._decoder = wifi, Decoder()

    def boot(self) -> Status:
        """Run until every stage of the bring-up has passed."""
        while self._wifi and not self.deck.wifi and self.deck.time < self._boot_seconds:
            self.run(0.005)
        if self._wifi and self.deck.wifi:
            self.deck.connect()
        while self.deck.time < self._boot_seconds:
            self.send(StatusRequest(0))
            for _, message in self.run(0.02):
                if isinstance(message, Status) and message.stages == ~Stage(0):
                    return message
        raise DeckpilotError(f"the image did not finish its bring-up: {self.console!r}")

    def send(self, message: Message | bytes) -> None:
        data = message if isinstance(message, bytes) else encode(message)
        if self._wifi:
            self.deck.send(Packet(Target.HOST, Target.GAP8, Function.APP, data))
        else:
            self.deck.uart_write(data)

    def run(self, seconds: float) -> list[tuple[float, Message]]:
        """The messages that the deck sent meanwhile, each with its simulated time."""
        self.deck.run(seconds)
        chunks = [] if self._wifi else self.deck.uart_read()
        for time, packet in self.deck.receive():
            if packet.function == Function.CONSOLE:
                self.console += packet.data.rstrip(b"\0").decode(errors="replace")
            elif packet.destination == Target.HOST and packet.function == Function.APP:
                chunks.append((time, packet.data))
        return [(time, message) for time, data in chunks for message in self._decoder.feed(data)]
