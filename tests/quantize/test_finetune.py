import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from commands import run
from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.quantize import finetune as finetuning
from deckpilot.quantize.finetune import SCHEDULE, finetune
from deckpilot.quantize.finetune_model import Distillation
from deckpilot.quantize.post_training import measure_error, quantize, read_float_graph
from float_networks import function, residual, settle, unit
from front_end import SMALL, Custom, every_feature, export, refused, scenes

SHORT = replace(SCHEDULE, epochs=2)
IMAGES, OTHERS = scenes(40, SMALL), scenes(64, SMALL, seed=1)
PIXELS = torch.from_numpy(OTHERS).float()


def with_states():
    return export(every_feature(), SMALL, states=2)


def with_sliding_head():
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 4, 3, stride=2), nn.ReLU(), nn.Conv2d(4, 2, 1), nn.Flatten()
    return export(nn.Sequential(*layers), SMALL)


def with_branches():
    def forward(net, image):
        x = net.body(image)
        return net.last(x), x.mean((2, 3))

    torch.manual_seed(0)
    body = nn.Sequential(
        *(function(lambda x: (x - 110) / 50), unit(1, 4, 3), nn.MaxPool2d(3, 2, 1)),
        *(residual(unit(4, 4, 3, groups=4, activation=nn.ReLU6)), nn.ReLU()),
    )
    return export(settle(Custom(forward, body=body, last=nn.Conv2d(4, 2, 3, 2, 1)), PIXELS), SMALL)


@pytest.fixture(params=[with_states, with_sliding_head, with_branches])
def model(request):
    return request.param()


def test_training_starts_from_the_plain_network_and_the_float_model(model):
    plain = quantize(model, IMAGES)
    pair = Distillation(read_float_graph(model), plain)
    assert network_to_onnx(pair.network()) == network_to_onnx(plain)
    states = np.full((len(OTHERS), len(plain.signature.states)), 0.2, np.float32)
    taught = plain.tail.run(pair.teacher(PIXELS).flatten(1).numpy(), states)
    np.testing.assert_allclose(taught, Session(model).run(OTHERS, states), atol=1e-4)


@torch.no_grad()
def test_the_student_computes_what_its_integer_network_does(model):
    plain = quantize(model, IMAGES)
    pair = Distillation(read_float_graph(model), plain)
    torch.manual_seed(0)
    for parameter in pair.parameters():
        parameter += 2 * torch.randn_like(parameter)
    states = np.zeros((len(OTHERS), len(plain.signature.states)), np.float32)
    trained = plain.tail.run(pair.student(PIXELS).flatten(1).numpy(), states)
    gaps = np.abs(trained - pair.network().run(OTHERS, states))
    assert (gaps < 1e-4).mean() > 0.95  # float32 may round a rare activation the other way
    assert np.abs(trained - plain.run(OTHERS, states)).mean() > 1e-3


def test_training_repairs_a_badly_rounded_network(monkeypatch):
    model = with_sliding_head()
    good = quantize(model, IMAGES)
    first = replace(good.layers[0], weights=(good.layers[0].weights * 0.9).astype(np.int8))
    bad = replace(good, layers=(first, *good.layers[1:]))
    monkeypatch.setattr(finetuning, "quantize", lambda *_: bad)
    network, comparison = finetune(model, IMAGES, replace(SCHEDULE, learning_rate=0.2))
    assert comparison.kept == "finetuned"
    before, after = (sum(e.mean for e in measure_error(model, n, OTHERS)) for n in (bad, network))
    assert after < before / 2


def test_harmful_training_leaves_the_plain_network(model):
    network, comparison = finetune(model, IMAGES, replace(SHORT, learning_rate=50, annealed=False))
    assert comparison.kept == "plain"
    assert network_to_onnx(network) == network_to_onnx(quantize(model, IMAGES))


def test_a_network_that_could_overflow_is_not_kept(monkeypatch):
    honest = Distillation.network

    def overflowing(pair):
        network = honest(pair)
        first = network.layers[0]
        first = replace(first, requant=replace(first.requant, k=first.requant.k * 1024))
        return replace(network, layers=(first, *network.layers[1:]))

    monkeypatch.setattr(Distillation, "network", overflowing)
    _, comparison = finetune(with_sliding_head(), IMAGES, SHORT)
    assert (comparison.kept, comparison.finetuned) == ("plain", None)


def test_one_image_leaves_none_to_hold_back():
    with refused("at least two"):
        finetune(with_sliding_head(), IMAGES[:1])


def test_the_command_says_what_it_kept_and_needs_torch_only_for_this(tmp_path):
    onnx.save(with_sliding_head(), tmp_path / "float.onnx")
    (tmp_path / "inputs").mkdir()
    for number, image in enumerate(IMAGES[:5]):
        np.save(tmp_path / f"inputs/{number}.npy", image)
    command = ["quantize", tmp_path / "float.onnx", "--calibrate", tmp_path / "inputs"]
    command += ["--input-scale", "1", "-o"]
    without_torch = (
        "import sys; sys.modules['torch'] = None; import deckpilot.cli.main as m; m.main()"
    )
    subprocess.run([sys.executable, "-c", without_torch, *command, tmp_path / "a.onnx"], check=True)
    printed = run(*command, tmp_path / "b.onnx", "--finetune")
    same = (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    assert printed.startswith(f"Kept the {'plain' if same else 'finetuned'} network")
