"""A seeded generator of integer networks with every kind of layer, wiring and arithmetic."""

import math
from random import Random

import numpy as np

from deckpilot.graph import tail
from deckpilot.graph.ir import MAX_FLOAT_RESULTS, Network
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.signature import Quantity, Signature
from deckpilot.graph.tensor import BYTES, Shape, Tensor
from random_operators import MAKERS, head


class Builder:
    def __init__(self, seed, shape=None):
        self.random, self.arrays = Random(seed), np.random.default_rng(seed)
        sides = (self.random.randint(1, 45) for _ in range(2))
        shape = Shape(*shape or (self.random.choice((1, 1, 2, 3, 3, 4, 5)), *sides))
        self.tensors, self.values = (
            [Tensor(shape)],
            [self.arrays.integers(0, 256, (2, *shape), "u1")],
        )
        self.layers, self.wiring = [], []

    @property
    def name(self):
        return f"layer{len(self.layers)}"

    def shape(self, tensor):
        return self.tensors[tensor].shape

    def add(self, layer, *sources):
        self.layers.append(layer)
        self.wiring.append(sources)
        self.tensors.append(layer.output(*(self.tensors[n] for n in sources)))
        self.values.append(layer.run(*(self.values[n] for n in sources)))
        return len(self.layers)

    def network(self, ends):
        outputs = (Quantity("out"),) * sum(math.prod(self.shape(n)) for n in ends)
        signature = Signature(self.shape(0), (), outputs)
        layers, wiring = tuple(self.layers), tuple(self.wiring)
        return Network(signature, layers, tail.Tail(()), wiring, ends=tuple(ends))


def random_graph(seed):
    builder, tensor, ends = Builder(seed), 0, []
    random, makers = (
        builder.random,
        [MAKERS[Conv]] * 2 + [MAKERS[k] for k in MAKERS if k is not Head],
    )

    def end(is_last):
        """A head, or an 8-bit tensor: a small one, or a dense one if it is the only result."""
        size = math.prod(builder.shape(tensor))
        fits = size < 300 or (is_last and not ends and MAX_FLOAT_RESULTS < size < 20_000)
        is_kept = tensor and fits and builder.tensors[tensor].bounds in BYTES
        ends.append(tensor if is_kept and random.random() < 0.5 else head(builder, tensor))

    for _ in range(random.randint(0, 6)):
        if random.random() < 0.1:
            end(is_last=False)
        tensor = random.choice(makers)(builder, tensor)
    end(is_last=True)
    return builder.network(random.sample(ends, len(ends)))
