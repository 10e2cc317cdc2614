"""Whole files: real ones, old ones, unsupported ones and damaged ones."""

import random
import subprocess
import sys

import numpy as np
import onnx
import pytest
from test_tflite_operators import CASES, convolve
from tflite import BuiltinOperator
from tflite_files import Sketch, assert_layers_agree, random_inputs, run_onnx

from deckpilot.errors import DeckpilotError
from deckpilot.frontends import ObstaclesError
from deckpilot.frontends.tflite import file as limits
from deckpilot.frontends.tflite import is_tflite, tflite_to_onnx
from deckpilot.frontends.tflite.table import OPERATORS

# How far LiteRT's other kernels lie from its reference on whole outputs, in steps.
MLPERF = {
    "vww_96_int8": 6,
    "pretrainedResnet_quant": 73,
    "pretrainedResnet": 1e-4,  # in float, sums differ by their order
    "kws_ref_model": 13,
    "ad01_int8": 3,
}


@pytest.mark.parametrize(("name", "spread"), MLPERF.items())
def test_mlperf_tiny(shared, name, spread):
    data = (shared / f"data/tflite/{name}.tflite").read_bytes()
    rows, model = np.load(shared / f"data/tflite/{name}.npz"), tflite_to_onnx(data)
    assert_layers_agree(data, [rows["inputs"][0]])
    expected = rows["integers" if "integers" in rows else "outputs"]
    for x, theirs in zip(rows["inputs"], expected, strict=True):
        (ours,) = run_onnx(model, {model.graph.input[0].name: x})
        assert np.abs(ours.ravel().astype(float) - theirs).max() <= spread


def small_convolution(kind="int8"):
    s = Sketch(kind)
    convolve(s, s.input(1, 5, 5, 3), (1, 3, 3, 3), depthwise=True)
    return s


def outputs(sketch):
    model = tflite_to_onnx(sketch.bytes())
    onnx.checker.check_model(model, full_check=True)
    names = [x.name for x in model.graph.input]
    return run_onnx(model, dict(zip(names, random_inputs(model), strict=True)))


def test_inputs_and_outputs_keep_their_names_shapes_types_and_order():
    s = Sketch("int8")
    depth, image = s.input(1, 8, 8, 1, kind="float32"), s.input(1, 4, 6, 3, kind="uint8")
    first, second = s.op("QUANTIZE", [depth]), s.op("DEQUANTIZE", [image], out={"kind": "float32"})
    s.graph.inputs, s.graph.outputs = [image, depth], [second, first]
    for tensor, name in zip(s.graph.tensors, ["depth:0", "bild ä", "tensor_0", "z"], strict=True):
        tensor.name = name
    graph = tflite_to_onnx(s.bytes()).graph
    assert [onnx.helper.printable_value_info(v) for v in (*graph.input, *graph.output)] == [
        "%bild ä[UINT8, 1x4x6x3]",
        "%depth:0[FLOAT, 1x8x8x1]",
        "%z[FLOAT, 1x4x6x3]",
        "%tensor_0[INT8, 1x8x8x1]",
    ]


def test_an_output_may_be_an_input_a_constant_or_a_twin():
    s = Sketch()
    x, fixed = s.input(1, 3), s.tensor([2], data=[4, 5])
    y = s.op("NEG", [x])
    s.graph.outputs = [x, y, y, fixed, fixed]
    same, negated, twin, *constants = outputs(s)
    np.testing.assert_array_equal([negated, twin], [-same, -same])
    np.testing.assert_array_equal(constants, [[4, 5], [4, 5]])


@pytest.mark.parametrize(
    ("fused", "layer"),
    [
        ("net/re_lu/Relu;net/dw_2/depthwise;net/other/Conv2D", "dw_2"),
        ("MobilenetV1/MobilenetV1/Conv2d_1_depthwise/Relu6", "Conv2d_1_depthwise"),
        ("Net/block_3/depthwise/BatchNorm_Fold/bias", "block_3_depthwise"),
        ("net/a */ b\n/x", "b"),
        ("StatefulPartitionedCall:0", "depthwise_conv_2d"),
    ],
)
def test_nodes_are_named_after_their_layers(fused, layer):
    s = small_convolution()
    s.graph.tensors[-1].name = fused
    nodes = tflite_to_onnx(s.bytes()).graph.node
    assert [node.name for node in nodes if node.op_type == "Conv"] == [layer]
    assert all(node.name.partition(".")[0] == layer for node in nodes)


