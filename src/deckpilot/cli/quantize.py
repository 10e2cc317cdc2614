import sys
from dataclasses import asdict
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
from deckpilot.cli.model_options import InputScale, ViewOption


def quantize(
    model: Model,
    calibrate: Annotated[Path, typer.Option(help="A data set, or a folder of typical inputs.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    input_scale: InputScale = None,
    mean: PerChannel = "0",
    std: PerChannel = "1",
    view: ViewOption = None,
    narrow: Annotated[
        bool, typer.Option("--narrow", help="Its inputs will be as dark or flat as these images.")
    ] = False,
    finetune: Annotated[
        bool, typer.Option("--finetune", help="Train the int8 weights too; needs no labels.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a float model int8, and show what that costs in accuracy."""
    from deckpilot.evaluate.quantizing import quantize_file
    from deckpilot.frontends.scaling import InputScaling

    scaling = InputScaling.parsed(input_scale, mean, std)
    result = quantize_file(
        model, calibrate, output, finetune=finetune, scaling=scaling, view=view, narrow=narrow
    )
    for warning in result.warnings:
        print(f"Warning: {warning}.", file=sys.stderr)
    if as_json:
        print_json(asdict(result))
        return
    if comparison := result.finetuning:
        if comparison.finetuned is None:
            print("Kept the plain network: the fine-tuned one could overflow.")
        else:
            print(f"Kept the {comparison.kept} network. Mean error on images held back:")
            pairs = zip(comparison.plain, comparison.finetuned, strict=True)
            print_table(
                ["output", "plain", "finetuned"],
                ([label(old.output), f"{old.mean:.4f}", f"{new.mean:.4f}"] for old, new in pairs),
            )
    tested = f"{result.held_back} of {result.images} images, held back from calibration"
    if not result.held_back:
        tested = f"altered copies of the {result.images} calibration images"
    if result.widened:
        print("The images are dark or flat, so made-up pictures joined them to widen the ranges.")
        tested += ", and as many other made-up ones"
    print(f"Wrote {output}. Error against the float model on {tested}:")
    print_table(
        ["output", "mean", "max", "spread of the output"],
        (
            [label(e.output), *(f"{n:.4f}" for n in (e.mean, e.max, e.spread))]
            for e in result.errors
        ),
    )
