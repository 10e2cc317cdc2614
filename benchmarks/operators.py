"""Every operator's distance from its bound: python benchmarks/operators.py [NAME...] [--all]

Each runs at a small, a large and an odd shape, and at their neighbours with one more channel, row
or column. A cliff is a pair of which one costs 1.5 times the other for each MAC, or for each value
where there are no MACs. The bound is 32 MACs a cycle, 32 bytes of maps through the cores, or 8
bytes of weights through the DMA, whichever takes longest.
"""

import argparse
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from deckpilot.cli.common import print_table
from deckpilot.codegen.build import build
from deckpilot.evaluate.profile import profile
from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.blend import Blend
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.maximum import Maximum
from deckpilot.graph.ops.pixels import Pixels
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.product import Product
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.ops.table import Table
from deckpilot.graph.requant import Requant
from deckpilot.graph.signature import Quantity, Signature
from deckpilot.graph.tensor import SUMS, UNSIGNED, Shape, Tensor
from deckpilot.graph.window import Padding, Window

SHAPES = [Shape(64, 6, 6), Shape(32, 48, 48), Shape(22, 13, 19)]
NEIGHBOURS = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
CLIFF, TIMED = 1.5, "timed"
random = np.random.default_rng(0)


def scaling(channels, *terms):
    return Requant(np.full((*terms, channels), 40), np.full(channels, 128 << 14), 14)


def weights(*shape):
    return random.integers(-127, 128, shape, np.int8)


