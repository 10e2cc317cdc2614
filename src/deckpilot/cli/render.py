import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from deckpilot.cli.common import AsJson, print_json


def render(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    frames: Annotated[int, typer.Option(help="How many.")] = 20_000,
    seed: Annotated[int, typer.Option(help="Different seeds share no person and no room.")] = 0,
    empty: Annotated[float, typer.Option(help="The share of frames with nobody.")] = 0.15,
    distance: Annotated[
        tuple[float, float], typer.Option(metavar="NEAR FAR", help="The range of x, in metres.")
    ] = (0.5, 6.5),
    pitch_range: Annotated[
        float | None, typer.Option(help="Uniform pitch within these degrees, not flight-like.")
    ] = None,
    lab: Annotated[
        bool, typer.Option("--lab", help="Tidy rooms and central, upright people, as in the paper.")
    ] = False,
    harsh: Annotated[
        bool, typer.Option("--harsh", help="Dark corners and deep shadows, as in a dim room.")
    ] = False,
    people: Annotated[
        Literal["mixed", "adults", "children", "seated", "pairs"],
        typer.Option(help="Everybody, or one kind to score a model on."),
    ] = "mixed",
    backgrounds: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Photographs, panoramas or a recording of nobody."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes; all cores by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Render a labelled data set of people in rooms."""
    from deckpilot.scene.takes import Cast, TakeOptions
    from deckpilot.train.rendering import render_dataset

    radians = None if pitch_range is None else math.radians(pitch_range)
    options = TakeOptions(empty, distance, radians, lab, Cast(people), harsh)
    render_dataset(output, frames, seed, options, jobs, backgrounds or ())
    if as_json:
        print_json({"output": str(output), "frames": frames})
    else:
        print(f"Wrote {frames:,} frames to {output}.")
