import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import (
    AsJson,
    Model,
    PerChannel,
    label,
    print_json,
    print_table,
)
from deckpilot.cli.model_options import (
    InputScale,
    OutputBias,
    OutputScale,
    ViewOption,
    note_raw_outputs,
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
    input_scale: InputScale = None,
    mean: PerChannel = "0",
    std: PerChannel = "1",
    view: ViewOption = None,
    output_scale: OutputScale = None,
    output_bias: OutputBias = None,
    gvsoc: Annotated[
        bool, typer.Option("--gvsoc", help="Run a build on the GVSoC in GAP_SDK_HOME.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a model on images. A build runs on the simulated GAP8."""
    from deckpilot.evaluate.models import output_scaling
    from deckpilot.evaluate.predict import Predictor
    from deckpilot.frontends.scaling import InputScaling

    scaling, scale = (
        InputScaling.parsed(input_scale, mean, std),
        output_scaling(output_scale, output_bias),
    )
    predictor = Predictor(model, gvsoc=gvsoc, scaling=scaling, view=view, outputs=scale)
    note_raw_outputs(predictor.signature)
    for option, value, taken in (("--pitch", pitch, PITCH), ("--roll", roll, ROLL)):
        if value and taken not in predictor.signature.states:
            print(
                f"note: {model} has no {taken.name} input, so {option} is ignored", file=sys.stderr
            )
    others = dict(map(_parse_state, state or []))
    angles = pitch and math.radians(pitch), math.radians(roll)
    results = list(zip(inputs, predictor.predict(inputs, *angles, crop_row, others), strict=True))
    if as_json:
        outputs = predictor.signature.outputs
        meaning = {"names": [q.name for q in outputs], "units": [q.unit for q in outputs]}
        print_json(
            [
                {"input": str(path), "output": result.output.tolist()}
                | meaning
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
