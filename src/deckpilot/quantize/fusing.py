"""From one layer for each operator to as few as possible, all of which the chip can run."""

from collections import Counter
from dataclasses import replace

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ir import ACTIVATION_MAX, MaxPool, Padding, Window
from deckpilot.quantize.draft import Tensor, count_readers, needed, produce
from deckpilot.quantize.float_network import (
    RELU,
    UNCLIPPED,
    Clip,
    FloatConv,
    FloatLayer,
    FloatSum,
    never_negative,
    uniform_conv,
)
from deckpilot.quantize.nodes import check_size

_POINT = Window((1, 1))
# A convolution that both the tail and other layers read runs twice if it has this few weights.
_REPEATED_WEIGHTS = 4096


def fuse(tensors: list[Tensor], outputs: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """The hidden tensors, starting with the image, and the heads that give `outputs` in order."""
    tensors, outputs = _fold_backward(needed(tensors, outputs), outputs)
    readers = count_readers(tensors, outputs)
    heads = _merged([_head(output, readers[output]) for output in outputs])
    tensors = needed(tensors + heads, heads)
    _fold_forward(tensors, heads)
    legal = [part for tensor in needed(tensors, heads) for part in _legal(tensor)]
    return legal[: -len(heads)], heads


def _fold_backward(
    tensors: list[Tensor], outputs: list[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Make each BatchNorm, scaling and ReLU part of the layer before it, where that is exact."""
    readers, unsigned = count_readers(tensors, outputs), {tensors[0]: True}
    replaced: dict[Tensor, Tensor] = {}
    for tensor in tensors:
        if (layer := tensor.layer) is None:
            continue
        tensor.sources = [replaced.get(source, source) for source in tensor.sources]
        source = tensor.sources[0]
        unsigned[tensor] = never_negative(layer, all(unsigned[s] for s in tensor.sources))
        if isinstance(layer, FloatSum) and len(tensor.sources) == 1:
            if unsigned[tensor] and layer.clip != UNCLIPPED:
                tensor.layer = layer = replace(layer, clip=Clip(0, layer.clip.high))
            idle = _only_clips(layer) and layer.clip == RELU and unsigned[source]
            if idle or _absorb(source, layer, readers):
                replaced[tensor], unsigned[source] = source, unsigned[tensor]
                readers[source] += readers[tensor] - 1
    return [t for t in tensors if t not in replaced], [replaced.get(t, t) for t in outputs]


def _only_clips(layer: FloatSum) -> bool:
    return bool((layer.gains == 1).all() and not layer.bias.any())


def _absorb(tensor: Tensor, after: FloatSum, readers: Counter[Tensor]) -> bool:
    [gain] = after.gains
    rising = gain.min() >= 0
    while rising and isinstance(tensor.layer, MaxPool) and readers[tensor] == 1:
        tensor = tensor.sources[0]  # a rising function may as well come before the maximum
    layer = tensor.layer
    if readers[tensor] != 1 or not isinstance(layer, FloatConv | FloatSum):
        return False
    if _only_clips(after) and layer.clip.high > after.clip.low:
        clip = Clip(max(layer.clip.low, after.clip.low), min(layer.clip.high, after.clip.high))
        tensor.layer = replace(layer, clip=clip)
    elif layer.clip != UNCLIPPED or (len(tensor.sources) > 1 and not rising):
        return False
    else:
        layer = replace(layer, bias=layer.bias * gain + after.bias, clip=after.clip)
        if isinstance(layer, FloatConv):
            tensor.layer = replace(layer, weights=layer.weights * gain.reshape(-1, 1, 1, 1))
        else:
            tensor.layer = replace(layer, gains=layer.gains * gain)
    return True


def _head(output: Tensor, readers: int) -> Tensor:
    """A last convolution gives its sums unrounded. Anything else is copied by an identity."""
    layer, channels = output.layer, output.shape.channels
    if (
        isinstance(layer, FloatConv)
        and not layer.depthwise
        and layer.clip == UNCLIPPED
        and (readers == 1 or layer.weights.size <= max(_REPEATED_WEIGHTS, channels**2))
    ):
        return produce(layer, *output.sources)
    check_size(channels**2)
    identity = np.eye(channels, dtype=np.float32)[:, :, None, None]
    name = f"{layer.name if layer else 'image'}.output"
    return produce(FloatConv(name, identity, np.zeros(channels, np.float32), _POINT), output)


def _merged(heads: list[Tensor]) -> list[Tensor]:
    """Neighbours that read the same values become the channels of one head."""
    merged = heads[:1]
    for head in heads[1:]:
        first, second = merged[-1].layer, head.layer
        assert isinstance(first, FloatConv)
        assert isinstance(second, FloatConv)
        if (merged[-1].sources, first.window) == (head.sources, second.window):
            weights = np.concatenate([first.weights, second.weights])
            both = replace(first, weights=weights, bias=np.concatenate([first.bias, second.bias]))
            merged[-1] = produce(both, *head.sources)
        else:
            merged.append(head)
    return merged


def _fold_forward(tensors: list[Tensor], heads: list[Tensor]) -> None:
    """Make what scalings remain, such as the image's, part of the layers that read them."""
    readers = count_readers(tensors, [])
    for tensor in tensors:
        for index, source in enumerate(tensor.sources):
            layer, before = tensor.layer, source.layer
            if not isinstance(before, FloatSum) or len(before.gains) > 1:
                continue
            if before.clip != UNCLIPPED:
                continue
            folded: FloatLayer | None = None
            rising = before.gains.min() >= 0
            if isinstance(layer, MaxPool) and rising and readers[source] == 1:
                source.layer, source.shape, tensor.layer = layer, tensor.shape, before
            elif isinstance(layer, FloatSum) and (rising or len(layer.gains) == 1):
                gains = layer.gains.copy()
                gains[index] *= before.gains[0]
                bias = layer.bias + layer.gains[index] * before.bias
                folded = replace(layer, gains=gains, bias=bias)
            elif isinstance(layer, FloatConv):
                may_fill = source.sources[0].layer is None and tensor not in heads
                folded = _conv_after(before, layer, may_fill)
            if folded:
                tensor.layer, tensor.sources[index] = folded, source.sources[0]
                readers[source.sources[0]] += 1


def _conv_after(before: FloatSum, conv: FloatConv, may_fill: bool) -> FloatConv | None:
    [gain], fill = before.gains, conv.fill
    if any(conv.window.padding) and before.bias.any():
        zero = np.round(-before.bias / gain)  # the pixel that the scaling takes to 0
        if not (may_fill and ((zero >= 0) & (zero <= ACTIVATION_MAX)).all()):
            return None
        fill = tuple(map(int, zero))
    shape = (-1, 1, 1, 1) if conv.depthwise else (-1, 1, 1)
    bias = conv.bias + (conv.weights * before.bias.reshape(shape)).sum(axis=(1, 2, 3))
    return replace(conv, weights=conv.weights * gain.reshape(shape), bias=bias, fill=fill)


def _legal(tensor: Tensor) -> list[Tensor]:
    """The tensor, after any other that the integer layers need to compute it."""
    layer, extra = tensor.layer, []
    if isinstance(layer, FloatConv | FloatSum) and layer.clip.low < 0 and layer.clip != UNCLIPPED:
        raise DeckpilotError(
            f"layer {layer.name!r} is clipped from above only; clip it at 0 too, as ReLU6 does"
        )
    if isinstance(layer, FloatConv):
        tensor.layer = _with_window_beyond_padding(layer)
    elif isinstance(layer, FloatSum) and len(layer.gains) == 1:
        if tensor.sources[0].layer is None or layer.gains.min() < 0:
            weights = layer.gains.reshape(-1, 1, 1, 1)
            tensor.layer = FloatConv(layer.name, weights, layer.bias, _POINT, True, layer.clip)
    elif isinstance(layer, FloatSum):
        for index, source in enumerate(tensor.sources):
            if source.layer is None:
                copy = uniform_conv(f"{layer.name}.image", source.shape.channels, _POINT)
                tensor.sources[index] = produce(copy, source)
                extra.append(tensor.sources[index])
    return [*extra, tensor]


def _with_window_beyond_padding(conv: FloatConv) -> FloatConv:
    """Zero weights on one side let the padding on the other be as large as the kernel was."""
    size, padding = np.array(conv.window.size * 2), np.array(conv.window.padding)
    grown = np.roll(np.maximum(padding - size + 1, 0), 2)
    check_size(len(conv.weights) * conv.weights.shape[1] * int((size + grown).max()) * grown.max())
    weights = np.pad(conv.weights, ((0, 0), (0, 0), grown[::2], grown[1::2]))
    rows, columns = weights.shape[2:]
    window = Window((rows, columns), conv.window.stride, Padding(*map(int, padding + grown)))
    return replace(conv, weights=weights, window=window)
