import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from commands import failure, run, run_json
from deckpilot.codegen.dory import generate
from deckpilot.codegen.dory.export import CONFIG_FILE, ONNX_FILE, export_dory, golden_image
from deckpilot.codegen.dory.library import added_sources
from deckpilot.codegen.dory.limits import dory_layers
from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import save_onnx
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.requant import Requant
from deckpilot.graph.signature import Quantity
from deckpilot.graph.tensor import SIGNED, WIDE
from deckpilot.graph.window import Padding
from deckpilot.train.frontnet import Architecture
from front_end import no_states, quantised_frontnet, refused
from networks import conv, hard_images, pool, random_network

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses pthread barriers")
CHAIN = random_network((3, 12, 14), [conv(8), pool(), conv(8), conv(6, (6, 7), padding=0)])
TRUNK = random_network((1, 8, 10), [conv(8), conv(8), conv(8, 1)])
ADD = Sum("add", Requant(np.array([[90] * 8, [50] * 8]), np.zeros(8, np.int64), 7))


def residual(add=ADD, wiring=((0,), (1,), (1,), (3, 2), (4,))):
    return Network(TRUNK.signature, (*TRUNK.layers[:3], add, TRUNK.layers[3]), TRUNK.tail, wiring)


def with_first(network, **changes):
    return replace(network, layers=(replace(network.layers[0], **changes), *network.layers[1:]))


def sliding_heads():
    weights = np.random.default_rng(0).integers(-128, 128, (2, 8, 3, 2), np.int8)
    layers = (*TRUNK.layers, Head("map", weights, (2, 3), Padding(1, 1, 1, 0)))
    outputs = tuple(Quantity(f"out{n}") for n in range(4 + 2 * 4 * 4))
    wiring = ((0,), (1,), (2,), (3,), (3,))
    return Network(replace(TRUNK.signature, outputs=outputs), layers, tail.Tail(()), wiring)


def saved(network, folder):
    save_onnx(network_to_onnx(network), folder / "model.onnx")
    return folder / "model.onnx"


def golden(path):
    return np.loadtxt(path, np.int64, delimiter=",", usecols=[0])


def check_added_c(network, folder, integers):
    """On the host, from the integers of DORY's last layer for the golden image."""
    source, program = Path(__file__).with_name("dory_host.c"), folder / "host"
    flags = ["-Wall", "-Wextra", "-Werror", "-O2", "-ffp-contract=off", f"-I{folder}"]
    subprocess.run(
        [sys.executable, "-m", "ziglang", "cc", *flags, source, "-o", program], check=True
    )
    states = np.full((1, len(network.signature.states)), 0.2, np.float32)
    given = states.tobytes() + integers.tobytes()
    ran = subprocess.run([program], input=given, capture_output=True, check=True, timeout=60)
    expected = network.run(golden_image(network.signature.image_shape)[None], states)
    assert np.allclose(np.frombuffer(ran.stdout, np.float32), expected[0], 1e-6, 1e-6)


@pytest.mark.parametrize("network", [CHAIN, residual()], ids=["chain", "residual"])
def test_export_gives_the_reference_integers_in_onnxruntime(network, tmp_path):
    out = tmp_path / "out"
    run("export", saved(network, tmp_path), "--format", "dory", "-o", out)
    config = json.loads((out / CONFIG_FILE).read_text())
    assert config["BNRelu_bits"] == 64
    model = onnx.load(out / config["onnx_file"])
    onnx.checker.check_model(model, full_check=True)
    numbers = [int(node.output[0]) for node in model.graph.node]
    assert numbers == sorted(set(numbers))
    channels, *size = network.signature.image_shape
    image = golden(out / "input.txt").reshape(1, *size, channels).transpose(0, 3, 1, 2)
    images = np.vstack([image.astype(np.uint8), hard_images((channels, *size))])
    outputs = network.layer_outputs(images)
    assert np.array_equal(Session(model).run(images, no_states(images)), outputs[-1][:, :, 0, 0])
    for index, output in enumerate(outputs):
        assert np.array_equal(
            golden(out / f"out_layer{index}.txt"), output[0].transpose(1, 2, 0).ravel()
        )


def test_export_leaves_no_stale_layers(tmp_path):
    export_dory(CHAIN, tmp_path)
    export_dory(TRUNK, tmp_path)
    assert (tmp_path / ONNX_FILE).exists()
    assert len(list(tmp_path.glob("out_layer*"))) == len(TRUNK.layers)


