"""Every row of the table against LiteRT's reference kernels, in float, int8 and uint8."""

import numpy as np
import pytest
from onnx.numpy_helper import to_array
from tflite_files import Sketch, assert_layers_agree

from deckpilot.frontends.tflite import tflite_to_onnx
from deckpilot.frontends.tflite.file import read_file
from deckpilot.frontends.tflite.table import OPERATORS

SAME, VALID = 0, 1
ALL, FLOAT, SIGNED = ("float32", "int8", "uint8"), ("float32",), ("float32", "int8")
OTHER = {"scale": 0.11, "zero": 13}
SHARES = {"scale": 1 / 256, "zero": -128}
UNITS = {"scale": 1 / 128, "zero": 0}
INT32 = {"kind": "int32"}
CASES = {}


def case(name, build, kinds=ALL):
    assert name not in CASES
    CASES[name] = build, kinds


def simple(name, *constants, shape=(1, 5, 6, 4), kinds=ALL, **details):
    """The operator that the name starts with, on one input and on integer constants."""

    def build(s):
        s.op(name.split()[0], [s.input(*shape), *map(s.ints, constants)], **details)

    case(name, build, kinds)


def convolve(s, x, weights, stride=(1, 1), dilation=(1, 1), depthwise=False, **options):
    return s.op(
        "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
        [x, *s.weights(*weights, axis=3 * depthwise)],
        "DepthwiseConv2D" if depthwise else "Conv2D",
        OTHER,
        strideH=stride[0],
        strideW=stride[1],
        dilationHFactor=dilation[0],
        dilationWFactor=dilation[1],
        **options,
    )


for fused in range(4):
    case(
        f"CONV_2D fused {fused}",
        lambda s, f=fused: convolve(
            s, s.input(1, 6, 7, 3), (5, 3, 2, 3), fusedActivationFunction=f
        ),
    )
for padding in (SAME, VALID):
    for name, options in {
        "strided": {"stride": (2, 3)},
        "wide strides": {"stride": (5, 4)},
        "dilated": {"dilation": (3, 2)},
    }.items():
        case(
            f"CONV_2D {name} {padding}",
            lambda s, p=padding, o=options: convolve(
                s, s.input(1, 8, 9, 3), (4, 3, 4, 3), padding=p, **o
            ),
        )
        case(
            f"DEPTHWISE_CONV_2D {name} {padding}",
            lambda s, p=padding, o=options: convolve(
                s, s.input(1, 8, 9, 3), (1, 3, 4, 6), depthwise=True, padding=p, **o
            ),
        )
    for pool in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        simple(
            f"{pool} {padding}",
            table="Pool2D",
            padding=padding,
            strideH=2,
            strideW=1,
            filterHeight=3,
            filterWidth=4,
            fusedActivationFunction=3 * padding,
        )
case("CONV_2D groups", lambda s: convolve(s, s.input(1, 5, 5, 6), (9, 3, 3, 2)), SIGNED)


def upconvolve(s, kernel, padding, size, biased):
    weights, bias = s.weights(5, kernel, kernel, 3)
    inputs = [s.ints([1, *size, 5]), weights, s.input(1, 4, 3, 3), bias][: 3 + biased]
    options = {"strideH": 2, "strideW": 3, "padding": padding}
    s.op("TRANSPOSE_CONV", inputs, "TransposeConv", OTHER, **options)


for details in [
    (3, SAME, (8, 9), True),
    (4, SAME, (7, 8), False),
    (1, SAME, (8, 9), True),
    (3, VALID, (9, 9), True),
    (3, VALID, (10, 11), False),
]:
    case(f"TRANSPOSE_CONV {details}", lambda s, d=details: upconvolve(s, *d))


def dense(s, shape, per_channel=False, biased=True, **options):
    weights, bias = s.weights(7, 12, per_channel=per_channel)
    inputs = [s.input(*shape), weights, bias if biased else -1]
    s.op("FULLY_CONNECTED", inputs, "FullyConnected", OTHER, **options)


case("FULLY_CONNECTED", lambda s: dense(s, (1, 12), fusedActivationFunction=1))
case("FULLY_CONNECTED flattening", lambda s: dense(s, (1, 2, 2, 3), biased=False))
case("FULLY_CONNECTED on rows", lambda s: dense(s, (1, 5, 12), True, keepNumDims=True))
case(
    "BATCH_MATMUL",
    lambda s: s.op(
        "BATCH_MATMUL",
        [s.input(1, 3, 4), s.input(1, 5, 4)],
        "BatchMatMul",
        {"scale": 0.5},
        adjY=True,
    ),
    SIGNED,
)

