"""The flight study's page, and its numbers as CSV."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from deckpilot.dronesim.outcomes import summary_section
from deckpilot.dronesim.scenarios import CHANGE_BEGINS, CHANGE_ENDS, Scenario
from deckpilot.files import FolderKind, adding_to_folder
from deckpilot.report.page import PAGE_FILE, PageTable, Picture, Section, write_csv, write_page
from deckpilot.studies.flights.plan import CONTENDERS, IN_THE_PAPER
from deckpilot.studies.flights.runs import CURVES, FLIGHTS_FOLDER, TIMES, Results
from deckpilot.studies.flights.tables import GOAL, Groups, differences_table, errors_table, grouped

_TABLE_FILE, _CURVES_FILE = "flights.csv", "curves.csv"
FOLDER = FolderKind(
    "flight study",
    f"{FLIGHTS_FOLDER}/*.json",
    ('"of"', '"outcome"'),
    (PAGE_FILE, _TABLE_FILE, _CURVES_FILE),
)
_LEAD = (
    "Simulated flights in rendered laboratories. The drone starts 6 m from the person at 0.5 m "
    f"height, and is to fly {GOAL} m from the head, at its height. Errors are against the truth."
)
_LINES = "Thin lines are flights; bold, their median."
_COMPARING = (
    "Medians, with their 95% intervals. The difference is that of flights with the same person "
    "and room, and one is better where its interval leaves out 0."
)
_COLOURS = {contender.name: f"C{index}" for index, contender in enumerate(CONTENDERS)}
_PAPERS = "stateless", "stateful"
# The first two of each are compared.
_FIGURES = (
    ("The paper's figure 8", _PAPERS, IN_THE_PAPER),
    ("The shipped model", ("shipped-no-gimbal", "shipped", "perfect"), IN_THE_PAPER),
    ("Walking and turning around", ("shipped", "perfect"), (Scenario.WALK, Scenario.TURN)),
)
_PANELS = (
    (f"distance beyond {GOAL} m (m)", GOAL),
    ("height above the head (m)", 0),
    ("pitch (°)", 0),
)
_SCORES = "distance_error_m", "altitude_error_m", "closest_m", "held_s", "ended", "reason"


def write_report(folder: Path, results: Results) -> None:
    keys = {t: (t.contender.name, t.scenario, t.subject, t.run) for t in results}
    header = "model", "scenario", "subject", "run"
    with adding_to_folder(folder, FOLDER) as staging:
        write_csv(
            staging / _TABLE_FILE,
            (*header, "seed", *_SCORES),
            ((*keys[t], t.seed, *(f[name] for name in _SCORES)) for t, f in results.items()),
        )
        write_csv(
            staging / _CURVES_FILE,
            (*header, "time_s", *CURVES),
            (
                (*keys[trial], *row)
                for trial, flight in results.items()
                for row in zip(TIMES.round(2), *(flight[name] for name in CURVES), strict=True)
            ),
        )
        sections = [summary_section(errors_table(results)), *_sections(grouped(results))]
        write_page(staging / PAGE_FILE, "Closed-loop flights", _LEAD, sections)


def _sections(groups: Groups) -> Iterator[Section]:
    for title, names, scenarios in _FIGURES:
        if shown := {k: own for k, own in groups.items() if k[0] in names and k[1] in scenarios}:
            picture = Picture.of(_figure(shown), "Distance, altitude and pitch over time")
            parts: list[str | Picture | PageTable] = [_LINES, picture]
            if (table := differences_table(shown, *names[:2])).rows:
                parts += [_COMPARING, table, *[_finding(table)] * (names == _PAPERS)]
            yield Section(title, parts)


def _finding(table: PageTable) -> str:
    claimed = {row[0] for row in table.rows} - {"A"}
    found = {row[0] for row in table.rows if row[-1] == "stateful"} & claimed
    return (
        "The paper finds the two alike in panel A, and the stateful model better in B, C and D. "
        f"Here it is better, by some measure, in: {', '.join(sorted(found)) or 'none'}; "
        f"and not in: {', '.join(sorted(claimed - found)) or 'none'}."
    )


def _figure(groups: Groups) -> Figure:
    scenarios = list(dict.fromkeys(scenario for _, scenario in groups))
    figure = Figure(figsize=(11, 0.4 + 2.8 * len(scenarios)), layout="constrained")
    grid = figure.subplots(len(scenarios), len(CURVES), squeeze=False)
    for scenario, row in zip(scenarios, grid, strict=True):
        for axes, curve, (label, goal) in zip(row, CURVES, _PANELS, strict=True):
            for name in (name for name, flown in groups if flown == scenario):
                flights = np.array([flight[curve] for flight in groups[name, scenario]]) - goal
                colour, median = _COLOURS[name], np.median(flights, axis=0)
                axes.plot(TIMES, flights.T, color=colour, lw=0.6, alpha=0.35)
                axes.plot(TIMES, median, color=colour, lw=2, label=name, zorder=3)
            axes.set(title=scenario, xlabel="time (s)", ylabel=label, xlim=TIMES[[0, -1]])
            axes.axhline(0, color="0.3", lw=0.8, zorder=0)
            axes.spines[["top", "right"]].set_visible(False)
            if scenario in (Scenario.KNEEL, Scenario.TURN):
                axes.axvspan(CHANGE_BEGINS, CHANGE_ENDS, color="0.92", zorder=-1)
        row[0].legend(frameon=False)
    return figure
