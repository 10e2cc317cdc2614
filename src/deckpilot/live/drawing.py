"""A flight's entries as Rerun's entities, and the layout that shows them."""

import math

import numpy as np
import rerun as rr
import rerun.blueprint as layout

from deckpilot import geometry
from deckpilot.firmware.pilot.binding import Phase
from deckpilot.host.flight_log.entries import Entry, Picture, Result, Row
from deckpilot.host.flight_log.overlay import Box, overlay

_DRONE, _PERSON, _TRUTH, _ROOM = (70, 160, 255), (255, 150, 40), (90, 210, 130), (120, 125, 135)
_ROW_SECONDS, _TRAIL_METRES, _KEPT_RESULTS = 0.045, 0.03, 128
_PIECE = 50  # points of a trail
_THINNED = ("state", "setpoint", "attitude", "person")


class Drawing:
    def __init__(self, recording: rr.RecordingStream, title: str, has_drone: bool) -> None:
        self._recording, self._log = recording, recording.log
        self._results, self._drawn = dict[int, Result](), dict[str, float]()
        self._trails, self._boxes = dict[str, list[tuple[float, ...]]](), list[tuple[float, ...]]()
        recording.send_recording_name(title)
        recording.send_blueprint(_layout(has_drone))
        self._log("world", rr.ViewCoordinates.FLU, static=True)
        body = rr.Boxes3D(sizes=[(0.14, 0.14, 0.04)], colors=_DRONE, fill_mode="solid")
        self._log("world/drone", body, static=True)
        self._log(
            "world/drone/nose", rr.Arrows3D(vectors=[(0.4, 0, 0)], colors=_DRONE), static=True
        )

    def add(self, entry: Entry) -> None:
        self._recording.set_time("time", duration=entry.time)
        if self._boxes and not (isinstance(entry, Row) and entry.kind == "box"):
            self._draw_room()
        if isinstance(entry, Result):
            self._result(entry)
        elif isinstance(entry, Picture):
            self._picture(entry)
        elif entry.kind not in _THINNED or self._is_due(entry.kind, entry.time):
            self._row(entry)

    def _is_due(self, kind: str, time: float) -> bool:
        if is_due := abs(time - self._drawn.get(kind, -math.inf)) > _ROW_SECONDS:
            self._drawn[kind] = time
        return is_due

    def _plot(self, panel: str, **values: float) -> None:
        for name, value in values.items():
            self._log([panel, name or "?"], rr.Scalars(value))

    def _result(self, result: Result) -> None:
        self._results[result.frame] = result
        if len(self._results) > _KEPT_RESULTS:
            del self._results[next(iter(self._results))]
        named = dict(zip(("x", "y", "z", "phi", "presence"), result.pose or (), strict=False))
        if result.shades is not None:
            named = {"mean": float(result.shades.mean()), "most": float(result.shades.max())}
        for name, value in (named | result.listed).items():
            self._log(["outputs", name or "?"], rr.Scalars(value))

    def _picture(self, picture: Picture) -> None:
        self._log("camera/frame", rr.Image(picture.pixels))
        for part in ("map", "crop", "head", "caption"):
            self._log(f"camera/seen/{part}", rr.Clear())
        if not (result := self._results.get(picture.frame)):
            return
        drawn, rows = overlay(result, picture.pixels.shape), len(picture.pixels)
        if drawn.shading is not None:
            self._log("camera/seen/map", rr.Image(drawn.shading, draw_order=1))
        for name, box, colour in ("crop", drawn.crop, _DRONE), ("head", drawn.head, _PERSON):
            if box:
                self._log(f"camera/seen/{name}", _rectangle(box, colour))
        place = [(picture.pixels.shape[1] / 2, 0.8 * rows)]
        label = rr.Points2D(place, radii=0.01, labels=[drawn.caption], colors=(255, 255, 255))
        self._log("camera/seen/caption", label)

    def _row(self, row: Row) -> None:
        values = row.values
        match row.kind:
            case "event":
                self._log("pilot", rr.TextLog(row.text))
                if row.text.startswith(Phase.TAKING_OFF):  # a reset has just moved the estimate
                    for piece in range(len(self._trails.pop("path", [])) // _PIECE + 1):
                        self._log(f"world/path/{piece}", rr.Clear())
            case "value":
                self._log(["commands", "own", row.text or "?"], rr.Scalars(values[0]))
            case "setpoint":
                self._plot("commands", **dict(zip(("vx", "vy", "vz", "turn"), values, strict=True)))
            case "state" if np.isfinite(values[:6]).all():
                turn = geometry.rotation(*values[3:6])
                self._log("world/drone", rr.Transform3D(translation=values[:3], mat3x3=turn))
                self._trail("path", values[:3], _DRONE)
                self._plot("drone", height=values[2], pitch=values[4], roll=values[5])
            case "truth":
                self._trail("true_path", values[:3], _TRUTH)
            case "person" | "head":
                name, colour = (
                    ("person", _PERSON) if row.kind == "person" else ("true_head", _TRUTH)
                )
                ball = rr.Points3D([values[:3]], radii=0.1, colors=colour)
                self._log(f"world/{name}/{row.text or 0}", ball)
            case "box":
                self._boxes.append(values)

    def _draw_room(self) -> None:
        boxes, self._boxes = np.array(self._boxes), []
        turns = [rr.RotationAxisAngle((0, 0, 1), radians=yaw) for yaw in boxes[:, 3]]
        room = rr.Boxes3D(
            centers=boxes[:, :3], sizes=boxes[:, 4:], rotation_axis_angles=turns, colors=_ROOM
        )
        self._log("world/room", room, static=True)

    def _trail(self, name: str, at: tuple[float, ...], colour: tuple[int, int, int]) -> None:
        """In pieces, so that a long flight does not send its whole path each time."""
        points = self._trails.setdefault(name, [])
        if not points or math.dist(points[-1], at) > _TRAIL_METRES:
            points.append(at)
            piece = max(len(points) - 2, 0) // _PIECE
            line = rr.LineStrips3D([points[_PIECE * piece :]], colors=colour, radii=0.012)
            self._log(f"world/{name}/{piece}", line)


def _rectangle(box: Box, colour: tuple[int, int, int]) -> rr.Boxes2D:
    return rr.Boxes2D(mins=[box[:2]], sizes=[box[2:]], colors=colour, draw_order=2)


def _layout(has_drone: bool) -> layout.Blueprint:
    eye = layout.EyeControls3D(position=(-3.0, -3.0, 3.2), look_target=(1.8, 0.0, 0.6))
    camera = layout.Spatial2DView(origin="camera", name="Camera")
    outputs = layout.TimeSeriesView(origin="outputs", name="Outputs")
    views = layout.Horizontal(camera, outputs)
    if has_drone:
        others = {"commands": "Commands and the controller's values", "drone": "Drone"}
        plots = [layout.TimeSeriesView(origin=key, name=name) for key, name in others.items()]
        columns = layout.TextLogColumns(text_log_columns=["Body"])
        pilot = layout.TextLogView(origin="pilot", name="Pilot", columns=columns)
        views = layout.Horizontal(
            layout.Vertical(camera, pilot, row_shares=[3, 2]),
            layout.Spatial3DView(origin="world", name="World", eye_controls=eye),
            layout.Vertical(outputs, *plots),
            column_shares=[3, 4, 3],
        )
    time = layout.TimePanel(state="collapsed", timeline="time")
    return layout.Blueprint(views, time, collapse_panels=True)
