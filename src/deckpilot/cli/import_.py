from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from deckpilot.cli.common import AsJson, print_json
from deckpilot.errors import DeckpilotError

_READINGS = {
    "pitch": "Column p was read as the pitch in radians.",
    "crop-row": "Column p was read as each crop's first row; the camera is taken as level.",
}
_NO_READING = "Without a column p, the camera is taken as level and any crop as the centre one."


def import_(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A PULP-Frontnet pickle, or a recording.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The data set to write.")],
    p_column: Annotated[
        Literal["pitch", "crop-row", "ignore"] | None,
        typer.Option(help="What a pickle's column p holds, if its values do not show it."),
    ] = None,
    mocap: Annotated[Path | None, typer.Option(help="The recording's motion-capture CSV.")] = None,
    offset: Annotated[
        float | None,
        typer.Option(help="The CSV's time at the recording's start, in s. Default: estimated."),
    ] = None,
    wall_clock: Annotated[
        bool, typer.Option("--wall-clock", help="The CSV has the recording computer's Unix time.")
    ] = False,
    subject: Annotated[str, typer.Option(help="Who is in the recording.")] = "",
    as_json: AsJson = False,
) -> None:
    """Make a data set of a PULP-Frontnet pickle, or of a recording and its motion capture."""
    from deckpilot.report.progress import tracked

    track = partial(tracked, title="Importing")
    if mocap is None:
        from deckpilot.data.frontnet_import import import_pickle

        if source.is_dir() or offset is not None or wall_clock or subject:
            raise DeckpilotError(f"{source}: a recording needs its motion capture; give --mocap")
        pickled = import_pickle(source, output, p_column, track)
        result, note = asdict(pickled), _READINGS.get(pickled.p_column or "", _NO_READING)
    else:
        from deckpilot.data.recording.joining import import_recording

        if p_column:
            raise DeckpilotError("--p-column is for pickles and --mocap for recordings; give one")
        if wall_clock and offset is not None:
            raise DeckpilotError("--offset and --wall-clock both set the clock; give one")
        joined = import_recording(
            source, mocap, output, "wall clock" if wall_clock else offset, subject, track
        )
        result = asdict(joined)
        note = (
            f"The head is in view in {joined.in_view:,}, and {joined.dropped:,} more had no motion "
            f"capture. The recording starts at {joined.offset_s:.3f} s of {mocap.name}."
        )
    if as_json:
        print_json(result)
    else:
        print(f"Wrote {result['frames']:,} frames to {output}.\n{note}")
