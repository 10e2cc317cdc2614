"""The offline study's page, and its numbers as CSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from deckpilot.data.dataset import Dataset
from deckpilot.report.page import PageTable, Picture, Section, write_page
from deckpilot.studies import offline_figures as figures
from deckpilot.studies import offline_plan as models
from deckpilot.studies.offline_runs import Results, Study
from deckpilot.studies.offline_scores import AXES, BIN_DEGREES, PITCH_BINS

PAGE_FILE = "index.html"

TestSet = Literal["plain", "swept"]
TEST_SETS: tuple[TestSet, ...] = ("plain", "swept")

# A change, the models before and after it, and the gains in x, y and z of the paper's section 5.1.
_CHANGES = (
    ("augmentation", models.STATELESS, models.STATELESS_AUGMENTED, "+0.13 / +0.12 / +0.09"),
    ("pitch input", models.STATELESS, models.STATEFUL, "+0.02 / +0.00 / +0.07"),
    (
        "pitch input, with augmentation",
        models.STATELESS_AUGMENTED,
        models.STATEFUL_AUGMENTED,
        "none / none / +0.06",
    ),
    (
        "geometric head for the pitch input",
        models.STATEFUL_AUGMENTED,
        models.GEOMETRIC,
        "not tried",
    ),
)


def r2_table(results: Results, test_set: TestSet) -> PageTable:
    """The median over the seeds, and their range."""
    rows = []
    for contender, seeds in results.items():
        summary = np.quantile([scores[test_set] for scores in seeds], (0.5, 0, 1), axis=0).T
        cells = (f"{median:.3f} ({low:.3f} to {high:.3f})" for median, low, high in summary)
        rows.append([contender.name, *cells])
    return PageTable(["model", *AXES], rows)


def gains_table(results: Results) -> PageTable:
    """What each change adds to the median R² of x, y and z."""

    def gains(before: models.Candidate, after: models.Candidate, test_set: TestSet) -> str:
        old, new = (np.median([s[test_set] for s in results[c]], axis=0) for c in (before, after))
        return " / ".join(f"{gain:+z.2f}" for gain in (new - old)[:3])

    rows = [
        [change, paper, *(gains(before, after, test_set) for test_set in TEST_SETS)]
        for change, before, after, paper in _CHANGES
    ]
    return PageTable(
        ["gain in x / y / z from", "paper, plain", "here, plain", "here, all pitches"], rows
    )


def write_report(study: Study, results: Results, folder: Path) -> None:
    plan, stores = study.plan, {"training": study.training_frames, "test": study.test_frames}
    _write_csv(
        folder / "r2.csv",
        ("model", "seed", "test_set", "pitch_deg", *AXES),
        _r2_rows(results),
    )
    _write_csv(
        folder / "pitch.csv",
        ("data_set", "pitch_deg", "share_plain", "share_augmented"),
        (
            (name, degrees, f"{plain:.5f}", f"{swept:.5f}")
            for name, store in stores.items()
            for degrees, plain, swept in zip(*figures.pitch_shares(store), strict=True)
        ),
    )

    tested = len(study.test_frames)
    lead = (
        f"Frontnet {plan.variant} in float, trained for {plan.epochs} epochs of the {plan.preset} "
        f"preset on {_describe(study.data)}, and tested on "
        f"{_describe(study.test)}. Scores are the median R² and its range over "
        f"the seeds, of which there are {plan.seeds}. Figures are numbered as in Cereda et al."
    )
    sections = [
        Section("Gains beside the paper's", [gains_table(results)]),
        Section(
            "Figure 4: augmentation",
            [Picture.of(figures.augmentations(study.training_frames), "One frame, augmented")],
        ),
        Section(
            "Figure 5: camera pitch in the data",
            [
                "Pitch is that of the ray through the crop's centre, and positive looking down. "
                "Crops without the person's head are left out.",
                Picture.of(figures.pitch_distributions(stores), "Histograms of pitch"),
            ],
        ),
        Section(
            "Figure 6: overall scores",
            [
                Picture.of(figures.overall(results), "R² of each model"),
                "A: the central crop of each test frame.",
                r2_table(results, "plain"),
                f"B: every crop of {min(plan.swept_frames or tested, tested):,} test frames.",
                r2_table(results, "swept"),
            ],
        ),
        Section(
            "Figure 7: scores by pitch",
            [
                f"The samples of figure 6 B in bins of {BIN_DEGREES}°, each scored on its own.",
                Picture.of(figures.by_pitch(results), "R² against pitch"),
            ],
        ),
    ]
    write_page(folder / PAGE_FILE, "Offline study of pitch variations", lead, sections)


def _describe(folder: Path) -> str:
    dataset = Dataset(folder)
    rendered = isinstance(dataset.recipe, dict) and dataset.recipe.get("command") == "render"
    return f"{len(dataset):,} {'rendered ' * rendered}frames"


def _r2_rows(results: Results) -> Iterator[Sequence[object]]:
    def cells(r2: Sequence[float]) -> list[str]:
        return ["" if np.isnan(value) else f"{value:.4f}" for value in r2]

    for contender, seeds in results.items():
        for seed, scores in enumerate(seeds):
            for test_set in TEST_SETS:
                yield contender.name, seed, test_set, "", *cells(scores[test_set])
            for pitch, r2 in zip(PITCH_BINS, scores["by_pitch"], strict=True):
                yield contender.name, seed, "swept", pitch, *cells(r2)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
