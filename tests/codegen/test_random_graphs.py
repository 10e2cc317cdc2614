"""Reference, onnxruntime and simulator on random networks. DECKPILOT_GRAPHS=1000 runs that many."""

import os
from pathlib import Path

import pytest

from agreement import assert_all_agree
from deckpilot.codegen import stages
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.models import load_network
from deckpilot.graph.ops.operator import Operator
from random_graphs import random_graph

# Pooling after a falling or a wide first layer, a 1x1 pool, and channels as steep as a step.
RARE_KINDS = sorted(Path(__file__).with_name("rare").glob("*.onnx"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("DECKPILOT_GRAPHS", 24))))
def test_all_three_agree_on_every_layer(seed, tmp_path, monkeypatch):
    check(random_graph(seed), seed, tmp_path, monkeypatch)


@pytest.mark.parametrize("path", RARE_KINDS, ids=lambda path: path.stem)
def test_kinds_that_are_seldom_drawn(path, tmp_path, monkeypatch):
    check(load_network(path), int(path.stem), tmp_path, monkeypatch)


def test_every_operator_is_drawn():
    drawn = {type(layer) for seed in range(24) for layer in random_graph(seed).layers}
    assert drawn == set(Operator.KINDS.values())


def check(network, seed, tmp_path, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(stages, "_ROOMY_WEIGHT_BYTES", 0)
    # Half of the networks get little L1, so that they are cut into bands and tiles.
    for l1_limit in (1500, 3000, 8000, 20_000)[: 4 * (seed % 2)]:
        try:
            assert_all_agree(network, tmp_path, seed, l1_limit=l1_limit)
            return
        except DeckpilotError as error:
            if "does not fit L1" not in str(error):
                raise
    assert_all_agree(network, tmp_path, seed)
