import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

from commands import failure, run, run_json
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.models import load_model, load_network
from deckpilot.frontends.nemo import is_nemo_model, network_from_nemo
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.tensor import WIDE
from front_end import count_refusals, extremes, load_input, no_states, refused

SHAPE = (1, 9, 8)


@pytest.mark.parametrize("name", ["penguinet", "dronet", "dronet_depthwise"])
def test_layers_match_nemos_golden_files(shared, name):
    folder = shared / "data/nemo"
    network = load_network(folder / f"{name}.onnx")
    images = load_input(folder / f"{name}_input.pgm", network.signature.image_shape)[None]
    *golden, last = np.load(folder / f"{name}_layers.npz").values()
    for output, expected in zip(network.layer_outputs(images)[:-1], golden, strict=True):
        assert np.array_equal(output[0].transpose(1, 2, 0).ravel(), expected)
    if name != "penguinet":
        last = [last[0], last[1] > 0]  # a sigmoid, of a large integer
    assert np.array_equal(network.run(images, no_states(images))[0], last)
    assert all("raw integer" in output.unit for output in network.signature.outputs)


def test_frontnet_matches_64_bit_arithmetic_where_32_bits_overflow(shared):
    path = shared / "data/nemo/frontnet160x32_q.onnx"
    rows, columns = np.indices((96, 160))
    images = np.array([[255 * ((rows // n + columns // n) % 2)] for n in (1, 8)], np.uint8)
    graph = onnx.load(path).graph
    values = {t.name: torch.tensor(numpy_helper.to_array(t)).long() for t in graph.initializer}
    values[graph.input[0].name], largest = torch.tensor(images).long(), 0
    operators = {
        "Constant": lambda value: torch.tensor(numpy_helper.to_array(value)).long(),
        "Conv": lambda x, w, strides, pads, **_: functional.conv2d(x, w, None, strides, pads[:2]),
        "MaxPool": lambda x, kernel_shape, **_: functional.max_pool2d(x, kernel_shape),
        "Mul": torch.mul,
        "Add": torch.add,
        "Div": torch.floor_divide,
        "Cast": lambda x, to: x,
        "Clip": torch.clamp,
        "Flatten": lambda x, axis: x.flatten(axis),
        "Gemm": lambda x, w, bias, **_: x @ w.T + bias,
    }
    for node in filter(lambda node: node.op_type in operators, graph.node):
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        result = operators[node.op_type](*map(values.get, node.input), **attributes).long()
        values[node.output[0]], largest = result, max(largest, result.abs().max())
    assert largest > 2**31
    result = next(values[node.output[0]] for node in graph.node if node.op_type == "Gemm")
    assert np.array_equal(load_network(path).run(images, no_states(images)), result)
    assert np.array_equal(Session(load_model(path)).run(images, no_states(images)), result)


class File:
    """In NEMO's manner, with numbers so small that onnxruntime's floats hold them exactly."""

    def __init__(self):
        self.nodes, self.constants, self.random = [], [], np.random.default_rng(0)

    def node(self, operator, *inputs, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = value if isinstance(value, np.ndarray) else np.float32(value)
                value = f"constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(np.asarray(array), value))
            names.append(value)
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def integers(self, *shape, limit=4):
        return self.random.integers(-limit, limit + 1, shape).astype(np.float32)

    def activation(self, x, factor=3, divisor=32, highest=255.0):
        x = self.node("Mul", self.node("Cast", x, to=TensorProto.INT64), np.array([factor]))
        x = self.node("Cast", self.node("Div", x, np.array([divisor])), to=TensorProto.FLOAT)
        return self.node("Clip", x, min=0.0, max=highest)

    def block(self, x, inputs=4, size=3, pads=(1, 1, 1, 1), **attributes):
        x = self.node("Conv", x, self.integers(4, inputs, size, size), pads=pads, **attributes)
        x = self.node("Mul", np.float32([2, -1, 1, 3]).reshape(1, 4, 1, 1), x)
        return self.activation(self.node("Add", x, self.integers(1, 4, 1, 1, limit=500) + 1500))

    def add(self, x, first=32, second=32, divisor=32):
        terms = self.node("Mul", self.block(x), first), self.node("Mul", x, second)
        return self.node("Floor", self.node("Div", self.node("Add", *terms), divisor))

    def average(self, x):
        x = self.node("Mul", self.node("AveragePool", x, kernel_shape=[2, 2]), 4)
        return self.node("Floor", self.node("Div", self.node("Mul", x, 48), 128))

    def dense(self, x, outputs=3):
        x = self.node("Reshape", x, np.array([1, -1]))
        matrix = self.node("Transpose", self.integers(outputs, 4 * 9 * 8, limit=1))
        return self.node("Gemm", x, matrix, self.integers(outputs))

    def model(self, output):
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, *SHAPE])
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "test", [image], outputs, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)], ir_version=4)
        return onnx.shape_inference.infer_shapes(model)


def model_of(body):
    file = File()
    return file.model(body(file, file.block("image", 1)))


BODIES = {
    "wide sum": lambda f, x: f.block(f.add(x)),
    "clipped sum": lambda f, x: f.activation(f.add(x), 32, 32),
    "halved sum": lambda f, x: f.dense(f.activation(f.add(x, 128, 49, 128), 32, 64)),
    "rescaled sum": lambda f, x: f.activation(f.add(x, 32, 64, 64), 58, 64),
    "sum of a sum": lambda f, x: f.block(f.add(f.add(x), 32, 32, 64)),
    "wide average": lambda f, x: f.block(f.average(x)),
    "no batch norm": lambda f, x: f.activation(
        f.node("Conv", x, f.integers(5, 4, 1, 2), f.integers(5))
    ),
    "four bits": lambda f, x: f.activation(x, 1, 8, highest=15.0),
    "depthwise": lambda f, x: f.block(x, 1, group=4, strides=[2, 1]),
    "groups and dilation": lambda f, x: f.block(x, 2, group=2, dilations=[2, 1]),
    "padding past the window": lambda f, x: f.block(x, size=1, pads=(1, 2, 0, 1)),
    "pad node": lambda f, x: f.block(f.node("Pad", x, pads=[0, 0, 1, 0, 0, 0, 0, 1])),
    "max pool": lambda f, x: f.node("MaxPool", x, kernel_shape=[3, 2], pads=[1, 0, 1, 1]),
    "hidden layer": lambda f, x: f.node("MatMul", f.activation(f.dense(x, 6)), f.integers(6, 2)),
    "softmax": lambda f, x: f.node("Softmax", f.node("Div", f.dense(x), 1024)),
    "one column": lambda f, x: f.node("Gather", f.dense(x), np.array(2), axis=1),
}


@pytest.mark.parametrize("name", BODIES)
def test_patterns_mean_what_they_mean_in_onnxruntime(name):
    model, images = model_of(BODIES[name]), extremes(SHAPE)
    assert is_nemo_model(model)
    network = network_from_nemo(model)
    expected = Session(model).run(images, no_states(images))
    assert len(np.unique(expected)) > 2
    assert np.allclose(network.run(images, no_states(images)), expected, 0, 1e-6)
    assert all(layer.requant.k.min() >= 0 for layer in network.layers if isinstance(layer, Conv))


@pytest.mark.parametrize(
    ("name", "wide"),
    [
        ("wide sum", [True]),
        ("clipped sum", [False]),
        ("halved sum", [False]),
        ("rescaled sum", [True, False]),
    ],
)
def test_a_requantisation_folds_into_its_sum_where_that_is_exact(name, wide):
    layers = network_from_nemo(model_of(BODIES[name])).layers
    assert [layer.requant.bounds == WIDE for layer in layers if isinstance(layer, Sum)] == wide


def test_divisor_means_the_nearest_power_of_two():
    model = model_of(lambda f, x: f.activation(x, 2**22, 2**26 - 1))
    assert network_from_nemo(model).layers[1].requant.shift == 4


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda f, x: f.node("LogSoftmax", f.dense(x)), "'LogSoftmax'"),
        (lambda f, x: f.activation(x, divisor=48), "power of two"),
        (lambda f, x: f.activation(x, highest=65535.0), "8 bits"),
        (lambda f, x: f.block(f.add(f.add(x))), "0 to 765"),
        (lambda f, x: f.node("Mul", x, 0.5), "not integers"),
        (lambda f, x: f.node("Conv", x, f.integers(2, 4, 1, 1) + 200), "8 bits"),
        (lambda f, x: f.block(f.node("Div", x, 4)), "not rounded"),
        (lambda f, x: f.node("Mul", x, f.integers(8)), "each channel"),
    ],
)
def test_the_rest_is_refused_by_node(body, cause):
    with refused("node '", cause):
        network_from_nemo(model_of(body))


