import math
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, Live, print_json
from deckpilot.cli.doctor import URI_HELP, DeckAddress
from deckpilot.errors import DeckpilotError


def record(
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder to write.")],
    uri: Annotated[
        str | None, typer.Option(help=f"{URI_HELP} Without it, the frames have no attitude.")
    ] = None,
    deck: DeckAddress = None,
    seconds: Annotated[
        float | None, typer.Option(help="How long to record. Default: until Ctrl-C.")
    ] = None,
    every: Annotated[int, typer.Option(min=1, max=255, help="Save at most every nth frame.")] = 1,
    live: Live = False,
    as_json: AsJson = False,
) -> None:
    """Save the deck's frames with their time and attitude, for `import`. It does not fly."""
    from rich.console import Console

    from deckpilot.data.recording import check_unused
    from deckpilot.host.links import connect, connect_deck
    from deckpilot.host.record import RecordResult, record
    from deckpilot.live import LiveView

    if seconds is not None and not seconds > 0:
        raise DeckpilotError("--seconds must be more than 0")
    check_unused(output)
    if not (uri or deck):
        raise DeckpilotError("there is no default deck; give its address with --deck")
    tap = LiveView("Recording", has_drone=False).show if live else None
    with ExitStack() as stack:
        drone, link = (
            stack.enter_context(connect(uri, deck))
            if uri
            else (None, stack.enter_context(connect_deck(str(deck))))
        )
        line = stack.enter_context(Console(stderr=True).status("Recording"))

        def show(so_far: RecordResult) -> None:
            line.update(f"{so_far.frames:,} frames in {so_far.seconds:.0f} s; Ctrl-C ends")

        result = record(drone, link, output, seconds or math.inf, every, show, tap)
    if as_json:
        print_json(asdict(result))
    else:
        print(
            f"Saved {result.frames:,} frames of {result.seconds:.1f} s to {output}, "
            f"and skipped {result.skipped:,} that came without their time or attitude."
        )