for size in [(10, 12), (15, 18), (7, 13), (3, 4), (1, 1)]:
    for grid in [{}, {"alignCorners": True}, {"halfPixelCenters": True}]:
        simple(f"RESIZE_BILINEAR {size} {grid}", size, table="ResizeBilinear", **grid)
        simple(
            f"RESIZE_NEAREST_NEIGHBOR {size} {grid}", size, table="ResizeNearestNeighbor", **grid
        )
for grid in ("alignCorners", "halfPixelCenters"):
    simple(
        f"RESIZE_BILINEAR drifting {grid}",
        (96, 96),
        shape=(1, 122, 64, 1),
        table="ResizeBilinear",
        **{grid: True},
    )
simple("DEPTH_TO_SPACE", shape=(1, 2, 3, 12), table="DepthToSpace", blockSize=2)
simple("SPACE_TO_DEPTH", shape=(1, 4, 6, 3), table="SpaceToDepth", blockSize=2)

for op in ("Add", "Sub", "Mul"):
    for shape in [(1, 3, 4, 5), (1, 1, 1, 5), (4, 1)]:
        case(
            f"{op.upper()} {shape}",
            lambda s, op=op, shape=shape: s.op(
                op.upper(), [s.input(1, 3, 4, 5), s.input(*shape, scale=0.02, zero=30)], op, OTHER
            ),
        )
    case(
        f"{op.upper()} constant",
        lambda s, op=op: s.op(
            op.upper(), [s.constant(5), s.input(1, 3, 5)], op, OTHER, fusedActivationFunction=1
        ),
    )
for op, kinds in {
    "DIV": FLOAT,
    "FLOOR_DIV": FLOAT,
    "ADD_N": FLOAT,
    "MAXIMUM": ALL,
    "MINIMUM": ALL,
    "SQUARED_DIFFERENCE": SIGNED,
}.items():
    case(op, lambda s, op=op: s.op(op, [s.input(1, 9, 4), s.input(1, 9, 4)]), kinds)
case("FLOOR_DIV integers", lambda s: s.op("FLOOR_DIV", [s.input(1, 9), s.ints(7)]), ["int32"])
case("POW", lambda s: s.op("POW", [s.input(1, 9), s.tensor(data=3)]), FLOAT)

for op in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "HARD_SWISH"):
    simple(op, out={"scale": 0.03, "zero": -100})
simple("LEAKY_RELU", table="LeakyRelu", out=OTHER, alpha=0.2)
case("PRELU", lambda s: s.op("PRELU", [s.input(1, 3, 4, 5), s.constant(1, 1, 5, scale=0.01)]))
simple("LOGISTIC", out=SHARES)
simple("TANH", out=UNITS)
simple("GELU", table="Gelu")
simple("GELU approximate", table="Gelu", approximate=True)
for op in ("ELU", "EXP", "ABS"):
    simple(op, kinds=SIGNED)
for op in ("NEG", "SIN", "COS", "FLOOR", "SQUARE"):
    simple(op, kinds=FLOAT)
for op in ("LOG", "SQRT", "RSQRT"):
    case(op, lambda s, op=op: s.op(op, [s.op("ABS", [s.input(1, 20)])]), FLOAT)

simple("SOFTMAX", table="Softmax", out=SHARES, beta=1.0)
simple("SOFTMAX cooled", shape=(1, 10), table="Softmax", out=SHARES, beta=0.4)
simple("LOG_SOFTMAX", out={"scale": 16 / 256, "zero": 127})
simple("L2_NORMALIZATION", table="L2Norm", out=UNITS)
for op, out in {"MEAN": OTHER, "SUM": {"scale": 0.4}, "REDUCE_MAX": {}, "REDUCE_MIN": {}}.items():
    simple(op, [1, 2], table="Reducer", out=out)
    simple(f"{op} keeping", -1, table="Reducer", out=out, keepDims=True)
simple("REDUCE_PROD", [3], table="Reducer", kinds=FLOAT)
simple("ARG_MAX", 3, table="ArgMax", out={"kind": "int64"}, outputType=4)
simple("ARG_MIN", [-2], table="ArgMin", out=INT32, outputType=2)

