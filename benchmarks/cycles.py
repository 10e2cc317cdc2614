"""Cycles, memory and tool times for each Frontnet: python benchmarks/cycles.py [--gvsoc]

Cycles depend on a network's shape and not on its weights, so the networks are untrained.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from deckpilot.cli.common import print_table
from deckpilot.codegen.build import build
from deckpilot.evaluate.bench import Bench
from deckpilot.quantize.post_training import quantize
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import Architecture, untrained

NETWORKS = {
    "Frontnet 160x32 with pitch": Architecture("160x32", stateful=True),
    "Frontnet 160x16": Architecture("160x16"),
    "Frontnet 80x32": Architecture("80x32"),
}


def timed(action):
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def measure(architecture, folder, gvsoc):
    signature = architecture.signature
    images = np.random.default_rng(0).integers(0, 256, (2, *signature.image_shape), np.uint8)
    states = np.full(len(signature.states), 0.1, np.float32)
    network = quantize(to_onnx(untrained(architecture, seed=0)), images)
    manifest, build_seconds = timed(lambda: build(network, folder))
    bench = Bench(folder)
    bench.run(images[1], states)  # the first run may compile the simulator
    result, run_seconds = timed(lambda: bench.run(images[0], states))
    row = [
        f"{result.cycles:,}",
        f"{manifest.macs / result.cycles:.1f}",
        f"{manifest.l1_bytes / 1024:.1f}",
        f"{manifest.loaded_bytes / 1024:.1f}",
        f"{build_seconds:.1f}",
        f"{run_seconds:.2f}",
    ]
    if gvsoc:
        other = bench.run(images[0], states, gvsoc=True)
        equal = "equal" if np.array_equal(other.output, result.output) else "DIFFERENT"
        row += [f"{other.cycles:,}", f"{result.cycles / other.cycles - 1:+.2%}", equal]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gvsoc", action="store_true", help="also run on GVSoC")
    gvsoc = parser.parse_args().gvsoc
    header = ["network", "cycles", "MAC/cycle", "L1 KiB", "loaded KiB", "build s", "simulate s"]
    with tempfile.TemporaryDirectory() as folder:
        rows = [[name, *measure(a, Path(folder), gvsoc)] for name, a in NETWORKS.items()]
    print_table(header + ["GVSoC cycles", "built-in is off by", "outputs"] * gvsoc, rows)


if __name__ == "__main__":
    main()
