"""Operators on feature maps, whose channels come last in TFLite and first in ONNX."""

from typing import Any

from deckpilot.frontends.tflite.layer import TfliteLayer
from deckpilot.frontends.tflite.moves import reshaped, transposed
from deckpilot.frontends.tflite.writer import OnnxValue, require

SAME, VALID = 0, 1


def channels_first(layer: TfliteLayer, x: OnnxValue) -> OnnxValue:
    return transposed(layer, x, [0, 3, 1, 2])


def channels_last(layer: TfliteLayer, y: OnnxValue) -> OnnxValue:
    return transposed(layer, layer.activated(y), [0, 2, 3, 1])


def _pair(layer: TfliteLayer, what: str, *options: str) -> list[int]:
    pair = [layer.option(option) for option in options]
    require(min(pair) > 0, f"its {what} is not positive")
    return pair


def _padding(layer: TfliteLayer, size: int, reach: int, stride: int) -> int:
    """Both sides' together. The odd one goes at the end."""
    require(layer.option("Padding") in (SAME, VALID), "its padding is of no known kind")
    return max(reach - 1 - (size - 1) % stride, 0) if layer.option("Padding") == SAME else 0


def _window(layer: TfliteLayer, x: OnnxValue, reaches: list[int]) -> dict[str, Any]:
    strides = _pair(layer, "stride", "StrideH", "StrideW")
    totals = [_padding(layer, *axis) for axis in zip(x.shape[2:], reaches, strides, strict=True)]
    pads = layer.option("Pads") or [t // 2 for t in totals] + [t - t // 2 for t in totals]
    fits = all(x.shape[2 + i] + pads[i] + pads[2 + i] >= reaches[i] for i in range(2))
    require(fits, "its window is larger than its input")
    return {"strides": strides, "pads": pads}


def convolution(layer: TfliteLayer, depthwise: bool) -> OnnxValue:
    x = layer.real()
    row = x.rank == 3 and "Pads" in layer.operator.options  # a 1-D one, from with_dilations
    x = channels_first(layer, reshaped(layer, x, [x.shape[0], 1, *x.shape[1:]]) if row else x)
    w = layer.weights(1, (3, 0, 1, 2), 3) if depthwise else layer.weights(1, (0, 3, 1, 2), 0)
    groups, rest = divmod(x.shape[1], w.shape[1])
    require(not rest and groups and w.shape[0] % groups == 0, "its weights do not fit its input")
    dilations = _pair(layer, "dilation", "DilationHFactor", "DilationWFactor")
    kernel = w.shape[2:]
    window = _window(layer, x, [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)])
    bias = layer.bias(2, w.shape[0])
    y = layer.node(
        "Conv", x, w, *bias, group=groups, kernel_shape=kernel, dilations=dilations, **window
    )
    y = channels_last(layer, y)
    return reshaped(layer, y, [y.shape[0], *y.shape[2:]]) if row else y


def transposed_convolution(layer: TfliteLayer) -> OnnxValue:
    x, w = channels_first(layer, layer.real(2)), layer.weights(1, (3, 0, 1, 2), 0)
    require(w.shape[0] == x.shape[1], "its weights do not fit its input")
    strides = _pair(layer, "stride", "StrideH", "StrideW")
    wanted = layer.integers(0, "output's shape", 4)[1:3]
    before, spare = [], []
    for size, out, kernel, stride in zip(x.shape[2:], wanted, w.shape[2:], strides, strict=True):
        before.append(_padding(layer, out, kernel, stride) // 2)
        spare.append((size - 1) * stride + kernel - before[-1] - out)
        require(out > 0 and spare[-1] > -stride, "its output's shape does not fit its input")
    y = layer.node(
        "ConvTranspose",
        x,
        w,
        *layer.bias(3, w.shape[1], source=2),
        kernel_shape=w.shape[2:],
        strides=strides,
        pads=before + [max(n, 0) for n in spare],
        output_padding=[max(-n, 0) for n in spare],
    )
    return channels_last(layer, y)


def pool(layer: TfliteLayer, op: str, **options: int) -> OnnxValue:
    x = channels_first(layer, layer.real())
    kernel = _pair(layer, "window", "FilterHeight", "FilterWidth")
    y = layer.node(op, x, kernel_shape=kernel, **_window(layer, x, kernel), **options)
    return channels_last(layer, y)


def regroup(layer: TfliteLayer, op: str) -> OnnxValue:
    """DepthToSpace or SpaceToDepth, whose default order of channels is TensorFlow's."""
    x, block = channels_first(layer, layer.real()), layer.option("BlockSize")
    divided = x.shape[2:] if op == "SpaceToDepth" else (x.shape[1], x.shape[1] // max(block, 1))
    require(block > 0 and not any(n % block for n in divided), "its block does not fit its input")
    return channels_last(layer, layer.node(op, x, blocksize=block))
