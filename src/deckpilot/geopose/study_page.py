"""The study's page: the paper's tables II and III and figures 5 to 7."""

import math
from pathlib import Path

from deckpilot.geopose import figures
from deckpilot.geopose.findings import Findings
from deckpilot.geopose.networks import Autoencoder
from deckpilot.geopose.score import Score
from deckpilot.geopose.training import Trainer
from deckpilot.report.page import PageTable, Picture, Section, write_page

_TRIALS = {
    "rgb": "RGB only",
    "both": "RGB and heights",
    "heights": "Heights only",
    "turned": "RGB and heights, images turned by 90°",
    "metadata": "No image: city and pixel size",
}


def metrics_table(findings: Findings) -> PageTable:
    rows = []
    for name, title, unit in (
        ("heights", "Height (m)", 1),
        ("scale", "Scale (px/dam)", 10),
        ("angle", "Angle (°)", math.degrees(1)),
    ):
        row = [title]
        for errors in (getattr(part, name) for part in (findings.training, findings.test)):
            row += [f"{errors.median * unit:.2f}", f"{errors.mean * unit:.2f}", f"{errors.r2:.3f}"]
        rows.append(row)
    titles = [f"{part} {name}" for part in ("Training", "Test") for name in ("MAD", "MAE", "R²")]
    return PageTable(["", *titles], rows)


def ablation_table(findings: Findings) -> PageTable:
    rows = []
    for name, title in _TRIALS.items():
        scale, angle, intervals = findings.trials[name]
        cells = (
            f"{errors.r2:.3f} ({low:.3f} to {high:.3f})"
            for errors, (low, high) in zip((scale, angle), intervals, strict=True)
        )
        rows.append([title, *cells, f"{math.degrees(angle.median):.1f}°"])
    return PageTable(["Input", "Scale R²", "Angle R²", "Median angle error"], rows)


def write_study_page(
    path: Path, trainer: Trainer, autoencoder: Autoencoder, findings: Findings, synthetic: bool
) -> None:
    store, recipe, test = trainer.store, trainer.recipe, findings.test
    tested = [index for index in trainer.split.test if store.poses[index]]
    codes = figures.codes_figure(store, autoencoder)
    heights = figures.heights_figure(store, tested, findings.predicted, recipe.reduction)
    poses = figures.pose_figure(findings.predicted, findings.true)
    nadir = figures.nadir_figure(findings.predicted, findings.true)
    lead = (
        f"Networks of width {recipe.width:g}, trained on {findings.training.images} images of "
        f"{findings.training.places} places and tested on {test.images} images of {test.places} "
        "others."
    )
    if synthetic:
        lead += " The cities are synthetic: these figures say nothing about real satellite images."
    sections: dict[str, list[str | PageTable | Picture]] = {
        "Table II: the ensemble": [
            "MAD is the median absolute error and MAE the mean. Heights are pooled over pixels, "
            "scale and angle over images. Angle errors and their variance are circular.",
            metrics_table(findings),
        ],
        "Table III: what the pose network is shown": [
            "On the test places, with predicted heights. The 95% intervals resample places; "
            "each network was trained once. The last two rows are controls for a leaky split.",
            ablation_table(findings),
        ],
        "The challenge's score": [
            "A different measure from those above: R² of heights and of flow, by pixel and city. "
            f"The mean flow error is {test.flow_error:.2f} pixels.",
            _score_table(test.challenge),
        ],
        "Figure 5: the autoencoder's codes": [
            "Each point is the middle of an image, placed by multidimensional scaling.",
            Picture.of(codes, "Codes coloured by scale and by angle"),
        ],
        "Figure 6: heights": [
            "Test images. White is no data. Blue in a rectified view is ground that was hidden.",
            Picture.of(heights, "Measured, predicted and filled heights, and rectified views"),
        ],
        "Figure 7: scale and angle": [
            Picture.of(poses, "True and predicted poses, and their errors"),
            "Near nadir the scale is small and little leans, so the angle is harder to see.",
            Picture.of(nadir, "Angle error against scale"),
        ],
    }
    write_page(path, "Geocentric pose", lead, [Section(*item) for item in sections.items()])


def _score_table(score: Score) -> PageTable:
    rows = [
        [name, f"{city.height_r2:.3f}", f"{city.flow_r2:.3f}", f"{city.score:.3f}"]
        for name, city in score.cities.items()
    ]
    mean = ["Mean", "", "", f"{score.score:.3f}"]
    return PageTable(["City", "Height R²", "Flow R²", "Score"], [*rows, mean])
