import math
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, print_json


def listen(
    deck: Annotated[str, typer.Option(help="HOST, HOST:PORT or a serial port.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A new file to write: CSV, or .npy for maps.")
    ],
    seconds: Annotated[
        float | None, typer.Option(min=0.1, help="How long to listen. Default: until Ctrl-C.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(help="The deck's build folder or int8 model, to turn maps into its outputs."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Log the raw outputs of whatever model the deck runs. It needs no link to the drone."""
    from deckpilot.client import known_model
    from deckpilot.host.links import connect_deck
    from deckpilot.host.listen import listen

    known = known_model(model) if model else None
    with connect_deck(deck) as link:
        rows = listen(link, output, seconds or math.inf, known)
    if as_json:
        print_json({"output": str(output), "predictions": rows})
    else:
        print(f"Wrote {rows:,} predictions to {output}.")
