"""The whole pipeline on one model, ending in a page."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from deckpilot.codegen.build import build
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.bench import Bench
from deckpilot.evaluate.profile import LayerProfile, profile
from deckpilot.files import filling_folder
from deckpilot.gap8.chip import CLUSTER_MAX_HZ
from deckpilot.graph.session import Session
from deckpilot.quantize.post_training import quantize
from deckpilot.report.page import Picture, Section, Table, write_page
from deckpilot.report.plots import stacked_bars
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import Architecture, untrained

REPORT_FILE = "report.html"
_NOTICE = "This demo uses a seeded, untrained network, so its outputs mean nothing."


def run_demo(folder: Path, announce: Callable[[str], None] = print) -> Path:
    """Quantise, build, simulate and profile. Returns the page's path."""
    announce(_NOTICE)
    with filling_folder(folder, REPORT_FILE) as staging:
        model = to_onnx(untrained(Architecture(stateful=True), seed=0))
        images = np.random.default_rng(0).integers(0, 256, (4, 1, 12, 20), np.uint8)
        images = images.repeat(8, axis=2).repeat(8, axis=3)
        pitches = np.linspace(-0.2, 0.2, len(images), dtype=np.float32)[:, None]
        announce("Quantising and building; the first build also compiles the simulator.")
        build(quantize(model, images), staging / "build")
        bench = Bench(staging / "build")
        on_chip = np.stack([bench.run(*one).output for one in zip(images, pitches, strict=True)])
        difference = np.abs(on_chip - Session(bench.model).run(images, pitches)).max()
        if not difference < 1e-5:
            raise DeckpilotError(f"the build is {difference} off onnxruntime; please report this")
        announce("The simulated GAP8 gives onnxruntime's outputs.")
        section = _profile_section(profile(staging / "build"))
        announce(str(section.parts[0]))
        write_page(staging / REPORT_FILE, "deckpilot demo", _NOTICE, [section])
    return folder / REPORT_FILE


def _profile_section(layers: list[LayerProfile]) -> Section:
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
            Table(["layer", "cycles", "MACs", "MAC/cycle", "L1 bytes"], rows),
        ],
    )