simple("QUANTIZE", out={"kind": "int8", **OTHER})
simple("QUANTIZE unsigned", out={"kind": "uint8"})
simple("DEQUANTIZE", out={"kind": "float32"}, kinds=("int8", "uint8"))
simple("CAST", out={"kind": "float32"}, kinds=("uint8", "int32"))

case(
    "CONCATENATION",
    lambda s: s.op(
        "CONCATENATION",
        [
            s.input(1, 2, 3),
            s.constant(1, 2, 1),
            s.input(1, 2, 2, **OTHER if s.kind == "uint8" else {}),
        ],
        "Concatenation",
        axis=-1,
    ),
)
case("PACK", lambda s: s.op("PACK", [s.input(1, 3), s.input(1, 3)], "Pack", valuesCount=2, axis=2))
case(
    "SPLIT", lambda s: s.op("SPLIT", [s.ints(-1), s.input(1, 2, 6)], "Split", count=3, numSplits=3)
)
simple("SPLIT_V", [1, -1, 2], 2, table="SplitV", count=3, numSplits=3)
simple("UNPACK", table="Unpack", count=4, num=4, axis=3)
simple("SLICE", [0, 1, 2, 0], [1, 3, -1, 4])
for name, (*bounds, masks) in {
    "plain": ([0, 1, -4, 0], [1, 99, -1, 4], [1, 2, 1, 3], {}),
    "open": ([0, 3, 3, 1], [0, 0, 0, 2], [1, 1, 2, 1], {"beginMask": 3, "endMask": 7}),
    "backwards": ([0, 3, 0, 2], [1, 0, 0, -9], [1, -1, -2, -1], {"beginMask": 4, "endMask": 4}),
    "indices": ([0, -1, 2], [1, 0, 3], [1, 1, 1], {"shrinkAxisMask": 6}),
    "ellipsis": ([0, 0, 1], [0, 0, 3], [1, 1, 1], {"ellipsisMask": 1, "newAxisMask": 2}),
}.items():
    simple(f"STRIDED_SLICE {name}", *bounds, table="StridedSlice", **masks)
simple("REVERSE_V2", [2])
simple("GATHER", [3, 0, 0, 2], table="Gather", axis=3)
simple("GATHER one", 1, table="Gather", axis=1)
simple("GATHER_ND", [[0, 1], [0, 4]])
PADS = [[0, 0], [1, 2], [0, 3], [2, 0]]
simple("PAD", PADS)
case("PADV2", lambda s: s.op("PADV2", [s.input(1, 2, 3, 4), s.ints(PADS), s.constant(1)]))
simple("MIRROR_PAD reflecting", PADS, table="MirrorPad", mode=0)
simple("MIRROR_PAD symmetric", PADS, table="MirrorPad", mode=1)
simple("TILE", [1, 2, 1, 3])
simple("BROADCAST_TO", [1, 5, 6, 4], shape=(1, 1, 1, 4))
case(
    "FILL",
    lambda s: s.op("MAXIMUM", [s.input(1, 4), s.op("FILL", [s.ints([1, 4]), s.constant()])]),
    SIGNED,
)
simple("RESHAPE", [1, -1, 3])
simple("RESHAPE by option", table="Reshape", newShape=[1, 120])
simple("RESHAPE to itself", [1, 5, 6, 4])
simple("SQUEEZE", shape=(1, 1, 3, 1), table="Squeeze", squeezeDims=[1, -1])
simple("SQUEEZE all", shape=(1, 1, 3, 1), table="Squeeze")
simple("EXPAND_DIMS", -1, shape=(1, 3, 2))
simple("TRANSPOSE", [0, 3, 1, 2])
simple("SPACE_TO_BATCH_ND", [2, 3], [[1, 0], [2, 1]])
simple("SPACE_TO_BATCH_ND in 1-D", [2], [[1, 2]], shape=(1, 5, 3))
simple("BATCH_TO_SPACE_ND", [2, 3], [[1, 0], [2, 1]], shape=(6, 3, 2, 2))
simple("BATCH_TO_SPACE_ND in 1-D", [2], [[0, 1]], shape=(2, 3, 2))


def keras_reshape(s):
    x = s.input(1, 3, 4, 2)
    shape = s.op("SHAPE", [x], "Shape", INT32, outType=2)
    bounds = [s.ints([0]), s.ints([1]), s.ints([1])]
    batch = s.op("STRIDED_SLICE", [shape, *bounds], "StridedSlice", INT32, shrinkAxisMask=1)
    packed = s.op("PACK", [batch, s.ints(12), s.ints(2)], "Pack", INT32, valuesCount=3)
    s.op("RESHAPE", [x, packed])


