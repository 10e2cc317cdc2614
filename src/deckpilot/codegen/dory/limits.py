"""The part of a network that DORY runs, and what it cannot express."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.tensor import SIGNED, SUMS, WIDE, Shape, Tensor, are_within


@dataclass(frozen=True)
class DoryLayer:
    layer: Operator
    sources: tuple[int, ...]
    output: Shape
    is_dense: bool


def dory_layers(network: Network) -> list[DoryLayer]:
    """Fully connected heads become one last layer. DORY has no sliding head: those are left out."""
    network = with_heads(network)
    network.prove_no_overflow()
    count, layers = network.results[0] - 1, list[DoryLayer]()
    for index, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
        if index >= count:
            ends = isinstance(layer, Head) and sources == (count,) and count
            _require(layer, ends, "DORY gives one output, so all heads must read the last layer")
            continue
        inputs = [network.tensors[tensor] for tensor in sources]
        if isinstance(layer, Conv) and (not layer.depthwise or layer.window.is_dilated):
            layer = layer.spelled_out(inputs[0])
        _check(layer, inputs)
        dense = isinstance(layer, Conv) and _is_dense(layer, network.shapes[sources[0]])
        flat = any(tensor and layers[tensor - 1].is_dense for tensor in sources)
        _require(layer, dense or not flat, "in DORY, only another can follow a fully connected one")
        layers.append(DoryLayer(layer, sources, network.shapes[index + 1], dense))
    _check_branches(layers)
    heads = heads_of(network)
    if all(_is_dense(head, network.shapes[count]) for head in heads):
        merged = Head(heads[0].name, np.concatenate([head.weights for head in heads]))
        layers.append(DoryLayer(merged, (count,), Shape(len(merged.weights), 1, 1), True))
    return layers


def with_heads(network: Network) -> Network:
    """DORY's results are sums, so an identity copies any that is not."""
    layers, wiring, ends = list(network.layers), list(network.sources), []
    for tensor in network.results:
        if network.bounds[tensor] != SUMS:
            identity = np.eye(network.shapes[tensor].channels, dtype=np.int8)[..., None, None]
            layers.append(Head(f"{layers[tensor - 1].name}.output", identity))
            wiring.append((tensor,))
        ends.append(tensor if network.bounds[tensor] == SUMS else len(layers))
    _require(layers[-1], ends == sorted(ends), "DORY gives its outputs in the order of its layers")
    return replace(network, layers=tuple(layers), wiring=tuple(wiring), ends=())


def heads_of(network: Network) -> list[Head]:
    return [layer for layer in network.layers if isinstance(layer, Head)]


def _is_dense(layer: Conv[Any] | Head, shape: Shape) -> bool:
    return layer.weights.shape[1:] == shape and not any(layer.window.padding)


def _check(layer: Operator, inputs: list[Tensor]) -> None:
    _require(layer, isinstance(layer, Conv | MaxPool | Sum), "DORY has no such operator")
    if isinstance(layer, Conv | MaxPool):
        _require(layer, len(set(layer.window.stride)) == 1, "DORY has one stride for both axes")
    if isinstance(layer, Conv | Sum):
        bounds = layer.requant.bounds
        unsigned = "DORY has no signed values, so a ReLU must follow it directly, before any sum"
        _require(layer, bounds != SIGNED, unsigned)
        _require(layer, bounds != WIDE, "its sum can pass 255, where DORY would clip it")
    if isinstance(layer, Conv):
        _require(layer, not any(layer.fill), "DORY pads with zeros, not with the image's mean")
        shifted = (
            end >> layer.requant.shift
            for end in layer.requant.scaled_range(*layer.term_ranges(*inputs))
        )
        _require(layer, are_within(32, *shifted), "its values could pass DORY's 32-bit clipping")
    if isinstance(layer, Sum):
        k, b = layer.requant.k, layer.requant.b
        plain = len(k) == 2 and (k == k[:, :1]).all() and 0 < k.min() <= k.max() < 2**15
        _require(
            layer,
            plain and not b.any(),
            "DORY only adds two tensors, with one 15-bit factor for each and no offset",
        )
        highest = layer.requant.scaled_range(*layer.term_ranges(*inputs))[1] >> layer.requant.shift
        _require(layer, highest.max() < 2**16, "its values could pass DORY's 16-bit clipping")


def _check_branches(layers: list[DoryLayer]) -> None:
    """DORY keeps one tensor aside: a block's input, then its first branch's result."""
    start, first_branch_end = 1, None
    for previous, step in enumerate(layers):
        earlier, later = min(step.sources), max(step.sources)
        if isinstance(step.layer, Sum):
            simple = start <= earlier < later == previous and first_branch_end in (None, earlier)
            start, first_branch_end = previous + 1, None
        elif later != previous:
            simple, first_branch_end = later >= start and first_branch_end is None, previous
        else:
            continue
        _require(
            step.layer, simple, "DORY runs one block at a time, and one branch after the other"
        )


def _require(layer: Operator, condition: object, problem: str) -> None:
    if not condition:
        raise DeckpilotError(f"layer {layer.name!r}: {problem}; use deckpilot's own back end")
