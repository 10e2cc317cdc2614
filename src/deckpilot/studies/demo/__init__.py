"""The whole pipeline on the shipped model, ending in a page."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from deckpilot import geometry, shipped
from deckpilot.codegen.build import build
from deckpilot.data.crops import in_view
from deckpilot.dronesim.flight import PAPER_PLAN, simulate
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.bench import Bench
from deckpilot.evaluate.models import load_model, load_network
from deckpilot.evaluate.profile import LayerProfile, profile
from deckpilot.files import FolderKind, replacing_folder
from deckpilot.gap8.chip import CLUSTER_MAX_HZ
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.states import states_for
from deckpilot.report.page import PageTable, Picture, Section, write_page
from deckpilot.report.plots import stacked_bars
from deckpilot.scene.takes import RenderedFrame, TakeOptions, render_take
from deckpilot.studies.demo.animation import FRAME_RATE, animation

REPORT_FILE, ANIMATION_FILE, LOG_FILE = "report.html", "flight.webp", "flight.csv"
_FOLDER = FolderKind("demo", REPORT_FILE, ("<title>deckpilot demo</title>",))
_LEAD = (
    "The shipped int8 model, compiled for the GAP8 and run on the built-in simulator. "
    "The frames are rendered, and show people and rooms that the model was not trained on."
)
_SEED, _PEOPLE, _EMPTY = 2026, 7, 2
_CROP = slice(geometry.CENTRE_CROP_ROW, geometry.CENTRE_CROP_ROW + geometry.INPUT_SIZE[0])


def run_demo(folder: Path, announce: Callable[[str], None] = print) -> Path:
    """Build, render, simulate, profile and fly. Returns the page's path."""
    with replacing_folder(folder, _FOLDER) as staging:
        announce("Building the shipped model. The first run also compiles the tools, for a minute.")
        build(load_network(Path(shipped.NAME)), staging / "build")
        announce("Rendering frames and running them on the simulated GAP8.")
        sections = [_predictions(Bench(staging / "build")), _cycles(profile(staging / "build"))]
        announce("Flying the simulated Crazyflie.")
        sections.append(_flight(staging))
        for section in sections:
            announce(str(section.parts[0]))
        write_page(staging / REPORT_FILE, "deckpilot demo", _LEAD, sections)
    return folder / REPORT_FILE


def _frame(take: int) -> RenderedFrame:
    """The take's first frame that has the person's head in the crop, or that is empty."""
    options = TakeOptions(float(take >= _PEOPLE), (1.0, 4.5), math.radians(12))
    return next(
        frame
        for frame in render_take(_SEED, take, options)
        if frame.pose is None
        or in_view(frame.pose.astype(np.float32), frame.pitch, frame.roll, _CROP.start)
    )


def _predictions(bench: Bench) -> Section:
    frames = [_frame(take) for take in range(_PEOPLE + _EMPTY)]
    images = np.array([frame.image[None, _CROP] for frame in frames])
    pitch, roll = np.array([(frame.pitch, frame.roll) for frame in frames]).T
    states = states_for(bench.signature, pitch, roll, _CROP.start)
    outputs = np.stack([bench.run(*one).output for one in zip(images, states, strict=True)])
    difference = np.abs(outputs - Session(bench.model).run(images, states)).max()
    if not difference < 1e-4:
        raise DeckpilotError(f"the build is {difference} off onnxruntime; please report this")
    return Section(
        "Predictions",
        [
            f"The simulated GAP8 gives onnxruntime's outputs, within {difference:.0e}.",
            "The cross is the true centre of the head. The circle is the predicted one, drawn as "
            "large as a head at the predicted distance.",
            Picture.of(_gallery(frames, outputs), "Camera frames with predicted and true poses"),
        ],
    )


def _gallery(frames: list[RenderedFrame], outputs: np.typing.NDArray[np.float32]) -> Figure:
    figure = Figure(figsize=(9, 6.6), layout="constrained")
    rows, columns = geometry.INPUT_SIZE
    for axes, frame, output in zip(figure.subplots(3, 3).flat, frames, outputs, strict=True):
        extent = 0, columns, _CROP.stop, _CROP.start
        axes.imshow(frame.image[_CROP], cmap="gray", vmin=0, vmax=255, extent=extent)
        lines = [f"presence {output[4]:.2f}", "nobody is there"]
        if output[4] > 0.5:
            row, column = geometry.project(output[:3], frame.pitch, frame.roll)
            style = {"ms": 38 / output[0], "mfc": "none", "mec": "#ffb000", "mew": 1.6}
            axes.plot(column, row, "o", **style)
            lines[0] = f"seen {_pose_text(output)}"
        if frame.pose is not None:
            row, column = geometry.project(frame.pose[:3], frame.pitch, frame.roll)
            axes.plot(column, row, "+", color="#00d5ff", ms=7)
            lines[1] = f"true {_pose_text(frame.pose)}"
        axes.set_title("\n".join(lines), fontsize=8.5, family="monospace", loc="left")
        axes.set(xlim=(0, columns), ylim=(_CROP.start + rows, _CROP.start))
        axes.set_axis_off()
    return figure


def _pose_text(pose: np.typing.NDArray[np.floating]) -> str:
    return "{:.2f} {:+.2f} {:+.2f} m {:+4.0f}°".format(*pose[:3], math.degrees(pose[3]))


def _cycles(layers: list[LayerProfile]) -> Section:
    cycles = sum(layer.cycles for layer in layers)
    figure = stacked_bars([(layer.name, layer.activity) for layer in layers], "cluster cycles")
    rows = [
        [a.name, f"{a.cycles:,}", f"{a.macs:,}", f"{a.macs_per_cycle:.1f}", f"{a.l1_bytes:,}"]
        for a in layers
    ]
    return Section(
        "Cycles",
        [
            f"One inference takes {cycles:,} cycles on the built-in simulator: "
            f"{cycles / CLUSTER_MAX_HZ * 1e3:.1f} ms at {CLUSTER_MAX_HZ / 1e6:.0f} MHz.",
            Picture.of(figure, "Each layer's cycles, by what the cores were doing"),
            PageTable(["layer", "cycles", "MACs", "MAC/cycle", "L1 bytes"], rows),
        ],
    )


def _flight(folder: Path) -> Section:
    model, log = load_model(folder / "build"), folder / LOG_FILE
    flight = simulate(model, "kneel", _SEED, PAPER_PLAN, log, frame_rate=FRAME_RATE)
    picture = Picture(animation(flight), "A simulated flight, animated", "image/webp")
    (folder / ANIMATION_FILE).write_bytes(picture.data)
    outcome = f"The simulated flight ended: {flight.ended}, as {flight.reason}."
    if flight.distance_error_m is not None:
        outcome += (
            f" In its last second it was {flight.distance_error_m:.2f} m off in distance and "
            f"{flight.altitude_error_m:.2f} m in altitude."
        )
    return Section(
        "Flight",
        [
            outcome,
            f"With the paper's settings, the drone is to fly {PAPER_PLAN.settings.distance} m from "
            "the head, at its height, "
            "with the int8 model in the loop. The person kneels after 6 s. The bright rows are the "
            "network's crop, which moves against the pitch, and the circle is its prediction.",
            picture,
        ],
    )
