"""A flight's figures. Everything in them is the drone's own estimate."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from deckpilot.data.recording import TIME
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.geometry import Doubles
from deckpilot.host.flight_log.reader import LoggedFlight, Series

_DRONE, _PERSON, _THIRD, _UNUSED = "#1f6fb2", "#d9730d", "#3a8f5c", "#8a94a0"
_SHADES = {
    Phase.TAKING_OFF: "#dcebf8",
    Phase.FOLLOWING: "#e3f3e3",
    Phase.HOLDING: "#fdf0cd",
    Phase.LANDING: "#ebe2f3",
}
_GAP_SECONDS = 0.3


def phases(flight: LoggedFlight) -> list[tuple[Phase, float, float]]:
    """Each phase, with its start and its end."""
    named = [(text.partition(":")[0], time) for time, text in flight.events]
    starts = [(Phase(name), time) for name, time in named if name in tuple(Phase)]
    ends = [*(time for _, time in starts[1:]), flight.end]
    return [(phase, start, end) for (phase, start), end in zip(starts, ends, strict=False)]


def distances(flight: LoggedFlight) -> Doubles:
    """Horizontally, from the drone to each estimate of the person."""
    drone, person = flight.series["state"], flight.series["person"]
    if not len(drone[TIME]):
        return np.full(len(person[TIME]), np.nan)
    x, y = (person[c] - np.interp(person[TIME], drone[TIME], drone[c]) for c in ("x_m", "y_m"))
    return np.asarray(np.hypot(x, y))


def from_above(flight: LoggedFlight) -> Figure:
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    # Until the reset before the take-off, a Flow deck's estimate may lie anywhere.
    start = next((at for phase, at, _ in phases(flight) if phase is Phase.TAKING_OFF), 0.0)
    for kind, name, colour in ("state", "drone", _DRONE), ("person", "person", _PERSON):
        flown = flight.series[kind][TIME] >= start
        rows = {column: values[flown] for column, values in flight.series[kind].items()}
        x, y = (_broken(rows[TIME], rows[column])[1] for column in ("x_m", "y_m"))
        axes.plot(x, y, color=colour, linewidth=1.2, label=name)
        axes.plot(x[:1], y[:1], "o", color=colour, markerfacecolor="white")
        axes.plot(x[-1:], y[-1:], "s", color=colour)
    axes.plot([], [], "o", color="black", markerfacecolor="white", label="first")
    axes.plot([], [], "s", color="black", label="last")
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", "datalim")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def following(flight: LoggedFlight) -> Figure:
    figure, (distance, height) = _timeline(flight, "distance (m)", "height (m)")
    person = flight.series["person"] | {"distance": distances(flight)}
    _line(distance, person, "distance", _PERSON)
    distance.set_ylim(0, max(1, 1.1 * np.nan_to_num(person["distance"]).max(initial=0)))
    _line(height, flight.series["state"], "z_m", _DRONE, "drone")
    _line(height, person, "z_m", _PERSON, "head")
    _key(height)
    return figure


def perception(flight: LoggedFlight) -> Figure:
    figure, (presence, age, tilt) = _timeline(flight, "presence", "prediction age (ms)", "tilt (°)")
    rows = flight.series["prediction"]
    # A flagged prediction may not be on the host's clock.
    ages = np.where(rows["flags"] == 0, 1000 * rows["age_s"], np.nan)
    used = rows["used"] == 1
    for chosen, name, colour in (used, "used", _DRONE), (~used, "not used", _UNUSED):
        for axes, values in (presence, rows["presence"]), (age, ages):
            axes.plot(rows[TIME][chosen], values[chosen], ".", ms=2.5, color=colour, label=name)
    presence.set_ylim(-0.05, 1.05)
    age.set_ylim(0, max(10, 1.15 * np.nan_to_num(ages).max(initial=0)))
    _line(tilt, flight.series["state"], "pitch_deg", _DRONE, "pitch (down)")
    _line(tilt, flight.series["state"], "roll_deg", _PERSON, "roll")
    _key(presence)
    _key(tilt)
    return figure


def commands(flight: LoggedFlight) -> Figure:
    labels = "velocity (m/s)", "yaw rate (°/s)", "battery (V)"
    figure, (velocity, turning, battery) = _timeline(flight, *labels)
    for axis, colour in zip("xyz", (_DRONE, _PERSON, _THIRD), strict=True):
        _line(velocity, flight.series["setpoint"], f"v{axis}_m_s", colour, axis)
    _line(turning, flight.series["setpoint"], "yaw_rate_deg_s", _DRONE)
    _line(battery, flight.series["state"], "battery_v", _DRONE)
    battery.ticklabel_format(axis="y", useOffset=False)
    _key(velocity)
    return figure


def _timeline(flight: LoggedFlight, *labels: str) -> tuple[Figure, list[Axes]]:
    """Panels over one time axis, shaded by phase."""
    figure = Figure(figsize=(9, 0.9 + 1.8 * len(labels)), layout="constrained")
    panels = list(figure.subplots(len(labels), sharex=True))
    for axes, label in zip(panels, labels, strict=True):
        axes.set_ylabel(label)
        axes.spines[["top", "right"]].set_visible(False)
        for phase, start, end in phases(flight):
            if phase in _SHADES:
                axes.axvspan(start, end, color=_SHADES[phase], linewidth=0)
    panels[-1].set(xlabel="time (s)", xlim=(0, max(flight.end, 0.1)))
    shades = [Patch(color=colour, label=phase) for phase, colour in _SHADES.items()]
    figure.legend(handles=shades, loc="outside upper center", ncols=4, frameon=False)
    return figure, panels


def _broken(times: Doubles, values: Doubles) -> tuple[Doubles, Doubles]:
    """With NaN in each gap, so that no line is drawn where nothing was known."""
    gaps = np.flatnonzero(np.diff(times) > _GAP_SECONDS) + 1
    return np.insert(times, gaps, np.nan), np.insert(values, gaps, np.nan)


def _line(axes: Axes, rows: Series, column: str, colour: str, name: str = "") -> None:
    axes.plot(*_broken(rows[TIME], rows[column]), color=colour, linewidth=1.2, label=name)


def _key(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=3)
