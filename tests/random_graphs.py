"""A seeded generator of integer networks with every kind of layer, wiring and arithmetic."""

import math
from dataclasses import replace
from random import Random

import numpy as np

from deckpilot.graph import ranges, reference, tail
from deckpilot.graph.ir import (
    SIGNED,
    UNSIGNED,
    WIDE,
    Conv,
    Head,
    MaxPool,
    Network,
    Padding,
    Requant,
    Sum,
    Window,
)
from deckpilot.graph.signature import Quantity, Signature


class _Builder:
    def __init__(self, seed):
        self.random, self.arrays = Random(seed), np.random.default_rng(seed)
        sides = (self.random.randint(1, 45) for _ in range(2))
        shape = self.random.choice((1, 1, 2, 3, 3, 4, 5)), *sides
        self.tensors = [self.arrays.integers(0, 256, (2, *shape), np.uint8)]
        self.bounds, self.layers, self.wiring = [UNSIGNED], [], []

    def add(self, layer, *sources):
        self.layers.append(layer)
        self.wiring.append(sources)
        self.tensors.append(reference.run_layer(layer, *(self.tensors[n] for n in sources)))
        self.bounds.append(
            layer.requant.bounds if hasattr(layer, "requant") else self.bounds[sources[0]]
        )
        return len(self.layers)

    def window(self, source, same=False):
        random, sides = self.random, self.tensors[source].shape[2:]
        if same:
            size = tuple(random.choice((1, 1, 3, 3, 5)) for _ in sides)
            return Window(size, (1, 1), Padding(*(side // 2 for side in size * 2)))
        if random.random() < 0.08 and math.prod(self.tensors[source].shape[1:]) < 3000:
            return Window(sides)
        size = tuple(random.choice((1, 2, 3, 3, 4, 5)) for _ in sides)
        padding = Padding(*(random.randrange(side) for side in size * 2))
        size = tuple(min(size[n], sides[n] + padding[n] + padding[n + 2]) for n in (0, 1))
        padding = Padding(
            *(min(pad, side - 1) for pad, side in zip(padding, size * 2, strict=True))
        )
        window = Window(size, tuple(random.choice((1, 1, 2, 2, 3)) for _ in sides), padding)
        fits = all(size[n] <= sides[n] + padding[n] + padding[n + 2] for n in (0, 1))
        return window if fits else Window((1, 1))

    def channels(self, source, window):
        """Up to 130, as far as a layer of that width still fits the chip."""
        _, inputs, rows, columns = self.tensors[source].shape
        room = min(
            60_000 // (inputs * math.prod(window.size)), 40_000 // (rows * columns), 2500 // columns
        )
        return self.random.randint(1, max(1, min(self.random.choice((6, 20, 130)), room)))

    def conv(self, source, window=None, channels=None):
        random, x = self.random, self.tensors[source]
        window = window or self.window(source)
        depthwise = channels in (None, x.shape[1]) and random.random() < 0.3
        shape = (
            (x.shape[1], 1)
            if depthwise
            else (channels or self.channels(source, window), x.shape[1])
        )
        weights = self.arrays.integers(-128, 128, (*shape, *window.size), np.int8)
        if depthwise and random.random() < 0.4:
            weights[:] = 1
        fill = (
            tuple(random.randrange(256) for _ in x[0])
            if not source and random.random() < 0.5
            else ()
        )
        sums = reference.accumulate(x, weights, window, depthwise, fill)
        bounds = random.choice((UNSIGNED, UNSIGNED, SIGNED))
        gains = 80 / max(sums.std(), 20) * self.arrays.choice([1, 1, 1, 0.6, 0, 300], len(weights))
        if random.random() < 0.7:
            gains = gains.clip(max=np.median(gains))
        if random.random() < 0.15:
            gains *= self.arrays.choice([-1, 1], len(gains))
        # The quantiser takes a shift that fits 32 bits; NEMO takes any.
        wanted = random.choice((None, None, 22, 24, 25, 26))
        for shift in [wanted] if wanted else range(24, -1, -1):
            k = np.round(gains * 2**shift).astype(np.int64)
            b = ((sum(bounds) // 2 << shift) - k * sums.mean(axis=(0, 2, 3))).astype(np.int64)
            layer = Conv(
                f"conv{len(self.layers)}",
                weights,
                window,
                Requant(k, b, shift, bounds),
                depthwise,
                fill,
            )
            if ranges.fits_32_bits(layer, self.bounds[source]):
                break
        return self.add(layer, source)

    def pool(self, source):
        if self.bounds[source] == WIDE:
            return self.sum(source)
        window, sides = self.window(source), self.tensors[source].shape[2:]
        if self.random.random() < 0.5 and min(sides) > 1:
            window = Window((2, 2), (2, 2))
        return self.add(MaxPool(f"pool{len(self.layers)}", window), source)

    def sum(self, *sources):
        if 0 in sources:
            return self.conv(sources[-1])
        channels = self.tensors[sources[0]].shape[1]
        k = self.arrays.integers(-300, 1400, (len(sources), channels))
        b = self.arrays.integers(-30_000, 30_000, channels)
        requant = Requant(k, b, 10, self.random.choice((UNSIGNED, SIGNED, WIDE)))
        return self.add(Sum(f"sum{len(self.layers)}", requant), *sources)

    def residual(self, source):
        channels = self.tensors[source].shape[1]
        middle = self.conv(source, self.window(source, same=True))
        branch = self.conv(middle, Window((1, 1)), channels)
        skip = (
            source
            if source and self.random.random() < 0.6
            else self.conv(source, Window((1, 1)), channels)
        )
        return self.sum(*self.random.sample([branch, skip], 2))

    def head(self, source):
        _, channels, *sides = self.tensors[source].shape
        window, outputs = self.window(source), self.random.randint(1, 9)
        slides = math.prod(sides) <= 64 and self.random.random() < 0.4
        weights = self.arrays.integers(
            -128, 128, (outputs, channels, *(window.size if slides else sides)), np.int8
        )
        head = Head(f"head{len(self.layers)}", weights[: max(1, 60_000 // weights[0].size)])
        if math.prod(self.tensors[source].shape[1:]) > 12_000:
            return self.head(self.conv(source, Window((1, 1), (2, 2)), 3))
        self.add(
            replace(head, stride=window.stride, padding=window.padding) if slides else head, source
        )


def random_graph(seed):
    builder, tensor = _Builder(seed), 0
    random = builder.random
    for _ in range(random.randint(0, 6)):
        if random.random() < 0.1:
            builder.head(tensor)
        steps = builder.conv, builder.conv, builder.pool, builder.residual, builder.sum
        tensor = random.choice(steps)(tensor)
    builder.head(tensor)
    heads = [
        x
        for x, layer in zip(builder.tensors[1:], builder.layers, strict=True)
        if isinstance(layer, Head)
    ]
    outputs = (Quantity("out"),) * sum(x[0].size for x in heads)
    signature = Signature(builder.tensors[0].shape[1:], (), outputs)
    return Network(signature, tuple(builder.layers), tail.Tail(()), tuple(builder.wiring))