@pytest.mark.parametrize(
    ("network", "layer", "cause"),
    [
        (with_first(TRUNK, fill=(100,)), "conv0", "pads with zeros"),
        (
            with_first(TRUNK, requant=replace(TRUNK.layers[0].requant, bounds=SIGNED)),
            "conv0",
            "signed",
        ),
        (random_network((1, 8, 8), [conv(4, stride=(1, 2))]), "conv0", "one stride"),
        (residual(Sum("add", replace(ADD.requant, bounds=WIDE))), "add", "pass 255"),
        (residual(Sum("add", replace(ADD.requant, b=ADD.requant.b + 1))), "add", "no offset"),
        (residual(wiring=((0,), (1,), (2,), (3, 3), (4,))), "add", "one block"),
    ],
)
def test_what_dory_cannot_express_is_refused_by_layer(network, layer, cause, tmp_path):
    with refused(f"layer {layer!r}", cause):
        export_dory(network, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@needs_linux
@pytest.mark.parametrize(
    ("network", "last", "dtype"),
    [(CHAIN, -1, "<i4"), (sliding_heads(), 2, "u1")],
    ids=["dense", "sliding"],
)
def test_added_c_gives_the_models_outputs(network, last, dtype, tmp_path):
    for name, text in added_sources(network, dory_layers(network)).items():
        (tmp_path / name).write_text(text)
    output = network.layer_outputs(golden_image(network.signature.image_shape)[None])[last]
    check_added_c(network, tmp_path, output[0].transpose(1, 2, 0).astype(dtype))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("print('no tiling found')", "no tiling found"),
        ("import a_missing_package", "--dory-python"),
        (
            "import os; os.makedirs('dory/hex'); open('dory/hex/dory_inputs.hex', 'w')",
            "unexpected files",
        ),
        ("import time; time.sleep(60)", "did not finish"),
    ],
)
def test_failing_dory_is_reported_and_leaves_nothing(script, cause, tmp_path, monkeypatch):
    home = tmp_path / "a dory"
    (home / "dory/Hardware_targets/PULP/Backend_Kernels/pulp-nn/64bit").mkdir(parents=True)
    (home / "network_generate.py").write_text(script)
    if "sleep" in script:
        monkeypatch.setattr(generate, "TIME_LIMIT_SECONDS", 0.2)
    model = saved(TRUNK, tmp_path)
    assert cause in failure(
        "build", model, "-o", tmp_path / "out", "--backend", "dory", "--dory", home
    )
    assert set(tmp_path.iterdir()) == {home, model}


def test_options_that_do_not_go_together_are_refused(tmp_path):
    command = ("build", saved(TRUNK, tmp_path), "-o", tmp_path / "out")
    assert "--dory PATH" in failure(*command, "--backend", "dory")
    assert "--backend dory" in failure(*command, "--dory", tmp_path)
    assert "checkout of DORY" in failure(*command, "--backend", "dory", "--dory", tmp_path)


@pytest.mark.dory
@needs_linux
def test_real_dory_generates_a_stateful_frontnet(tmp_path):
    network, out = quantised_frontnet(Architecture(stateful=True))[1], tmp_path / "a project"
    python = os.environ.get("DORY_PYTHON", sys.executable)
    options = ("--backend", "dory", "--dory", os.environ["DORY_HOME"], "--dory-python", python)
    assert run_json("build", saved(network, tmp_path), "-o", out, *options)["application"]
    assert (out / "deck/deck_config.h").exists()

    # Each layer again, with the weights, factors and shifts that DORY wrote.
    header = (out / "dory/inc/dory_network.h").read_text()
    names, shifts, checksums = (
        re.findall(r"\w+", re.search(rf"{table}\[.*?=(.*?);", header, re.DOTALL)[1])
        for table in ("Layers_name", "out_shift_vector", "activations_out_checksum")
    )
    x = golden_image(network.signature.image_shape)[None]
    expected = network.layer_outputs(x)
    for index, layer in enumerate(network.layers):
        if hasattr(layer, "weights"):
            data = (out / f"dory/hex/{names[index]}_weights.hex").read_bytes()
            size, (count, inputs, *window) = layer.weights.size, layer.weights.shape
            weights = np.frombuffer(data[:size], np.int8).reshape(count, *window, inputs)
            layer = replace(layer, weights=weights.transpose(0, 3, 1, 2))
        if hasattr(layer, "requant"):
            k, b = np.frombuffer(data[size:], "<i8").reshape(2, -1)
            layer = replace(layer, requant=Requant(k, b, int(shifts[index])))
        x = layer.run(x)
        assert np.array_equal(x, expected[index])
        stored = x.astype("<i4" if isinstance(layer, Head) else "u1")
        assert int(checksums[index]) == sum(stored.tobytes())
    check_added_c(network, out, stored)

    weights = out / f"dory/hex/{names[0]}_weights.hex"
    weights.write_bytes(weights.read_bytes()[::-1])
    with refused("unexpected weights", network.layers[0].name):
        generate.check_output(out / "dory", dory_layers(network), [])
