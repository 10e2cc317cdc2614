"""A simulated flight as an animated WebP: the camera's view beside a top and a side view."""

import io
import math
from typing import Any, cast

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from PIL import Image

from deckpilot import geometry
from deckpilot.dronesim.flight import Flight, Shot

FRAME_RATE = 10
_DRONE, _PERSON, _SEEN = "#d1495b", "#00798c", "#ffb000"
_HALF_VIEW = math.atan(geometry.FRAME_SIZE[1] / 2 / geometry.FOCAL_PIXELS)
_VIEW_WEDGE = np.array([(1, math.tan(_HALF_VIEW)), (0, 0), (1, -math.tan(_HALF_VIEW))]) * 0.6
_FRAME_BAR = np.array([(-0.2, 0), (0.2, 0)])  # drawn larger than life, so that its tilt shows


def animation(flight: Flight) -> bytes:
    """The flight must have kept `FRAME_RATE` frames a second."""
    views = _Views(flight)
    first, *rest = map(views.draw, flight.frames)
    buffer = io.BytesIO()
    timing = {"duration": 1000 // FRAME_RATE, "loop": 0}
    first.save(buffer, "webp", save_all=True, append_images=rest, quality=45, **timing)
    return buffer.getvalue()


class _Views:
    """The axes are drawn once, and only what moves is drawn over them."""

    def __init__(self, flight: Flight) -> None:
        self._path = path = flight.trajectory
        self._figure = figure = Figure(figsize=(8.4, 3.8), dpi=85)
        self._canvas = cast(Any, FigureCanvasAgg(figure))  # its methods have no annotations
        camera = figure.add_axes((0.012, 0.03, 0.39, 0.862))
        top, side = (figure.add_axes((0.46, low, 0.53, 0.38)) for low in (0.525, 0.075))
        camera.set_axis_off()
        far = max(path.head[:, 0].max(), path.drone[:, 0].max()) + 0.7
        for axes, name, span in (
            (top, "from above", (-1.2, 1.2)),
            (side, "from the side", (0, 2.4)),
        ):
            axes.set(xlim=(-0.5, far), ylim=span)
            axes.tick_params(labelsize=8, labelbottom=axes is side)
            axes.xaxis.set_major_formatter("{x:g} m")
            axes.spines[["top", "right"]].set_visible(False)
            axes.text(0.01, 0.98, name, transform=axes.transAxes, va="top", fontsize=9, color="0.4")
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(figure.bbox)

        rows, columns = geometry.FRAME_SIZE
        self._image = camera.imshow(
            np.zeros((rows, columns)), "gray", vmin=0, vmax=255, extent=(0, columns, rows, 0)
        )
        camera.autoscale(False)
        self._title = figure.text(0.012, 0.93, "", family="monospace", fontsize=10)
        self._lines = {
            "seen": camera.plot([], [], "o", mfc="none", mec=_SEEN, mew=2)[0],
            "top trail": top.plot([], [], color=_DRONE, lw=1, alpha=0.5)[0],
            "view": top.plot([], [], "o-", color=_DRONE, lw=1.2, markevery=[1])[0],
            "top head": top.plot([], [], "o-", color=_PERSON, ms=11, lw=3, markevery=[0])[0],
            "side trail": side.plot([], [], color=_DRONE, lw=1, alpha=0.5)[0],
            "frame": side.plot([], [], color=_DRONE, lw=3.5)[0],
            "side head": side.plot([], [], "o-", color=_PERSON, ms=13, lw=5, markevery=[0])[0],
        }

    def draw(self, shot: Shot) -> Image.Image:
        self._show_camera(shot)
        self._show_positions(shot.sample)
        self._canvas.restore_region(self._background)
        for artist in (self._image, self._title, *self._lines.values()):
            self._figure.draw_artist(artist)
        return Image.fromarray(np.asarray(self._canvas.buffer_rgba())).convert("RGB")

    def _show_camera(self, shot: Shot) -> None:
        pixels, seen = shot.pixels[1:-1, 1:-1].astype(float), self._lines["seen"]
        seen.set_data([], [])
        if prediction := shot.prediction:
            pixels[: prediction.crop_row] *= 0.45
            pixels[prediction.crop_row + geometry.INPUT_SIZE[0] :] *= 0.45
            outputs = prediction.outputs
            if (outputs[4:] > 0.5).all() and outputs[0] > 0.1:
                row, column = geometry.project(outputs[:3], prediction.pitch, prediction.roll)
                seen.set(data=([column], [row]), markersize=40 / outputs[0])
        self._image.set_data(pixels)

    def _show_positions(self, now: int) -> None:
        path, lines = self._path, self._lines
        (x, y, z, yaw, pitch, _), (head_x, head_y, head_z, heading) = (
            path.drone[now],
            path.head[now],
        )
        lines["top trail"].set_data(path.drone[:now, 0], path.drone[:now, 1])
        lines["side trail"].set_data(path.drone[:now, 0], path.drone[:now, 2])
        lines["view"].set_data(Affine2D().rotate(yaw).translate(x, y).transform(_VIEW_WEDGE).T)
        lines["frame"].set_data(Affine2D().rotate(-pitch).translate(x, z).transform(_FRAME_BAR).T)
        nose = head_x + 0.22 * math.cos(heading), head_y + 0.22 * math.sin(heading)
        lines["top head"].set_data([head_x, nose[0]], [head_y, nose[1]])
        lines["side head"].set_data([head_x, head_x], [head_z, 0])
        self._title.set_text(
            f"{path.time[now]:z4.1f} s  {path.phase[now]:10}  distance {path.distance[now]:.2f} m  "
            f"height {path.height_above_head[now]:+z.2f} m from the head  "
            f"pitch {math.degrees(pitch):+z3.0f}°"
        )
