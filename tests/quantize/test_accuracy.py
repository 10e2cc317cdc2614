import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn

from deckpilot.graph.onnx.session import Session
from deckpilot.graph.onnx.write import network_to_onnx
from deckpilot.graph.ops.conv import Conv
from deckpilot.quantize.post_training import measure_error, quantize
from deckpilot.train.checkpoint import load_checkpoint
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import Architecture
from front_end import SMALL, export, load_folder, no_states, quantised_frontnet, refused, scenes

SHAPE = (1, 96, 160)
LIMITS = [0.025, 0.025, 0.025, 0.06]
STATEFUL = Architecture("160x32", stateful=True)


def altered(frames):
    x = frames.astype(float)
    moved = [x[..., ::-1], np.roll(x, 23, 3), np.roll(x, -9, 2), np.roll(x[..., ::-1], -41, 3)]
    lit = [x * 1.5, x * 0.6, x + 40, x * 2.5, (x - 80) * 1.6 + 80]
    noisy = x + np.random.default_rng(1).normal(0, 8, x.shape)
    return np.concatenate([*moved, *lit, noisy]).clip(0, 255).astype(np.uint8)


def mean_errors(model, network, images):
    return [error.mean for error in measure_error(model, network, images)]


@pytest.fixture(scope="module")
def published(shared):
    model = to_onnx(load_checkpoint(shared / "data/frontnet/Frontnet160x32.pt"))
    return model, load_folder(shared / "data/frames", SHAPE)


def test_three_frames_calibrate_the_published_model(shared, published):
    model, frames = published
    network = quantize(model, frames)
    assert network.macs == 14_138_880
    for others in (load_folder(shared / "data/streets", SHAPE), altered(frames)):
        np.testing.assert_array_less(mean_errors(model, network, others), LIMITS)


def test_a_person_frame_left_out_of_the_calibration(published):
    model, frames = published
    network = quantize(model, frames[1:])
    np.testing.assert_array_less(mean_errors(model, network, altered(frames[:1])), LIMITS)


@pytest.mark.parametrize("kind", ["covered lens", "blank wall", "dark", "glare"])
def test_useless_frames_calibrate_the_published_model_as_well(shared, published, kind):
    model, frames = published
    noise = np.random.default_rng(0).normal(0, 1.5, frames.shape)
    useless = {"covered lens": 4, "blank wall": 120, "dark": frames * 0.06, "glare": 250}[kind]
    network = quantize(model, (useless + noise).clip(0, 255).astype(np.uint8))
    for others in (load_folder(shared / "data/streets", SHAPE), altered(frames)):
        np.testing.assert_array_less(mean_errors(model, network, others), LIMITS)


@pytest.mark.parametrize("factor", [1 / 512, 512])
def test_the_scale_of_a_channel_changes_nothing(factor):
    """Powers of two scale floats exactly, so the integers must be the very same."""
    torch.manual_seed(0)
    first, depthwise, last = nn.Conv2d(1, 6, 3), nn.Conv2d(6, 6, 3, groups=6), nn.Linear(72, 3)
    layers = first, nn.ReLU(), depthwise, nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), last
    images = scenes(8, SMALL)
    before = quantize(export(nn.Sequential(*layers), SMALL), images)
    for writer, channel in ((first, 1), (first, 2), (depthwise, 4)):
        writer.weight.data[channel] *= factor
        writer.bias.data[channel] *= factor
    depthwise.weight.data[1:3] /= factor
    last.weight.data[:, 48:60] /= factor
    after = quantize(export(nn.Sequential(*layers), SMALL), images)
    pairs = zip(*(n.layer_outputs(images) for n in (before, after)), strict=True)
    for old, new in pairs:
        np.testing.assert_array_equal(old, new)


def test_requantisation_is_safe_and_exact_in_float32():
    _, network = quantised_frontnet(STATEFUL)
    network.prove_no_overflow()
    convs = [layer for layer in network.layers if isinstance(layer, Conv)]
    assert [conv.name for conv in convs[:2]] == ["conv", "layer1.conv1"]
    for conv in convs:
        for values in (conv.requant.k, conv.requant.b):
            np.testing.assert_array_equal(values.astype(np.float32).astype(np.int64), values)
        assert np.abs(conv.weights).max(axis=(1, 2, 3)).min() > 110


def test_the_pitch_branch_stays_float():
    model, network = quantised_frontnet(STATEFUL)
    images, pitch = scenes(1, SHAPE).repeat(3, 0), np.float32([[-1], [0], [1]])
    exact, rounded = Session(model).run(images, pitch), network.run(images, pitch)
    assert np.abs(exact - exact[1]).max() > 1e-3
    np.testing.assert_allclose(rounded - rounded[1], exact - exact[1], atol=1e-5)


def small_model(gains, offsets):
    torch.manual_seed(0)
    norm = nn.BatchNorm2d(len(gains))
    norm.weight.data, norm.bias.data = torch.tensor(gains), torch.tensor(offsets)
    norm.running_var.fill_(60**2)
    layers = nn.Conv2d(1, len(gains), 3), norm, nn.ReLU(), nn.Flatten()
    module = nn.Sequential(*layers, nn.Linear(80 * len(gains), 2))
    return export(module, SMALL, do_constant_folding=False)


@pytest.mark.parametrize(
    ("gains", "offsets"),
    [
        pytest.param([1.0, -1.0, -0.5], [0.5, 0.5, 0.5], id="negative gains"),
        pytest.param([1.0, 0.0, 0.0, 1e-20], [0.5, 0.0, 0.7, 1e-20], id="constant channels"),
        pytest.param([1.0, 1.0, 1e-6], [0.5, -1e9, 0.0], id="dead and faint channels"),
        pytest.param([0.0, 0.0], [0.0, -1.0], id="a dead layer"),
    ],
)
def test_degenerate_channels(gains, offsets):
    model = small_model(gains, offsets)
    network = quantize(model, scenes(4, SMALL))
    assert max(mean_errors(model, network, scenes(32, SMALL, seed=1))) < 0.01


def test_black_calibration_images_give_a_legal_network():
    model, black = small_model([1.0, -1.0], [0.5, 0.5]), np.zeros((1, *SMALL), np.uint8)
    assert max(mean_errors(model, quantize(model, black), black)) < 0.01


def test_the_same_input_gives_the_same_bytes_and_honest_errors():
    model, images = small_model([1.0, -1.0], [0.5, 0.5]), scenes(4, SMALL)
    network = quantize(model, images)
    written = network_to_onnx(network)
    assert written == network_to_onnx(quantize(model, images))
    exact, rounded = (Session(form).run(images, no_states(images)) for form in (model, written))
    errors = [(error.mean, error.max) for error in measure_error(model, network, images)]
    gaps = np.abs(exact - rounded)
    np.testing.assert_allclose(errors, np.stack([gaps.mean(0), gaps.max(0)], 1), atol=1e-6)


def test_memory_does_not_grow_with_the_images():
    model, peaks = small_model([1.0], [0.5]), []
    for count in (5000, 50_000):
        images = np.broadcast_to(scenes(1, SMALL), (count, *SMALL))
        tracemalloc.start()
        quantize(model, images)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("images", [scenes(0, SMALL), scenes(1, SHAPE), scenes(1, SMALL) / 255])
def test_unsuitable_calibration_images(images):
    with refused("at least one uint8 image of shape (1, 10, 12)"):
        quantize(small_model([1.0], [0.0]), images)
