import math
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, Live, print_json
from deckpilot.errors import DeckpilotError


def listen(
    deck: Annotated[str, typer.Option(help="HOST, HOST:PORT or a serial port.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A new file to write: CSV, or .npy for maps."),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0.1, help="How long to listen. Default: until Ctrl-C.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(help="The deck's build folder or int8 model, to turn maps into its outputs."),
    ] = None,
    live: Live = False,
    as_json: AsJson = False,
) -> None:
    """Log the raw outputs of whatever model the deck runs. It needs no link to the drone."""
    from deckpilot.client import Deck
    from deckpilot.host.listen import listen

    if not (output or live):
        raise DeckpilotError("give a file to write with -o, or --live only to watch")
    with Deck(deck, model, live=live) as connection:
        rows = listen(connection, output, seconds or math.inf)
    if as_json:
        print_json({"output": output and str(output), "predictions": rows})
    else:
        print(
            f"Wrote {rows:,} predictions to {output}." if output else f"Saw {rows:,} predictions."
        )
