"""`deckpilot.Deck`: a deck's predictions, for programs that own the radio themselves."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from deckpilot.firmware.messages import Prediction
from deckpilot.host.deck import Deck
from deckpilot.host.links import connect_deck
from deckpilot.host.listen import POLL_SECONDS
from deckpilot.host.results import ResultLink

if TYPE_CHECKING:
    from deckpilot.host.results.model import KnownModel


class DeckClient(ExitStack):
    """`address` is HOST, HOST:PORT or a serial port. Use it in a `with` block.

    `model` is the build folder or the int8 file that the deck runs. With it, the outputs of a
    model with dense maps are its final ones; without, they are the maps' real values.
    """

    def __init__(self, address: str, model: str | PathLike[str] | None = None) -> None:
        super().__init__()
        known = None if model is None else known_model(Path(model))
        self._link = ResultLink(self.enter_context(connect_deck(address)), known)
        self._deck = Deck(self._link)

    def send_attitude(self, pitch: float, roll: float) -> None:
        """Of this moment, in radians. Pitch is positive with the camera looking down."""
        self._deck.send_attitude(pitch, roll)

    def predictions(self) -> Iterator[Prediction]:
        """Each one as it comes. It raises if the deck falls silent for some seconds."""
        waiting_since = time.monotonic()
        while True:
            if arrived := [a for a in self._deck.poll() if isinstance(a, Prediction)]:
                yield from arrived
                waiting_since = time.monotonic()
            elif time.monotonic() - waiting_since > self._link.patience:
                raise self._link.silence()
            else:
                time.sleep(POLL_SECONDS)


def known_model(path: Path) -> "KnownModel":
    # Imported here, so that a program without a model loads no ONNX.
    from deckpilot.evaluate.models import load_network
    from deckpilot.host.results.model import KnownModel

    return KnownModel(load_network(path))
