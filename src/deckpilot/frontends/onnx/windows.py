"""The operators that slide over a feature map or resize it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx import float_maps
from deckpilot.frontends.onnx.context import Context, bias_of, layer_name, weights_of
from deckpilot.frontends.onnx.maps import layouts
from deckpilot.frontends.onnx.marks import mark_of
from deckpilot.frontends.onnx.qlinear import COUNTS_OVERHANG
from deckpilot.frontends.onnx.tracing import Traced, Value
from deckpilot.frontends.walker import Node, check_size
from deckpilot.graph.ops.blend import Blend
from deckpilot.graph.ops.conv import Conv, accumulate
from deckpilot.graph.requant import Affine
from deckpilot.graph.tensor import Doubles, Floats, Shape
from deckpilot.graph.window import Padding, Window


def conv(context: Context, node: Node) -> Traced:
    features, name, weights = context.features, layer_name(node), _kernel(node)
    x, groups = node.inputs[0], node.attributes.get("group", 1)
    is_on_vector = _slides_along_channels(context, x)
    tensor = None if is_on_vector or float_maps.is_one(x) else features.tensor(name, x)
    shape = _shape_of(x)
    if weights.shape[1] * groups != shape.channels or len(weights) % groups or not weights.size:
        raise DeckpilotError(f"its weights do not suit {shape.channels} channels; export it again")
    window = _window(node, weights.shape[2:], shape)
    if is_on_vector:
        return _as_linear(context, node, window, weights)
    if tensor is None:
        return float_maps.conv(context.tail, x, window, weights, bias_of(node, len(weights)))
    is_depthwise = 1 < groups == shape.channels == len(weights)
    layer = Conv(name, weights, window, Affine.adding(bias_of(node, len(weights))), is_depthwise)
    return _as_given(context, node, features.conv(layer, tensor))


def _slides_along_channels(context: Context, x: Value) -> bool:
    """Whether a layer's vector is taken as one row or column, as in efficient channel attention."""
    if not isinstance(x, Traced) or len(x.shape) not in (3, 4) or x.shape[:2] != (1, 1):
        return False
    tensor = context.features.whole(x)
    is_line = 1 < x.labels.size == max(x.shape)
    return is_line and tensor is not None and context.features.shape(tensor)[1:] == (1, 1)


def _as_linear(context: Context, node: Node, window: Window, weights: Floats) -> Traced:
    x, shape = node.inputs[0], _shape_of(node.inputs[0])
    if problem := window.problem(shape):
        raise DeckpilotError(f"its {problem.removeprefix('the ')}; change its window")
    check_size(x.labels.size, x.labels.size, max(weights.size, len(weights)))
    responses = accumulate(np.eye(x.labels.size, dtype="f").reshape(-1, *shape), weights, window)
    bias = bias_of(node, len(weights)).repeat(responses[0, 0].size)
    matrix = responses.reshape(x.labels.size, -1).T
    result = context.features.linear(layer_name(node), x, matrix, bias)
    return Traced(result.labels.reshape(1, len(weights), *responses.shape[6 - len(x.shape) :]))


