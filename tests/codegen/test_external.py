"""Networks that need the deck's flash and HyperRAM."""

import numpy as np
import pytest

import random_operators
from agreement import assert_all_agree, assert_build_agrees
from commands import run, run_json
from deckpilot.codegen.build import BuildOptions, Draft
from deckpilot.codegen.manifest import WEIGHTS_FILE
from deckpilot.evaluate.bench import Bench
from networks import conv, hard_images, random_network
from random_graphs import Builder

SHAPE = (1, 64, 64)
CASES = {  # the layers, and the L2 that they get
    "flash": (
        [conv(16, 3, 2), conv(64, 3, 2), conv(128, 3, 2), conv(256, 3, 2), conv(96, 4, 1, 0)],
        100_000,
    ),
    "RAM": ([conv(24), conv(24, 1), conv(8, 3, 2)], 100_000),
}


@pytest.fixture(scope="module", params=CASES)
def built(request, tmp_path_factory):
    (specs, limit), folder = CASES[request.param], tmp_path_factory.mktemp("build")
    network = random_network(SHAPE, specs)
    manifest = assert_build_agrees(network, folder, hard_images(SHAPE)[:1], l2_limit=limit)
    assert ("RAM" in {stage.output_memory for stage in manifest.stages}) == (request.param == "RAM")
    assert manifest.l2_bytes < limit + 64 * 64 + 2000
    return Bench(folder)


def test_the_profile_shows_what_is_streamed_and_waited_for(built):
    layers = run_json("profile", built.folder)["layers"]
    assert sum(layer["streamed_bytes"] for layer in layers) > 150_000
    assert all(layer["streaming_waits"] < layer["cycles"] for layer in layers)
    assert sum(layer["streaming_waits"] for layer in layers) > 0
    assert "cycles waited" in run("profile", built.folder)


@pytest.mark.gvsoc
def test_gvsoc_agrees(built):
    ours, theirs = (built.run(*built.sample_inputs(), gvsoc=gvsoc) for gvsoc in (False, True))
    np.testing.assert_array_equal(ours.output, theirs.output)
    assert ours.cycles == pytest.approx(theirs.cycles, rel=0.03)


@pytest.mark.parametrize("built", ["flash"], indirect=True)
@pytest.mark.parametrize("place", [0, 16, 200_001, -1])
def test_one_wrong_bit_in_flash_stops_the_start(built, place):
    damaged = bytearray((built.folder / WEIGHTS_FILE).read_bytes())
    damaged[place] ^= 0x80
    simulator = built.start(*built.sample_inputs())
    simulator.write_flash(0, bytes(damaged))
    simulator.run()
    assert (simulator.exit_status, simulator.console) == (1, "")


def test_dense_results_survive_the_weights_that_stream_after_them(tmp_path):
    builder = Builder(0, (1, 12, 12))
    tensors = [0]
    for channels in (23, 293, 283, 19):
        tensors.append(
            random_operators.conv(
                builder, tensors[-1], random_operators.POINT, channels, depthwise=False
            )
        )
    network = builder.network([tensors[1], tensors[-1]])
    manifest = assert_all_agree(network, tmp_path, l2_limit=100_000)
    assert network.is_dense
    assert any(stage.streamed_bytes >= stage.weight_bytes > 0 for stage in manifest.stages[2:])


def test_memory_gives_way_in_order():
    """All is loaded; then the weights come from flash, once and then in each run; then maps go."""
    network = random_network(SHAPE, [conv(24), conv(24, 1), conv(64, 3, 2), conv(200, 3, 4)], 1)
    draft = Draft.of(network, BuildOptions())
    limits = [{}, {"load_limit": 100_000}, {"l2_limit": 280_000}, {"l2_limit": 150_000}]
    plans = [draft.plan(BuildOptions(**limit)).l2 for limit in limits]
    assert [(p.are_loaded, bool(p.streaming.chunks), bool(p.maps.in_ram)) for p in plans] == [
        (True, False, False),
        (False, False, False),
        (False, True, False),
        (False, True, True),
    ]
