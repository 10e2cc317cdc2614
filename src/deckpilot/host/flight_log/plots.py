"""A flight's figures. Solid lines are the drone's own estimate, and dashed ones the truth."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from deckpilot.data.recording import TIME
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.geometry import Doubles
from deckpilot.host.flight_log.overlay import overlay
from deckpilot.host.flight_log.reader import LoggedFlight, Series
from deckpilot.host.flight_log.replay import Replay

_DRONE, _PERSON, _THIRD, _UNUSED = "#1f6fb2", "#d9730d", "#3a8f5c", "#8a94a0"
_SHADES = {
    Phase.TAKING_OFF: "#dcebf8",
    Phase.FOLLOWING: "#e3f3e3",
    Phase.HOLDING: "#fdf0cd",
    Phase.LANDING: "#ebe2f3",
}
_GAP_SECONDS = 0.3
_FRAMES, _FRAMES_ACROSS, _MOST_LINES, _MOST_NAMED_FLIGHTS = 8, 4, 10, 12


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
    _room(axes, flight)
    for kind, name, colour in ("state", "drone", _DRONE), ("person", "person", _PERSON):
        rows = _flown(flight, kind)
        if not len(rows[TIME]):
            continue
        x, y = (_broken(rows[TIME], rows[column])[1] for column in ("x_m", "y_m"))
        axes.plot(x, y, color=colour, linewidth=1.2, label=name)
        axes.plot(x[:1], y[:1], "o", color=colour, markerfacecolor="white")
        axes.plot(x[-1:], y[-1:], "s", color=colour)
    if len((truth := flight.series["truth"])[TIME]):
        axes.plot(truth["x_m"], truth["y_m"], "--", color="black", linewidth=0.8, label="truth")
    for head in flight.named["head"].values():
        axes.plot(head["x_m"], head["y_m"], "--+", color="black", linewidth=0.8, markevery=[0])
    axes.plot([], [], "o", color="black", markerfacecolor="white", label="first")
    axes.plot([], [], "s", color="black", label="last")
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", "datalim")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def following(flight: LoggedFlight) -> Figure:
    person, truth = (
        flight.series["person"] | {"distance": distances(flight)},
        flight.series["truth"],
    )
    head = next(iter(flight.named["head"].values()), None) if len(truth[TIME]) else None
    has_person = bool(head or len(person[TIME]))
    figure, (*upper, height) = _timeline(flight, *["distance (m)"] * has_person, "height (m)")
    _line(height, flight.series["state"], "z_m", _DRONE, "drone")
    if len(person[TIME]):
        _line(upper[0], person, "distance", _PERSON, "estimate")
        _line(height, person, "z_m", _PERSON, "head")
    if len(truth[TIME]):
        _truth(height, truth[TIME], truth["z_m"], "truth")
    if head:
        x, y = (head[c] - np.interp(head[TIME], truth[TIME], truth[c]) for c in ("x_m", "y_m"))
        _truth(upper[0], head[TIME], np.hypot(x, y), "truth")
        _truth(height, head[TIME], head["z_m"], "")
    for axes in (*upper, height):
        axes.set_ylim(0, max(1, 1.05 * axes.get_ylim()[1]))
        _key(axes)
    return figure


def perception(flight: LoggedFlight) -> Figure:
    rows = flight.series["prediction"]
    has_pose = bool(np.isfinite(rows["presence"]).any())
    labels = *["presence"] * has_pose, "prediction age (ms)", "tilt (°)"
    figure, (*upper, age, tilt) = _timeline(flight, *labels)
    # A flagged prediction may not be on the host's clock.
    ages = np.where(rows["flags"] == 0, 1000 * rows["age_s"], np.nan)
    used = rows["used"] == 1
    for chosen, name, colour in (used, "used", _DRONE), (~used, "not used", _UNUSED):
        for axes, values in (*((presence, rows["presence"]) for presence in upper), (age, ages)):
            axes.plot(rows[TIME][chosen], values[chosen], ".", ms=2.5, color=colour, label=name)
    for presence in upper:
        presence.set_ylim(-0.05, 1.05)
    age.set_ylim(0, max(10, 1.15 * np.nan_to_num(ages).max(initial=0)))
    _line(tilt, flight.series["state"], "pitch_deg", _DRONE, "pitch (down)")
    _line(tilt, flight.series["state"], "roll_deg", _PERSON, "roll")
    _key(age)
    _key(tilt)
    return figure


def own_values(flight: LoggedFlight) -> Figure | None:
    """The model's outputs, if they are no pose, and what the controller logged."""
    titles = {"output": "outputs", "value": "controller"}
    if not (kinds := [kind for kind in titles if flight.named[kind]]):
        return None
    figure, panels = _timeline(flight, *(titles[kind] for kind in kinds))
    figure.set_figheight(0.9 + 2.5 * len(kinds))
    for kind, axes in zip(kinds, panels, strict=True):
        commonest = sorted(flight.named[kind].items(), key=lambda item: -len(item[1][TIME]))
        for index, (name, rows) in enumerate(commonest[:_MOST_LINES]):
            _line(axes, rows, "value", f"C{index}", _label(name))
        _key(axes)
    return figure


