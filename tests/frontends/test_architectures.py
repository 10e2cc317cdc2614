"""Float networks as users export them: each follows its float form, and builds exactly."""

import json
from unittest.mock import patch

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import deckpilot
from agreement import assert_all_agree
from commands import run, run_json
from deckpilot.cli.main import main
from deckpilot.frontends.scaling import InputScaling
from deckpilot.quantize.post_training import measure_error, quantize
from float_networks import function
from front_end import export, scenes

SHAPE, CENTRED = (3, 16, 20), InputScaling(1 / 127.5, 1)


class Joined(nn.Module):
    """`join` gets the input and what each branch makes of it."""

    def __init__(self, join, *branches):
        super().__init__()
        self.join, self.branches = join, nn.ModuleList(branches)

    def forward(self, x):
        return self.join(x, *(branch(x) for branch in self.branches))


def shuffled(x):
    return x.view(1, 2, 4, 8, 10).transpose(1, 2).reshape(1, 8, 8, 10)


def conv(*arguments, **options):
    return nn.Conv2d(8, 8, *arguments, **options)


MIDDLES = {
    "concatenation": lambda: [Joined(lambda x, y: torch.cat([x[:, :3], y[:, 3:]], 1), conv(1))],
    "split and shuffle": lambda: [function(lambda x: shuffled(torch.cat(x.chunk(2, 1)[::-1], 1)))],
    "crop and pad": lambda: [function(lambda x: functional.pad(x[..., 1:, 2:-1], (1, 0, 2, 1)))],
    "mirrored padding": lambda: [nn.ReflectionPad2d(1)],
    "LeakyReLU": lambda: [conv(1), nn.LeakyReLU(0.1)],
    "PReLU": lambda: [conv(1), nn.PReLU(8), conv(1)],
    "HardSwish": lambda: [conv(1), nn.Hardswish()],
    "SiLU": lambda: [conv(1), nn.SiLU()],
    "sigmoid": lambda: [conv(1), nn.Sigmoid()],
    "tanh": lambda: [conv(1), nn.Tanh()],
    "squeeze and excite": lambda: [
        Joined(torch.mul, nn.Sequential(nn.AdaptiveAvgPool2d(1), conv(1), nn.Hardsigmoid()))
    ],
    "spatial attention": lambda: [Joined(lambda x, y: x * y.sigmoid(), nn.Conv2d(8, 1, 1))],
    "maximum": lambda: [Joined(torch.maximum, conv(3, 1, 1))],
    "nearest": lambda: [nn.Upsample(scale_factor=2)],
    "bilinear": lambda: [nn.Upsample((13, 17), mode="bilinear")],
    "transposed": lambda: [nn.ConvTranspose2d(8, 8, 4, 2, 1), nn.ReLU()],
    "multiplier": lambda: [nn.Conv2d(8, 16, 3, groups=8), nn.ReLU(), nn.Conv2d(16, 8, 1)],
    "groups and dilation": lambda: [conv(3, 1, 2, 2, groups=2), nn.ReLU()],
    "same average": lambda: [nn.AvgPool2d(3, 1, 1, count_include_pad=False)],
}


