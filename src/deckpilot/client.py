"""`deckpilot.Deck`: the connection to a deck, for programs that own the radio themselves."""

from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from deckpilot.host.connection import Connection
from deckpilot.host.links import connect_deck
from deckpilot.live import LiveView

if TYPE_CHECKING:
    from deckpilot.host.results.model import KnownModel


class Deck(Connection):
    """`address` is HOST, HOST:PORT or a serial port. Use it in a `with` block.

    `model` is the build folder or the int8 file that the deck runs. With it, the outputs of a
    model with dense maps are its final ones; without, they are the maps' real values.
    """

    def __init__(
        self,
        address: str,
        model: str | PathLike[str] | None = None,
        *,
        patience: float | None = None,
        live: bool = False,
    ) -> None:
        known = None if model is None else known_model(Path(model))
        with ExitStack() as stack:
            link = stack.enter_context(connect_deck(address))
            tap = LiveView(f"Deck {address}", has_drone=False).show if live else None
            super().__init__(link, known, patience=patience, tap=tap)
            stack.callback(self.end_stream)
            self.close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def known_model(path: Path) -> "KnownModel":
    # Imported here, so that a program without a model loads no ONNX.
    from deckpilot.evaluate.models import load_network
    from deckpilot.host.results.model import KnownModel

    return KnownModel(load_network(path))
