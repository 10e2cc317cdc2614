"""Small graphs that exporters and quantisers write, against onnxruntime."""

import numpy as np
import onnx
import pytest
from tflite_files import run_onnx

from agreement import assert_build_agrees
from deckpilot.choices import View
from deckpilot.evaluate.feeding import feed_of
from deckpilot.evaluate.models import load_network
from deckpilot.frontends.inputs import with_usual_input
from deckpilot.frontends.onnx import read_graph
from deckpilot.frontends.quantised import network_from_quantised
from deckpilot.frontends.scaling import UNSTATED, InputScaling
from deckpilot.graph.onnx.file import with_view
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.quantize.post_training import quantize
from front_end import count_refusals, scenes

RANDOM = np.random.default_rng(0)
STEP = 1 / 16
CONSTANTS = {
    "w3": RANDOM.normal(0, 0.3, (4, 2, 3, 3)),
    "w1": RANDOM.normal(0, 0.5, (3, 4, 1, 1)),
    "dense": RANDOM.normal(0, 0.1, (72, 3)),
    "bias": RANDOM.normal(0, 1, 4),
    "q3": RANDOM.integers(-127, 128, (4, 2, 3, 3), np.int8),
    "qdense": RANDOM.integers(-127, 128, (144, 5), np.int8),
    "qsmall": RANDOM.integers(-127, 128, (5, 7), np.int8),
    "qbias": RANDOM.integers(-3000, 3000, 4, np.int32),
    "steps": RANDOM.uniform(1e-3, 3e-3, 4),
    "line": [[[[0.5, -1, 0.8]]]],
    "fine": 1 / 1024,
    "step": STEP,
    "half": STEP / 2,
    "low": np.uint8(0),
    "mid": np.uint8(100),
    "one": 1.0,
    "root": 2**0.5,
    "rim": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    "tenths": [1, 1, 0.7, 0.7],
    "thirds": [1, 1, 1 / 3, 1 / 3],
}


def graph(body, inputs="float[1,2,6,6] x", **constants):
    constants |= CONSTANTS
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => (float[1,?] out) '
        f"{{ {body} out = Flatten(y) }}"
    )
    used = {name for node in model.graph.node for name in node.input}
    for name in sorted(used & set(constants)):
        value = np.asarray(constants[name])
        value = value.astype(np.float32) if value.dtype.kind == "f" else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def both(model, network):
    """Our outputs and onnxruntime's, for random values in steps."""
    random, feeds = np.random.default_rng(1), {}
    for value in model.graph.input:
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        feeds[value.name] = (STEP * random.integers(-100, 100, shape)).astype(np.float32)
    feed = feed_of(feeds, network.signature)
    ours = network.run(feed.image[None], np.array([list(feed.states.values())]))
    return ours, run_onnx(model, feeds)[0]


def mark(result, x, scale="step", zero="mid"):
    return (
        f"{result}_q = QuantizeLinear({x}, {scale}, {zero}) "
        f"{result} = DequantizeLinear({result}_q, {scale}, {zero}) "
    )


CONVOLVED = (
    mark("a", "x")
    + "w = DequantizeLinear<axis=0>(q3, steps) s = Mul(steps, step) "
    + "b = DequantizeLinear<axis=0>(qbias, s) c = Conv<pads=[1,1,1,1]>(a, w, b) "
    + mark("m", "c")
)
MARKED = {
    "a ReLU after pooling": "p = MaxPool<kernel_shape=[1,2]>(m) r = Relu(p) " + mark("y", "r"),
    "a ReLU after a sum": "p = Add(m, m) r = Relu(p) " + mark("y", "r"),
    "a ReLU after joining": "p = Concat<axis=1>(m, a) r = Relu(p) " + mark("y", "r"),
    "a limit above": "p = Add(m, m) r = Min(p, one) " + mark("y", "r"),
    "a maximum": "p = Neg(m) " + mark("n", "p", "half") + "r = Max(m, n) " + mark("y", "r"),
    "a range in the tail for a ReLU": "f = Flatten(m) v = DequantizeLinear(qdense, fine) "
    + f"d = MatMul(f, v) {mark('e', 'd')} t = Tanh(e) {mark('u', 't', 'half')} "
    + f"k = DequantizeLinear(qsmall, fine) h = MatMul(u, k) {mark('y', 'h', 'half', 'low')}",
    "integers read with another scale": "y = DequantizeLinear(m_q, half, low)",
    "PyTorch's cast": "i = Cast<to=2>(m_q) y = DequantizeLinear(i, step, mid)",
    "padded integers": "i = Pad(m_q, rim, mid) y = DequantizeLinear(i, step, mid)",
}


