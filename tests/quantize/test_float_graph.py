import numpy as np
import onnx
import pytest
import torch
from torch import nn

from deckpilot.graph.onnx.file import load_onnx
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.quantize import calibration
from deckpilot.quantize.post_training import measure_error, quantize
from float_networks import function
from front_end import SMALL, count_refusals, every_feature, export, refused, scenes

IMAGES = scenes(16, SMALL)
DYNAMIC = {"dynamic_axes": {"frame": {0: "batch"}}}


def assert_follows_float(model, tolerance):
    network = quantize(model, IMAGES)
    errors = measure_error(model, network, scenes(32, SMALL, seed=1))
    assert max(error.max for error in errors) < tolerance
    return network


def around(middle, features=240):
    """A convolution to 2x10x12, then `middle`, then a linear layer."""
    torch.manual_seed(0)
    conv = nn.Conv2d(1, 2, 3, padding=1)
    conv.weight.data /= 32
    return nn.Sequential(conv, *middle, nn.Flatten(), nn.Linear(features, 3))


@pytest.mark.parametrize("opset", [11, 13, 18])
@pytest.mark.parametrize("dynamic", [False, True])
def test_every_supported_feature(opset, dynamic):
    module = every_feature()
    options = {"dynamic_axes": {"frame": {0: "n"}, "state": {0: "n"}}} if dynamic else {}
    model = export(module, SMALL, states=2, opset_version=opset, **options)
    network = assert_follows_float(model, 0.02)
    assert list(map(type, network.layers)) == [Conv, MaxPool, Conv, Head]


@pytest.mark.parametrize(
    "flatten",
    [
        lambda x: x.view(x.size(0), -1),
        lambda x: x.reshape(-1, 240),
        lambda x: x.permute(0, 2, 3, 1),
    ],
)
@pytest.mark.parametrize("options", [{}, DYNAMIC, {"opset_version": 9, **DYNAMIC}])
def test_ways_to_flatten(flatten, options):
    assert_follows_float(export(around([nn.ReLU(), function(flatten)]), SMALL, **options), 0.03)


def test_same_padding_with_an_even_window():
    middle = [nn.ReLU(), nn.Conv2d(2, 2, (2, 4), padding="same"), nn.ReLU()]
    assert_follows_float(export(around(middle), SMALL), 0.03)


def test_a_relu_on_the_last_layer_stays_float():
    network = assert_follows_float(export(around([nn.ReLU()]).append(nn.ReLU()), SMALL), 0.03)
    assert list(map(type, network.layers)) == [Conv, Head]


@pytest.mark.parametrize(
    ("middle", "parts"),
    [
        ([function(torch.floor)], ["'/1/Floor'", "not supported"]),
        ([nn.Softmax(1), nn.Conv2d(2, 2, 1)], ["Softmax", "between layers"]),
        ([nn.InstanceNorm2d(2)], ["InstanceNormalization", "not supported"]),
    ],
)
def test_refusals_name_the_node_and_the_remedy(middle, parts):
    with refused("node", *parts):
        quantize(export(around(middle), SMALL), IMAGES)


@pytest.mark.parametrize(
    "middle",
    [
        [],
        [nn.Hardtanh(-2, 3), nn.Conv2d(2, 2, 3, padding=1)],
        [nn.ZeroPad2d(1), nn.MaxPool2d(3, 1)],
        [nn.Conv2d(2, 4, 1, groups=2), nn.Conv2d(4, 2, 3, 1, 2, 2)],
        [function(lambda x: x - 2 * x.relu())],
        [function(lambda x: 1 - x.flip(3).relu())],
        [function(lambda x: torch.cat([x.relu(), x], 1)[:, 1:3])],
        [function(lambda x: torch.maximum(x.clamp(max=6), torch.tensor(0.0)))],
        [nn.Flatten(), nn.Linear(240, 8), nn.Tanh(), nn.Linear(8, 240)],
    ],
)
def test_less_common_forms(middle):
    assert_follows_float(export(around(middle), SMALL), 0.1)


@pytest.mark.parametrize(
    "end",
    [
        nn.LogSoftmax(1),
        nn.Softmax(2),
        nn.Tanh(),
        function(lambda x: x.mean(1)),
        function(lambda x: x.mean(3).mean(2)),
        function(lambda x: x.flatten(2).amax(2)),
    ],
)
@pytest.mark.parametrize("opset", [11, 18])
def test_ends_on_a_feature_map(end, opset):
    torch.manual_seed(0)
    conv = nn.Conv2d(1, 3, 3, stride=4)
    conv.weight.data /= 128
    assert_follows_float(export(nn.Sequential(conv, end), SMALL, opset_version=opset), 0.04)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_that_are_not_finite_are_named(value):
    module = around([nn.ReLU()])
    module[0].weight.data[1, 0, 2, 2] = value
    with refused("'0.weight' holds NaN"):
        quantize(export(module, SMALL), IMAGES)


def test_an_integer_model_is_not_quantised_again():
    network = quantize(export(around([nn.ReLU()]), SMALL), IMAGES)
    with refused("already quantised"):
        quantize(network_to_onnx(network), IMAGES)


def test_mutated_files_are_quantised_or_refused(tmp_path, monkeypatch):
    def read(path):
        model = load_onnx(path)
        network = quantize(model, IMAGES)
        onnx.checker.check_model(network_to_onnx(network))
        with np.errstate(all="ignore"):
            measure_error(model, network, IMAGES[:1])

    monkeypatch.setattr(calibration, "MIN_IMAGES", 1)
    original = export(every_feature(), SMALL, states=2).SerializeToString()
    assert 0 < count_refusals(original, tmp_path / "float.onnx", read, 250) < 250
