"""Random integer networks whose activations use the whole 0..255 range, and images for them."""

import numpy as np

from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.conv import Conv, accumulate, accumulator_range
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.requant import Requant
from deckpilot.graph.signature import Quantity, Signature
from deckpilot.graph.window import Padding, Window


def conv(channels, size=3, stride=1, padding=None):
    size = _pair(size)
    padding = (size[0] // 2, size[1] // 2) * 2 if padding is None else padding
    return channels, Window(size, _pair(stride), _padding(padding))


def pool(size=2, stride=None, padding=0):
    return None, Window(_pair(size), _pair(stride or size), _padding(padding))


def random_network(image_shape, specs, outputs=4, seed=0):
    """`specs` are results of `conv` and `pool`; a head follows them."""
    random = np.random.default_rng(seed)
    x = random.integers(0, 256, (2, *image_shape), np.uint8)
    layers = []
    for index, (channels, window) in enumerate(specs):
        if channels is None:
            layers.append(MaxPool(f"pool{index}", window))
        else:
            weights = random.integers(-128, 128, (channels, x.shape[1], *window.size), np.int8)
            layers.append(Conv(f"conv{index}", weights, window, _requant(weights, window, x)))
        x = layers[-1].run(x)
    layers.append(Head("head", random.integers(-128, 128, (outputs, *x.shape[1:]), np.int8)))
    scale = tail.Constant(np.full(outputs, 2**-16, np.float32))
    program = tail.Tail((scale, tail.Binary("Mul", tail.RESULTS, tail.FIRST_STEP)))
    names = tuple(Quantity(f"out{index}") for index in range(outputs))
    return Network(Signature(image_shape, (), names), tuple(layers), program)


def hard_images(shape, seed=0):
    """Random, black, white and two checkerboards."""
    rows, columns = np.indices(shape[1:])
    boards = [255 * ((rows // side + columns // side) % 2) for side in (1, 8)]
    noise = np.random.default_rng(seed).integers(0, 256, shape)
    images = [np.broadcast_to(image, shape) for image in (noise, 0, 255, *boards)]
    return np.stack(images).astype(np.uint8)


def _requant(weights, window, x):
    """Spreads the sums that `x` gives a little beyond 0..255, so that both ends saturate."""
    sums = accumulate(x, weights, window)
    centre, gain = sums.mean(axis=(0, 2, 3)), 80 / max(sums.std(), 200)
    worst = np.abs(accumulator_range(weights)).max() * 2 * gain + 512
    shift = 30 - int(np.ceil(np.log2(worst)))
    k = np.maximum(1, gain * 2**shift * np.linspace(0.7, 1, len(weights))).astype(np.int64)
    b = (110 * 2**shift - k * centre).astype(np.float32).astype(np.int64)
    return Requant(k, b, shift)


def _pair(value):
    return value if isinstance(value, tuple) else (value, value)


def _padding(value):
    return Padding(*(value if isinstance(value, tuple) else (value,) * 4))