@pytest.mark.parametrize("name", MARKED)
def test_marked_graphs(name):
    model = graph(CONVOLVED + MARKED[name])
    ours, theirs = both(model, network_from_quantised(with_usual_input(model), UNSTATED))
    np.testing.assert_allclose(ours, theirs, atol=2.01 * STEP if "sum" in name else 1.01 * STEP)


GRID = "float[1,2,8,9] x, float[1,2,4,5] depth"
JOINED = "f = Flatten(x) g = Flatten(p) y = Concat<axis=1>(f, g)"
POOL = "kernel_shape=[3,2], strides=[2,2], pads=[1,1,0,0], ceil_mode=1"
FLOAT = {
    "GELU through Erf": (
        "c = Conv(x, w3) d = Div(c, root) e = Erf(d) f = Add(e, one) g = Mul(c, f) y = Conv(g, w1)",
    ),
    "a softmax, then a 1x1 convolution": (
        "c = Conv(x, w3) s = Softmax<axis=1>(c) y = Conv(s, w1)",
    ),
    "spatial attention": (
        "c = Conv(x, w3) e = Conv(c, w1) a = ReduceMean<axes=[1]>(e) m = ReduceMax<axes=[1]>(e) "
        "j = Concat<axis=1>(a, m) y = Conv(j, w3)",
    ),
    "channel attention": (
        "c = Conv(x, w3) m = GlobalAveragePool(c) t = Transpose<perm=[0,2,3,1]>(m) "
        "a = Conv<pads=[0,1,0,1]>(t, line) s = Sigmoid(a) u = Transpose<perm=[0,3,1,2]>(s) "
        "p = Mul(c, u) y = Conv(p, w1)",
    ),
    "layer normalisation": ("c = Conv(x, w3) y = LayerNormalization(c, bias, bias)",),
    "a logarithm": ("c = Conv(x, w3) a = Abs(c) p = Add(a, one) y = Log(p)",),
    "a generalised mean": (
        "c = Conv(x, w3) r = Relu(c) p = Pow(r, root) m = GlobalAveragePool(p) y = Pow(m, step)",
    ),
    "a logarithm between layers": (
        "c = Conv(x, w3) r = Relu(c) p = Add(r, one) l = Log(p) y = Conv(l, w1)",
    ),
    "unit vectors": ("c = Conv(x, w3) n = ReduceL2<axes=[1]>(c) y = Div(c, n)",),
    "a scale of 0.7": ("r = Resize(x, , tenths) y = GlobalAveragePool(r)", "float[1,1,10,10] x"),
    "a scale of a third": (
        'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'
        "(x, , thirds)",
        "float[1,1,3,48] x",
    ),
    "a second map, convolved": (
        f"c = Conv<pads=[1,0,1,2], strides=[1,2]>(depth, w3, bias) p = Relu(c) {JOINED}",
        GRID,
    ),
    "a second map's maxima": (f"p = MaxPool<{POOL}>(depth) {JOINED}", GRID),
    "a second map's means": (f"p = AveragePool<{POOL}>(depth) {JOINED}", GRID),
    "a second map's means with zeros": (
        f"p = AveragePool<{POOL}, count_include_pad=1>(depth) {JOINED}",
        GRID,
    ),
}


@pytest.mark.parametrize("name", FLOAT)
def test_float_graphs(name):
    model = graph(*FLOAT[name])
    ours, theirs = both(model, read_graph(with_usual_input(model)))
    np.testing.assert_allclose(ours, theirs, atol=3e-3 if "Erf" in name else 1e-5)


