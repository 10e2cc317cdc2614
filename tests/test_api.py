import numpy as np
import pytest
import torch
from torch import nn

import deckpilot
from commands import run_json
from front_end import Custom, refused, scenes

SHAPE = (3, 17, 22)


@pytest.fixture(scope="module")
def net():
    def forward(net, image, tilt):
        x = net.first(image).relu()
        return net.last(torch.cat([(x + net.second(x)).mean((2, 3)), tilt], 1)).softmax(1)

    torch.manual_seed(0)
    second = nn.Conv2d(9, 9, 3, padding=1, groups=9)
    return Custom(forward, first=nn.Conv2d(3, 9, 3, 2, 1), second=second, last=nn.Linear(10, 5))


def test_from_a_module_to_the_simulated_chip(net, tmp_path):
    image, *images = scenes(9, SHAPE)
    int8 = deckpilot.load(net, SHAPE, ["tilt"]).quantize(images, 1 / 255, mean=0.5, std=0.25)
    built = int8.build(tmp_path / "build")
    result = built.run(image, tilt=0.3)
    wanted = net((torch.tensor(image[None]) / 255 - 0.5) / 0.25, torch.tensor([[0.3]]))
    np.testing.assert_allclose(result.output, wanted.detach()[0], atol=0.005)
    assert result.cycles == pytest.approx(sum(a.cycles for a in built.profile()), rel=0.2)
    assert "no states but" in built.no_image_because
    assert net.training  # as it was

    int8.save(tmp_path / "int8.onnx")
    again = deckpilot.load(tmp_path / "int8.onnx").run(image, tilt=0.3)
    np.testing.assert_allclose(again.output, result.output, atol=1e-5)


def test_a_float_model_runs_with_its_scaling_on_pixels_in_either_layout(net, tmp_path):
    (image,) = scenes(1, SHAPE)
    wanted = net((torch.tensor(image[None]) / 255 - 0.5), torch.tensor([[0.3]])).detach()[0]
    model = deckpilot.load(net, SHAPE, "tilt")
    result = model.scaled("1/255", 0.5).run(image.transpose(1, 2, 0), tilt=0.3)
    np.testing.assert_allclose(result.output, wanted, atol=1e-5)

    model.save(tmp_path / "net.onnx")
    np.save(tmp_path / "image.npy", image)
    options = "--input-scale", "1/255", "--mean", "0.5", "--state", "tilt=0.3"
    (printed,) = run_json("predict", tmp_path / "net.onnx", tmp_path / "image.npy", *options)
    np.testing.assert_allclose(printed["output"], wanted, atol=1e-5)


def test_further_outputs_are_numbered():
    net = Custom(lambda net, x: (net.one(x).mean((2, 3)), x.mean((2, 3))), one=nn.Conv2d(3, 1, 1))
    names = [output.name for output in deckpilot.load(net, SHAPE).signature.outputs]
    assert names == ["output", "output2_0", "output2_1", "output2_2"]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_channels_last_file_takes_the_same_images(channels, tmp_path):
    def forward(net, x):
        features = net.conv((x / 255).permute(0, 3, 1, 2)).relu()
        return net.last(features.permute(0, 2, 3, 1).flatten(1))

    torch.manual_seed(0)
    net = Custom(forward, conv=nn.Conv2d(channels, 4, 3, 3), last=nn.Linear(4 * 5 * 7, 2))
    deckpilot.load(net, (17, 22, channels)).save(tmp_path / "keras.onnx")
    image, *images = scenes(9, (channels, 17, 22))
    wanted = net(torch.tensor(image[None]).permute(0, 2, 3, 1).float()).detach()[0]
    int8 = deckpilot.load(tmp_path / "keras.onnx").quantize(images)
    np.testing.assert_allclose(int8.run(image).output, wanted, atol=0.01)


def test_mistakes_get_their_cause(net, tmp_path):
    model = deckpilot.load(net, SHAPE, ["tilt"])
    for cause, mistake in {
        "channels, rows, columns": lambda: deckpilot.load(net),
        "cannot export": lambda: deckpilot.load(net, (1, 17, 22), ["tilt"]),
        "quantize method": lambda: model.build(tmp_path),
        "['tilt']": lambda: model.run(scenes(1, SHAPE)[0], pitch=0),
        "not normalised": lambda: model.quantize(scenes(2, SHAPE) / 255, 1 / 255),
        "any label": lambda: model.quantize([(scenes(1, SHAPE)[0], 3)]),
        "at least one": lambda: model.quantize([]),
    }.items():
        with refused(cause):
            mistake()


@pytest.mark.parametrize("name", ["read_image", "Dataset", "RunningImage", "Predictor"])
def test_a_path_may_be_text(name, tmp_path):
    with pytest.raises(deckpilot.DeckpilotError, match=tmp_path.name):
        getattr(deckpilot, name)(str(tmp_path))