def assert_follows(module, folder, tolerance=0.06):
    for part in module.modules():  # by default the biases drown what a few layers see
        if isinstance(part, nn.Conv1d | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.kaiming_normal_(part.weight)
    model = export(module.eval(), SHAPE, opset_version=17)
    network = quantize(model, scenes(16, SHAPE), CENTRED)
    errors = measure_error(model, network, scenes(16, SHAPE, seed=1), CENTRED)
    spread = np.mean([error.spread for error in errors])
    assert np.mean([error.mean for error in errors]) < tolerance * spread
    assert_all_agree(network, folder)
    return network


def stem():
    torch.manual_seed(0)
    return [nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU()]


@pytest.mark.parametrize("name", MIDDLES)
def test_operators_between_layers(name, tmp_path):
    assert_follows(nn.Sequential(*stem(), *MIDDLES[name](), nn.Conv2d(8, 2, 3, 2)), tmp_path)


def test_one_dimensional_convolutions(tmp_path):
    along = (
        nn.Conv1d(8, 8, 3, padding=2, dilation=2),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Conv1d(8, 3, 2),
    )
    assert_follows(nn.Sequential(*stem(), function(lambda x: x.mean(2)), *along), tmp_path)


def test_a_dense_map_stays_integer_and_its_softmax_runs_on_the_host(tmp_path):
    module = nn.Sequential(*stem(), nn.ConvTranspose2d(8, 3, 4, 4), nn.Softmax(1))
    network = assert_follows(module, tmp_path)
    assert network.is_dense
    assert len(network.signature.outputs) == 3 * 32 * 40


def test_a_detectors_two_grids(tmp_path):
    heads = nn.Conv2d(8, 30, 1), nn.Sequential(conv(3, 2, 1), nn.ReLU(), nn.Conv2d(8, 30, 1))
    assert assert_follows(
        nn.Sequential(*stem(), Joined(lambda _, *both: both, *heads)), tmp_path
    ).is_dense


class WithDepth(nn.Module):
    def __init__(self):
        super().__init__()
        self.sees = nn.Sequential(*stem(), nn.Flatten(), nn.Linear(640, 6), nn.ReLU())
        self.joins = nn.Linear(6 + 64, 2)

    def forward(self, image, depth):
        return self.joins(torch.cat([self.sees(image), depth.flatten(1)], 1))


def outputs(model, path):
    return list(run_json("predict", model, path)[0]["output"])


def test_several_tensors_come_from_npz(tmp_path):
    module, random = WithDepth().eval(), np.random.default_rng(0)
    (tmp_path / "inputs").mkdir()
    for n, image in enumerate(scenes(32, SHAPE)):
        given = {"image": image[None] / 127.5 - 1, "depth": random.random((1, 1, 8, 8))}
        np.savez(tmp_path / f"inputs/{n}.npz", **given)
    tensors = tuple(torch.tensor(values, dtype=torch.float32) for values in given.values())
    path, last = tmp_path / "float.onnx", tmp_path / "inputs/31.npz"
    torch.onnx.export(module, tensors, path, input_names=list(given), dynamo=False)
    run("quantize", path, "--calibrate", tmp_path / "inputs", "-o", tmp_path / "int8.onnx")
    run("build", tmp_path / "int8.onnx", "-o", tmp_path / "out")
    expected = module(*tensors).detach().numpy()[0]
    np.testing.assert_allclose(outputs(path, last), expected, atol=1e-5)
    np.testing.assert_allclose(outputs(tmp_path / "out", last), expected, atol=0.005)


def test_signed_features_from_python(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(5, 8, 3, 1, 1), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4))
    features = np.random.default_rng(0).normal(-3, 20, (64, 5, 4, 9)).astype(np.float32)
    build = deckpilot.load(module, (5, 4, 9)).quantize(features).build(tmp_path / "out")
    expected = module(torch.tensor(features)).detach().numpy()
    assert build.no_image_because
    np.testing.assert_allclose(
        build.run(features[0]).output, expected[0], atol=0.05 * expected.std()
    )


def test_check_lists_every_obstacle_at_once(tmp_path, capsys):
    middle = nn.InstanceNorm2d(8), conv(1), function(torch.floor), conv(1)
    onnx.save(export(nn.Sequential(*stem(), *middle), (3, 400, 20)), tmp_path / "m.onnx")
    with (
        patch("sys.argv", ["deckpilot", "check", str(tmp_path / "m.onnx"), "--json"]),
        pytest.raises(SystemExit, match="1"),
    ):
        main()
    first, second, third, *_ = json.loads(capsys.readouterr().out)["problems"]
    assert "InstanceNormalization" in first
    assert "Floor" in second
    assert "324x324" in third


def test_check_foresees_a_build(tmp_path):
    verdict = run_json("check", "default")
    build = deckpilot.load("default").build(tmp_path / "out")
    assert verdict["ok"]
    assert verdict["l1_bytes"] == pytest.approx(build.bench.manifest.l1_bytes, 0.15)
    assert verdict["cycles"] == pytest.approx(sum(layer.cycles for layer in build.profile()), 0.15)
