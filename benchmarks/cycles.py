"""Cycles beside the peers': python benchmarks/cycles.py [--gvsoc] [--data FOLDER]

Cycles depend on a network's shape and hardly on its weights, so the Frontnets and MobileNets are
untrained. The folder has MLPerf Tiny's files in tflite/, and in nemo/ NEMO's files from
pulp-platform/dory_examples, as dronet.onnx and dronet_depthwise.onnx.
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import mobilenets
import numpy as np

from deckpilot.cli.common import print_table
from deckpilot.codegen.build import build
from deckpilot.evaluate.bench import Bench
from deckpilot.evaluate.models import load_network
from deckpilot.quantize.post_training import quantize
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import Architecture, untrained

SHARED = Path(os.environ.get("DECKPILOT_SHARED") or Path(__file__).resolve().parents[2] / "shared")


class Case(NamedTuple):
    source: Path | Architecture | str  # a file, a Frontnet, or a MobileNet's name
    peer: str = ""
    peer_cycles: int = 0


NETWORKS = {
    "MLPerf Tiny wake words": Case(Path("tflite/vww_96_int8.tflite"), "GAP9", 416_000),
    "MLPerf Tiny keywords": Case(Path("tflite/kws_ref_model.tflite"), "AutoTiler", 658_000),
    "MLPerf Tiny ResNet-8": Case(Path("tflite/pretrainedResnet_quant.tflite"), "GAP9", 228_000),
    "MLPerf Tiny autoencoder": Case(Path("tflite/ad01_int8.tflite"), "GAP9", 65_000),
    "MobileNetV1 0.25-128": Case("v1_0.25_128", "AutoTiler", 2_640_000),
    "MobileNetV1 1.0-128": Case("v1_1.0_128", "AutoTiler", 24_300_000),
    "MobileNetV2 0.5-96": Case("v2_0.5_96", "AutoTiler", 5_340_000),
    "MobileNetV2 1.0-224": Case("v2_1.0_224", "AutoTiler", 51_000_000),
    "Frontnet 160x32 with pitch": Case(Architecture("160x32", stateful=True), "DORY", 3_493_610),
    "Frontnet 160x16": Case(Architecture("160x16"), "DORY", 1_089_216),
    "Frontnet 80x32": Case(Architecture("80x32")),
    "PULP-DroNet": Case(Path("nemo/dronet.onnx"), "DORY", 7_485_495),
    "PULP-DroNet, depthwise": Case(Path("nemo/dronet_depthwise.onnx")),
    "The shipped model": Case(Path("default")),
}
SOURCES = """
No peer was run here: their cycles are recorded ones. docs/compiler.md gives each one's source."""


def timed(action):
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def network_of(source, data, *, roughly=False):
    """`roughly` spares a MobileNet the careful rounding, which changes no cycle."""
    if isinstance(source, Path):
        return load_network(data / source if source.suffix else source)
    if isinstance(source, str):
        return (mobilenets.sketch if roughly else mobilenets.quantised)(
            *mobilenets.float_model(source)
        )
    images = np.random.default_rng(0).integers(0, 256, (2, *source.signature.image_shape), np.uint8)
    return quantize(to_onnx(untrained(source, seed=0)), images)


def measure(network, case, folder, gvsoc):
    manifest, build_seconds = timed(lambda: build(network, folder))
    bench = Bench(folder)
    image, states = bench.sample_inputs()
    bench.start(image, states)  # the first start may compile the simulator
    ours, run_seconds = timed(lambda: bench.run(image, states))
    result = bench.run(image, states, gvsoc=True) if gvsoc else ours
    is_equal = np.allclose(ours.output, network.run(image[None], states[None])[0], 1e-5, 1e-5)
    is_equal &= np.array_equal(result.output, ours.output)
    peer = f"{case.peer} {case.peer_cycles:,}", f"{case.peer_cycles / result.cycles:.2f}"
    return [
        f"{result.cycles:,}",
        f"{manifest.macs / result.cycles:.1f}",
        *(peer if case.peer else ("", "")),
        f"{sum(stage.streamed_bytes for stage in manifest.stages) / 1024:,.0f}",
        f"{build_seconds:.1f}",
        f"{run_seconds:.2f}",
        "equal" if is_equal else "DIFFERENT",
        *[f"{ours.cycles / result.cycles - 1:+.2%}"] * gvsoc,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gvsoc", action="store_true", help="take the cycles from GVSoC")
    parser.add_argument("--data", type=Path, default=SHARED / "data")
    parser.add_argument("--only", default="", help="a part of the networks' names")
    options, rows = parser.parse_args(), []
    for name, case in NETWORKS.items():
        is_file = isinstance(case.source, Path) and case.source.suffix
        if is_file and not (path := options.data / case.source).exists():
            print(f"{name} is left out: there is no {path}")
        elif options.only in name:
            with tempfile.TemporaryDirectory() as folder:
                network = network_of(case.source, options.data)
                rows.append([name, *measure(network, case, Path(folder), options.gvsoc)])
    header = ["network", "cycles", "MAC/cycle", "peer", "ratio", "KiB streamed", "build s"]
    print_table([*header, "simulate s", "outputs", *["built-in is off by"] * options.gvsoc], rows)
    kinds = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    own, tools = (resource.getrusage(kind).ru_maxrss / 1024 for kind in kinds)
    print(f"Peak memory: {own:,.0f} MiB here, with PyTorch; {tools:,.0f} MiB in a tool.{SOURCES}")


if __name__ == "__main__":
    main()
