import math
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

Yaw = Annotated[
    float | None,
    typer.Option(min=-360, max=360, help="Degrees that this body's x lies left of its front."),
]


def import_(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A PULP-Frontnet pickle, or a recording.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The data set to add to, or a new one.")
    ],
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
    drone_body: Annotated[str, typer.Option(help="The drone's name in the CSV.")] = "drone",
    head_body: Annotated[str, typer.Option(help="The head's name in the CSV.")] = "head",
    up: Annotated[
        Literal["z", "y"] | None, typer.Option(help="The CSV's vertical axis. Default: found.")
    ] = None,
    drone_yaw: Yaw = None,
    head_yaw: Yaw = None,
    as_json: AsJson = False,
) -> None:
    """Make a data set of a PULP-Frontnet pickle, or of a recording and its motion capture."""
    from deckpilot.report.progress import tracked

    track = partial(tracked, title="Importing")
    if mocap is None:
        from deckpilot.data.frontnet_import import import_pickle

        if source.is_dir() or wall_clock or subject or {offset, up, drone_yaw, head_yaw} != {None}:
            raise DeckpilotError(f"{source}: a recording needs its motion capture; give --mocap")
        pickled = import_pickle(source, output, p_column, track)
        result, note = asdict(pickled), _READINGS.get(pickled.p_column or "", _NO_READING)
    else:
        from deckpilot.data.recording.joining import import_recording
        from deckpilot.data.recording.matching import Setup

        if p_column:
            raise DeckpilotError("--p-column is for pickles and --mocap for recordings; give one")
        if wall_clock and offset is not None:
            raise DeckpilotError("--offset and --wall-clock both set the clock; give one")
        if not all(math.isfinite(value or 0) for value in (offset, drone_yaw, head_yaw)):
            raise DeckpilotError("--offset, --drone-yaw and --head-yaw take finite numbers")
        yaws = (None if yaw is None else math.radians(yaw) for yaw in (drone_yaw, head_yaw))
        setup = Setup(drone_body, head_body, up, *yaws)
        subject = subject.encode(errors="surrogateescape").decode(errors="replace")
        joined = import_recording(
            source, mocap, output, "wall clock" if wall_clock else offset, subject, track, setup
        )
        result = asdict(joined)
        causes = ", ".join(f"{count:,} {cause}" for cause, count in joined.dropped_because.items())
        note = (
            f"The head is in view in {joined.in_view:,}, and on average turned "
            f"{abs(joined.facing_deg):.0f} degrees from facing the drone. {joined.dropped:,} more "
            f"had no sound motion capture{causes and f' ({causes})'}. The recording starts at "
            f"{joined.offset_s:.3f} s of {mocap.name}, in which {joined.up} is up."
        )
    if as_json:
        print_json(result)
    else:
        print(f"Wrote {result['frames']:,} frames to {output}.\n{note}")
