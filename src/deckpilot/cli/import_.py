from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from deckpilot.cli.common import AsJson, print_json

_READINGS = {
    "pitch": "Column p was read as the pitch in radians.",
    "crop-row": "Column p was read as each crop's first row; the camera is taken as level.",
}
_NO_READING = "Without a column p, the camera is taken as level and any crop as the centre one."


def import_(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A PULP-Frontnet pickle.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The data set to write.")],
    p_column: Annotated[
        Literal["pitch", "crop-row", "ignore"] | None,
        typer.Option(help="What the column p holds, if its values do not show it."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a data set of a PULP-Frontnet pickle, without running any code in it."""
    from deckpilot.data.frontnet_import import import_pickle
    from deckpilot.report.progress import tracked

    result = import_pickle(source, output, p_column, partial(tracked, title="Importing"))
    if as_json:
        print_json(asdict(result))
        return
    print(f"Wrote {result.frames:,} frames to {output}.")
    print(_READINGS.get(result.p_column or "", _NO_READING))
