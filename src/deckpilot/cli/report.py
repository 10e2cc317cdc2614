from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import AsJson, print_json


def report(
    log: Annotated[
        Path, typer.Argument(metavar="LOG", dir_okay=False, help="A log that `fly` wrote.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write. Default: beside the log."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Plot a flight as one HTML page."""
    from deckpilot.host.flight_log.report import report_flight

    page = output or log.with_suffix(".html")
    summary = report_flight(log, page)
    if as_json:
        print_json(asdict(summary) | {"page": str(page)})
    else:
        print(f"Wrote {page}.")
