import json

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from torch import nn

from commands import failure, run
from deckpilot.evaluate.quantizing import quantize_file
from deckpilot.frontends.scaling import InputScaling, ScalingWarning
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import load_onnx
from deckpilot.graph.onnx.read import network_from_onnx
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.signature import Quantity, Signature
from deckpilot.graph.tail import Tail
from deckpilot.quantize import calibration
from deckpilot.quantize.memory import check_memory
from deckpilot.quantize.post_training import measure_error, quantize
from deckpilot.train.frontnet import Architecture
from float_networks import IMAGENET, function, mobilenet, random_network, resnet, scaled, settle
from front_end import SMALL, export, quantised_frontnet, refused, scenes

RGB = (3, 48, 48)


@pytest.fixture(autouse=True)
def quick_calibration(monkeypatch):
    monkeypatch.setattr(calibration, "MIN_IMAGES", 64)


def relative_error(module, network, scaling, count=16):
    """The mean error against PyTorch as a share of the mean output, once the file is checked."""
    images = scenes(count, network.signature.image_shape, seed=12345)
    states = np.random.default_rng(0).normal(size=(count, len(network.signature.states)))
    states = states.astype(np.float32)
    with torch.no_grad():
        exact = module(scaled(images, scaling), *[torch.tensor(states)] * bool(states.size))
    exact = np.hstack([out.flatten(1) for out in (exact if isinstance(exact, tuple) else [exact])])
    written = network_to_onnx(network)
    rounded = network_from_onnx(written).run(images, states)
    np.testing.assert_allclose(Session(written).run(images, states), rounded, 1e-5, 1e-5)
    for layer, sources in zip(network.layers, network.sources, strict=True):
        if isinstance(layer, Conv | Sum):
            assert layer.fits_32_bits(*(network.tensors[tensor] for tensor in sources))
            assert layer.requant.k.min() >= 0
            for values in (layer.requant.k, layer.requant.b):
                np.testing.assert_array_equal(values.astype(np.float32).astype(np.int64), values)
    return np.abs(rounded - exact).mean() / max(np.abs(exact).mean(), 0.1)


@pytest.mark.parametrize("seed", range(24))
def test_random_networks(seed):
    case = random_network(seed)
    model = case.export(opset_version=(9, 11, 13, 17, 20)[seed % 5], do_constant_folding=seed % 2)
    network = quantize(model, scenes(16, case.image_shape), case.scaling)
    assert relative_error(case.module, network, case.scaling) < 0.1


@pytest.mark.parametrize("exporter", ["old", "new"])
@pytest.mark.parametrize(("style", "layers"), [(mobilenet, 22), (resnet, 18)])
def test_well_known_styles(style, layers, exporter, tmp_path):
    torch.manual_seed(0)
    images = scenes(16, RGB)
    module = settle(style(), scaled(images, IMAGENET))
    if exporter == "old":
        model = export(module, RGB)
    else:
        pytest.importorskip("onnxscript")
        torch.onnx.export(module, (torch.zeros(1, *RGB),), tmp_path / "new.onnx", verbose=False)
        model = load_onnx(tmp_path / "new.onnx")
    network = quantize(model, images, IMAGENET)
    assert len(network.layers) == layers
    assert network.layers[0].fill == (124, 116, 104)
    assert relative_error(module, network, IMAGENET) < 0.05


