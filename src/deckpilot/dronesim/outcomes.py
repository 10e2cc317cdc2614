"""What is kept of each of many rehearsals, and what they say together."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ModelProto

from deckpilot.batch import Result
from deckpilot.firmware.native import flight_sources
from deckpilot.host.flight import FlightPlan
from deckpilot.report.intervals import median_interval
from deckpilot.report.page import PageTable, Section

_ERRORS = "distance_error_m", "altitude_error_m"
_METHOD = (
    "Errors are mean absolute ones over the last second before the landing. They are given as the "
    "median flight's, with its 95% interval if there are six flights, and as the worst one's."
)


def origin_of(model: ModelProto | None, plan: FlightPlan, *scene: object) -> str:
    """A digest of the model, the plan, the scene, the pilot and the follower."""
    settings = json.dumps([repr((plan, scene)), flight_sources()]).encode()
    return hashlib.sha256(settings + (model.SerializeToString() if model else b"")).hexdigest()


def scores(flights: Sequence[Result], name: str) -> list[float]:
    """A flight that never followed counts as infinitely far off."""
    return [math.inf if flight[name] is None else flight[name] for flight in flights]


def summary_table(groups: Mapping[tuple[str, ...], Sequence[Result]], *titles: str) -> PageTable:
    """A row for each group of flights' summaries. `titles` head the parts of the groups' keys."""
    rows = []
    for key, flights in groups.items():
        landed = sum(flight["ended"] == "landed" for flight in flights)
        row = [*key, f"{landed}/{len(flights)}"]
        for errors in (scores(flights, name) for name in _ERRORS):
            cells = f"{median_interval(errors):.2f}", f"{max(errors):.2f}"
            row += cells if np.isfinite(errors).any() else "--"
        closest = min(scores(flights, "closest_m"))
        rows.append([*row, f"{closest:.2f}" if closest < math.inf else "-"])
    errors_header = "distance error (m)", "worst", "altitude error (m)", "worst"
    return PageTable([*titles, "landed", *errors_header, "closest (m)"], rows)


def summary_section(table: PageTable) -> Section:
    return Section("Results", [_METHOD, table])