def frames(flight: LoggedFlight) -> Figure | None:
    replay = Replay(flight)
    places = np.unique(np.linspace(0, len(replay.pictures) - 1, _FRAMES).round()).astype(int)
    pictures = [replay.picture(*replay.pictures[n]) for n in places] if replay.pictures else []
    if not (found := [picture for picture in pictures if picture]):
        return None
    rows = math.ceil(len(found) / _FRAMES_ACROSS)
    figure = Figure(figsize=(9, 2.5 * rows), layout="constrained")
    for index, picture in enumerate(found, 1):
        axes = figure.add_subplot(rows, _FRAMES_ACROSS, index, xticks=[], yticks=[])
        extent = 0, picture.pixels.shape[1], len(picture.pixels), 0
        axes.imshow(picture.pixels, "gray", vmin=0, vmax=255, extent=extent)
        axes.set_title(f"{picture.time:.1f} s", fontsize=10)
        if result := replay.result(picture.frame):
            drawn = overlay(result, picture.pixels.shape)
            if drawn.shading is not None:
                axes.imshow(drawn.shading, extent=extent)
            for box, colour in (drawn.crop, _DRONE), (drawn.head, _PERSON):
                if box:
                    axes.add_patch(
                        Rectangle(box[:2], box.width, box.height, fill=False, color=colour)
                    )
            axes.set_xlabel(drawn.caption, fontsize=8, parse_math=False)
    return figure


def paths(flights: Sequence[tuple[str, LoggedFlight]]) -> Figure:
    """The truth, where that is known."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    _room(axes, *(flight for _, flight in flights))
    for name, flight in flights:
        rows = _path(flight)
        axes.plot(
            rows["x_m"],
            rows["y_m"],
            "-s",
            linewidth=1.2,
            markevery=[-1] if len(rows[TIME]) else None,
            label=_label(name),
        )
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", "datalim")
    axes.grid(alpha=0.3)
    if len(flights) <= _MOST_NAMED_FLIGHTS:
        _key(axes, markerscale=1)
    return figure


def side_by_side(flights: Sequence[tuple[str, LoggedFlight]]) -> Figure:
    """Height, way from the take-off point, and the first values that all have logged."""
    shared = [
        (kind, name)
        for kind in ("value", "output")
        for name in flights[0][1].named[kind]
        if all(name in flight.named[kind] for _, flight in flights)
    ][:4]
    figure = Figure(figsize=(9, 0.6 + 1.8 * (2 + len(shared))), layout="constrained")
    height, away, *others = panels = figure.subplots(2 + len(shared), sharex=True)
    for index, (name, flight) in enumerate(flights):
        rows, colour = _path(flight), f"C{index}"
        way = np.hypot(*(rows[c] - rows[c][:1].sum() for c in ("x_m", "y_m")))
        _line(height, rows, "z_m", colour, _label(name))
        _line(away, rows | {"way": way}, "way", colour)
        for axes, (kind, key) in zip(others, shared, strict=True):
            _line(axes, flight.named[kind][key], "value", colour)
    labels = "height (m)", "from take-off (m)", *(_label(name) for _, name in shared)
    for axes, label in zip(panels, labels, strict=True):
        axes.set_ylabel(label)
    panels[-1].set_xlabel("time (s)")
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


def _flown(flight: LoggedFlight, kind: str) -> Series:
    """Until the reset before the take-off, a Flow deck's estimate may lie anywhere."""
    start = next((at for phase, at, _ in phases(flight) if phase is Phase.TAKING_OFF), 0.0)
    rows = flight.series[kind]
    return {column: values[rows[TIME] >= start] for column, values in rows.items()}


def _path(flight: LoggedFlight) -> Series:
    return _flown(flight, "truth" if len(flight.series["truth"][TIME]) else "state")


def _boxes(flight: LoggedFlight) -> set[tuple[float, ...]]:
    columns = "x_m", "y_m", "yaw_deg", "length_m", "width_m"
    boxes = np.column_stack([flight.series["box"][column] for column in columns])
    return set(map(tuple, boxes[np.isfinite(boxes).all(axis=1)].round(3).tolist()))


def _room(axes: Axes, *flights: LoggedFlight) -> None:
    """What stands in all of their rooms."""
    for x, y, yaw, length, width in sorted(set.intersection(*map(_boxes, flights))):
        corner = x - length / 2, y - width / 2
        axes.add_patch(
            Rectangle(corner, length, width, angle=yaw, rotation_point="center", color="#d5dae0")
        )


def _truth(axes: Axes, times: Doubles, values: Doubles, name: str) -> None:
    axes.plot(times, values, "--", color="black", linewidth=0.8, label=name)


def _label(name: str) -> str:
    """Matplotlib would take dollars for mathematics, and hide a name that starts with _."""
    return name[-24:].encode(errors="replace").decode().lstrip("_").replace("$", r"\$") or "?"


def _timeline(flight: LoggedFlight, *labels: str) -> tuple[Figure, list[Axes]]:
    """Panels over one time axis, shaded by phase."""
    figure = Figure(figsize=(9, 0.9 + 1.8 * len(labels)), layout="constrained")
    panels = list(figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0])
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


def _key(axes: Axes, markerscale: float = 3) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=markerscale)
