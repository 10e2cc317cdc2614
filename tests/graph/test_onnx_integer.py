import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest

from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import is_integer_model, load_onnx, save_onnx
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import layer_output_name, network_to_onnx
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.requant import Requant
from deckpilot.graph.signature import Quantity, Signature
from deckpilot.graph.window import Padding, Window
from deckpilot.quantize.post_training import quantize
from deckpilot.train.frontnet import Architecture
from front_end import (
    SMALL,
    count_refusals,
    every_feature,
    export,
    extremes,
    load_folder,
    quantised_frontnet,
    refused,
    scenes,
)

ARCHITECTURES = [
    *map(Architecture, ("160x32", "160x16", "80x32")),
    Architecture("160x32", stateful=True),
]


@pytest.fixture(scope="module")
def small():
    return quantize(export(every_feature(), SMALL, states=2), scenes(8, SMALL))


def assert_onnxruntime_agrees(network, images):
    model = network_to_onnx(network)
    onnx.checker.check_model(model, full_check=True)
    names = [state.name for state in network.signature.states]
    states = np.random.default_rng(0).normal(0, 0.3, (len(images), len(names))).astype(np.float32)
    expected = network.run(images, states)
    np.testing.assert_allclose(Session(model).run(images, states), expected, rtol=1e-6, atol=1e-5)

    exposed = list(map(layer_output_name, range(len(network.layers))))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in exposed)
    feed = {name: states[:, [index]] for index, name in enumerate(names)}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    outputs = session.run(exposed, {"image": images.astype(np.float32), **feed})
    for got, wanted in zip(outputs, network.layer_outputs(images), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=str)
def test_frontnet_on_extreme_images(architecture):
    _, network = quantised_frontnet(architecture)
    assert_onnxruntime_agrees(network, extremes(network.signature.image_shape))


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=str)
def test_frontnet_on_real_frames(shared, architecture):
    _, network = quantised_frontnet(architecture)
    frames = load_folder(shared / "data/frames", network.signature.image_shape)
    assert_onnxruntime_agrees(network, frames)


def test_every_kind_of_layer_and_step(small):
    assert {type(step) for step in small.tail.steps} == set(tail.Step.__args__)
    assert_onnxruntime_agrees(small, extremes(SMALL))


@pytest.mark.parametrize("shift", [0, 9, 31])
def test_full_scale_weights_do_not_saturate(shift):
    weights = np.int8([127, -128, 127, 1]).repeat(72).reshape(4, 8, 3, 3)
    k, b = np.array([1, 3, 900, 0]), np.array([100 - 127 * 255 * 72, 5000, -(2**30), 2**30])
    window = Window((3, 3), (1, 2), Padding(0, 1, 2, 0))
    layers = (
        Conv("same", weights, window, Requant(k, b, shift)),
        Head("same", np.full((1, 4, 9, 5), 127, np.int8)),
    )
    network = Network(Signature((8, 9, 10), (), (Quantity("y"),)), layers, tail.Tail(()))
    assert_onnxruntime_agrees(network, extremes((8, 9, 10)))


def test_round_trip(small, tmp_path):
    for network in (small, quantised_frontnet(ARCHITECTURES[-1])[1]):
        save_onnx(network_to_onnx(network), tmp_path / "int8.onnx")
        model = load_onnx(tmp_path / "int8.onnx")
        assert is_integer_model(model)
        # What a head's sums mean is stored once, in the tail.
        layers = tuple(
            Head(x.name, x.weights, x.stride, x.padding) if isinstance(x, Head) else x
            for x in network.layers
        )
        np.testing.assert_equal(
            dataclasses.astuple(network_from_onnx(model)),
            dataclasses.astuple(
                dataclasses.replace(network, layers=layers, wiring=network.sources)
            ),
        )


def set_tensor(model, name, values):
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(values), name))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda model: set_tensor(model, "layer/0/max", np.float32(127)), "'layer/0/max'"),
        (lambda model: set_tensor(model, "layer/0/divisor", 1000), "'layer/0/divisor'"),
        (lambda model: set_tensor(model, "layer/0/weights", [1.0]), "deckpilot's form"),
        (lambda model: setattr(model.graph.node[-1], "op_type", "Tanh"), "'output'"),
        (lambda model: setattr(model.graph.node[-2], "op_type", "Tanh"), "'Tanh'"),
        (
            lambda model: model.graph.node[2].attribute.append(
                onnx.helper.make_attribute("dilations", [2, 2])
            ),
            "'layer/0/sums'",
        ),
    ],
)
def test_graphs_that_mean_something_else_are_refused(small, change, cause):
    model = network_to_onnx(small)
    change(model)
    with refused(cause):
        network_from_onnx(model)


def test_a_float_model_is_not_an_integer_one():
    with refused("deckpilot quantize"):
        network_from_onnx(export(every_feature(), SMALL, states=2))


def test_a_state_may_not_take_the_images_name(small):
    signature = dataclasses.replace(small.signature, states=(Quantity("a"), Quantity("image")))
    with refused("'image'", "rename"):
        network_to_onnx(dataclasses.replace(small, signature=signature))


def test_mutated_files_are_refused_or_run_as_in_onnxruntime(small, tmp_path):
    def read(path):
        model = load_onnx(path)
        network = network_from_onnx(model)
        images, states = extremes(SMALL), np.ones((4, 2), np.float32)
        with np.errstate(all="ignore"):
            expected = network.run(images, states)
        np.testing.assert_allclose(Session(model).run(images, states), expected, 1e-3, 1e-4)

    original = network_to_onnx(small).SerializeToString()
    assert 0 < count_refusals(original, tmp_path / "int8.onnx", read, 600) < 600
