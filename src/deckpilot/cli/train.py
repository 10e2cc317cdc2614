from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from deckpilot.cli.common import AsJson, print_json
from deckpilot.errors import DeckpilotError
from deckpilot.files import file_digest


class Preset(StrEnum):
    FAST = "fast"
    PAPER = "paper"


class HeadKind(StrEnum):
    STATELESS = "stateless"
    STATEFUL = "stateful"
    GEOMETRIC = "geometric"
    CELLS = "cells"


def train(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="Data sets, or photographs with a heads.csv."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder.")],
    validation: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Judge by this, not by a part of DATA.")
    ] = None,
    preset: Annotated[Preset, typer.Option(help="Sets all that follows.")] = Preset.FAST,
    variant: Annotated[str | None, typer.Option(help="fine, deep, 160x32, 160x16, 80x32.")] = None,
    head: Annotated[HeadKind | None, typer.Option(help="How the pose is read out.")] = None,
    presence: Annotated[bool | None, typer.Option(help="Also say if somebody is there.")] = None,
    pitch_augmentation: Annotated[bool | None, typer.Option(help="Crop at random rows.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1)] = None,
    batch_size: Annotated[int | None, typer.Option(min=2)] = None,
    learning_rate: Annotated[float | None, typer.Option(min=0)] = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
    start: Annotated[
        Path | None, typer.Option("--from", help="A checkpoint to fine-tune, or `default`.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="cpu or cuda; cuda if there is one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model. The same command resumes a run; more epochs continue a finished one."""
    from deckpilot.shipped import checkpoint_path
    from deckpilot.train.pose.task import FINE_TUNING_RATE_SHARE, PRESETS
    from deckpilot.train.runs import MODEL_FILE
    from deckpilot.train.training import train

    recipe, shape = PRESETS[preset], _given(variant=variant, presence=presence)
    if head:
        cells = head is HeadKind.CELLS
        shape |= {
            "stateful": head is HeadKind.STATEFUL,
            "geometric": cells or head is HeadKind.GEOMETRIC,
        }
        shape |= {"cells": cells, "groups": cells}
    if start and shape.keys() - {"variant"}:
        raise DeckpilotError("--from sets the architecture; drop --head and --presence")
    if start and learning_rate is None:
        learning_rate = FINE_TUNING_RATE_SHARE * recipe.schedule.learning_rate
    timing = _given(epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
    recipe = replace(
        recipe,
        architecture=replace(recipe.architecture, **shape),
        schedule=replace(recipe.schedule, **timing),
        **_given(pitch_augmentation=pitch_augmentation),
    )
    start, model = start and checkpoint_path(start), output / MODEL_FILE
    before = file_digest(model)
    options = _given(validation=validation, start=start, grow_to=variant, device=device)
    history = train(data[0], output, recipe, more=data[1:], **options)
    if history is None:
        return
    best = min(history, key=lambda row: row["validation_loss"])
    if as_json:
        print_json({"model": str(model), "best": best})
    else:
        errors = ", ".join(f"{best[f'validation_{axis}_mae_m']:.3f}" for axis in "xyz")
        done = f"{model} was already trained" if file_digest(model) == before else f"Wrote {model}"
        print(f"{done}. Mean validation error in x, y, z: {errors} m.")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