def test_old_files_slips_change_nothing():
    s = small_convolution()
    _, weights, bias, _ = s.graph.tensors
    weights.quantization.quantizedDimension, bias.quantization.quantizedDimension = 0, 3
    weights.quantization.zeroPoint, bias.quantization.scale = [0], [1.0]
    s.model.operatorCodes[0].builtinCode = 0
    np.testing.assert_array_equal(outputs(s), outputs(small_convolution()))


def test_values_may_follow_the_flatbuffer():
    s = small_convolution()
    buffer = s.model.buffers[1]
    values, buffer.data, buffer.offset, buffer.size = buffer.data.tobytes(), None, 4096, 27
    moved = s.bytes().ljust(4096) + values
    assert tflite_to_onnx(moved) == tflite_to_onnx(small_convolution().bytes())


@pytest.mark.parametrize("label", ["int8", "uint8"])
def test_hybrid_weights_become_floats(label):
    integers = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)
    s = Sketch()
    zero = -128 if label == "uint8" else 0
    weights = s.tensor((3, 4), label, 0.5, zero, integers.view(label))
    s.op("FULLY_CONNECTED", [s.input(1, 4), weights, -1], "FullyConnected")
    graph = tflite_to_onnx(s.bytes()).graph
    assert [node.op_type for node in graph.node] == ["Gemm"]
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(graph.initializer[0]), integers / 2)


def test_weights_trained_quantised_keep_their_integers():
    s, floats = Sketch("int8"), {"kind": "float32"}
    x = s.op("DEQUANTIZE", [s.op("QUANTIZE", [s.input(1, 4, **floats)])], out=floats)
    weights = s.op("DEQUANTIZE", [s.constant(3, 4, zero=0)], out=floats)
    s.op("FULLY_CONNECTED", [x, weights, -1], "FullyConnected", floats)
    assert_layers_agree(s.bytes())
    stored = tflite_to_onnx(s.bytes()).graph.initializer
    assert [t.data_type for t in stored if t.dims == [3, 4]] == [onnx.TensorProto.INT8]


def test_a_detector_ends_before_its_post_processing():
    s = Sketch("uint8")
    x = s.input(1, 6, 4)
    boxes, scores = s.op("RELU", [x]), s.op("LOGISTIC", [x])
    found = s.op("TFLite_Detection_PostProcess", [boxes, scores, s.constant(6, 4)], count=4)
    state = s.op("RELU6", [x])
    s.graph.outputs = [found, state, s.op("QUANTIZE", [found + 1])]
    model = tflite_to_onnx(s.bytes())
    assert [y.name for y in model.graph.output] == [f"t{boxes}", f"t{scores}", f"t{state}"]
    assert "TFLite_Detection_PostProcess" in model.doc_string
    assert not tflite_to_onnx(small_convolution().bytes()).doc_string


def test_every_obstacle_is_named_at_once_and_none_twice():
    s, same = Sketch(), {"shape": (1, 4)}
    x = s.input(1, 4)
    s.graph.tensors[x].shapeSignature = [-1, -1]
    s.op("CUMSUM", [x])  # no output needs it
    for kind in ("SVDF", "RELU", "SVDF", "edgetpu-custom-op", "FlexErf"):
        x = s.op(kind, [x], out=same)
    weights = s.op("DENSIFY", [s.constant(4, 4)], out={"shape": (4, 4)})
    weights = s.op("DEQUANTIZE", [weights])
    x = s.op("FULLY_CONNECTED", [x, weights, -1], out=same)
    s.op("QUANTIZE", [x], out={"kind": "int16"})
    with pytest.raises(ObstaclesError) as caught:
        tflite_to_onnx(s.bytes())
    expected = [
        ("input ('t0')", "fixed input shape"),
        ("SVDF (svdf, svdf_2)", "without loops or state"),
        ("custom operator 'edgetpu-custom-op'", "before it was compiled"),
        ("custom operator 'FlexErf'", "TFLITE_BUILTINS"),
        ("DENSIFY", "SPARSITY"),
        ("QUANTIZE", "int16; convert the model to int8"),
    ]
    for problem, (start, remedy) in zip(caught.value.problems, expected, strict=True):
        assert problem.startswith(start)
        assert remedy in problem
        assert problem in str(caught.value)


