"""Leaving out the channels that change no output, as training with weight decay leaves many.

A channel runs from a dense convolution, through any depthwise ones, to the next dense one. It can
go if that has only zeros for it, or if it is a constant, which then joins that layer's bias.
"""

from dataclasses import replace
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from deckpilot.graph.ir import Network
from deckpilot.graph.ops.conv import Conv, accumulator_range
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import Bounds, Integers

Mask = NDArray[np.bool_]


def pruned(network: Network) -> Network:
    """With the same layers, and the same results for every image."""
    chains, layers, is_settled = _chains(network), list(network.layers), False
    while not is_settled:
        is_settled = True
        for chain in (*chains, *chains[::-1]):
            bounds = [network.bounds[network.sources[n][0]] for n in chain]
            links = [layer for n in chain if isinstance(layer := layers[n], Conv)]
            for n, layer in zip(chain, _narrowed(links, bounds), strict=False):
                layers[n], is_settled = layer, False
    return replace(network, layers=tuple(layers))


def _chains(network: Network) -> list[list[int]]:
    def is_dense(n: int) -> bool:
        layer, source = network.layers[n], network.tensors[network.sources[n][0]]
        return _is_conv(layer) and not layer.depthwise and layer.groups(source) == 1

    chains = []
    for first in filter(is_dense, range(len(network.layers))):
        chain = [first]
        while chain[-1] + 1 not in network.results and len(network.readers[chain[-1] + 1]) == 1:
            chain += network.readers[chain[-1] + 1]
            if not (_is_conv(layer := network.layers[chain[-1]]) and layer.depthwise):
                chains += [chain] * is_dense(chain[-1])
                break
    return chains


def _is_conv(layer: Operator) -> TypeGuard[Conv[Requant]]:
    return isinstance(layer, Conv)


def _narrowed(chain: list[Conv[Requant]], bounds: list[Bounds]) -> list[Conv[Requant]]:
    """Nothing if every channel counts. `bounds` are those of the layers' inputs."""
    *givers, reader = chain
    values, is_constant = np.zeros(len(givers[0].weights), np.int64), np.False_
    for layer, source in zip(givers, bounds, strict=False):
        # Beside the padding, a constant other than 0 gives other sums.
        is_constant = is_constant & ((values == 0) | (not any(layer.window.padding)))
        sums = layer.weights.sum(axis=(1, 2, 3), dtype=np.int64) * values
        ends = (
            np.where(is_constant, sums, end) for end in accumulator_range(layer.weights, source)
        )
        values, others = (_requantised(layer.requant, end) for end in ends)
        is_constant = values == others
    is_constant &= (values == 0) | (not any(reader.window.padding))
    kept = reader.weights.any(axis=(0, 2, 3)) & ~is_constant
    kept[0] |= not kept.any()
    if kept.all():
        return []
    lost = reader.weights.sum(axis=(2, 3), dtype=np.int64) @ (values * (is_constant & ~kept))
    requant = replace(reader.requant, b=reader.requant.b + reader.requant.k * lost)
    reader = replace(reader, weights=reader.weights[:, kept], requant=requant)
    return [*(_with_outputs(layer, kept) for layer in givers), reader]


def _requantised(requant: Requant, sums: Integers) -> Integers:
    return requant.apply(sums[None, :, None, None]).ravel().astype(np.int64)


def _with_outputs(layer: Conv[Requant], kept: Mask) -> Conv[Requant]:
    old = layer.requant
    requant = replace(old, k=old.k[kept], b=old.b[kept], grid=old.grid and old.grid[kept])
    return replace(layer, weights=layer.weights[kept], requant=requant)
