"""Cycles are deterministic, so a slower compiler fails here."""

import numpy as np
import pytest

from deckpilot.codegen.build import build
from deckpilot.evaluate.bench import Bench
from deckpilot.evaluate.models import load_network
from deckpilot.quantize.post_training import quantize
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import Architecture, untrained

ALLOWED_RISE = 1.02


def cycles_of(network, folder):
    build(network, folder)
    bench = Bench(folder)
    return bench.run(*bench.sample_inputs()).cycles


@pytest.mark.parametrize(
    ("architecture", "recorded"),
    [
        (Architecture("160x32", stateful=True), 688_496),
        (Architecture("160x16"), 236_409),
        (Architecture("80x32"), 203_394),
    ],
)
def test_frontnets_are_no_slower(tmp_path, architecture, recorded):
    shape = architecture.signature.image_shape
    images = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    network = quantize(to_onnx(untrained(architecture, seed=0)), images)
    assert cycles_of(network, tmp_path) <= ALLOWED_RISE * recorded


@pytest.mark.parametrize(
    ("name", "recorded"), [("dronet", 2_235_632), ("dronet_depthwise", 1_143_612)]
)
def test_dronets_are_no_slower(shared, tmp_path, name, recorded):
    network = load_network(shared / f"data/nemo/{name}.onnx")
    assert cycles_of(network, tmp_path) <= ALLOWED_RISE * recorded
