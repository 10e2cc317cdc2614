"""For each operator, a random layer on given tensors. `random_graphs` strings them together."""

import math

import numpy as np

from deckpilot.graph.ops.blend import Blend
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.conv import Conv, accumulate
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.maximum import Maximum
from deckpilot.graph.ops.pixels import FILLED, Pixels
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.product import Product
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.ops.table import Table
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import BYTES, SIGNED, UNSIGNED, WIDE
from deckpilot.graph.window import Padding, Window

POINT = Window((1, 1))


def random_window(builder, source, same=False, dilated=False):
    random, (channels, *sides) = builder.random, builder.shape(source)
    if same:
        size = tuple(random.choice((1, 1, 3, 3, 5)) for _ in sides)
        return Window(size, (1, 1), Padding(*(side // 2 for side in size * 2)))
    if random.random() < 0.08 and channels * math.prod(sides) < 3000:
        return Window(tuple(sides))
    size = tuple(random.choice((1, 2, 3, 3, 4, 5)) for _ in sides)
    gaps = tuple(random.choice((1, 2, 3)) if dilated else 1 for _ in sides)
    padding = Padding(*map(random.randrange, Window(size, dilation=gaps).extent * 2))
    window = Window(size, tuple(random.choice((1, 1, 2, 2, 3)) for _ in sides), padding, gaps)
    return POINT if window.problem(builder.shape(source)) else window


def _channels(builder, source, window):
    """Up to 130, as far as a layer of that width still fits the chip."""
    inputs, rows, columns = builder.shape(source)
    room = min(
        60_000 // (inputs * math.prod(window.extent)), 40_000 // (rows * columns), 2500 // columns
    )
    return builder.random.randint(1, max(1, min(builder.random.choice((6, 20, 130)), room)))


def conv(builder, source, window=None, channels=None, bounds=None, depthwise=None):
    random, x, inputs = builder.random, builder.values[source], builder.shape(source)[0]
    window = window or random_window(builder, source, dilated=random.random() < 0.25)
    if depthwise is None:
        depthwise = channels in (None, inputs) and random.random() < 0.3
    outputs = inputs if depthwise else channels or _channels(builder, source, window)
    common = [n for n in range(1, inputs + 1) if not inputs % n and not outputs % n]
    groups = inputs if depthwise else random.choice([1, 1, 1, *common])
    weights = builder.arrays.integers(-128, 128, (outputs, inputs // groups, *window.size), np.int8)
    if depthwise and random.random() < 0.4:
        weights[:] = 1
    has_fill = not source and random.random() < 0.5
    fill = tuple(random.randrange(256) for _ in x[0]) if has_fill else ()
    sums = accumulate(x, weights, window, fill)
    bounds = bounds or random.choice((UNSIGNED, UNSIGNED, SIGNED))
    gains = 80 / max(sums.std(), 20) * builder.arrays.choice([1, 1, 1, 0.6, 0, 300], outputs)
    if random.random() < 0.7:
        gains = gains.clip(max=np.median(gains))
    if random.random() < 0.15:
        gains *= builder.arrays.choice([-1, 1], outputs)
    # The quantiser takes a shift that fits 32 bits; NEMO takes any.
    wanted = random.choice((None, None, 22, 23, 24, 25, 26))
    for shift in [wanted] if wanted else range(24, -1, -1):
        k = np.round(gains * 2**shift).astype(np.int64)
        if wanted == 23:  # few bits in each factor, as a TFLite file gives
            shed = np.log2(np.abs(k) + 1).astype(int).clip(min=10) - 10
            k = k >> shed << shed
        b = ((sum(bounds) // 2 << shift) - k * sums.mean(axis=(0, 2, 3))).astype(np.int64)
        layer = Conv(builder.name, weights, window, Requant(k, b, shift, bounds), depthwise, fill)
        if layer.fits_32_bits(builder.tensors[source]):
            break
    return builder.add(layer, source)


def _bytes(builder, source):
    return (
        source if builder.tensors[source].bounds in BYTES else total(builder, source, kinds=BYTES)
    )


def pool(builder, source):
    source = _bytes(builder, source)
    window = random_window(builder, source)
    if builder.random.random() < 0.5 and min(builder.shape(source)[1:]) > 1:
        window = Window((2, 2), (2, 2))
    return builder.add(MaxPool(builder.name, window), source)


def total(builder, *sources, kinds=(*BYTES, WIDE)):
    channels = builder.shape(sources[0])[0]
    k = builder.arrays.integers(-300, 1400, (len(sources), channels))
    b = builder.arrays.integers(-30_000, 30_000, channels)
    requant = Requant(k, b, 10, builder.random.choice(kinds))
    return builder.add(Sum(builder.name, requant), *sources)


def residual(builder, source):
    random, channels = builder.random, builder.shape(source)[0]
    if random.random() < 0.3:
        return total(builder, source)
    middle = conv(builder, source, random_window(builder, source, same=True))
    branch = conv(builder, middle, POINT, channels)
    skip = source if random.random() < 0.6 else conv(builder, source, POINT, channels)
    return total(builder, *random.sample([branch, skip], 2))


def head(builder, source):
    random, (channels, *sides) = builder.random, builder.shape(source)
    if channels * math.prod(sides) > 12_000:
        return head(builder, conv(builder, source, Window((1, 1), (2, 2)), 3))
    window, slides = (
        random_window(builder, source),
        math.prod(sides) <= 64 and random.random() < 0.4,
    )
    size = random.randint(1, 9), channels, *(window.size if slides else sides)
    weights = builder.arrays.integers(-128, 128, size, np.int8)[
        : max(1, 60_000 // math.prod(size[1:]))
    ]
    return builder.add(
        Head(builder.name, weights, *(window.stride, window.padding) * slides), source
    )


def table(builder, source):
    random, source = builder.random, _bytes(builder, source)
    bounds, rows = random.choice(BYTES), random.choice((1, builder.shape(source)[0]))
    values = builder.arrays.integers(*bounds, (rows, 256), endpoint=True)
    return builder.add(Table(builder.name, values, bounds), source)


def _partner(builder, source):
    """A tensor that can be repeated to the source's shape."""
    random = builder.random
    channels, *sides = builder.shape(source)
    pooled = Window(tuple(random.choice((1, side)) for side in sides))
    smaller = builder.add(Blend.of(builder.name, *map(_means, pooled.size, sides)), source)
    return conv(builder, smaller, POINT, random.choice((1, channels, channels)))


def maximum(builder, source):
    source = _bytes(builder, source)
    channels, other = builder.shape(source)[0], _partner(builder, source)
    alignment = builder.arrays.integers([[1], [-90_000]], [[2048], [9000]], (2, 2, channels))
    k, b = builder.arrays.integers((-200, -(2**24)), (900, 2**24), (channels, 2)).T
    requant = Requant(k, b, 20, builder.random.choice(BYTES))
    return builder.add(Maximum(builder.name, requant, alignment), source, other)


def product(builder, source):
    random, source = builder.random, _bytes(builder, source)
    channels, factor = builder.shape(source)[0], _partner(builder, source)
    zeros = tuple(random.choice((0, 0, 37)) for _ in range(2))
    k, b = builder.arrays.integers((-200, -(2**20)), (900, 2**20), (channels, 2)).T
    requant = Requant(k, b, 16, random.choice(BYTES))
    return builder.add(Product(builder.name, requant, zeros), source, factor)


def _means(size, side):
    return np.eye(side) if size == 1 else np.ones((1, side))


def channels(builder, source):
    random, sources = builder.random, [_bytes(builder, source)]
    for _ in range(random.randint(0, 3)):
        count, bounds = random.choice((1, 3, 4, 8, 13)), builder.tensors[sources[0]].bounds
        sources.append(conv(builder, source, POINT, count, bounds))
    picks = np.arange(sum(builder.shape(n)[0] for n in sources))
    first = random.randrange(len(picks))
    picks = random.choice((picks, picks[first:], builder.arrays.permutation(picks)))
    return builder.add(Channels(builder.name, picks), *sources)


def _sizes(builder, source):
    channels, *sides = builder.shape(source)
    most = 2 if channels * math.prod(sides) < 8000 and channels * sides[1] < 600 else 1
    return [builder.random.randint(1, most * side) for side in sides]


def pixels(builder, source):
    random, source = builder.random, _bytes(builder, source)
    channels, *sides = builder.shape(source)
    block = random.choice(
        [b for b in ((1, 1), (2, 2), (1, 3), (2, 1)) if not channels % math.prod(b)]
    )
    picks = []
    for side, count in zip(np.multiply(sides, block), _sizes(builder, source), strict=True):
        kept = np.arange(side)[random.randrange(side) // 2 :: random.choice((1, 1, 2))]
        pads = random.randint(0, 3), random.randint(0, 3)
        padded = np.pad(kept, pads, constant_values=FILLED), np.pad(kept, pads, "reflect")
        picks.append(random.choice((np.arange(count) * side // count, *padded)))
    fill = random.randint(*builder.tensors[source].bounds)
    return builder.add(Pixels(builder.name, *picks, block, fill), source)


def blend(builder, source):
    source, matrices = _bytes(builder, source), []
    for side, count in zip(builder.shape(source)[1:], _sizes(builder, source), strict=True):
        offsets = np.linspace(0, side - 1, count)[:, None] - np.arange(side)
        matrices.append(np.maximum(builder.random.choice((1, 1, 2.5)) - np.abs(offsets), 0))
    return builder.add(Blend.of(builder.name, *matrices), source)


MAKERS = {
    Conv: conv,
    Head: head,
    MaxPool: pool,
    Sum: residual,
    Table: table,
    Product: product,
    Maximum: maximum,
    Channels: channels,
    Pixels: pixels,
    Blend: blend,
}
