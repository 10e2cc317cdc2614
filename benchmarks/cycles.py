"""Cycles and memory beside DORY's: python benchmarks/cycles.py [--gvsoc] [--nemo FOLDER]

Cycles depend on a network's shape and hardly on its weights, so the Frontnets are untrained. The
DroNets are NEMO's files from pulp-platform/dory_examples, as dronet.onnx and dronet_depthwise.onnx.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from deckpilot.cli.common import print_table
from deckpilot.codegen.build import build
from deckpilot.evaluate.bench import Bench
from deckpilot.evaluate.models import load_network
from deckpilot.quantize.post_training import quantize
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import Architecture, untrained

SHARED = Path(os.environ.get("DECKPILOT_SHARED") or Path(__file__).resolve().parents[2] / "shared")
# Each network, and the cycles on record for DORY.
NETWORKS = {
    "Frontnet 160x32 with pitch": (Architecture("160x32", stateful=True), 3_493_610),
    "Frontnet 160x16": (Architecture("160x16"), 1_089_216),
    "Frontnet 80x32": (Architecture("80x32"), None),
    "PULP-DroNet": ("dronet.onnx", 7_485_495),
    "PULP-DroNet, depthwise": ("dronet_depthwise.onnx", None),
    "The shipped model": (Path("default"), None),
}
SOURCES = """
DORY was not run here: its cycles are recorded ones, on GVSoC. Those of 160x32 (exact, without the
pitch branch) and DroNet are from its authors' logs in dory_examples b310258, network_tested/. That
of 160x16 is from DORY be3d6dd's sources built with Clang, in the 32-bit mode that may overflow."""


def timed(action):
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def network_of(source):
    if isinstance(source, Path):
        return load_network(source)
    shape = source.signature.image_shape
    images = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    return quantize(to_onnx(untrained(source, seed=0)), images)


def measure(network, dory, folder, gvsoc):
    manifest, build_seconds = timed(lambda: build(network, folder))
    bench = Bench(folder)
    bench.run(*bench.sample_inputs())  # the first run may compile the simulator
    result, run_seconds = timed(lambda: bench.run(*bench.sample_inputs()))
    row = [
        f"{result.cycles:,}",
        f"{manifest.macs / result.cycles:.1f}",
        *((f"{dory:,}", f"{dory / result.cycles:.1f}x") if dory else ("", "")),
        *(
            f"{size / 1024:.0f}"
            for size in (manifest.l1_bytes, manifest.l2_bytes, manifest.loaded_bytes)
        ),
        f"{build_seconds:.1f}",
        f"{run_seconds:.2f}",
    ]
    if gvsoc:
        other = bench.run(*bench.sample_inputs(), gvsoc=True)
        equal = "equal" if np.array_equal(other.output, result.output) else "DIFFERENT"
        row += [f"{other.cycles:,}", f"{result.cycles / other.cycles - 1:+.2%}", equal]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gvsoc", action="store_true", help="also run on GVSoC")
    parser.add_argument(
        "--nemo", type=Path, default=SHARED / "data/nemo", help="the DroNets' folder"
    )
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for name, (source, dory) in NETWORKS.items():
            if isinstance(source, str) and not (source := options.nemo / source).exists():
                print(f"{name} is left out: there is no {source}")
                continue
            rows.append([name, *measure(network_of(source), dory, Path(folder), options.gvsoc)])
    header = ["network", "cycles", "MAC/cycle", "DORY", "ratio", "L1 KiB", "L2 KiB", "loaded KiB"]
    header += [
        "build s",
        "simulate s",
        *["on GVSoC", "built-in is off by", "outputs"] * options.gvsoc,
    ]
    print_table(header, rows)
    print(SOURCES)


if __name__ == "__main__":
    main()
