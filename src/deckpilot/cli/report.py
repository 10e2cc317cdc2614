from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, print_json
from deckpilot.errors import DeckpilotError


def report(
    logs: Annotated[
        list[Path],
        typer.Argument(
            metavar="LOG...", dir_okay=False, help="A log that `fly` wrote, or several to compare."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write. Default: beside the first log."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Replay it in the live view, and write no page.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Plot a flight, or compare several, as one HTML page."""
    from deckpilot.host.flight_log.report import compare_flights, report_flight

    if live and (len(logs) > 1 or output or as_json):
        raise DeckpilotError("--live replays one log; leave out the others, --output and --json")
    if live:
        return _replay(logs[0])
    if len(logs) == 1:
        page = output or logs[0].with_suffix(".html")
        result = asdict(report_flight(logs[0], page))
    else:
        page = output or logs[0].with_name(f"{logs[0].stem}-compared.html")
        summaries = zip(logs, compare_flights(logs, page), strict=True)
        result = {"flights": [asdict(one) | {"log": str(log)} for log, one in summaries]}
    if as_json:
        print_json(result | {"page": str(page)})
    else:
        print(f"Wrote {page}.")


def _replay(log: Path) -> None:
    from deckpilot.host.flight_log.reader import read_log
    from deckpilot.host.flight_log.replay import Replay
    from deckpilot.live import LiveView

    replay = Replay(read_log(log))
    view = LiveView(log.stem.encode(errors="replace").decode())
    for entry in replay.entries():
        view.show(entry, wait=True)
    view.serve()
