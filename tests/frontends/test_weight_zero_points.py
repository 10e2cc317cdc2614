"""TensorFlow 1's weights take nine bits, though few of them need the ninth."""

import numpy as np
import pytest
from litert_layers import layer_errors
from tflite_files import Sketch

from deckpilot.evaluate.models import load_model
from deckpilot.graph.onnx.read import network_from_onnx

RELU = {"fusedActivationFunction": 1}


def chain(zero, outlier):
    """Pointwise, depthwise, pointwise. The first layer's channel 5 is never above 0."""
    s = Sketch("uint8")
    x = s.input(1, 6, 6, 3, scale=1 / 255, zero=-128)
    layers = [
        ("CONV_2D", "Conv2D", (16, 1, 1, 3), [], 1 / 255, 0.002),
        ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, 3, 3, 16), [2, 5], 0.002, 0.01),
        ("CONV_2D", "Conv2D", (8, 1, 1, 16), [2, 7], 0.01, 0.03),
    ]
    for kind, table, shape, wild, before, after in layers:
        weights = s.rng.integers(1, 40, shape)
        weights[0, 0, 0, wild] = outlier
        if not wild:
            weights[5] = -1
        own = zero - 128 if wild else 0
        taps = s.tensor(shape, scale=0.01, zero=own, data=(weights + own + 128).clip(0, 255))
        channels = max(shape[0], shape[3] * (shape[0] == 1))
        bias = s.tensor([channels], "int32", 0.01 * before, 0, np.zeros(channels))
        out = {"scale": after, "zero": -128}
        x = s.op(kind, [x, taps, bias], table, out, strideH=1, strideW=1, **RELU)
    s.graph.outputs = [x]
    return s.bytes()


@pytest.mark.parametrize(("zero", "outlier", "again"), [(50, 203, 1), (210, -209, 1), (0, 255, 2)])
def test_only_the_channels_that_need_it_are_read_again(tmp_path, zero, outlier, again):
    (path := tmp_path / "model.tflite").write_bytes(chain(zero, outlier))
    network = network_from_onnx(load_model(path))
    shapes = [layer.weights.shape[:2] for layer in network.layers if hasattr(layer, "weights")]
    assert shapes == [(16, 3), (16, 1), (1, 1 + again), (8, 16 + 2 * again)]
    pixels = np.random.default_rng(0).integers(0, 256, (1, 6, 6, 3), np.uint8)
    errors = layer_errors(network, path.read_bytes(), pixels)
    assert len(errors) == 3
    assert max(errors.values()) <= 1
