"""Cycles are deterministic, so a slower compiler fails here."""

from pathlib import Path

import pytest
from cycles import NETWORKS, network_of

from deckpilot.codegen.build import build
from deckpilot.evaluate.bench import Bench

ALLOWED_RISE = 1.02
RECORDED = {
    "MLPerf Tiny wake words": 356_074,
    "MLPerf Tiny keywords": 191_595,
    "MLPerf Tiny ResNet-8": 644_572,
    "MLPerf Tiny autoencoder": 86_189,
    "MobileNetV1 0.25-128": 1_096_802,
    "MobileNetV1 1.0-128": 11_592_307,
    "MobileNetV2 0.5-96": 2_571_319,
    "Frontnet 160x32 with pitch": 652_184,
    "Frontnet 160x16": 227_585,
    "Frontnet 80x32": 203_394,
    "PULP-DroNet": 2_097_930,
    "PULP-DroNet, depthwise": 1_031_072,
    "The shipped model": 1_722_196,
}


@pytest.mark.parametrize("name", RECORDED)
def test_it_is_no_slower(request, tmp_path, name):
    source = NETWORKS[name].source
    is_shared = isinstance(source, Path) and source.suffix
    data = request.getfixturevalue("shared") / "data" if is_shared else None
    build(network_of(source, data, roughly=True), tmp_path)
    bench = Bench(tmp_path)
    assert bench.run(*bench.sample_inputs()).cycles <= ALLOWED_RISE * RECORDED[name]
