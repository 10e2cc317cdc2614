"""The offline study's page, and its numbers as CSV."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from deckpilot.data.dataset import Dataset
from deckpilot.report.page import PAGE_FILE, PageTable, Picture, Section, write_csv, write_page
from deckpilot.studies.offline import figures, tables
from deckpilot.studies.offline.plan import DATA, IN_THE_FIGURES, TEST
from deckpilot.studies.offline.runs import Results, Study
from deckpilot.studies.offline.scores import AXES, BIN_DEGREES, DELAYS_MS, ERROR_DEGREES, PITCH_BINS


def write_report(study: Study, results: Results, folder: Path) -> None:
    plan, stores = study.plan, {"training": study.frames(DATA), "test": study.frames(TEST)}
    write_csv(
        folder / "r2.csv",
        ("model", "seed", "test_set", "pitch_deg", *AXES, "error_deg", "delay_ms"),
        _r2_rows(results),
    )
    write_csv(
        folder / "pitch.csv",
        ("data_set", "pitch_deg", "share_plain", "share_augmented"),
        (
            (name, degrees, f"{plain:.5f}", f"{swept:.5f}")
            for name, store in stores.items()
            for degrees, plain, swept in zip(*figures.pitch_shares(store), strict=True)
        ),
    )
    lead = (
        f"Frontnet {plan.variant} in float, trained for {plan.epochs} epochs of the {plan.preset} "
        f"preset on {_describe(study.sets[DATA])}, and tested on {_describe(study.sets[TEST])}. "
        f"Scores are the median R² and its range over the seeds, of which there are {plan.seeds}. "
        "Gains are means of each seed's difference, with their 95% interval. "
        "Figures are numbered as in Cereda et al."
    )
    sections = [
        *_table("Gains beside the paper's", tables.gains_table(results)),
        *_table(
            "Is augmentation a regulariser?",
            tables.growth_table(results) if study.is_rendered else PageTable([], []),
            "Its gain for the stateless model, with as many frames of ever more people and rooms. "
            "The plain test set is in the first two rooms, and the strangers are in new ones.",
        ),
        Section(
            "Figure 4: augmentation",
            [Picture.of(figures.augmentations(stores["training"]), "One frame, augmented")],
        ),
        Section(
            "Figure 5: camera pitch in the data",
            [
                "Pitch is that of the ray through the crop's centre, and positive looking down. "
                "Crops without the person's head are left out.",
                Picture.of(figures.pitch_distributions(stores), "Histograms of pitch"),
            ],
        ),
        *_scores(study, results),
        *_table("What the geometric head owes to what", tables.ablation_table(results)),
        *_faults(results),
    ]
    write_page(folder / PAGE_FILE, "Offline study of pitch variations", lead, sections)


def _table(title: str, table: PageTable, *text: str) -> list[Section]:
    return [Section(title, [*text, table])] if table.rows else []


def _scores(study: Study, results: Results) -> Iterator[Section]:
    shown = {one: results[one] for one in IN_THE_FIGURES if one in results} or results
    tested = len(study.frames(TEST))
    yield Section(
        "Figure 6: overall scores",
        [
            Picture.of(figures.overall(shown), "R² of each model"),
            "A: the central crop of each test frame.",
            tables.r2_table(results, "plain"),
            f"B: every crop of {min(study.plan.swept_frames or tested, tested):,} test frames.",
            tables.r2_table(results, "swept"),
            "For comparison with A: the validation frames, of the people who were trained on.",
            tables.r2_table(results, "familiar"),
        ],
    )
    yield Section(
        "Figure 7: scores by pitch",
        [
            f"The samples of figure 6 B in bins of {BIN_DEGREES}°, each scored on its own.",
            Picture.of(figures.by_pitch(shown), "R² against pitch"),
        ],
    )


def _faults(results: Results) -> Iterator[Section]:
    if shown := {one: seeds for one, seeds in results.items() if one.data == DATA}:
        method = (
            "R² of z on the plain test set. The error is added to the recorded pitch, upwards and "
            "downwards in turn. Delays need the rendered set, whose motion between frames is known."
        )
        picture = Picture.of(figures.by_fault(shown), "R² of z against error and delay")
        yield Section("A wrong or late attitude", [method, picture, tables.faults_table(shown)])


def _describe(folder: Path) -> str:
    dataset = Dataset(folder)
    command = isinstance(dataset.recipe, dict) and dataset.recipe.get("command")
    return f"{len(dataset):,} {'rendered ' * (command in ('render', 'study offline'))}frames"


def _r2_rows(results: Results) -> Iterator[Sequence[object]]:
    def cells(r2: Sequence[float]) -> list[str]:
        return ["" if np.isnan(value) else f"{value:.4f}" for value in r2]

    for contender, seeds in results.items():
        for seed, scores in enumerate(seeds):
            run = contender.name, seed
            for test_set in tables.TEST_SETS:
                if test_set in scores:
                    yield *run, test_set, "", *cells(scores[test_set]), "", ""
            for pitch, r2 in zip(PITCH_BINS, scores["by_pitch"], strict=True):
                yield *run, "swept", pitch, *cells(r2), "", ""
            for error, r2 in zip(ERROR_DEGREES, scores["by_error"], strict=True):
                yield *run, "wrong", "", *cells(r2), error, ""
            for delay, r2 in zip(DELAYS_MS, scores["by_delay"], strict=False):
                yield *run, "late", "", *cells(r2), "", delay
