import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, print_json
from deckpilot.cli.doctor import URI_HELP, DeckAddress
from deckpilot.errors import DeckpilotError


def record(
    uri: Annotated[str, typer.Option(help=URI_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder to write.")],
    deck: DeckAddress = None,
    seconds: Annotated[
        float | None, typer.Option(help="How long to record. Default: until Ctrl-C.")
    ] = None,
    every: Annotated[int, typer.Option(min=1, max=255, help="Save at most every nth frame.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Save the deck's frames with their time and attitude, for `import`. It does not fly."""
    from rich.console import Console

    from deckpilot.data.recording import check_unused
    from deckpilot.host.links import connect
    from deckpilot.host.record import RecordResult, record

    if seconds is not None and not seconds > 0:
        raise DeckpilotError("--seconds must be more than 0")
    check_unused(output)
    with connect(uri, deck) as links, Console(stderr=True).status("Recording") as line:

        def show(so_far: RecordResult) -> None:
            line.update(f"{so_far.frames:,} frames in {so_far.seconds:.0f} s; Ctrl-C ends")

        result = record(*links, output, seconds or math.inf, every, show)
    if as_json:
        print_json(asdict(result))
    else:
        print(
            f"Saved {result.frames:,} frames of {result.seconds:.1f} s to {output}, "
            f"and skipped {result.skipped:,} that came without their time or attitude."
        )
