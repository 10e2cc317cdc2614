"""The part of a network that DORY runs, and what it cannot express."""

from dataclasses import dataclass

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import SIGNED, WIDE, Bounds, Conv, Head, Layer, MaxPool, Network, Shape, Sum
from deckpilot.graph.ranges import are_within, prove_no_overflow, scaled_range


@dataclass(frozen=True)
class DoryLayer:
    layer: Layer
    sources: tuple[int, ...]
    output: Shape
    is_dense: bool


def dory_layers(network: Network) -> list[DoryLayer]:
    """Fully connected heads become one last layer. DORY has no sliding head: those are left out."""
    prove_no_overflow(network)
    count, layers = network.heads[0], list[DoryLayer]()
    for index, (layer, sources) in enumerate(zip(network.layers, network.sources, strict=True)):
        if index >= count:
            ends = isinstance(layer, Head) and sources == (count,) and count
            _require(layer, ends, "DORY gives one output, so all heads must read the last layer")
            continue
        _check(layer, [network.bounds[tensor] for tensor in sources])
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


def heads_of(network: Network) -> list[Head]:
    return [layer for layer in network.layers if isinstance(layer, Head)]


def _is_dense(layer: Conv | Head, shape: Shape) -> bool:
    return layer.weights.shape[1:] == shape and not any(layer.window.padding)


def _check(layer: Layer, sources: list[Bounds]) -> None:
    if isinstance(layer, Conv | MaxPool):
        _require(layer, len(set(layer.window.stride)) == 1, "DORY has one stride for both axes")
    if isinstance(layer, Conv | Sum):
        bounds = layer.requant.bounds
        unsigned = "DORY has no signed values, so a ReLU must follow it directly, before any sum"
        _require(layer, bounds != SIGNED, unsigned)
        _require(layer, bounds != WIDE, "its sum can pass 255, where DORY would clip it")
    if isinstance(layer, Conv):
        _require(layer, not any(layer.fill), "DORY pads with zeros, not with the image's mean")
        shifted = (end >> layer.requant.shift for end in scaled_range(layer, *sources))
        _require(layer, are_within(32, *shifted), "its values could pass DORY's 32-bit clipping")
    if isinstance(layer, Sum):
        k, b = layer.requant.k, layer.requant.b
        plain = len(k) == 2 and (k == k[:, :1]).all() and 0 < k.min() <= k.max() < 2**15
        _require(
            layer,
            plain and not b.any(),
            "DORY only adds two tensors, with one 15-bit factor for each and no offset",
        )
        highest = scaled_range(layer, *sources)[1] >> layer.requant.shift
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


def _require(layer: Layer, condition: object, problem: str) -> None:
    if not condition:
        raise DeckpilotError(f"layer {layer.name!r}: {problem}; use deckpilot's own back end")
