"""A file that was quantised elsewhere keeps its integers: weights, scales and zero points."""

from dataclasses import replace

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.draft import DraftLayer, produce
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.conv import Conv, Weights
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.operator import Evidence, Operator, Scaling
from deckpilot.graph.ops.pixels import Pixels
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.ops.table import Table
from deckpilot.graph.requant import UNCLIPPED, Affine
from deckpilot.graph.tensor import SIGNED, UNSIGNED, Floats, Grid, Tensor
from deckpilot.graph.window import Padding

_LARGEST_STEPS = 255  # from a weight's zero point
_JUDGED_WEIGHTS, _TOLERANCE = 48, 2e-3
_REMEDY = "quantise the whole model to 8 bits, or give its float form to `deckpilot quantize`"


def as_integers(network: Network) -> Network:
    """The integer form of a marked network."""

    def evidence(index: int, inputs: list[Tensor]) -> Evidence:
        output = network.tensors[index + 1]
        return Evidence(inputs, output.bounds, output.grid or Grid.of(1, 0, output.shape.channels))

    return network.quantised(evidence)


def with_own_integers(links: list[DraftLayer]) -> list[DraftLayer]:
    """The links with whole numbers as weights, and with any layers that this takes."""
    tensors: dict[DraftLayer, Tensor] = {}

    def add(link: DraftLayer) -> DraftLayer:
        if link.layer is None:
            tensors[link] = Tensor(link.shape, grid=Grid.of(1, 0, link.shape.channels))
        else:
            tensors[link] = link.layer.output(*(tensors[source] for source in link.sources))
        return link

    for link in links:
        layer = link.layer
        if isinstance(layer, Scaling | Table) and not _ending(layer).grid:
            link.layer = layer = _on_its_inputs_grid(layer, tensors[link.sources[0]])
        if isinstance(layer, Conv | Head):
            for extra in _prepare(link, layer, tensors[link.sources[0]]):
                link.sources = [add(produce(extra, *link.sources))]
        if isinstance(link.layer, Scaling) and (table := _clipping(link.layer)):
            unclipped = replace(link.layer.requant, clip=UNCLIPPED)
            inner = produce(replace(link.layer, requant=unclipped), *link.sources)  # type: ignore[call-arg]
            link.layer, link.sources = table, [add(inner)]
        add(link)
    return list(tensors)


def _ending(layer: Scaling[Affine] | Table) -> Affine | Table:
    return layer if isinstance(layer, Table) else layer.requant


def _on_its_inputs_grid(layer: Scaling[Affine] | Table, source: Tensor) -> Operator:
    """A copy, a clip or a mean stays within its input's range. Nothing else is known to."""
    if isinstance(layer, Conv | Sum) and source.grid and not layer.requant.b.any():
        ending: Affine = layer.requant
        terms = layer.real_weights if isinstance(layer, Conv) else ending.k.T
        is_own = layer.depthwise if isinstance(layer, Conv) else len(ending.k) == 1
        if is_own and terms.min() >= 0 and terms.reshape(len(terms), -1).sum(axis=1).max() < 1.001:
            bounds = ending.bounds or source.bounds
            grid = Grid(source.grid.scale, source.grid.zero + bounds.low - source.bounds.low)
            return replace(layer, requant=replace(ending, bounds=bounds, grid=grid))
    raise DeckpilotError(f"layer {layer.name!r} is left float in this file; {_REMEDY}")


def _prepare(link: DraftLayer, layer: Conv[Affine] | Head, source: Tensor) -> list[Operator]:
    """Gives the link's layer int8 weights, and returns what must then come before it."""
    assert source.grid
    before: list[Operator] = []
    weights, steps = _whole(layer.name, layer.weights)
    if np.ptp(source.grid.scale) or np.ptp(source.grid.zero):
        raise DeckpilotError(f"layer {layer.name!r} reads several scales; {_REMEDY}")
    is_split = not SIGNED.low <= weights.min() <= weights.max() <= SIGNED.high
    fill, window = getattr(layer, "fill", ()), layer.window
    if any(window.padding) and (source.grid.zero.any() or (is_split and any(fill))):
        # The kernels skip padding, which is right only where it is stored as 0.
        pads = np.reshape(window.padding, (2, 2)).T
        rows, columns = (
            np.pad(np.arange(side), pad, constant_values=-1)
            for side, pad in zip(source.shape[1:], pads, strict=True)
        )
        before.append(Pixels(f"{layer.name}.padding", rows, columns, fill=next(iter(fill), 0)))
        window = replace(window, padding=Padding())
    if is_split:
        # Weights with a zero point take 9 bits, so each input is read twice, with a part of them.
        low = weights.clip(SIGNED.low, SIGNED.high)
        weights = np.stack([low, (weights - low).clip(max=SIGNED.high)], axis=2)
        weights = weights.reshape(len(low), -1, *window.size)
        before.append(Channels(f"{layer.name}.twice", np.arange(source.shape.channels).repeat(2)))
    if isinstance(layer, Head):
        link.layer = replace(layer, weights=weights, padding=window.padding, step=steps)
    else:
        ending = replace(layer.requant, k=layer.requant.k * steps)
        is_depthwise = layer.depthwise and not is_split
        link.layer = Conv(layer.name, weights, window, ending, is_depthwise, () if before else fill)
    return before


def _whole(name: str, weights: Weights) -> tuple[Weights, Floats]:
    """Whole numbers, and the step of each channel, of which the real weights are the products."""
    rows = weights.reshape(len(weights), -1).astype(np.float64)
    largest = np.abs(rows).max(axis=1)
    shares = rows / np.where(largest > 0, largest, 1)[:, None]
    counts = np.arange(1, _LARGEST_STEPS + 1)
    steps, whole = np.ones(len(rows)), np.zeros_like(rows)
    for channel in np.flatnonzero(largest):
        some = np.unique(shares[channel, : 8 * _JUDGED_WEIGHTS])[:_JUDGED_WEIGHTS] * counts[:, None]
        for count in counts[np.abs(some - some.round()).max(axis=1) < _TOLERANCE]:
            whole[channel], steps[channel] = (
                (shares[channel] * count).round(),
                largest[channel] / count,
            )
            if np.abs(shares[channel] * count - whole[channel]).max() < _TOLERANCE:
                break
        else:
            raise DeckpilotError(f"the weights of layer {name!r} are not 8-bit; {_REMEDY}")
    return whole.astype(np.float32).reshape(weights.shape), steps.astype(np.float32)


def _clipping(layer: Scaling[Affine]) -> Table | None:
    """The layer's clip as a table, unless the ends of its integer type do as much."""
    ending = layer.requant
    assert ending.grid
    limits = np.array(ending.clip)[:, None] / ending.grid.scale + ending.grid.zero
    bounds = ending.bounds or UNSIGNED
    if limits[0].max() < bounds.low + 0.5 and limits[1].min() > bounds.high - 0.5:
        return None
    return Table(f"{layer.name}.clip", lambda x: x.clip(*ending.clip), bounds, ending.grid)
