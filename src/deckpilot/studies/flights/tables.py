"""The flight study's tables."""

from collections.abc import Callable

import numpy as np

from deckpilot.batch import Result
from deckpilot.dronesim.flight import PAPER_PLAN
from deckpilot.dronesim.outcomes import scores, summary_table
from deckpilot.dronesim.scenarios import CHANGE_BEGINS, Scenario
from deckpilot.report.intervals import median_interval
from deckpilot.report.page import PageTable
from deckpilot.studies.flights.runs import TIMES, Results

GOAL = PAPER_PLAN.settings.distance
_KNEELING = TIMES >= CHANGE_BEGINS

Groups = dict[tuple[str, ...], list[Result]]  # by contender and scenario


def _final(name: str) -> Callable[[Result], float]:
    return lambda flight: scores([flight], name)[0]


def _from_kneeling(curve: str, goal: float) -> Callable[[Result], float]:
    return lambda flight: float(abs(np.array(flight[curve])[_KNEELING] - goal).mean())


# The panel of the paper's figure 8, and what is measured there.
_MEASURES = (
    ("A", Scenario.STAND, "final distance error", _final("distance_error_m")),
    ("B", Scenario.STAND, "final altitude error", _final("altitude_error_m")),
    ("B", Scenario.STAND, "overshoot in altitude", lambda f: max(f["height_above_head_m"])),
    ("C", Scenario.KNEEL, "distance error from 6 s", _from_kneeling("distance_m", GOAL)),
    ("C", Scenario.KNEEL, "final distance error", _final("distance_error_m")),
    ("D", Scenario.KNEEL, "altitude error from 6 s", _from_kneeling("height_above_head_m", 0)),
    ("D", Scenario.KNEEL, "final altitude error", _final("altitude_error_m")),
)


def grouped(results: Results) -> Groups:
    groups: Groups = {}
    for trial, outcome in results.items():
        groups.setdefault((trial.contender.name, trial.scenario), []).append(outcome)
    return groups


def errors_table(results: Results) -> PageTable:
    unscored = dict.fromkeys(("distance_error_m", "altitude_error_m"))
    groups = {
        key: [flight | unscored for flight in flights] if key[1] == Scenario.LEAVE else flights
        for key, flights in grouped(results).items()
    }
    table = summary_table(groups, "model", "scenario")
    held = (max(scores(flights, "held_s")) for flights in groups.values())
    rows = [[*row, f"{seconds:.1f}"] for row, seconds in zip(table.rows, held, strict=True)]
    return PageTable([*table.header, "longest held (s)"], rows)


def differences_table(groups: Groups, first: str, second: str) -> PageTable:
    """Medians in metres. Both flew the same people and rooms, so their flights are paired."""
    rows = []
    for panel, scenario, title, measure in _MEASURES:
        if all((name, scenario) in groups for name in (first, second)):
            own = [list(map(measure, groups[name, scenario])) for name in (first, second)]
            gap = median_interval([0 if a == b else a - b for a, b in zip(*own, strict=True)])
            better = second if gap.low > 0 else first if gap.high < 0 else "neither"
            cells = *(f"{median_interval(values):z.3f}" for values in own), f"{gap:+z.3f}"
            rows.append([panel, f"{scenario}: {title}", *cells, better])
    return PageTable(["panel", "measure (m)", first, second, "difference", "better"], rows)
