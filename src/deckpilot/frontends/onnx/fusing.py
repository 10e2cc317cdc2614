"""From one layer for each operator to as few as possible, all of which the chip can run."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.draft import DraftLayer, copying, count_readers, needed, produce
from deckpilot.frontends.onnx.marked import with_own_integers
from deckpilot.graph.ir import MAX_FLOAT_RESULTS, Network
from deckpilot.graph.ops.channels import Channels
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.operator import Operator, Scaling
from deckpilot.graph.ops.pixels import FILLED, Pixels
from deckpilot.graph.ops.pool import MaxPool
from deckpilot.graph.ops.sum import Sum
from deckpilot.graph.ops.table import Table
from deckpilot.graph.requant import RELU, UNCLIPPED, Affine, Clip
from deckpilot.graph.signature import Signature
from deckpilot.graph.tail import Tail
from deckpilot.graph.tensor import ACTIVATION_MAX, SIGNED, UNSIGNED, Bounds, Grid, Tensor
from deckpilot.graph.window import Window

_POINT = Window((1, 1))
# A convolution that both the tail and other layers read runs twice if it has this few weights.
_REPEATED_WEIGHTS = 4096


def fuse(
    signature: Signature, links: list[DraftLayer], results: list[DraftLayer], tail: Tail
) -> Network:
    """`tail` reads the real values of `results`. The first of `links` is the image."""
    links, results = _fold_backward(needed(results, links), results)
    readers = count_readers(links, results)
    is_dense = sum(math.prod(result.shape) for result in results) > MAX_FLOAT_RESULTS
    is_marked = any(map(_is_marked, links))
    results = _merged([_result(r, readers[r], is_dense or is_marked) for r in results])
    links = needed(results, list(dict.fromkeys(links + results)))
    _fold_forward(links, results)
    legal = _Legaliser()
    for link in needed(results, links):
        legal.add(link)
    ordered = with_own_integers(list(legal.bounds)) if is_marked else list(legal.bounds)
    numbers = {link: number for number, link in enumerate(ordered)}
    return Network(
        signature,
        tuple(link.layer for link in ordered if link.layer),
        tail,
        tuple(tuple(numbers[source] for source in link.sources) for link in ordered[1:]),
        ends=tuple(numbers[result] for result in results),
    )


def _is_marked(link: DraftLayer) -> bool:
    return _grid(link) is not None


def _has_zero_point(link: DraftLayer) -> bool:
    """Whether its unsigned bytes stand for negative values too."""
    return (grid := _grid(link)) is not None and bool(grid.zero.any())


def _grid(link: DraftLayer) -> Grid | None:
    ending = link.layer.requant if isinstance(link.layer, Scaling) else link.layer
    return getattr(ending, "grid", None)


def _bounds(link: DraftLayer, known: dict[DraftLayer, Bounds]) -> Bounds:
    if link.layer is None:
        return UNSIGNED
    given = [known[source] for source in link.sources]
    if isinstance(link.layer, Channels):
        return min(given)
    return link.layer.output(*map(Tensor, (source.shape for source in link.sources), given)).bounds


def _scales_one(link: DraftLayer) -> Affine | None:
    """What a layer does, if it only scales and clips one tensor."""
    return link.layer.requant if isinstance(link.layer, Sum) and len(link.sources) == 1 else None


def _fold_backward(
    links: list[DraftLayer], results: list[DraftLayer]
) -> tuple[list[DraftLayer], list[DraftLayer]]:
    """Make each BatchNorm, scaling and ReLU part of the layer before it, where that is exact."""
    readers, bounds = count_readers(links, results), dict[DraftLayer, Bounds]()
    replaced: dict[DraftLayer, DraftLayer] = {}
    for link in links:
        link.sources = [replaced.get(source, source) for source in link.sources]
        bounds[link] = SIGNED if _has_zero_point(link) else _bounds(link, bounds)
        source, is_gone = next(iter(link.sources), link), False
        if after := _scales_one(link):
            if bounds[link] == UNSIGNED and after.clip != UNCLIPPED and not after.grid:
                after = replace(after, clip=Clip(0, after.clip.high))
                link.layer = replace(link.layer, requant=after)  # type: ignore[type-var]
            is_idle = after.only_clips and after.clip == RELU and not after.grid
            is_idle &= bounds[source] == UNSIGNED and not _is_marked(source)
            is_gone = is_idle or _absorb(source, after, readers)
        elif isinstance(link.layer, Channels) and len(link.sources) == readers[source] == 1:
            is_gone = _absorb_picks(source, link.layer)
        if is_gone:
            replaced[link], bounds[source] = source, bounds[link]
            readers[source] += readers[link] - 1
    return [n for n in links if n not in replaced], [replaced.get(n, n) for n in results]


def _absorb(link: DraftLayer, after: Affine, readers: Counter[DraftLayer]) -> bool:
    while after.only_clips and readers[link] == 1 and _only_moves_one(link):
        link = link.sources[0]  # as after a transposed convolution
        own = np.zeros(link.shape.channels, np.intp)
        after = replace(
            after, k=after.k[:, own], b=after.b[own], grid=after.grid and after.grid[own]
        )
    [gain] = after.k
    while gain.min() >= 0 and isinstance(link.layer, MaxPool) and readers[link] == 1:
        link = link.sources[0]  # a rising function may as well come before the maximum
    layer = link.layer
    if readers[link] != 1 or _is_marked(link):
        return False
    if isinstance(layer, Table) and callable(curve := layer.values):
        if np.ptp(gain) or np.ptp(after.b):
            return False  # each channel would need a table of its own
        uniform = replace(after, k=gain[:1], b=after.b[:1])
        link.layer = Table(layer.name, lambda x: uniform.apply(curve(x)), after.bounds, after.grid)
        return True
    if not isinstance(layer, Scaling):
        return False
    before: Affine = layer.requant
    if after.only_clips and before.clip.high > after.clip.low:
        clip = Clip(max(before.clip.low, after.clip.low), min(before.clip.high, after.clip.high))
        joined = replace(after, k=before.k, b=before.b, clip=clip)
    elif before.clip == UNCLIPPED:
        joined = replace(after, k=before.k * gain, b=before.b * gain + after.b)
    else:
        return False
    link.layer = replace(layer, requant=joined)  # type: ignore[call-arg]
    return True


def _only_moves_one(link: DraftLayer) -> bool:
    if isinstance(link.layer, Pixels):
        return FILLED not in (*link.layer.rows, *link.layer.columns)
    return isinstance(link.layer, Channels) and len(link.sources) == 1


def _absorb_picks(link: DraftLayer, after: Channels) -> bool:
    """A convolution can give its channels in any order."""
    layer, picks = link.layer, after.picks
    if not isinstance(layer, Conv) or layer.weights.shape[1] != link.sources[0].shape.channels:
        return False
    old: Affine = layer.requant
    ending = replace(old, k=old.k[picks], b=old.b[picks], grid=old.grid and old.grid[picks])
    link.layer = replace(layer, weights=layer.weights[picks], requant=ending, depthwise=False)
    link.shape = link.shape._replace(channels=len(picks))
    return True


def _result(link: DraftLayer, readers: int, stays_small: bool) -> DraftLayer:
    """A last convolution gives its sums unrounded, unless its results are to stay 8-bit."""
    layer = link.layer
    if layer is None:
        return produce(copying("image", link.shape.channels), link)
    if (
        isinstance(layer, Conv)
        and not (stays_small and (_is_marked(link) or math.prod(link.shape[1:]) > 1))
        and (layer.weights.shape[1], layer.window.is_dilated) == (link.sources[0].shape[0], False)
        and layer.requant.clip == UNCLIPPED
        and (readers == 1 or layer.weights.size <= max(_REPEATED_WEIGHTS, link.shape[0] ** 2))
    ):
        window = layer.window
        head = Head(layer.name, layer.real_weights, window.stride, window.padding, layer.requant.b)
        return produce(head, *link.sources)
    return link


def _merged(results: list[DraftLayer]) -> list[DraftLayer]:
    """Neighbouring heads that read the same values become the channels of one."""
    merged = results[:1]
    for link in results[1:]:
        first, second = merged[-1].layer, link.layer
        if (
            isinstance(first, Head)
            and isinstance(second, Head)
            and (merged[-1].sources, first.window) == (link.sources, second.window)
        ):
            biases: Any = [first.bias, second.bias]
            weights = np.concatenate([first.weights, second.weights])
            both = replace(first, weights=weights, bias=np.concatenate(biases))
            merged[-1] = produce(both, *link.sources)
        else:
            merged.append(link)
    return merged


def _fold_forward(links: list[DraftLayer], results: list[DraftLayer]) -> None:
    """Make what scalings and reorderings remain, such as the image's, part of their readers."""
    readers = count_readers(links, results)
    for link in links:
        for index in range(len(link.sources)):
            while folded := _folded(link, index, readers):
                link.layer, link.sources[index] = folded, link.sources[index].sources[0]
                readers[link.sources[index]] += 1