@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1)])
def test_a_range_that_pictures_nearly_reached_keeps_their_scaling(black, white):
    scale = np.float32(0.975 * (white - black) / 255)
    body = mark("a", "x", "scale", "zero") + mark("y", "a", "scale")
    model = graph(body, "float[1,1,1,256] x", scale=scale, zero=np.uint8(-128 * black))
    network = network_from_quantised(with_usual_input(model), UNSTATED)
    pixels = np.arange(256, dtype=np.uint8).reshape(1, 1, 1, -1)
    [theirs] = run_onnx(model, {"x": np.float32(black + pixels / 255 * (white - black))})
    np.testing.assert_allclose(network.run(pixels, np.zeros((1, 0))), theirs, atol=1.01 * scale)


@pytest.mark.parametrize(("last", "is_evident"), [(0, False), (-128, True)])
def test_a_symmetric_range_does_not_tell_how_pictures_were_scaled(last, is_evident):
    body = mark("a", "x", "scale", "zero") + mark("y", "a", "scale", "last")
    model = graph(body, "float[1,1,6,6] x", scale=2 / 255, zero=np.int8(0), last=np.int8(last))
    network = network_from_quantised(with_usual_input(model), UNSTATED)
    assert network.signature.takes_pictures == is_evident


@pytest.mark.filterwarnings("ignore:the first layers give")
@pytest.mark.parametrize(
    "name",
    [
        "a softmax, then a 1x1 convolution",
        "spatial attention",
        "a second map, convolved",
        "channel attention",
        "a logarithm between layers",
    ],
)
def test_float_graphs_are_quantised_and_built(name, tmp_path):
    model = graph(*FLOAT[name])
    signature = read_graph(model).signature
    images = scenes(8, signature.image_shape)
    network = quantize(InputScaling(1 / 64).on_pixels(model), images)
    states = np.linspace(-1, 1, len(signature.states), dtype=np.float32)
    exact = read_graph(model).run(images[:1] / np.float32(64), states[None])
    assert np.abs(network.run(images[:1], states[None]) - exact).max() < 0.05 * np.ptp(exact)
    assert_build_agrees(network, tmp_path, images[:1], states)


@pytest.mark.filterwarnings("ignore:the first layers give")
@pytest.mark.parametrize(
    ("body", "version"),
    [
        ("c = Conv(x, w3) r = Relu(c) y = Conv(r, w1)", "1"),
        ("c = Conv<dilations=[2,2]>(x, w3) r = Relu(c) y = Conv(r, w1)", "2"),
        ("c = Conv(x, w3) r = LeakyRelu(c) y = Conv(r, w1)", "2"),
        ("c = Conv(x, w3) y = Softmax<axis=1>(c)", "2"),
        ("c = Conv(x, w3) y = Log(c)", "2"),
    ],
)
def test_an_int8_file_states_the_version_that_its_operators_need(body, version):
    network = quantize(with_view(graph(body), View.MIDDLE), scenes(4, (2, 6, 6)))
    model = network_to_onnx(network)
    for written in (model, with_view(model, View.MIDDLE)):
        assert {p.key: p.value for p in written.metadata_props}["deckpilot.format"] == version


def test_damaged_quantised_files_are_refused_in_one_line(tmp_path):
    data = graph(CONVOLVED + MARKED["a ReLU after pooling"]).SerializeToString()
    assert 50 < count_refusals(data, tmp_path / "model.onnx", load_network, 200) < 200


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damaged_tensor_files_are_refused_in_one_line(tmp_path, save):
    signature = read_graph(with_usual_input(graph("y = Relu(x)", "float[1,2,2,2] x"))).signature
    path = tmp_path / ("x.npy" if save is np.save else "x.npz")
    save(path, np.ones((1, 2, 2, 2), np.float32))
    assert 50 < count_refusals(path.read_bytes(), path, lambda p: feed_of(p, signature), 300) < 300