def transposed_conv(context: Context, node: Node) -> Traced:
    """A convolution gives each input pixel's block of outputs as channels, which then spread."""
    features, name, given = context.features, layer_name(node), node.attributes
    tensor, weights, groups = (
        features.tensor(name, node.inputs[0]),
        _kernel(node),
        given.get("group", 1),
    )
    shape, stride = features.shape(tensor), _pair(given.get("strides"), 1)
    node.expect(dilations=[1] * (len(node.inputs[0].shape) - 2))
    inputs, outputs = len(weights) // groups, weights.shape[1] * groups
    taps = [math.ceil(size / step) for size, step in zip(weights.shape[2:], stride, strict=True)]
    check_size(outputs, inputs, *taps, *stride)
    spread = np.zeros((len(weights), weights.shape[1], *np.multiply(taps, stride)), np.float32)
    spread[..., : weights.shape[2], : weights.shape[3]] = weights
    spread = spread.reshape(groups, inputs, -1, taps[0], stride[0], taps[1], stride[1])
    # To group, row and column in the block, output, input, and taps in the other order.
    spread = spread.transpose(0, 4, 6, 2, 1, 3, 5)[..., ::-1, ::-1]
    bias = np.broadcast_to(bias_of(node, outputs).reshape(groups, 1, 1, -1), spread.shape[:4])
    window = Window((taps[0], taps[1]), padding=Padding(*(count - 1 for count in taps * 2)))

    starts, sizes = _transposed_crop(node, shape, weights.shape[2:], stride)
    beyond = np.maximum(-(-np.add(starts, sizes) // stride) - window.positions(shape), 0)
    padding = Padding(*map(int, np.add(window.padding, (0, 0, *beyond))))
    layer = Conv(
        name,
        spread.reshape(-1, inputs, *taps),
        replace(window, padding=padding),
        Affine.adding(bias.ravel()),
    )
    blocks = features.traced(features.conv(layer, tensor)).labels
    blocks = blocks.reshape(*spread.shape[:4], *blocks.shape[2:]).transpose(0, 3, 4, 1, 5, 2)
    whole = blocks.reshape(1, outputs, blocks.shape[2] * stride[0], -1)
    kept = whole[..., starts[0] : starts[0] + sizes[0], starts[1] : starts[1] + sizes[1]]
    return _as_given(context, node, features.tensor(name, Traced(kept)))


def _transposed_crop(
    node: Node, shape: Shape, kernel: Sequence[int], stride: Sequence[int]
) -> tuple[list[int], list[int]]:
    """Where the output starts in the uncropped result, and its size."""
    given, mode = node.attributes, node.attributes.get("auto_pad", "NOTSET")
    full = (np.array(shape[1:]) - 1) * stride + kernel + _pair(given.get("output_padding"), 0)
    pads = np.reshape(_padding(given.get("pads")), (2, 2))
    starts, sizes = pads[0], full - pads.sum(axis=0)
    if "output_shape" in given or mode.startswith("SAME"):
        sizes = np.array(_pair(given.get("output_shape", [])[-2:], 1))
        sizes = sizes if "output_shape" in given else np.multiply(shape[1:], stride)
        cut = np.maximum(full - sizes, 0)
        starts = cut // 2 if mode == "SAME_UPPER" else cut - cut // 2
    return starts.tolist(), sizes.tolist()


def pool(context: Context, node: Node) -> Traced:
    features, name, given = context.features, layer_name(node), node.attributes
    x = node.inputs[0]
    tensor = None if float_maps.is_one(x) else features.tensor(name, x)
    shape = _shape_of(x)
    size = _pair(given["kernel_shape"], 1) if "kernel_shape" in given else shape[1:]
    window = _window(node, size, shape)
    if window.is_dilated:
        raise DeckpilotError("pooling with dilation is not supported; use dilation=1")
    covering = _with_ceiling(window, shape) if given.get("ceil_mode") else window
    if given.get("count_include_pad") == COUNTS_OVERHANG:
        window = covering
    if tensor is None and "Max" in node.operator:
        return float_maps.max_pool(context.tail, x, covering)
    if tensor is None:
        counted = window.padding if given.get("count_include_pad") else Padding()
        return float_maps.average_pool(context.tail, x, covering, counted)
    if "Max" in node.operator:
        return _as_given(context, node, features.pool(name, tensor, covering, None))
    counts_zeros = given.get("count_include_pad")
    if covering == window and (counts_zeros or not any(window.padding)):
        return _as_given(context, node, features.pool(name, tensor, window, 1 / math.prod(size)))
    if counts_zeros and any(window.padding):
        tensor = features.pad(name, tensor, window.padding)
        shape, beyond = features.shape(tensor), np.subtract(covering.padding, window.padding)
        covering = replace(covering, padding=Padding(*map(int, beyond)))
    weights = []
    for axis, count in enumerate(covering.positions(shape)):
        starts = np.arange(count)[:, None] * covering.stride[axis] - covering.padding[axis]
        offsets = np.arange(shape[1 + axis]) - starts
        weights.append(((offsets >= 0) & (offsets < size[axis])).astype(np.float64))
    return _as_given(context, node, features.draft.add(Blend.of(name, *weights), tensor))


def pad(context: Context, node: Node) -> Traced:
    x, features, name = node.inputs[0], context.features, layer_name(node)
    pads = np.zeros((2, len(x.shape)), np.int64)
    pads[:, np.array(node.given(3, "", range(len(x.shape))))] = np.reshape(
        node.given(1, "pads"), (2, -1)
    )
    cuts = zip(np.maximum(-pads, 0).T, x.shape, strict=True)
    x = Traced(x.labels[tuple(slice(before, side - after) for (before, after), side in cuts)])
    pads, mode = np.maximum(pads, 0).T, node.attributes.get("mode", "constant")
    check_size(*(x.shape + pads.sum(axis=1)).tolist())
    if mode != "constant" or not pads.any():
        return Traced(np.pad(x.labels, pads, mode))
    value = np.asarray(node.given(2, "value", 0.0))
    mark = mark_of(features, x.tensors[0]) if x.tensors and value.dtype.kind in "iu" else None
    if np.any(value != (mark.zero if mark else 0)):
        raise DeckpilotError("it adds a constant other than 0; pad with zeros, or by reflecting")
    is_kept = np.pad(np.ones(x.shape, bool), pads)
    labels = np.pad(x.labels, pads, "edge")
    for places in layouts(is_kept.shape) if x.sources.max() < 0 else ():
        kept = is_kept.ravel()[places]
        channels, rows, columns = (
            np.asarray(kept.any(axis=axes)) for axes in ((1, 2), (0, 2), (0, 1))
        )
        inner = labels.ravel()[places][:, rows][:, :, columns]
        if (tensor := features.holding(name, inner)) is None:
            continue
        if not channels.all():  # the added channels are copies, times 0
            zeroed = features.scale(name, features.traced(tensor), channels[:, None, None], 0)
            [tensor] = zeroed.tensors if zeroed else [tensor]
        ends = (int(side[::step].argmax()) for step in (1, -1) for side in (rows, columns))
        if any(padding := Padding(*ends)):
            tensor = features.pad(name, tensor, padding)
        return features.placed(tensor, places, is_kept.shape)
    context.allow_float(node, x)
    return Traced(np.where(is_kept, labels, context.tail.traced(np.zeros(1, np.float32)).labels))


def resize(context: Context, node: Node) -> Traced:
    """Nearest pixels are only moved."""
    x, features, name = node.inputs[0], context.features, layer_name(node)
    mode, rank = node.attributes.get("mode", "nearest"), len(x.shape)
    if mode not in ("nearest", "linear", "bilinear") or node.attributes.get("antialias"):
        raise DeckpilotError(f"its mode is {mode[:20]!r}; resize by nearest or bilinear")
    weights = [_resizing(node, axis, side) for axis, side in enumerate(x.shape)]
    check_size(*map(len, weights))
    is_moved = [(matrix.max(axis=1) > 1 - 1e-6).all() for matrix in weights]
    if all(is_moved):
        return Traced(x.labels[np.ix_(*(matrix.argmax(axis=1) for matrix in weights))])
    is_same = [np.array_equal(matrix, np.eye(len(matrix))) for matrix in weights]
    if rank not in (3, 4) or not (is_same[0] and (is_same[1] or is_same[-1])):
        raise DeckpilotError("it blends channels; resize rows and columns only")
    order = list(range(rank)) if is_same[1] else [0, rank - 1, *range(1, rank - 1)]
    tensor = features.tensor(name, Traced(x.labels.transpose(order)))
    down, across = [np.ones((1, 1)), *(weights[axis] for axis in order[2:])][-2:]
    blended = features.traced(features.draft.add(Blend.of(name, down, across), tensor)).labels
    return Traced(blended.reshape([len(weights[a]) for a in order]).transpose(np.argsort(order)))


def _resizing(node: Node, axis: int, side: int) -> Doubles:
    """(outputs, inputs): the share of each input in each output along one axis."""
    given, is_old = node.attributes, node.opset < 11 or node.operator == "Upsample"
    node.expect(keep_aspect_ratio_policy="stretch")
    axes = [
        at % len(node.inputs[0].shape) for at in given.get("axes", range(len(node.inputs[0].shape)))
    ]
    if axis not in axes:
        return np.eye(side)
    scales, sizes = node.given(1 if is_old else 2, "scales"), None if is_old else node.given(3)
    if sizes is not None and np.size(sizes):
        count = int(sizes[axes.index(axis)])
        scale = count / side
    else:
        scale = float(scales[axes.index(axis)])
        count = int(np.float32(side * scale))  # so 10 * 0.7 is 7, as in onnxruntime
    check_size(count, side)
    outputs = np.arange(count)
    places = {
        "asymmetric": outputs / scale,
        "half_pixel": (outputs + 0.5) / scale - 0.5,
        "pytorch_half_pixel": ((outputs + 0.5) / scale - 0.5) * (count > 1),
        "tf_half_pixel_for_nn": (outputs + 0.5) / scale,
        "align_corners": outputs * (side - 1) / max(count - 1, 1),
    }.get("asymmetric" if is_old else given.get("coordinate_transformation_mode", "half_pixel"))
    if places is None:
        raise DeckpilotError("its coordinate_transformation_mode is not supported; use half_pixel")
    if given.get("mode", "nearest") == "nearest":
        places = places.round(4)  # a tie is not to be decided by a float32 scale's error
        places = {
            "floor": np.floor(places),
            "ceil": np.ceil(places),
            "round_prefer_floor": np.ceil(places - 0.5),
            "round_prefer_ceil": np.floor(places + 0.5),
        }["floor" if is_old else given.get("nearest_mode", "round_prefer_floor")]
    return np.asarray(
        np.maximum(1 - np.abs(places.clip(0, side - 1)[:, None] - np.arange(side)), 0)
    )


def _shape_of(x: Traced) -> Shape:
    return Shape(x.shape[1], *_pair(x.shape[2:], 1))


def _as_given(context: Context, node: Node, tensor: int) -> Traced:
    """Without the single row of a 1-D operator."""
    x = context.features.traced(tensor)
    return x if len(node.inputs[0].shape) == 4 else Traced(x.labels[:, :, 0])


def _kernel(node: Node) -> Floats:
    weights = weights_of(node, 1)
    if weights.ndim not in (3, 4):
        raise DeckpilotError("only 1-D and 2-D convolutions are supported; use those")
    return weights if weights.ndim == 4 else weights[:, :, None]


def _pair(values: Any, neutral: int) -> tuple[int, int]:
    """Rows and columns, of an attribute that a 1-D operator has only for columns."""
    rows, columns = [neutral, neutral, *(values or ())][-2:]
    return int(rows), int(columns)


def _padding(pads: Sequence[int] | None) -> Padding:
    before, after = np.reshape(pads or (0, 0), (2, -1)).tolist()
    if min(before + after) < 0 or len(before) > 2:
        raise DeckpilotError("its padding is negative or not 2-D; export the model again")
    return Padding(*_pair(before, 0), *_pair(after, 0))


def _window(node: Node, size: Sequence[int], shape: Shape) -> Window:
    given = node.attributes
    stride, dilation = (_pair(given.get(key), 1) for key in ("strides", "dilations"))
    window = Window(_pair(size, 1), stride, _padding(given.get("pads")), dilation)
    if not (mode := given.get("auto_pad", "NOTSET")).startswith("SAME"):
        return window
    totals = [
        max((math.ceil(side / step) - 1) * step + span - side, 0)
        for side, step, span in zip(shape[1:], stride, window.extent, strict=True)
    ]
    small, large = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
    return replace(
        window, padding=Padding(*small + large if mode == "SAME_UPPER" else large + small)
    )


def _with_ceiling(window: Window, shape: Shape) -> Window:
    """`ceil_mode` as more padding: a last window may overhang, if it starts within the input."""
    before, after = window.padding[:2], list(window.padding[2:])
    for axis, side in enumerate(shape[1:]):
        span, stride, end = window.size[axis], window.stride[axis], before[axis] + side
        start = math.ceil((end + after[axis] - span) / stride) * stride
        if start < end:
            after[axis] = max(after[axis], start + span - end)
    return Window(window.size, window.stride, Padding(*before, *after))
