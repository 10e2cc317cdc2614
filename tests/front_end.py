"""Images, models and file mutations for the tests of the layers up to the integer network."""

import contextlib
import io
import warnings
from functools import cache

import numpy as np
import onnx
import pytest
import torch

from deckpilot.data.images import find_inputs
from deckpilot.errors import DeckpilotError
from deckpilot.evaluate.feeding import feed_of
from deckpilot.geometry import CENTRE_CROP_ROW
from deckpilot.graph.signature import Signature
from deckpilot.quantize.post_training import quantize
from deckpilot.train.export import to_onnx
from deckpilot.train.frontnet import untrained


@contextlib.contextmanager
def refused(*parts):
    """Expect a one-line DeckpilotError that holds every part."""
    with pytest.raises(DeckpilotError) as caught:
        yield
    message = str(caught.value)
    assert "\n" not in message
    assert all(str(part) in message for part in parts), message


def count_refusals(original, path, read, rounds, span=None):
    """Feed `read` seeded mutations of a file; any other failure than a one-line refusal escapes."""
    random = np.random.default_rng(0)
    messages = []
    for _ in range(rounds):
        content = bytearray(original)
        for place in random.integers(span or len(content), size=random.integers(1, 4)):
            content[place] ^= random.choice([1, 2, 4, 16, 128, 255])
        if random.random() < 0.1:
            del content[random.integers(len(content)) :]
        path.write_bytes(content)
        try:
            read(path)
        except DeckpilotError as error:
            messages.append(str(error))
    assert not [message for message in messages if "\n" in message]
    return len(messages)


def scenes(count, shape, seed=0):
    """Random blocks of light and shade, with noise."""
    random = np.random.default_rng(seed)
    channels, rows, columns = shape
    blocks = random.normal(110, 45, (count, channels, rows // 4 + 1, columns // 4 + 1))
    smooth = blocks.repeat(4, 2).repeat(4, 3)[..., :rows, :columns]
    return (smooth + random.normal(0, 8, smooth.shape)).clip(0, 255).astype(np.uint8)


def extremes(shape):
    """Random, black, white and checkerboard images."""
    noise = np.random.default_rng(1).integers(0, 256, shape)
    checkerboard = 255 * ((np.indices(shape)[1:] // 8).sum(axis=0) % 2)
    return np.array([noise, 0 * noise, 0 * noise + 255, checkerboard], np.uint8)


def load_input(path, shape, crop_row=CENTRE_CROP_ROW):
    return feed_of(path, Signature(shape, (), ()), crop_row).image


def load_folder(folder, shape):
    return np.stack([load_input(path, shape) for path in find_inputs(folder)])


def no_states(images):
    return np.zeros((len(images), 0), np.float32)


@cache
def quantised_frontnet(architecture):
    model = to_onnx(untrained(architecture, seed=0))
    return model, quantize(model, scenes(4, architecture.signature.image_shape))


class Custom(torch.nn.Module):
    """`forward(modules, *inputs)` as a module."""

    def __init__(self, forward, **modules):
        super().__init__()
        self.function = forward
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def export(module, image_shape, states=0, batch=1, **options):
    """A module as a user would export it, with none of our metadata."""
    inputs = [torch.zeros(batch, *image_shape)] + [torch.zeros(batch, states)] * bool(states)
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        names = ["frame", "state"][: len(inputs)]
        torch.onnx.export(
            module.eval(), tuple(inputs), buffer, input_names=names, dynamo=False, **options
        )
    return onnx.load_from_string(buffer.getvalue())


SMALL = (1, 10, 12)


def every_feature():
    """A small network with two states that uses each kind of layer and of tail step."""

    def forward(net, image, state):
        features = net.body(image)
        y = net.last(torch.cat([net.branch(state), features], 1))
        angle = state[:, :1]
        first, rest = y.split([1, 3], dim=1)
        turned = first * angle.cos() - y[:, 1].unsqueeze(1) * angle.sin()
        return torch.cat([turned, -rest[:, ::2] / 2 + 1], 1), net.extra(features).sigmoid() * y[
            :, [3, 0, 2, 1] * 6
        ].softmax(1)[:, :1]

    torch.manual_seed(0)
    nn = torch.nn
    body = nn.Sequential(
        *(nn.Conv2d(1, 4, (3, 2), padding=(1, 0)), nn.MaxPool2d(3, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(120, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout()),
    )
    body[0].weight.data /= 64
    branch = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.ReLU())
    last, extra = nn.Linear(11, 4), nn.Linear(8, 1, bias=False)
    return Custom(forward, body=body, branch=branch, last=last, extra=extra)