def test_other_files_are_told_apart():
    data = small_convolution().bytes()
    assert is_tflite(data[:8])
    for other in (b"", tflite_to_onnx(data).SerializeToString()):
        assert not is_tflite(other)
        with pytest.raises(DeckpilotError, match="not a TFLite file"):
            tflite_to_onnx(other)
    with pytest.raises(DeckpilotError, match="damaged: it is cut short"):
        tflite_to_onnx(data[: len(data) // 2])


@pytest.mark.parametrize(
    ("limit", "value", "what"),
    [
        ("MAX_BYTES", 99, "bytes"),
        ("MAX_TENSORS", 3, "tensors"),
        ("MAX_OPERATORS", 0, "operators"),
        ("MAX_OPERANDS", 2, "inputs or outputs"),
        ("MAX_RANK", 3, "axes"),
        ("MAX_ELEMENTS", 74, "values"),
        ("MAX_NAME_BYTES", 7, "bytes of names"),
    ],
)
def test_limits_are_stated(monkeypatch, limit, value, what):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(DeckpilotError, match=f"more than {value} {what}"):
        tflite_to_onnx(small_convolution().bytes())


def test_a_small_file_cannot_ask_for_a_huge_constant():
    s = Sketch()
    s.op("ADD", [s.input(1), s.op("FILL", [s.ints([1 << 14, 1 << 14]), s.constant()])])
    with pytest.raises(DeckpilotError, match="constant values, which is the limit"):
        tflite_to_onnx(s.bytes())


def muddle(sketch, rng):
    """Put one wrong thing into a file that stays a well-formed flatbuffer."""
    tensors = sketch.graph.tensors
    tensor, operator = rng.choice(tensors), rng.choice(sketch.graph.operators)
    number = rng.choice([-(2**31), 2**31 - 1, 999, *range(-2, 8)])
    match rng.randrange(8):
        case 0:
            tensor.type = rng.choice([0, 1, 2, 3, 4, 9])
        case 1:
            tensor.shape = rng.choices(range(7), k=rng.randrange(6))
        case 2:
            tensor.quantization = rng.choice(tensors).quantization
        case 3:
            operator.inputs = rng.choices(range(-1, len(tensors)), k=rng.randrange(5))
        case 4:
            code = rng.choice(sketch.model.operatorCodes)
            code.builtinCode = getattr(BuiltinOperator, rng.choice(list(OPERATORS)))
            code.deprecatedBuiltinCode = 0
        case 5:
            rng.choice([sketch.graph.inputs, sketch.graph.outputs]).append(tensors.index(tensor))
        case 6 if operator.builtinOptions and vars(operator.builtinOptions):
            name, old = rng.choice(list(vars(operator.builtinOptions).items()))
            if isinstance(old, int):
                setattr(operator.builtinOptions, name, type(old)(min(max(number, -128), 127)))
        case _ if tensor.buffer and (buffer := sketch.model.buffers[tensor.buffer]).data.size > 3:
            buffer.data = buffer.data.copy()
            words = buffer.data[: buffer.data.size // 4 * 4].view(np.int32)
            words[rng.randrange(words.size)] = number


def damaged_files(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        build, kinds = rng.choice(list(CASES.values()))
        build(sketch := Sketch(rng.choice(kinds)))
        muddles = rng.randrange(3)
        for _ in range(muddles):
            muddle(sketch, rng)
        data = bytearray(sketch.bytes())
        for _ in range(0 if muddles else rng.randint(1, 3)):
            data[rng.randrange(8, len(data))] = rng.choice([0, 1, 255, rng.randrange(256)])
        yield bytes(data[: rng.randrange(len(data)) if rng.random() < 0.03 else None])


@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_refused_or_gives_a_valid_model():
    refused = 0
    for data in damaged_files(seed=0, count=1500):
        try:
            model = tflite_to_onnx(data)
        except DeckpilotError:
            refused += 1
        else:
            onnx.checker.check_model(model, full_check=True)
    assert 300 < refused < 1200


def test_reading_needs_no_framework():
    program = (
        "import sys; from deckpilot.frontends.tflite import tflite_to_onnx;"
        "tflite_to_onnx(sys.stdin.buffer.read());"
        "assert not {'torch', 'tensorflow', 'ai_edge_litert'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], input=small_convolution().bytes(), check=True)
