"""PyTorch networks as users bring them: two well-known styles, and seeded random ones."""

from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from deckpilot.frontends.scaling import InputScaling
from front_end import Custom, export, scenes

IMAGENET = InputScaling(1 / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def function(forward):
    return Custom(lambda _, x: forward(x))


def residual(body, skip=None):
    return Custom(lambda net, x: net.body(x) + net.skip(x), body=body, skip=skip or nn.Identity())


def unit(inputs, outputs, size, stride=1, groups=1, activation=nn.Identity):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


def mobilenet():
    layers, channels = [unit(3, 8, 3, 2, activation=nn.ReLU6)], 8
    for outputs, stride in ((8, 1), (16, 2), (16, 1), (24, 2), (24, 1)):
        wide = 4 * channels
        body = nn.Sequential(
            unit(channels, wide, 1, activation=nn.ReLU6),
            unit(wide, wide, 3, stride, wide, nn.ReLU6),
            unit(wide, outputs, 1),
        )
        layers.append(residual(body) if stride == 1 else body)
        channels = outputs
    layers += [unit(channels, 64, 1, activation=nn.ReLU6), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Dropout(), nn.Linear(64, 10))


def resnet():
    layers, channels = [unit(3, 16, 7, 2, activation=nn.ReLU), nn.MaxPool2d(3, 2, 1)], 16
    for outputs, stride in ((16, 1), (32, 2), (32, 1), (48, 2)):
        first = unit(channels, outputs, 3, stride, activation=nn.ReLU)
        skip = unit(channels, outputs, 1, stride) if stride > 1 else None
        layers += [residual(nn.Sequential(first, unit(outputs, outputs, 3)), skip), nn.ReLU()]
        channels = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


def scaled(images, scaling):
    scale, mean, std = (np.reshape(v, (-1, 1, 1)) for v in vars(scaling).values())
    return torch.tensor((images * scale - mean) / std, dtype=torch.float32)


@torch.no_grad()
def settle(module, *inputs):
    """Give each BatchNorm the statistics of `inputs`, and gains of either sign."""
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            norm.momentum = 1.0
            norm.weight.uniform_(0.5, 1.5)
            norm.weight[2::7] *= -1
            norm.bias.normal_(0.3, 0.3)
    module.train()(*inputs)
    return module.eval()


class RandomNetwork(NamedTuple):
    module: nn.Module
    image_shape: tuple[int, int, int]
    states: int
    scaling: InputScaling

    def export(self, **options):
        return export(self.module, self.image_shape, self.states, **options)


def random_network(seed):
    """Odd sizes, 1 to 130 channels and every supported operator, small enough for the chip."""
    random = Random(seed)
    torch.manual_seed(seed)
    shape = (random.choice([1, 3]), random.randint(7, 37), random.randint(7, 37))
    scalings = [InputScaling(1 / 255), InputScaling(1 / 255, 0.5, 0.25), InputScaling(1, 110, 50)]
    scaling = random.choice(scalings + [IMAGENET] * (shape[0] == 3))
    states = random.choice([0, 0, 1, 3])
    images = scaled(scenes(16, shape, seed), scaling)
    blocks, heads, depths, x = nn.ModuleList(), nn.ModuleList(), [], images
    count = random.randint(1, 5)
    with torch.no_grad():
        for depth in range(count):
            blocks.append(random.choice(_BLOCKS)(random, *x.shape[1:]))
            x = blocks[-1](x)
            if depth == count - 1 or random.random() < 0.2:
                heads.append(_head(random, states * (depth == count - 1), *x.shape[1:]))
                depths.append(depth)

    def forward(net, x, *state):
        tensors = [x := block(x) for block in net.blocks]
        return tuple(head(tensors[n], *state) for head, n in zip(net.heads, depths, strict=True))

    module = Custom(forward, blocks=blocks, heads=heads)
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            norm.eps = 0.02  # untrained features may be constant, and would be magnified 300 times
    settle(module, images, *[torch.randn(len(images), states)] * bool(states))
    return RandomNetwork(module, shape, states, scaling)


def _width(random, weights_each, positions):
    wanted = random.choice([random.randint(1, 12), random.randint(1, 130)])
    return max(min(wanted, 30_000 // weights_each, 40_000 // positions), 1)


def _activation(random):
    clamped = function(lambda x: x.relu().clamp(max=6))
    return random.choice([nn.ReLU(), nn.ReLU(), nn.ReLU6(), clamped, nn.Identity(), nn.Identity()])


def _conv(random, channels, rows, columns):
    size = [random.randint(1, min(side, 5)) for side in (rows, columns)]
    dilation = 2 if random.random() < 0.2 and 2 * max(size) <= min(rows, columns) else 1
    stride = random.choice([1, 1, 2, 3, (1, 2)])
    padding = [random.choice([0, side // 2, side // 2, side]) for side in size]
    outputs = _width(random, channels * size[0] * size[1] * dilation**2, (rows + 9) * (columns + 9))
    groups = 2 if channels % 2 == outputs % 2 == 0 and random.random() < 0.5 else 1
    if random.random() < 0.3:
        groups = outputs = channels
    bias = random.random() < 0.5
    conv = nn.Conv2d(channels, outputs, size, stride, padding, dilation, groups, bias)
    before = [nn.ZeroPad2d((0, 1, 2, 0))] * (random.random() < 0.2)
    after = [nn.BatchNorm2d(outputs), _activation(random)]
    return nn.Sequential(*before, conv, *after[:: random.choice([1, 1, -1])])


def _pool(random, channels, rows, columns):
    size = random.randint(1, min(rows, columns, 3))
    window = size, random.randint(1, size), random.randint(0, size // 2)
    pools = nn.AvgPool2d(*window), nn.MaxPool2d(*window, ceil_mode=random.random() < 0.5)
    return nn.Sequential(random.choice(pools), _activation(random))


def _residual(random, channels, rows, columns):
    wide = _width(random, 9 * channels, rows * columns)
    body = nn.Sequential(
        *[nn.BatchNorm2d(channels), nn.ReLU()] * (random.random() < 0.3),
        unit(channels, wide, random.choice([1, 3])),
        _activation(random),
        unit(wide, channels, 1),
    )
    skip = unit(channels, channels, 1) if random.random() < 0.3 else None
    return nn.Sequential(residual(body, skip), _activation(random))


_BLOCKS = _conv, _conv, _conv, _pool, _residual


def _head(random, states, channels, rows, columns):
    outputs, size = random.randint(1, 6), channels * rows * columns
    ways = [
        (nn.AdaptiveAvgPool2d(1), channels),
        (function(lambda x: x.mean((2, 3))), channels),
        (function(lambda x: x.amax((2, 3))), channels),
        (function(lambda x: functional.max_pool2d(x, (rows, columns))), channels),
    ]
    if size <= 1000:
        ways += [(nn.Identity(), size)] * 2
    if rows * columns <= 600:
        cells = 2 * ((rows + 1) // 2) * ((columns + 1) // 2)
        ways += [(nn.Conv2d(channels, 2, 3, 2, 1), cells)] * 2
    first, features = random.choice(ways)
    body = nn.Sequential(first, random.choice([nn.Flatten(), function(_flat_view)]))
    if not states and random.random() < 0.3:
        return Custom(lambda net, x, *_: net.body(x), body=body)
    if random.random() < 0.2:
        body.append(nn.BatchNorm1d(features))
    if random.random() < 0.5:
        hidden = _width(random, features, 1)
        body.extend([nn.Linear(features, hidden), nn.BatchNorm1d(hidden), _activation(random)])
        features = hidden
    last = nn.Linear(features + states, outputs, bias=random.random() < 0.7)
    end = random.choice([nn.Identity(), nn.Sigmoid(), nn.Tanh(), nn.Softmax(1), nn.LogSoftmax(1)])

    def forward(net, x, *state):
        return net.end(net.last(torch.cat([net.body(x), *state], 1) if states else net.body(x)))

    return Custom(forward, body=body, last=last, end=end)


def _flat_view(x):
    return x.reshape(x.size(0), -1)
