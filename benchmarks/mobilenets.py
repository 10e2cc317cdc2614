"""Whole MobileNets with untrained weights: colour input, 1,001 classes and a softmax.

`python benchmarks/mobilenets.py FOLDER` writes their float and int8 files.
"""

import sys
import warnings
from pathlib import Path

import torch
from torch import nn

import deckpilot
from deckpilot.frontends.onnx import read_graph
from deckpilot.frontends.scaling import InputScaling
from deckpilot.graph.onnx.file import save_onnx
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.quantize.calibration import sketched
from deckpilot.quantize.post_training import quantize
from deckpilot.quantize.probes import probe_images

CLASSES = 1001
# Each block's channels and stride; for version 2, each run's expansion, channels, blocks, stride.
V1 = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
V1 += [(1024, 2), (1024, 1)]
V2 = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2)]
V2 += [(6, 320, 1, 1)]
NAMES = ["v1_0.25_128", "v1_1.0_128", "v2_0.35_96", "v2_0.5_96", "v2_1.0_224"]


def unit(inputs, outputs, size=1, stride=1, groups=1, clipped=True):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs, momentum=1), *[nn.ReLU6()] * clipped]


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def scaled(channels, width):
    """A multiple of 8, and at most a tenth short."""
    rounded = max(8, int(channels * width + 4) // 8 * 8)
    return rounded + 8 * (rounded < 0.9 * channels * width)


def version_1(width):
    channels = scaled(32, width)
    layers = unit(3, channels, 3, 2)
    for outputs, stride in V1:
        layers += unit(channels, channels, 3, stride, channels)
        layers += unit(channels, channels := scaled(outputs, width))
    return layers, channels


def version_2(width):
    channels = scaled(32, width)
    layers = unit(3, channels, 3, 2)
    for expansion, base, blocks, first_stride in V2:
        for stride in [first_stride, *[1] * (blocks - 1)]:
            hidden, outputs = channels * expansion, scaled(base, width)
            block = unit(channels, hidden) if expansion > 1 else []
            block += unit(hidden, hidden, 3, stride, hidden) + unit(hidden, outputs, clipped=False)
            layers += [Residual(*block)] if (stride, outputs) == (1, channels) else block
            channels = outputs
    return layers + unit(channels, 1280), 1280


def float_model(name, bias=0.0):
    """Its BatchNorms have seen the images that come with it, so that activations do not fade.

    With a `bias` of 2 in each, it amplifies rounding errors as little as a trained network.
    """
    version, width, side = name.split("_")
    torch.manual_seed(0)
    layers, channels = {"v1": version_1, "v2": version_2}[version](float(width))
    ending = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES), nn.Softmax(1)
    module, images = nn.Sequential(*layers, *ending), probe_images(2, (3, int(side), int(side)))
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.bias.fill_(bias)
        module(torch.from_numpy(images) / 255)
    return deckpilot.load(module.eval(), image_shape=images.shape[1:]).onnx, images


def quantised(model, images):
    with warnings.catch_warnings(action="ignore"):  # untrained networks draw doubts
        return quantize(model, images, InputScaling(1 / 255))


def sketch(model, _):
    return sketched(read_graph(InputScaling(1 / 255).on_pixels(model)))


def main():
    for name in NAMES:
        model, images = float_model(name)
        save_onnx(model, Path(sys.argv[1], f"mobilenet_{name}_float.onnx"))
        integer = network_to_onnx(quantised(model, images))
        save_onnx(integer, Path(sys.argv[1], f"mobilenet_{name}.onnx"))


if __name__ == "__main__":
    main()
