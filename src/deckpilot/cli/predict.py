import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import (
    AsJson,
    InputScale,
    Model,
    PerChannel,
    label,
    print_json,
    print_table,
)
from deckpilot.errors import DeckpilotError
from deckpilot.graph.signature import PITCH, ROLL


def predict(
    model: Model,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Images or .npy tensors.")
    ],
    pitch: Annotated[
        float | None, typer.Option(help="Degrees, positive with the camera looking down.")
    ] = None,
    roll: Annotated[float, typer.Option(help="Degrees, positive with the right side down.")] = 0,
    crop_row: Annotated[
        int, typer.Option(help="The first of the 96 rows, of the frame's 160, that the model sees.")
    ] = 32,
    state: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Another state input, in the model's own unit."),
    ] = None,
    input_scale: InputScale = "",
    mean: PerChannel = "0",
    std: PerChannel = "1",
    gvsoc: Annotated[
        bool, typer.Option("--gvsoc", help="Run a build on the GVSoC in GAP_SDK_HOME.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a model on images. A build runs on the simulated GAP8."""
    from deckpilot.evaluate.predict import Predictor
    from deckpilot.quantize.scaling import InputScaling

    scaling = InputScaling.parsed(input_scale or "1", mean, std)
    predictor = Predictor(model, gvsoc=gvsoc, scaling=scaling)
    if predictor.is_foreign and not input_scale:
        print(
            f"note: {model} gets pixels from 0 to 255; if it was trained on others, give "
            "--input-scale, --mean and --std as for `quantize`",
            file=sys.stderr,
        )
    for option, value, taken in (("--pitch", pitch, PITCH), ("--roll", roll, ROLL)):
        if value and taken not in predictor.signature.states:
            print(
                f"note: {model} has no {taken.name} input, so {option} is ignored", file=sys.stderr
            )
    others = dict(map(_parse_state, state or []))
    angles = pitch and math.radians(pitch), math.radians(roll)
    results = list(zip(inputs, predictor.predict(inputs, *angles, crop_row, others), strict=True))
    if as_json:
        print_json(
            [
                {"input": str(path), "output": result.output.tolist()}
                | ({"cycles": result.cycles} if result.cycles else {})
                for path, result in results
            ]
        )
        return
    timed = results[0][1].cycles is not None
    print_table(
        ["input", *map(label, predictor.signature.outputs), *["cycles"] * timed],
        (
            [str(path), *(f"{value:.3f}" for value in result.output)]
            + ([f"{result.cycles:,}"] if timed else [])
            for path, result in results
        ),
    )


def _parse_state(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, float(value)
    except ValueError:
        raise DeckpilotError(f"--state {text!r} is not of the form NAME=NUMBER") from None