def conv(shape, size, stride=1, dilation=1, groups=1, outputs=None, name=TIMED):
    outputs, pad = outputs or shape.channels, size // 2 * dilation
    window = Window((size, size), (stride, stride), Padding(*[pad] * 4), (dilation, dilation))
    taps = weights(outputs, shape.channels // groups, size, size)
    return Conv(name, taps, window, scaling(outputs), depthwise=groups == outputs > 1)


def depthwise(shape, **window):
    return conv(shape, groups=shape.channels, **window)


def average(shape, size=None):
    window = Window((size, size), (size, size)) if size else Window(shape[1:])
    ones = np.ones((shape.channels, 1, *window.size), np.int8)
    return Conv(TIMED, ones, window, scaling(shape.channels), depthwise=True)


def linear(shape):
    return Conv(TIMED, weights(48, *shape), Window(shape[1:]), scaling(48))


def doubled(side):
    return np.maximum(1 - np.abs(np.linspace(0, side - 1, 2 * side)[:, None] - np.arange(side)), 0)


# Each makes a layer for an input's shape. Those that take two inputs get the same one twice.
OPERATORS = {
    "conv 3x3": partial(conv, size=3),
    "conv 3x3 / 2": partial(conv, size=3, stride=2),
    "conv 5x5": partial(conv, size=5, outputs=16),
    "conv 3x3 dilated": partial(conv, size=3, dilation=2),
    "conv 3x3 in groups": partial(conv, size=3, groups=2),
    "pointwise": partial(conv, size=1),
    "pointwise / 2": partial(conv, size=1, stride=2),
    "depthwise 3x3": partial(depthwise, size=3),
    "depthwise 3x3 / 2": partial(depthwise, size=3, stride=2),
    "depthwise 5x5": partial(depthwise, size=5),
    "depthwise dilated": partial(depthwise, size=3, dilation=2),
    "average 2x2": partial(average, size=2),
    "global average": lambda s: average(s) if s.height < 48 else None,
    "linear": lambda s: linear(s) if s.height < 48 else None,
    "head": lambda s: Head(TIMED, weights(4, *s)),
    "max pool 2x2": lambda s: MaxPool(TIMED, Window((2, 2), (2, 2))),
    "max pool 3x3 / 2": lambda s: MaxPool(TIMED, Window((3, 3), (2, 2), Padding(1, 1, 1, 1))),
    "sum": lambda s: Sum(TIMED, scaling(s.channels, 2)),
    "product": lambda s: Product(TIMED, scaling(s.channels), (0, 0)),
    "maximum": lambda s: Maximum(TIMED, scaling(s.channels), np.ones((2, 2, s.channels), int)),
    "table": lambda s: Table(TIMED, random.integers(0, 256, (1, 256)), UNSIGNED),
    "concatenation": lambda s: Channels(TIMED, np.arange(2 * s.channels)),
    "shuffle": lambda s: Channels(TIMED, np.arange(2 * s.channels).reshape(2, -1).T.ravel()),
    "nearest resize": lambda s: Pixels(TIMED, *(np.arange(2 * n) // 2 for n in s[1:])),
    "bilinear resize": lambda s: Blend.of(TIMED, *map(doubled, s[1:])),
}
FIRST_LAYERS = {  # with the image's channels
    "first 3x3 / 2, colour": (3, partial(conv, size=3, stride=2)),
    "first 5x5 / 2, grey": (1, partial(conv, size=5, stride=2)),
    "first 7x7 / 2, colour": (3, partial(conv, size=7, stride=2)),
}


def network_of(image, branches):
    """Each branch is a chain of layers from the image, and ends in one value."""
    layers, wiring, tensors, ends = [], [], [Tensor(image)], []
    for branch in branches:
        source = 0
        for layer in (*branch, Pixels("corner", np.arange(1), np.arange(1))):
            if tensors[source].bounds == SUMS:
                break
            is_pair = isinstance(layer, Sum | Product | Maximum | Channels)
            wiring.append((source,) * (1 + is_pair))
            layers.append(layer)
            tensors.append(layer.output(*(tensors[n] for n in wiring[-1])))
            source = len(layers)
        ends.append(source)
    outputs = (Quantity("out"),) * sum(math.prod(tensors[n].shape) for n in ends)
    signature, nothing = Signature(image, (), outputs), tail.Tail(())
    return Network(signature, tuple(layers), nothing, tuple(wiring), ends=tuple(ends))


def measured(network):
    """For each timed layer: its work, its cycles and its bound."""
    with tempfile.TemporaryDirectory() as folder:
        build(network, Path(folder))
        stages = iter(one for one in profile(Path(folder)) if one.name.startswith(TIMED))
    for layer, inputs, output in network.steps():
        if layer.name == TIMED:
            parts = [next(stages)]
            while parts[-1].name != TIMED:
                parts.append(next(stages))
            values, macs = sum(math.prod(t.shape) for t in (*inputs, output)), layer.macs(output)
            is_weighty = macs and not getattr(layer, "is_uniform", False)
            bound = max(macs / 32, values / 32, layer.weights.size / 8 if is_weighty else 0)
            yield macs or values, sum(part.cycles for part in parts), bound


def sweep(name):
    """For each shape and its neighbours: the shape, and what `measured` gives."""
    steps = np.multiply(NEIGHBOURS, (2 if "groups" in name else 1, 1, 1))
    near = [[Shape(*np.add(shape, step).tolist()) for step in steps] for shape in SHAPES]
    if name in FIRST_LAYERS:
        channels, make = FIRST_LAYERS[name]
        images = [(Shape(channels, 2 * s.height, 2 * s.width), s) for row in near[1:] for s in row]
        networks = (network_of(image, [[make(image, outputs=s.channels)]]) for image, s in images)
        results = [result for network in networks for result in measured(network)]
        return list(zip((s for _, s in images), results, strict=True))
    shapes = [s for row in near for s in row if OPERATORS[name](s)]
    branches = [
        [
            Pixels("crop", np.arange(s.height), np.arange(s.width)),
            conv(Shape(1, *s[1:]), 1, outputs=s.channels, name="source"),
            OPERATORS[name](s),
        ]
        for s in shapes
    ]
    # Many weights in one network would come from flash, and the bus would be timed.
    sizes = sum(branch[-1].weights.size for branch in branches if hasattr(branch[-1], "weights"))
    parts = [[branch] for branch in branches] if sizes > 150_000 else [branches]
    results = [result for part in parts for result in measured(network_of(Shape(1, 49, 49), part))]
    return list(zip(shapes, results, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*OPERATORS, *FIRST_LAYERS])
    parser.add_argument("--all", action="store_true", help="also print the neighbours")
    options, rows, cliffs = parser.parse_args(), [], 0
    for name in options.names:
        results = sweep(name)
        for first in range(0, len(results), len(NEIGHBOURS)):
            family = results[first : first + len(NEIGHBOURS)]
            costs = [cycles / work for _, (work, cycles, _) in family]
            steps = [max(cost / costs[0], costs[0] / cost) for cost in costs]
            cliffs += max(steps) >= CLIFF
            shown = zip(family, [max(steps), *steps[1:]], strict=True)
            for (shape, (work, cycles, bound)), step in list(shown)[: None if options.all else 1]:
                figures = f"{cycles:,}", f"{work / cycles:.1f}", f"{cycles / bound:.1f}"
                rows.append([name, "x".join(map(str, shape)), *figures, f"{step:.2f}"])
    print_table(["operator", "shape", "cycles", "work/cycle", "times its bound", "step"], rows)
    if cliffs:
        sys.exit(f"{cliffs} cliffs")


if __name__ == "__main__":
    main()
