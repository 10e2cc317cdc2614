"""A flight log as one HTML page."""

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
    "following_s": ("Following (s)", ".1f"),
    "closest_m": ("Least horizontal distance (m)", ".2f"),
    "predictions": ("Predictions", ","),
    "used_predictions": ("Predictions taken as the person", ","),
    "median_age_ms": ("Their median age on arrival (ms)", ".1f"),
    "lowest_battery_v": ("Lowest battery (V)", ".2f"),
}
_PLOTS = (
    ("From above", plots.from_above, "The paths of the drone and the person"),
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
    if page.suffix.lower() not in (".html", ".htm") or (page.exists() and page.samefile(log)):
        raise DeckpilotError(f"{page} cannot be the page; give another name that ends in .html")
    flight = read_log(log)
    summary = summarise(flight)
    figures = [
        (label, format(value, style))
        for key, (label, style) in _FIGURES.items()
        if (value := asdict(summary)[key]) is not None
    ]
    events = [(text, f"{time:.2f}") for time, text in flight.events]
    sections = [
        Section("Summary", [PageTable(("Figure", "Value"), figures)]),
        *(Section(title, [Picture.of(plot(flight), text)]) for title, plot, text in _PLOTS),
        Section("Events", [PageTable(("Event", "Time (s)"), events)]),
    ]
    ending = (
        f"Ended {summary.ended}." if summary.ended else "The log stops before the flight's end."
    )
    lead = f"{ending} Positions are the drone's and the model's estimates, not ground truth."
    write_page(page, f"Flight {log.stem}", lead, sections)
    return summary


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
