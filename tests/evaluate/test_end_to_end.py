"""Frontnet from checkpoint to simulated chip, checked against onnxruntime and GVSoC."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from agreement import assert_build_agrees
from deckpilot.codegen.build import build
from deckpilot.data.images import find_inputs
from deckpilot.evaluate.bench import Bench
from deckpilot.evaluate.models import load_model
from deckpilot.evaluate.profile import profile
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import layer_output_name, network_to_onnx
from deckpilot.graph.states import states_for
from deckpilot.quantize.post_training import quantize
from deckpilot.shipped import checkpoint_path
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import Architecture, untrained
from front_end import load_input
from networks import hard_images


@pytest.fixture(scope="module", params=["160x32", "160x16", "80x32", "stateful", "default"])
def case(request, shared):
    """An int8 network, real and hard images for it, and a state."""
    if request.param == "stateful":
        model = to_onnx(untrained(Architecture(stateful=True), seed=1))
    elif request.param == "default":
        model = load_model(checkpoint_path(Path("default")))
    else:
        model = load_model(shared / f"data/frontnet/Frontnet{request.param}.pt")
    signature = Session(model).signature
    shape = signature.image_shape
    real = np.stack([load_input(path, shape) for path in find_inputs(shared / "data/frames")])
    states = states_for(signature, -0.2, 0.1, 40)
    return quantize(model, real), np.concatenate([real, hard_images(shape)]), states


def onnxruntime_layers(network, images, states):
    model = network_to_onnx(network)
    names = [layer_output_name(index) for index in range(len(network.layers))]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    feed = {"image": images.astype(np.float32)}
    for state, value in zip(network.signature.states, states, strict=True):
        feed[state.name] = np.full((len(images), 1), value)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(names, feed)


@pytest.mark.parametrize("fuse", [True, False], ids=["fused", "unfused"])
def test_reference_onnxruntime_and_simulator_agree(case, tmp_path, fuse):
    network, images, states = case
    manifest = assert_build_agrees(network, tmp_path, images, states, fuse=fuse)
    assert len(manifest.stages) == len(network.layers) - fuse
    theirs = onnxruntime_layers(network, images, states)
    for ours, other in zip(network.layer_outputs(images), theirs, strict=True):
        np.testing.assert_array_equal(ours.ravel(), other.ravel())


def test_the_profile_accounts_for_the_cycles(case, tmp_path):
    network = case[0]
    build(network, tmp_path)
    layers, bench = profile(tmp_path), Bench(tmp_path)
    cycles = bench.run(*bench.sample_inputs()).cycles
    assert sum(layer.cycles for layer in layers) == pytest.approx(cycles, rel=0.003)
    assert sum(layer.macs for layer in layers) == network.macs
    assert all(sum(layer.activity.values()) == layer.cycles for layer in layers)


@pytest.mark.gvsoc
def test_gvsoc_agrees(case, tmp_path):
    network, images, states = case
    build(network, tmp_path)
    bench = Bench(tmp_path)
    for image in images[[0, -1]]:
        ours, theirs = bench.run(image, states), bench.run(image, states, gvsoc=True)
        np.testing.assert_array_equal(ours.output, theirs.output)
        assert ours.cycles == pytest.approx(theirs.cycles, rel=0.03)