def dilated(s, depthwise):
    block = s.ints([2, 3])
    x = s.op("SPACE_TO_BATCH_ND", [s.input(1, 7, 8, 4), block, s.ints([[2, 3], [3, 4]])])
    x = convolve(s, x, (1 if depthwise else 5, 3, 3, 4), depthwise=depthwise, padding=VALID)
    s.op("BATCH_TO_SPACE_ND", [x, block, s.ints([[0, 1], [0, 1]])], out=OTHER)


def causal(s):
    x = s.op("SPACE_TO_BATCH_ND", [s.input(1, 9, 4), s.ints([2]), s.ints([[4, 1]])])
    x = s.op("EXPAND_DIMS", [x, s.ints(-3)], out={"shape": (2, 1, 7, 4)})
    s.graph.tensors[s.graph.operators[0].outputs[0]].shape = [2, 7, 4]
    x = s.op("RESHAPE", [convolve(s, x, (5, 1, 3, 4), padding=VALID), s.ints([2, 5, 5])], out=OTHER)
    s.op("BATCH_TO_SPACE_ND", [x, s.ints([2]), s.ints([[0, 1]])], out=OTHER)


def halved_weights(s):
    halves = (s.constant(4, 3, 3, 2, kind="float16"), s.constant(4, kind="float16"))
    weights, bias = (s.op("DEQUANTIZE", [half]) for half in halves)
    s.op("CONV_2D", [s.input(1, 5, 5, 2), weights, bias], "Conv2D", strideH=1, strideW=1)


def transposed_weights(s):
    weights = s.op("TRANSPOSE", [s.constant(6, 3, zero=0), s.ints([1, 0])], out={"zero": 0})
    s.op("FULLY_CONNECTED", [s.input(1, 6), weights, -1], "FullyConnected", {"scale": 0.5})


case("SHAPE", keras_reshape)
case("dilated", lambda s: dilated(s, False))
case("dilated depthwise", lambda s: dilated(s, True))
case("dilated in 1-D", causal)
case("float16 weights", halved_weights, FLOAT)
case("transposed weights", transposed_weights, SIGNED)
case("rescaled reshape", lambda s: s.op("RESHAPE", [s.input(1, 6), s.ints([2, 3])], out=OTHER))


def built(name, kind=None):
    build, kinds = CASES[name]
    sketch = Sketch(kind or kinds[0])
    build(sketch)
    return sketch.bytes()


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_litert(name):
    for kind in CASES[name][1]:
        assert_layers_agree(built(name, kind))


def test_every_operator_has_a_case():
    assert {name.split()[0] for name in CASES} >= set(OPERATORS)


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("SHAPE", "Reshape"),
        ("dilated", "Transpose Conv Transpose"),
        ("dilated depthwise", "Transpose Conv Transpose"),
        ("dilated in 1-D", "Reshape Transpose Conv Transpose Reshape"),
        ("float16 weights", "Transpose Conv Transpose"),
        ("transposed weights", "Gemm"),
        (
            "RESIZE_NEAREST_NEIGHBOR (15, 18) {'halfPixelCenters': True}",
            "Transpose Resize Transpose",
        ),
    ],
)
def test_converters_idioms_become_plain_layers(name, nodes):
    assert [node.op_type for node in tflite_to_onnx(built(name)).graph.node] == nodes.split()


@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_a_quantised_layer_keeps_the_files_numbers(kind):
    data = built("DEPTHWISE_CONV_2D strided 0", kind)
    graph, (_, weights, bias, _) = tflite_to_onnx(data).graph, read_file(data).tensors
    stored = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    writers = {node.output[0]: node for node in graph.node}
    (conv,) = (node for node in graph.node if node.op_type == "Conv")
    integers, scales, zeros = (stored[name] for name in writers[conv.input[1]].input)
    np.testing.assert_array_equal(integers, weights.data.transpose(3, 0, 1, 2), strict=True)
    np.testing.assert_array_equal(scales.ravel(), weights.scales)
    np.testing.assert_array_equal(zeros.ravel(), weights.zero_points)
    integers, scales, _ = (stored[name] for name in writers[conv.input[2]].input)
    np.testing.assert_array_equal(integers, bias.data, strict=True)
    np.testing.assert_allclose(scales.ravel(), bias.scales, rtol=1e-6)