def centre_crops(folder):
    frames = [np.asarray(Image.open(path)) for path in sorted(folder.glob("*.pgm"))]
    corners = [(np.array(frame.shape) - 200) // 2 for frame in frames]
    pairs = zip(frames, corners, strict=True)
    return np.array([[f[top : top + 200, left : left + 200]] for f, (top, left) in pairs])


def test_dronet_on_frames_of_another_recording(shared, monkeypatch):
    model = load_onnx(shared / "data/dronet/dronet_v2_himax.onnx")
    frames, scaling = centre_crops(shared / "data/streets"), InputScaling(1 / 255)
    network = quantize(model, frames[:4], scaling)
    assert max(error.mean for error in measure_error(model, network, frames[4:], scaling)) < 0.05
    monkeypatch.setattr(calibration, "MIN_IMAGES", 1)
    with pytest.warns(ScalingWarning, match="saturate.*--input-scale 1/255"):
        quantize(model, frames[:4])


def test_the_shipped_architecture():
    architecture = Architecture("fine", geometric=True, cells=True, presence=True)
    _, network = quantised_frontnet(architecture)
    assert list(map(type, network.layers)) == [Conv, MaxPool, *[Conv] * 6, Head]
    assert len(network.tail.steps) <= 101


def test_scaling_inside_the_graph_equals_the_option():
    torch.manual_seed(0)
    body = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 2, 1))
    mean, std = (torch.tensor(v).reshape(3, 1, 1) for v in (IMAGENET.mean, IMAGENET.std))
    whole = nn.Sequential(function(lambda x: (x / 255 - mean) / std), body)
    images = scenes(4, (3, 6, 7))
    inside = quantize(export(whole, images.shape[1:]), images)
    outside = quantize(export(body, images.shape[1:]), images, IMAGENET)
    assert len(inside.layers) == 2
    assert inside.layers[0].fill == outside.layers[0].fill
    np.testing.assert_array_equal(inside.layers[0].weights, outside.layers[0].weights)


@pytest.mark.parametrize("pool", [nn.AdaptiveAvgPool2d(1), nn.AdaptiveMaxPool2d(1)])
def test_a_large_global_pooling_goes_by_rows_and_columns(pool):
    torch.manual_seed(0)
    module, shape = nn.Sequential(nn.Conv2d(1, 16, 1), nn.ReLU(), pool), (1, 40, 41)
    network = quantize(export(module, shape), scenes(4, shape), InputScaling(1 / 255))
    assert [layer.window.size for layer in network.layers[1:3]] == [(1, 41), (40, 1)]
    assert relative_error(module, network, InputScaling(1 / 255)) < 0.02


def test_a_model_past_the_memory_is_refused_before_the_images_matter():
    module = nn.Sequential(nn.Conv2d(1, 999, 1), nn.ReLU(), nn.Conv2d(999, 1, 1))
    with refused("8,192 KiB", "999x96x96", "smaller image"):
        quantize(export(module, (1, 96, 96)), scenes(0, SMALL))


def test_weights_may_fill_the_flash_and_the_image_must_fit_the_chip():
    def linear(side, outputs):
        head = Head("wide", np.broadcast_to(np.int8(1), (outputs, 1, side, side)))
        return Network(
            Signature((1, side, side), (), (Quantity("y"),) * outputs), (head,), Tail(())
        )

    check_memory(linear(96, 4000))
    with refused("72,000 KiB", "layer 'wide'", "fewer"):
        check_memory(linear(96, 8000))
    with refused("1x800x800", "512 KiB", "smaller image"):
        check_memory(linear(800, 1))


def test_an_output_whose_size_the_exporter_left_unstated():
    torch.manual_seed(0)
    module, scaling = (
        nn.Sequential(nn.ZeroPad2d((0, 1, 2, 0)), nn.Conv2d(1, 2, 3)),
        InputScaling(0.01),
    )
    network = quantize(export(module, SMALL, opset_version=13), scenes(4, SMALL), scaling)
    assert relative_error(module, network, scaling) < 0.01


def test_the_command_takes_the_scaling(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU6(), nn.Conv2d(4, 1, 5))
    source, inputs, output = tmp_path / "float.onnx", tmp_path / "inputs", tmp_path / "int8.onnx"
    onnx.save(export(module, (3, 5, 5)), source)
    inputs.mkdir()
    for number, image in enumerate(scenes(3, (3, 5, 5))):
        np.save(inputs / f"{number}.npy", image)
    command = "quantize", source, "--calibrate", inputs, "-o", output
    assert "give --input-scale" in failure(*command)
    assert "1/255" in quantize_file(source, inputs, output, scaling=InputScaling(1)).warnings[0]
    options = "--input-scale", "1/255", "--mean", "0.485, 0.456,0.406", "--std", ".229,.224,.225"
    result = json.loads(run(*command, *options, "--json"))
    assert not result["warnings"]
    assert result["errors"][0]["max"] < 0.02
    assert relative_error(module, network_from_onnx(load_onnx(output)), IMAGENET) < 0.05
    assert "1/255" in failure(*command, "--input-scale", "1/0")
    assert "one for each channel" in failure(*command, "--mean", "1,2")
    assert "positive" in failure(*command, "--std", "0")