def test_float_model_with_clips_is_not_taken_for_nemos():
    assert not is_nemo_model(model_of(lambda f, x: f.node("Conv", x, f.integers(2, 4, 1, 1) / 3)))


def everything(f, x):
    f.block(f.average(f.node("Pad", x, pads=[0] * 8)), 2, group=2, dilations=[1, 1], strides=[1, 1])
    pooled = f.node("MaxPool", f.nodes[-1].output[0], kernel_shape=[2, 2], pads=[1, 1, 1, 1])
    return f.node("Sigmoid", f.node("Gather", f.dense(f.add(pooled), 1), np.array(0), axis=1))


def test_mutated_files_are_read_or_refused(tmp_path):
    content = model_of(everything).SerializeToString()
    assert 0 < count_refusals(content, tmp_path / "model.onnx", load_model, 300) < 300


def test_rewired_graphs_are_read_or_refused():
    original, random, refusals = model_of(everything), np.random.default_rng(0), 0
    for _ in range(400):
        model = onnx.ModelProto.FromString(original.SerializeToString())
        node, other = (model.graph.node[n] for n in random.integers(len(model.graph.node), size=2))
        lists = [entry.ints for entry in node.attribute if entry.ints]
        if lists and random.random() < 0.7:
            values = lists[random.integers(len(lists))]
            values[random.integers(len(values))] = random.choice([-1, 0, 2, 7, 2**40])
        elif random.random() < 0.5:
            node.op_type = other.op_type
        else:
            node.input[random.integers(len(node.input))] = other.input[-1]
        try:
            network_from_nemo(model)
        except DeckpilotError:
            refusals += 1
    assert 0 < refusals < 400