def _folded(link: DraftLayer, index: int, readers: Counter[DraftLayer]) -> Operator | None:
    """The layer that does as much without its input's layer."""
    source, layer = link.sources[index], link.layer
    if isinstance(source.layer, Channels) and isinstance(layer, Conv | Head):
        picks, channels = source.layer.picks, [s.shape.channels for s in source.sources]
        is_dense = layer.weights.shape[1] == len(picks) > 1 and not getattr(layer, "fill", ())
        if is_dense and channels == [len(picks)] == [len(np.unique(picks))]:
            return replace(layer, weights=layer.weights[:, picks.argsort()])
        if is_dense and channels == [1]:  # a grey image, repeated for a colour network
            return replace(layer, weights=layer.weights.sum(axis=1, keepdims=True))
    before = _scales_one(source)
    if not before or before.clip != UNCLIPPED or not _rounds_nothing(source, before):
        return None
    if isinstance(layer, MaxPool) and before.k.min() >= 0 and readers[source] == 1:
        source.layer, source.shape, link.layer = layer, link.shape, source.layer
    elif isinstance(layer, Sum):
        gains, bias = layer.requant.k.copy(), layer.requant.b + layer.requant.k[index] * before.b
        gains[index] *= before.k[0]
        return replace(layer, requant=replace(layer.requant, k=gains, b=bias))
    elif isinstance(layer, Conv | Head):
        return _conv_after(before, layer, may_fill=source.sources[0].layer is None)
    return None


