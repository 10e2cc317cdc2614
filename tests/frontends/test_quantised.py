"""Files that other tools quantised keep their integers, and build."""

import numpy as np
import onnx
import pytest
import torch
from litert_layers import layer_errors
from onnxruntime import quantization
from test_tflite_files import MLPERF
from tflite_files import run_onnx
from torch import nn

import deckpilot
from agreement import assert_all_agree
from commands import failure, run, run_json
from deckpilot.evaluate.models import load_network
from deckpilot.graph.ops.conv import Conv
from float_networks import function
from front_end import export, scenes

# Their layers that compute, without the last softmax, which runs in float.
LAYERS = {"vww_96_int8": 29, "pretrainedResnet_quant": 14, "kws_ref_model": 11, "ad01_int8": 10}
SHAPE = (3, 20, 24)


@pytest.mark.parametrize("name", LAYERS)
def test_mlperf_tiny_follows_litert(shared, name):
    path, rows = shared / f"data/tflite/{name}.tflite", np.load(shared / f"data/tflite/{name}.npz")
    network, model = load_network(path), deckpilot.load(path)
    for x in rows["inputs"][[0, -1]]:
        errors = layer_errors(network, path.read_bytes(), x)
        assert len(errors) >= LAYERS[name]
        assert max(errors.values()) <= 1
    step = np.ptp(rows["outputs"]) / np.ptp(rows["integers"].astype(int))
    for x, theirs in zip(rows["inputs"], rows["outputs"], strict=True):
        assert np.abs(np.rint((model.run(x).output - theirs) / step)).max() <= MLPERF[name]


@pytest.mark.parametrize("name", ["kws_ref_model", "ad01_int8"])
def test_models_of_features_get_a_library_and_take_npy(shared, name, tmp_path):
    path, rows = shared / f"data/tflite/{name}.tflite", np.load(shared / f"data/tflite/{name}.npz")
    np.save(tmp_path / "x.npy", rows["inputs"][0])
    assert run_json("build", path, "-o", tmp_path / "out")["image"] is None
    on_host, on_chip = (
        list(run_json("predict", model, tmp_path / "x.npy")[0]["output"])
        for model in (path, tmp_path / "out")
    )
    np.testing.assert_allclose(on_chip, on_host, atol=1e-5)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU())
        self.wide = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.LeakyReLU(0.1))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Sigmoid())
        self.end = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(16, 6, 3, 1, 1), nn.Flatten())
        self.last = nn.Linear(180, 5)

    def forward(self, x):
        x = self.stem(x)
        return self.last(self.end(torch.cat([x + self.wide(x), x * self.gate(x)], 1)))


class Pictures(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter(scenes(16, SHAPE)[:, None].astype(np.float32) / 255)

    def get_next(self):
        return next(({"frame": image} for image in self.left), None)


def by_onnxruntime(folder, module, **options):
    onnx.save(export(module, SHAPE, opset_version=13), folder / "float.onnx")
    quantization.quantize_static(folder / "float.onnx", folder / "int8.onnx", Pictures(), **options)
    return folder / "int8.onnx"


@pytest.mark.parametrize(
    ("form", "kind", "per_channel"),
    [("QDQ", "QInt8", True), ("QDQ", "QUInt8", False), ("QOperator", "QUInt8", True)],
)
def test_onnxruntimes_own_files(tmp_path, form, kind, per_channel):
    path = by_onnxruntime(
        tmp_path,
        Branches(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[kind],
        per_channel=per_channel,
        reduce_range=form == "QOperator",  # or its own kernels saturate on some processors
    )
    model, network = onnx.load(path), load_network(path)
    images = scenes(6, SHAPE, seed=1)
    theirs = np.vstack([run_onnx(model, {"frame": x[None] / np.float32(255)})[0] for x in images])
    ours = network.run(images, np.zeros((6, 0), np.float32))
    assert np.abs(ours - theirs).max() <= 1.01 * network.tensors[-1].grid.scale.max()
    stored = [onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer]
    first = next(layer for layer in network.layers if isinstance(layer, Conv))
    assert any(np.array_equal(first.weights, weights) for weights in stored)
    assert_all_agree(network, tmp_path / "build")


@pytest.mark.parametrize("padding", [0, 1])
def test_an_integer_average_counts_its_overhang_as_onnxruntime_does(tmp_path, padding):
    pool = nn.AvgPool2d(3, 2, padding, ceil_mode=True)
    path = by_onnxruntime(
        tmp_path,
        nn.Sequential(nn.Conv2d(3, 2, 1), pool, function(torch.flatten)),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,
    )
    model, network, images = onnx.load(path), load_network(path), scenes(1, SHAPE, seed=1)
    assert "QLinearAveragePool" in [node.op_type for node in model.graph.node]
    theirs = run_onnx(model, {"frame": images / np.float32(255)})[0].ravel()
    ours = network.run(images, np.zeros((1, 0), np.float32))[0]
    assert np.abs(ours - theirs).max() <= 1.01 * network.tensors[-1].grid.scale.max()


def test_a_quantised_file_needs_no_calibration(tmp_path):
    path = by_onnxruntime(tmp_path, nn.Sequential(nn.Conv2d(3, 4, 3, 8), function(torch.flatten)))
    assert "int8 already" in failure(
        "quantize", path, "--calibrate", tmp_path, "-o", tmp_path / "q.onnx"
    )
    assert "aideck.img" in run("build", path, "-o", tmp_path / "out", "--camera", "grey")
