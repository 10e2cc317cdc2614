"""A file that was quantised elsewhere keeps its integers: weights, scales and zero points."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.draft import DraftLayer, produce
from deckpilot.graph.ir import Network
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.conv import Conv, Weights, accumulator_range
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.operator import Evidence, Operator, Scaling
from deckpilot.graph.ops.pixels import Pixels
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.ops.table import Table
from deckpilot.graph.requant import UNCLIPPED, Affine
from deckpilot.graph.tensor import SIGNED, UNSIGNED, Bounds, Floats, Grid, Integers, Tensor
from deckpilot.graph.window import Padding

_LARGEST_STEPS = 255  # from a weight's zero point
_FEW = 1 / 4  # of a depthwise layer's channels
_JUDGED_WEIGHTS, _TOLERANCE = 48, 2e-3
_REMEDY = "quantise the whole model to 8 bits, or give its float form to `deckpilot quantize`"


def as_integers(network: Network) -> Network:
    """The integer form of a marked network."""

    def evidence(index: int, inputs: list[Tensor]) -> Evidence:
        output = network.tensors[index + 1]
        return Evidence(inputs, output.bounds, output.grid or Grid.of(1, 0, output.shape.channels))

    return network.quantised(evidence)


class _Tensors(dict[DraftLayer, Tensor]):
    """The links so far, in order, with what each gives."""

    def add(self, link: DraftLayer) -> DraftLayer:
        if link.layer is None:
            self[link] = Tensor(link.shape, grid=Grid.of(1, 0, link.shape.channels))
        else:
            self[link] = link.layer.output(*(self[source] for source in link.sources))
        return link


def with_own_integers(links: list[DraftLayer]) -> list[DraftLayer]:
    """The links with whole numbers as weights, and with any layers that this takes."""
    tensors = _Tensors()
    for link in links:
        layer = link.layer
        if isinstance(layer, Scaling | Table) and not _ending(layer).grid:
            link.layer = layer = _on_its_inputs_grid(layer, tensors[link.sources[0]])
        inner = link
        if isinstance(layer, Scaling) and (table := _clipping(layer)):
            layer = replace(layer, requant=replace(layer.requant, clip=UNCLIPPED))  # type: ignore[call-arg]
            inner = produce(layer, *link.sources)
            link.layer, link.sources = table, [inner]
        if isinstance(layer, Conv | Head):
            _prepare(inner, layer, tensors)
        tensors.add(inner)
        tensors.add(link)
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


def _prepare(link: DraftLayer, layer: Conv[Affine] | Head, tensors: _Tensors) -> None:
    """Gives the link's layer int8 weights, and adds the layers that must then come before it."""
    source = tensors[link.sources[0]]
    assert source.grid
    weights, steps = _whole(layer.name, layer.weights)
    if np.ptp(source.grid.scale) or np.ptp(source.grid.zero):
        raise DeckpilotError(f"layer {layer.name!r} reads several scales; {_REMEDY}")
    if _leave_int8(weights).any():
        silent = _silent_channels(link.sources[0], tensors).reshape(-1, weights.shape[1], 1, 1)
        weights = np.where(silent.repeat(len(weights) // len(silent), axis=0), 0, weights)
    is_split = _leave_int8(weights).any(axis=(1, 2, 3))
    fill, window = getattr(layer, "fill", ()), layer.window
    if any(window.padding) and (source.grid.zero.any() or (is_split.any() and any(fill))):
        # The kernels skip padding, which is right only where it is stored as 0.
        pads = np.reshape(window.padding, (2, 2)).T
        rows, columns = (
            np.pad(np.arange(side), pad, constant_values=-1)
            for side, pad in zip(source.shape[1:], pads, strict=True)
        )
        padding = Pixels(f"{layer.name}.padding", rows, columns, fill=next(iter(fill), 0))
        link.sources = [tensors.add(produce(padding, *link.sources))]
        window, fill = replace(window, padding=Padding()), ()
    if isinstance(layer, Head):
        link.layer = replace(layer, weights=weights, padding=window.padding, step=steps)
    else:
        ending = replace(layer.requant, k=layer.requant.k * steps)
        fill = () if is_split.any() else fill
        link.layer = Conv(layer.name, weights, window, ending, layer.depthwise, fill)
    if not is_split.any():
        return
    if isinstance(link.layer, Conv) and link.layer.depthwise and is_split.mean() <= _FEW:
        _set_apart(link, link.layer, np.flatnonzero(is_split), tensors)
    else:
        _split(link, link.layer, np.arange(source.shape.channels), tensors)


def _leave_int8(weights: Weights) -> NDArray[np.bool_]:
    """Weights with a zero point take 9 bits, though few of them need the ninth."""
    return np.asarray((weights < SIGNED.low) | (weights > SIGNED.high))


def _silent_channels(link: DraftLayer, tensors: _Tensors) -> NDArray[np.bool_]:
    """Those that a ReLU leaves at 0 for every input. Training gives their readers wild weights."""
    layer, output = link.layer, tensors[link]
    if not isinstance(layer, Conv) or not output.grid:
        return np.zeros(link.shape.channels, bool)
    source = tensors[link.sources[0]]
    assert source.grid
    zero = int(source.grid.zero[0])
    centred = Bounds(source.bounds.low - zero, source.bounds.high - zero)
    sums = np.array(accumulator_range(layer.weights.astype(np.int8), centred))
    peaks = (sums * layer.requant.k * source.grid.scale[0]).max(axis=0) + layer.requant.b
    return np.asarray((peaks < 0.4 * output.grid.scale) & (output.grid.zero == output.bounds.low))


def _split(link: DraftLayer, layer: Conv[Affine] | Head, read: Integers, tensors: _Tensors) -> None:
    """Of the channels `read`, those with a weight beyond int8 are read again, for the excess."""
    rest, parts = layer.weights, []
    places, columns = np.arange(rest.shape[1]), []
    while rest.size:
        parts.append(rest.clip(SIGNED.low, SIGNED.high))
        columns.append(places)
        has_excess = _leave_int8(rest).any(axis=(0, 2, 3))
        rest, places = (rest - parts[-1])[:, has_excess], places[has_excess]
    picks = read.reshape(-1, len(columns[0]))[:, np.concatenate(columns)].ravel()
    link.sources = [tensors.add(produce(Channels(f"{layer.name}.twice", picks), *link.sources))]
    layer = replace(layer, depthwise=False) if isinstance(layer, Conv) else layer
    link.layer = replace(layer, weights=np.concatenate(parts, axis=1))


def _set_apart(link: DraftLayer, layer: Conv[Affine], few: Integers, tensors: _Tensors) -> None:
    """A few channels get a layer of their own, so that the others stay depthwise."""
    ending, clipped = layer.requant, layer.weights.clip(SIGNED.low, SIGNED.high)
    assert ending.grid
    most = tensors.add(
        produce(replace(layer, name=f"{layer.name}.most", weights=clipped), *link.sources)
    )
    grid = Grid(ending.grid.scale[few], ending.grid.zero[few])
    ending = replace(ending, k=ending.k[few], b=ending.b[few], grid=grid)
    own = Conv(f"{layer.name}.few", layer.weights[few], layer.window, ending)
    apart = DraftLayer(link.shape._replace(channels=len(few)), own, link.sources)
    _split(apart, own, few, tensors)
    picks = np.arange(len(clipped))
    picks[few] = len(picks) + np.arange(len(few))
    link.layer, link.sources = Channels(layer.name, picks), [most, tensors.add(apart)]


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