def _rounds_nothing(link: DraftLayer, scaling: Affine) -> bool:
    """A marked layer rounds, unless it only says what the image's bytes mean."""
    if scaling.grid is None or scaling.bounds is None:
        return True
    lowest = scaling.b / scaling.grid.scale + scaling.grid.zero
    ends = lowest, lowest + ACTIVATION_MAX * scaling.k[0] / scaling.grid.scale
    return link.sources[0].layer is None and np.allclose(
        np.transpose(ends), scaling.bounds, 0, 0.01
    )


def _conv_after(before: Affine, layer: Conv[Affine] | Head, may_fill: bool) -> Operator | None:
    [gain], fill = before.k, getattr(layer, "fill", ())
    if any(layer.window.padding) and (before.b.any() or fill):
        zero = np.round((np.array(fill or 0) - before.b) / gain)  # what the scaling takes to that
        is_pixel = ((zero >= 0) & (zero <= ACTIVATION_MAX)).all()
        if not (may_fill and is_pixel and isinstance(layer, Conv)):
            return None
        fill = tuple(map(int, zero))
    outputs, inputs = layer.weights.shape[:2]
    gains, offsets = (
        part.reshape(-1, inputs, 1, 1).repeat(outputs * inputs // len(part), axis=0)
        for part in (gain, before.b)
    )
    weights, added = layer.weights * gains, (layer.weights * offsets).sum(axis=(1, 2, 3))
    if isinstance(layer, Head):
        return replace(layer, weights=weights, bias=added + layer.bias)
    ending = replace(layer.requant, b=layer.requant.b + layer.requant.k * added)
    return replace(layer, weights=weights, requant=ending, fill=fill)


class _Legaliser:
    """Takes the links in order, and puts before each any other that it needs."""

    def __init__(self) -> None:
        self.bounds: dict[DraftLayer, Bounds] = {}

    def add(self, link: DraftLayer) -> DraftLayer:
        layer, scaling = link.layer, _scales_one(link)
        clip = layer.requant.clip if isinstance(layer, Scaling) else UNCLIPPED
        if layer and clip.low < 0 and clip != UNCLIPPED and not _is_marked(link):
            raise DeckpilotError(
                f"layer {layer.name!r} is clipped from above only; clip it at 0 too, as ReLU6 does"
            )
        if layer and scaling and (link.sources[0].layer is None or scaling.k.min() < 0):
            # One pass, straight from the image, and with no negative factor, which DORY lacks.
            weights, ones = scaling.k.reshape(-1, 1, 1, 1), np.ones_like(scaling.b)
            link.layer = Conv(layer.name, weights, _POINT, replace(scaling, k=ones), depthwise=True)
        for index, source in enumerate(link.sources):
            assert layer
            is_mixed = (
                isinstance(layer, Channels) and _bounds(link, self.bounds) != self.bounds[source]
            )
            has_free_scales = isinstance(source.layer, Scaling | None) or _is_marked(source)
            is_tied = not _is_marked(link) and layer.shared_scales(Tensor(source.shape)) is not None
            if is_mixed or (is_tied and not has_free_scales):
                copy = copying(f"{layer.name}.input", source.shape.channels)
                ending = replace(copy.requant, bounds=SIGNED if is_mixed else None)
                link.sources[index] = self.add(produce(replace(copy, requant=ending), source))
        self.bounds[link] = _bounds(link, self.bounds)
        return link
