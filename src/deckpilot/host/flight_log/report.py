"""Flight logs as one HTML page."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.host.flight_log import plots
from deckpilot.host.flight_log.reader import LoggedFlight, read_log
from deckpilot.report.page import PageTable, Picture, Section, write_page

_ENDED = "ended "
_FIGURES = {
    "seconds": ("Length of the log (s)", ".1f"),
    "following_s": ("Steered by the controller (s)", ".1f"),
    "closest_m": ("Least horizontal distance (m)", ".2f"),
    "predictions": ("Predictions", ","),
    "used_predictions": ("Predictions used", ","),
    "median_age_ms": ("Their median age on arrival (ms)", ".1f"),
    "lowest_battery_v": ("Lowest battery (V)", ".2f"),
}
_SCORES = {
    "distance_error_m": "True distance error (m)",
    "altitude_error_m": "True altitude error (m)",
    "closest_m": "Closest to a head (m)",
    "clearance_m": "Closest to walls (m)",
    "farthest_m": "Farthest (m)",
    "highest_m": "Highest (m)",
    "fastest_m_s": "Fastest (m/s)",
}
_PLOTS = (
    ("From above", plots.from_above, "The paths of the drone and the person"),
    ("Frames", plots.frames, "Camera frames, with the model's outputs"),
    ("Outputs and values", plots.own_values, "The model's outputs and the controller's values"),
    ("Distance and height", plots.following, "Horizontal distance and heights over time"),
    ("Perception", plots.perception, "Presence, prediction age and tilt over time"),
    ("Setpoints and battery", plots.commands, "Velocity, yaw rate and battery over time"),
)


@dataclass(frozen=True)
class FlightSummary:
    """None is what the log does not tell."""

    ended: str | None
    seconds: float
    following_s: float
    closest_m: float | None
    predictions: int
    used_predictions: int
    median_age_ms: float | None
    lowest_battery_v: float | None


def report_flight(log: Path, page: Path) -> FlightSummary:
    _check_page(page, [log])
    flight = read_log(log)
    summary = summarise(flight)
    figures = [
        (label, format(value, style))
        for key, (label, style) in _FIGURES.items()
        if (value := asdict(summary)[key]) is not None
    ]
    figures += [(_SCORES[key], f"{value:.2f}") for key, value in scores_of(flight).items()]
    events = [(text, f"{time:.2f}") for time, text in flight.events]
    sections = [
        Section("Summary", [PageTable(("Figure", "Value"), figures)]),
        *(
            Section(title, [Picture.of(figure, text)])
            for title, plot, text in _PLOTS
            if (figure := plot(flight))
        ),
        Section("Events", [PageTable(("Event", "Time (s)"), events)]),
    ]
    ending = (
        f"Ended {summary.ended}." if summary.ended else "The log stops before the flight's end."
    )
    truth = "; dashed lines are the truth" if scores_of(flight) else ", not ground truth"
    lead = f"{ending} Positions are the drone's and the model's estimates{truth}."
    write_page(page, f"Flight {log.stem}", lead, sections)
    return summary


def compare_flights(logs: Sequence[Path], page: Path, *first: Section) -> list[FlightSummary]:
    _check_page(page, logs)
    are_distinct = len({log.stem for log in logs}) == len(logs)
    flights = [(log.stem if are_distinct else str(log), read_log(log)) for log in logs]
    summaries = [summarise(flight) for _, flight in flights]
    scores = [scores_of(flight) for _, flight in flights]
    keys = [key for key in _SCORES if any(key in one for one in scores)]
    rows = [
        [name, one.ended or "-", f"{one.seconds:.1f}", f"{one.following_s:.1f}"]
        + [f"{own[key]:.2f}" if key in own else "-" for key in keys]
        for (name, _), one, own in zip(flights, summaries, scores, strict=True)
    ]
    header = "Flight", "Ended", "Length (s)", "Steered (s)", *(_SCORES[key] for key in keys)
    sections = [
        *first,
        Section("Summary", [PageTable(header, rows)]),
        Section("From above", [Picture.of(plots.paths(flights), "Each flight's path")]),
        Section("Over time", [Picture.of(plots.side_by_side(flights), "Each flight over time")]),
    ]
    lead = "A rehearsal's path is the truth, and a real flight's the drone's own estimate."
    write_page(page, f"{len(flights)} flights", lead, sections)
    return summaries


def _check_page(page: Path, logs: Sequence[Path]) -> None:
    is_log = page.exists() and any(log.exists() and page.samefile(log) for log in logs)
    if page.suffix.lower() not in (".html", ".htm") or is_log:
        raise DeckpilotError(f"{page} cannot be the page; give another name that ends in .html")


def scores_of(flight: LoggedFlight) -> dict[str, float]:
    """A rehearsal's, against the truth."""
    scores = flight.named["score"]
    return {key: float(scores[key]["value"][-1]) for key in _SCORES if key in scores}


def summarise(flight: LoggedFlight) -> FlightSummary:
    predictions = flight.series["prediction"]
    used = predictions["used"] == 1
    distances, ages, volts = (
        values[np.isfinite(values)]
        for values in (
            plots.distances(flight),
            predictions["age_s"][used],
            flight.series["state"]["battery_v"],
        )
    )
    endings = [text.removeprefix(_ENDED) for _, text in flight.events if text.startswith(_ENDED)]
    spans = [end - start for phase, start, end in plots.phases(flight) if phase is Phase.FOLLOWING]
    return FlightSummary(
        ended=endings[-1] if endings else None,
        seconds=flight.end,
        following_s=round(sum(spans), 4),
        closest_m=float(distances.min()) if len(distances) else None,
        predictions=len(used),
        used_predictions=int(used.sum()),
        median_age_ms=float(1000 * np.median(ages)) if len(ages) else None,
        lowest_battery_v=float(volts.min()) if len(volts) else None,
    )
