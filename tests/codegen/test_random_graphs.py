"""Reference, onnxruntime and simulator on random networks. DECKPILOT_GRAPHS=1000 runs that many."""

import os
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import pytest

from agreement import assert_all_agree
from deckpilot.codegen.build import BuildOptions, Draft
from deckpilot.codegen.plan.maps import OUTPUT, ring_rows
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.models import load_network
from deckpilot.gap8.chip import L1_FREE_BYTES
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.window import Window
from random_graphs import random_graph

# Pooling after a falling or a wide first layer, a 1x1 pool, and channels as steep as a step.
RARE_KINDS = sorted(Path(__file__).with_name("rare").glob("*.onnx"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("DECKPILOT_GRAPHS", 24))))
def test_all_three_agree_on_every_layer(seed, tmp_path):
    check(random_graph(seed), seed, tmp_path)


@pytest.mark.parametrize("path", RARE_KINDS, ids=lambda path: path.stem)
def test_kinds_that_are_seldom_drawn(path, tmp_path):
    check(load_network(path), int(path.stem), tmp_path)


def test_every_operator_is_drawn():
    drawn = {type(layer) for seed in range(24) for layer in random_graph(seed).layers}
    assert drawn == set(Operator.KINDS.values())


def test_every_placement_is_drawn():
    kinds = set()
    for seed in range(24):
        l2 = (plan := next(limits(random_graph(seed), seed))[1]).l2
        inputs = [(plan.stages[n].tiling.cut, k) for n, k in l2.maps.slots if k != OUTPUT]
        kinds |= {"ring" for port in inputs if ring_rows(*port)}
        kinds |= {"overwritten"} if len(l2.maps.places) < len(l2.maps.in_l2) else set()
        kinds |= {"kept"} if l2.kept_bytes and not l2.are_loaded else set()
        kinds |= {"again" if s.band_chunks else "held" for s in l2.streaming.streams.values()}
        kinds |= {"written" if number == OUTPUT else "read" for _, number in l2.maps.slots}
    assert kinds == {"kept", "again", "held", "written", "read", "ring", "overwritten"}


def check(network, seed, tmp_path):
    """Only a compilation shows for sure whether the code leaves enough of L2."""
    for options, _ in limits(network, seed):
        if unless_short(
            "L2", partial(assert_all_agree, **asdict(options)), network, tmp_path, seed
        ):
            return
    pytest.fail("it fits no limit")


def limits(network, seed):
    """Options with their plans, from the tightest on. Half of the networks get little L1, so that
    they are cut into bands and tiles. Two thirds get little L2, and need the external memory."""
    for l1_limit in (*(1500, 3000, 8000, 20_000)[: 4 * (seed % 2)], L1_FREE_BYTES):
        if draft := unless_short("L1", Draft.of, network, options := BuildOptions(l1_limit)):
            break
    roomy = draft.plan(options)
    for share in (0.05, 0.1, 0.2, 0.4, 0.6, 0.9)[seed % 3 * 3 :]:
        limit = (
            draft.code_bytes + 4000 + int(share * (roomy.l2.kept_bytes + roomy.l2.scratch_bytes))
        )
        tight = replace(options, l2_limit=limit, load_limit=limit * (seed % 5 > 0))
        if plan := unless_short("L2", draft.plan, tight):
            yield tight, plan
    yield options, roomy


def unless_short(memory, function, *arguments):
    try:
        return function(*arguments)
    except DeckpilotError as error:
        if f"does not fit {memory}" not in str(error):
            raise


def test_a_dilation_of_one_tap_is_none():
    assert Window((1, 3), dilation=(2, 3)) == Window((1, 3), dilation=(1, 3))
