import math
import sys
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deckpilot.cli.common import AsJson, print_json, print_table
from deckpilot.geopose.units import Unit

if TYPE_CHECKING:
    from deckpilot.geopose.recipes import GeoposeRecipe

geopose = typer.Typer(
    help="Heights, scale and angle from oblique satellite images.", no_args_is_help=True
)


class GeoposePreset(StrEnum):
    FAST = "fast"
    FULL = "full"
    PAPER = "paper"


Output = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]
UnitOption = Annotated[Unit | None, typer.Option(help="Of heights and labels, if it is unclear.")]
Bits = Annotated[int | None, typer.Option(min=1, max=16, help="Bits in use in 16-bit images.")]
Device = Annotated[str | None, typer.Option(help="cpu or cuda; cuda if there is one.")]
PresetOption = Annotated[
    GeoposePreset, typer.Option(help="fast suits a CPU; the others need a GPU.")
]
Width = Annotated[float | None, typer.Option(min=0.01, max=4, help="1 is the paper's networks.")]
Crop = Annotated[int | None, typer.Option(help="The side of training crops, in pixels.")]
Reduction = Annotated[int | None, typer.Option(min=1, help="Shrink images by this factor.")]
Outliers = Annotated[bool | None, typer.Option(help="Apply the paper's rules to training heights.")]
HoldOut = Annotated[str | None, typer.Option(metavar="CITY", help="Never train on this city.")]
Count = Annotated[int | None, typer.Option(min=1, help="For each network.")]
Seed = Annotated[int, typer.Option(min=0)]


@geopose.command()
def render(
    output: Output,
    places: Annotated[int, typer.Option(min=1)] = 144,
    views: Annotated[int, typer.Option(min=1, help="Images of each place.")] = 3,
    side: Annotated[int, typer.Option(help="Of an image, in pixels.")] = 256,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Make synthetic cities with exact labels, in the challenge's formats."""
    from deckpilot.geopose.render import render

    images = render(output, places, views, side, seed)
    if as_json:
        print_json({"data": str(output), "images": images})
    else:
        print(f"Wrote {images} images to {output}.")


@geopose.command()
def train(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Images, heights and labels.")],
    output: Output,
    preset: PresetOption = GeoposePreset.FAST,
    width: Width = None,
    crop: Crop = None,
    reduction: Reduction = None,
    clean_outliers: Outliers = None,
    hold_out: HoldOut = None,
    epochs: Count = None,
    batch_size: Count = None,
    seed: Seed = 0,
    unit: UnitOption = None,
    bits: Bits = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Train the U-Net and then the pose network. The same command resumes."""
    from deckpilot.geopose.training import train

    recipe = _recipe(preset, width, reduction, clean_outliers, hold_out)
    recipe = recipe.with_stages(crop=crop, epochs=epochs, batch_size=batch_size, seed=seed)
    trained = train(data, output, recipe, unit, device, bits)
    if as_json:
        print_json({"model": str(output), "trained": trained})
    else:
        outcome = (
            f"Wrote {output}" if trained else f"{output} was trained already, and is unchanged"
        )
        print(f"{outcome}. Give that folder to `deckpilot geopose predict`.")


@geopose.command()
def predict(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A training run's folder.")],
    inputs: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Or their folders.")],
    output: Output,
    rectify: Annotated[bool, typer.Option(help="Also write the view from above.")] = True,
    fill: Annotated[
        bool, typer.Option("--fill", help="Keep measured heights; fill holes.")
    ] = False,
    unit: UnitOption = None,
    bits: Bits = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Write heights, scale and angle in the challenge's submission format."""
    from deckpilot.geopose.predict import predict

    poses = predict(
        run, inputs, output, rectify=rectify, fill=fill, unit=unit, device=device, bits=bits
    )
    rows = [(str(image), pose.scale, math.degrees(pose.angle)) for image, pose in poses.items()]
    if as_json:
        keys = "input", "scale_px_per_m", "angle_deg"
        print_json([dict(zip(keys, row, strict=True)) for row in rows])
    else:
        cells = ([image, f"{scale:.3f}", f"{angle:.1f}"] for image, scale, angle in rows)
        print_table(["image", "scale (px/m)", "angle (°)"], cells)


@geopose.command()
def score(
    predictions: Annotated[Path, typer.Argument(metavar="PRED", help="Predicted labels' folder.")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="True labels' folder.")],
    unit: UnitOption = None,
    pred_unit: Annotated[Unit | None, typer.Option(help="Of PRED alone.")] = None,
    truth_unit: Annotated[Unit | None, typer.Option(help="Of TRUTH alone.")] = None,
    as_json: AsJson = False,
) -> None:
    """The challenge's official metric: R² of heights and of flow, averaged over cities."""
    from deckpilot.geopose.score import score

    result = score(predictions, truth, unit, predicted_unit=pred_unit, true_unit=truth_unit)
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if as_json:
        print_json(asdict(result))
        return
    rows = [
        [name, *("-" if x is None else f"{x:.4f}" for x in (c.height_r2, c.flow_r2, c.score))]
        for name, c in result.cities.items()
    ]
    mean = ["mean", "", "", f"{result.score:.4f}"]
    print_table(["city", "height R²", "flow R²", "score"], [*rows, mean])


@geopose.command()
def study(
    output: Output,
    data: Annotated[Path | None, typer.Option(help="A data set; rendered if not given.")] = None,
    preset: PresetOption = GeoposePreset.FAST,
    width: Width = None,
    crop: Crop = None,
    reduction: Reduction = None,
    clean_outliers: Outliers = None,
    hold_out: HoldOut = None,
    epochs: Count = None,
    batch_size: Count = None,
    seed: Seed = 0,
    unit: UnitOption = None,
    bits: Bits = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Repeat the paper's experiments, ending in one page. The same command resumes."""
    from deckpilot.geopose.study import PAGE_FILE, study, summary
    from deckpilot.geopose.study_page import ablation_table, metrics_table

    recipe = _recipe(preset, width, reduction, clean_outliers, hold_out)
    recipe = recipe.with_stages(crop=crop, epochs=epochs, batch_size=batch_size, seed=seed)
    findings = study(output, recipe, data, unit, device, bits)
    if as_json:
        print_json(summary(findings))
        return
    for table in (metrics_table(findings), ablation_table(findings)):
        print_table(table.header, table.rows)
        print()
    print(f"Wrote {output / PAGE_FILE}.")


def _recipe(
    preset: GeoposePreset,
    width: float | None,
    reduction: int | None,
    clean: bool | None,
    city: str | None,
) -> "GeoposeRecipe":
    from deckpilot.geopose.recipes import PRESETS

    options: dict[str, Any] = {"width": width, "reduction": reduction, "clean_outliers": clean}
    given = {name: value for name, value in options.items() if value is not None}
    return replace(PRESETS[preset], held_out_city=city and city.upper(), **given)
