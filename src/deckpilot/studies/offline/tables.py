"""The offline study's tables. A row whose models were not trained is left out."""

from typing import Literal

import numpy as np

from deckpilot.geometry import Doubles
from deckpilot.report.intervals import mean_interval
from deckpilot.report.page import PageTable
from deckpilot.studies.offline import plan as models
from deckpilot.studies.offline.plan import DATA, GROWN, RENDERED_SETS, Candidate, Head
from deckpilot.studies.offline.runs import Results
from deckpilot.studies.offline.scores import AXES, DELAYS_MS, ERROR_DEGREES

TestSet = Literal["plain", "swept", "familiar", "strangers"]
TEST_SETS: tuple[TestSet, ...] = ("plain", "swept", "familiar", "strangers")
_UNSEEN_PEOPLE: tuple[TestSet, ...] = ("plain", "strangers")
POSITION = AXES[:3]  # the paper leaves phi out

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
    ("augmentation, with the pitch input", models.STATEFUL, models.STATEFUL_AUGMENTED, "-"),
    ("both", models.STATELESS, models.STATEFUL_AUGMENTED, "up to +0.15"),
)
_ABLATION = (
    ("roll and crop row as inputs", models.STATEFUL_AUGMENTED, models.ALL_INPUTS),
    ("geometry", models.STATEFUL_AUGMENTED, models.GEOMETRY_ONLY),
    ("those inputs, with geometry", models.GEOMETRY_ONLY, models.GEOMETRIC),
    ("both: the geometric head", models.STATEFUL_AUGMENTED, models.GEOMETRIC),
)


def r2_table(results: Results, test_set: TestSet) -> PageTable:
    """The median over the seeds, and their range."""
    rows = []
    for contender in results:
        summary = np.quantile(_r2(results, contender, test_set), (0.5, 0, 1), axis=0).T
        cells = (f"{median:.3f} ({low:.3f} to {high:.3f})" for median, low, high in summary)
        rows.append([contender.name, *cells])
    return PageTable(["model", *AXES], rows)


def gains_table(results: Results) -> PageTable:
    rows = [
        [change, test_set, paper if test_set == "plain" else "-", *_cells(gains)]
        for test_set in TEST_SETS[:2]
        for change, before, after, paper in _CHANGES
        if (gains := _gains(results, before, after, test_set)) is not None
    ]
    return PageTable(["gain from", "test set", "paper, x / y / z", *POSITION], rows)


def growth_table(results: Results) -> PageTable:
    """What augmentation gains the stateless model, as its training set has more scenes."""
    rows = []
    for test_set in _UNSEEN_PEOPLE:
        gains = {}
        for data in (DATA, *GROWN):
            before, after = (Candidate(Head.STATELESS, crops, data) for crops in (False, True))
            if (own := _gains(results, before, after, test_set)) is not None:
                gains[data], sessions = own, RENDERED_SETS[data]
                without = _r2(results, before, test_set).mean(axis=0)[: len(POSITION)]
                row = [f"{sessions.people}, {sessions.rooms}", test_set]
                rows.append([*row, " / ".join(f"{r2:.2f}" for r2 in without), *_cells(own)])
        if {DATA, GROWN[-1]} <= gains.keys():
            rows.append(["first less last", test_set, "-", *_cells(gains[DATA] - gains[GROWN[-1]])])
    return PageTable(["people, rooms", "test set", "R² without", *POSITION], rows)


def ablation_table(results: Results) -> PageTable:
    rows = [
        [change, test_set, *_cells(gains)]
        for test_set in TEST_SETS[:2]
        for change, before, after in _ABLATION
        if (gains := _gains(results, before, after, test_set)) is not None
    ]
    return PageTable(["gain from", "test set", *POSITION], rows)


def faults_table(results: Results) -> PageTable:
    """The mean R² of z."""
    rows = []
    for contender, seeds in results.items():
        r2 = np.array([[s["plain"], *s["by_error"], *s["by_delay"]] for s in seeds]).mean(axis=0)
        rows.append([contender.name, *(f"{z:.2f}" for z in r2[:, AXES.index("z")])])
    faults = [f"{error}°" for error in ERROR_DEGREES] + [f"{delay} ms" for delay in DELAYS_MS]
    return PageTable(["model", "as recorded", *faults][: len(rows[0])], rows)


def _r2(results: Results, contender: Candidate, test_set: TestSet) -> Doubles:
    return np.array([scores[test_set] for scores in results[contender]])


def _gains(
    results: Results, before: Candidate, after: Candidate, test_set: TestSet
) -> Doubles | None:
    """For each seed."""
    if not {before, after} <= results.keys():
        return None
    return _r2(results, after, test_set) - _r2(results, before, test_set)


def _cells(gains: Doubles) -> list[str]:
    return [f"{mean_interval(axis):+z.3f}" for axis in gains.T[: len(POSITION)]]
