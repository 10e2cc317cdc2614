"""The flight study's page, and its numbers as CSV."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from deckpilot.dronesim.flight import PAPER_PLAN
from deckpilot.dronesim.scenarios import CHANGE_BEGINS, CHANGE_ENDS, Scenario
from deckpilot.files import FolderKind, adding_to_folder
from deckpilot.report.page import PageTable, Picture, Section, write_page
from deckpilot.studies.flights.plan import CONTENDERS
from deckpilot.studies.flights.runs import FLIGHTS_FOLDER, TIMES, Outcome, Results

PAGE_FILE = "index.html"
FOLDER = FolderKind(
    "flight study",
    f"{FLIGHTS_FOLDER}/*.json",
    ('"of"', '"outcome"'),
    (PAGE_FILE, "flights.csv", "curves.csv"),
)
_GOAL = PAPER_PLAN.settings.distance
_LEAD = (
    f"Simulated flights in rendered rooms. The drone starts 6 m from the person at 0.5 m height, "
    f"and is to fly {_GOAL} m from the head, at its height. Errors are against the true head."
)
_COLOURS = {contender.name: f"C{index}" for index, contender in enumerate(CONTENDERS)}
_FIGURES = (
    ("The paper's figure 8", ("stateless", "stateful"), (Scenario.STAND, Scenario.KNEEL)),
    (
        "The shipped model",
        ("shipped", "shipped-no-gimbal", "perfect"),
        (Scenario.STAND, Scenario.KNEEL),
    ),
    ("Walking and turning around", ("shipped", "perfect"), (Scenario.WALK, Scenario.TURN)),
)
_SCORES = "distance_error_m", "altitude_error_m", "closest_m", "held_s", "ended", "reason"

_Groups = dict[tuple[str, Scenario], list[Outcome]]


def errors_table(results: Results) -> PageTable:
    rows = []
    for (name, scenario), flights in _grouped(results).items():
        errors = [f.distance_error_m for f in flights], [f.altitude_error_m for f in flights]
        rows.append(
            [
                name,
                str(scenario),
                f"{sum(flight.ended == 'landed' for flight in flights)}/{len(flights)}",
                *("-" if scenario is Scenario.LEAVE else _spread(values) for values in errors),
                f"{min(flight.closest_m for flight in flights):.2f}",
                _spread([flight.held_s for flight in flights], 1),
            ]
        )
    figures = ["distance error (m)", "altitude error (m)", "closest (m)", "held (s)"]
    return PageTable(["model", "scenario", "landed", *figures], rows)


def write_report(folder: Path, results: Results) -> None:
    with adding_to_folder(folder, FOLDER) as staging:
        _write_files(staging, results)


def _write_files(folder: Path, results: Results) -> None:
    keys = {t: (t.contender.name, t.scenario, t.subject, t.run) for t in results}
    header = "model", "scenario", "subject", "run"
    _write_csv(
        folder / "flights.csv",
        (*header, "seed", *_SCORES),
        ((*keys[t], t.seed, *(getattr(f, name) for name in _SCORES)) for t, f in results.items()),
    )
    _write_csv(
        folder / "curves.csv",
        (*header, "time_s", "distance_m", "height_above_head_m"),
        (
            (*keys[trial], *row)
            for trial, flight in results.items()
            for row in zip(
                TIMES.round(2), flight.distance_m, flight.height_above_head_m, strict=True
            )
        ),
    )
    method = (
        "Errors are mean absolute ones over the last second before the landing. They and the time "
        "spent holding are given as the median flight's, with the worst one's in brackets."
    )
    sections, groups = [Section("Results", [method, errors_table(results)])], _grouped(results)
    for title, names, scenarios in _FIGURES:
        shown = {key: f for key, f in groups.items() if key[0] in names and key[1] in scenarios}
        if shown:
            picture = Picture.of(_figure(shown), "Distance and altitude errors over time")
            sections.append(
                Section(title, ["Thin lines are flights; bold, their median.", picture])
            )
    write_page(folder / PAGE_FILE, "Closed-loop flights", _LEAD, sections)


def _grouped(results: Results) -> _Groups:
    groups: _Groups = {}
    for trial, outcome in results.items():
        groups.setdefault((trial.contender.name, trial.scenario), []).append(outcome)
    return groups


def _spread(values: Sequence[float | None], digits: int = 2) -> str:
    """A flight that never followed counts as infinitely far off."""
    numbers = [np.inf if value is None else value for value in values]
    return f"{np.median(numbers):.{digits}f} ({max(numbers):.{digits}f})"


def _figure(groups: _Groups) -> Figure:
    scenarios = list(dict.fromkeys(scenario for _, scenario in groups))
    figure = Figure(figsize=(9, 0.4 + 2.8 * len(scenarios)), layout="constrained")
    for scenario, (left, right) in zip(
        scenarios, figure.subplots(len(scenarios), 2, squeeze=False), strict=True
    ):
        for (name, flown), flights in groups.items():
            if flown == scenario:
                _curves(left, name, np.array([flight.distance_m for flight in flights]) - _GOAL)
                _curves(right, name, np.array([flight.height_above_head_m for flight in flights]))
        for axes, label in ((left, f"distance beyond {_GOAL} m"), (right, "height above the head")):
            axes.set(title=scenario, xlabel="time (s)", ylabel=f"{label} (m)", xlim=TIMES[[0, -1]])
            axes.axhline(0, color="0.3", lw=0.8, zorder=0)
            axes.spines[["top", "right"]].set_visible(False)
            if scenario in (Scenario.KNEEL, Scenario.TURN):
                axes.axvspan(CHANGE_BEGINS, CHANGE_ENDS, color="0.92", zorder=-1)
        left.legend(frameon=False)
    return figure


def _curves(axes: Axes, name: str, flights: np.typing.NDArray[np.floating]) -> None:
    axes.plot(TIMES, flights.T, color=_COLOURS[name], lw=0.6, alpha=0.35)
    axes.plot(TIMES, np.median(flights, axis=0), color=_COLOURS[name], lw=2, label=name, zorder=3)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