@pytest.mark.parametrize("ending", ["Identity", "Softmax"])
def test_outputs_are_called_raw_until_the_user_gives_their_scale(tmp_path, capsys, ending):
    file, path, image = File(), tmp_path / "nemo.onnx", tmp_path / "image.npy"
    sums = file.dense(file.block("image", inputs=1))
    pixels = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
    np.save(image, pixels)
    [integers] = Session(file.model(sums)).run(pixels[None], no_states(pixels[None]))
    onnx.save(file.model(last := file.node(ending, sums)), path)
    [row] = run_json("predict", path, image)
    assert row["names"] == [f"{last}_{n}" for n in range(3)]
    assert all("raw integer" in unit for unit in row["units"])
    assert "--output-scale" in capsys.readouterr().err

    options = "--output-scale", "1/1000", "--output-bias", "0,1,2"
    real = integers / 1000 + [0, 1, 2]
    wanted = real if ending == "Identity" else np.exp(real) / np.exp(real).sum()
    run("export", path, "-o", tmp_path / "real.onnx", *options)
    for arguments in ((path, image, *options), (tmp_path / "real.onnx", image)):
        [row] = run_json("predict", *arguments)
        assert (row["output"], row["units"]) == (pytest.approx(wanted, abs=1e-5), [""] * 3)
    assert "raw" not in capsys.readouterr().err
    assert "gives 3 values" in failure("predict", path, image, "--output-scale", "1,2")
