"""Operators that rearrange values without changing them."""

import math
from itertools import accumulate

import numpy as np
from onnx import helper

from deckpilot.frontends.tflite.file import MAX_RANK
from deckpilot.frontends.tflite.layer import TfliteLayer
from deckpilot.frontends.tflite.writer import LayerError, OnnxValue, require


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"it names axis {axis} of {rank}")
    return axis % rank


def reshaped(layer: TfliteLayer, x: OnnxValue, shape: list[int]) -> OnnxValue:
    count, rest = math.prod(x.shape), math.prod(size for size in shape if size != -1)
    if shape.count(-1) == 1 and rest > 0:
        shape = [count // rest if size == -1 else size for size in shape]
    fits = math.prod(shape) == count and min(shape, default=1) > 0
    require(fits, f"it cannot make the shape {shape[:MAX_RANK]} from {list(x.shape)}")
    return x if tuple(shape) == x.shape else layer.node("Reshape", x, shape)


def transposed(layer: TfliteLayer, x: OnnxValue, order: list[int]) -> OnnxValue:
    require(sorted(order) == list(range(x.rank)), f"it needs {len(order)} axes, not {x.rank}")
    return x if order == sorted(order) else layer.node("Transpose", x, perm=order)


def sliced(layer: TfliteLayer, x: OnnxValue, ranges: dict[int, range]) -> OnnxValue:
    cuts = {axis: kept for axis, kept in ranges.items() if kept != range(x.shape[axis])}
    if not cuts:
        return x
    # An empty range may start at -1, and one that runs backwards may stop there: in ONNX, the end.
    cuts = {axis: kept or range(0) for axis, kept in cuts.items()}
    starts, steps = [r.start for r in cuts.values()], [r.step for r in cuts.values()]
    ends = [r.stop if r.stop >= 0 else -x.shape[axis] - 1 for axis, r in cuts.items()]
    return layer.node("Slice", x, starts, ends, list(cuts), steps)


def converted(layer: TfliteLayer, x: OnnxValue, kind: str) -> OnnxValue:
    if x.dtype.name == kind:
        return x
    return layer.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))


def cast(layer: TfliteLayer) -> OnnxValue:
    return converted(layer, layer.raw(0), layer.result.type)


def shape(layer: TfliteLayer) -> OnnxValue:
    return converted(layer, layer.constant(layer.raw(0).shape, np.int64), layer.result.type)


def reshape(layer: TfliteLayer) -> OnnxValue:
    if layer.has(1) and layer.raw(1).rank == 1:
        wanted = layer.integers(1, "shape")
    else:
        stated = layer.operator.options.get("NewShape", np.zeros(0))
        wanted = stated[: MAX_RANK + 1].tolist() or list(layer.result.shape)
    return reshaped(layer, layer.real(), [] if wanted == [0] else wanted)  # [0]: an old scalar


def squeeze(layer: TfliteLayer) -> OnnxValue:
    x, stated = layer.real(), layer.operator.options.get("SqueezeDims", np.zeros(0))
    axes = [axis_of(axis, x.rank) for axis in stated[:MAX_RANK].tolist()]
    axes = axes or [axis for axis, size in enumerate(x.shape) if size == 1]
    return reshaped(layer, x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def _with_axis(layer: TfliteLayer, x: OnnxValue, axis: int) -> OnnxValue:
    axis = axis_of(axis, x.rank + 1)
    return reshaped(layer, x, [*x.shape[:axis], 1, *x.shape[axis:]])


def expand_dims(layer: TfliteLayer) -> OnnxValue:
    return _with_axis(layer, layer.real(), layer.integers(1, "axis", 1)[0])


def transpose(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()
    return transposed(layer, x, [axis_of(a, x.rank) for a in layer.integers(1, "order of axes")])


def _joined(layer: TfliteLayer, parts: list[OnnxValue]) -> OnnxValue:
    return layer.node("Concat", *parts, axis=axis_of(layer.option("Axis"), parts[0].rank))


def concatenation(layer: TfliteLayer) -> OnnxValue:
    return layer.activated(_joined(layer, layer.all_real()))


def pack(layer: TfliteLayer) -> OnnxValue:
    return _joined(layer, [_with_axis(layer, x, layer.option("Axis")) for x in layer.all_real()])


def _pieces(layer: TfliteLayer, x: OnnxValue, axis: int, sizes: list[int]) -> list[OnnxValue]:
    require(min(sizes) > 0 and sum(sizes) == x.shape[axis], "its parts do not make up its input")
    ends = zip(accumulate(sizes), sizes, strict=True)
    return [sliced(layer, x, {axis: range(end - size, end)}) for end, size in ends]


def split(layer: TfliteLayer) -> list[OnnxValue]:
    x, count = layer.real(1), len(layer.operator.outputs)
    axis = axis_of(layer.integers(0, "axis", 1)[0], x.rank)
    return _pieces(layer, x, axis, [x.shape[axis] // count] * count)


def split_by_sizes(layer: TfliteLayer) -> list[OnnxValue]:
    x, sizes = layer.real(), layer.integers(1, "sizes", len(layer.operator.outputs))
    axis = axis_of(layer.integers(2, "axis", 1)[0], x.rank)
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    return _pieces(layer, x, axis, [rest if size == -1 else size for size in sizes])


def unpack(layer: TfliteLayer) -> list[OnnxValue]:
    x = layer.real()
    axis = axis_of(layer.option("Axis"), x.rank)
    pieces = _pieces(layer, x, axis, [1] * len(layer.operator.outputs))
    return [reshaped(layer, piece, [*x.shape[:axis], *x.shape[axis + 1 :]]) for piece in pieces]


def slice_(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()
    starts, sizes = layer.integers(1, "start", x.rank), layer.integers(2, "size", x.rank)
    ranges = {}
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        end = x.shape[axis] if size == -1 else start + size
        require(0 <= start <= end <= x.shape[axis], "it reaches outside its input")
        ranges[axis] = range(start, end)
    return sliced(layer, x, ranges)


def strided_slice(layer: TfliteLayer) -> OnnxValue:
    """Python's indexing, with a bit in a mask for each `:`, `...`, `None` or single index."""
    x, starts = layer.real(), layer.integers(1, "start")
    ends, steps = layer.integers(2, "end", len(starts)), layer.integers(3, "step", len(starts))

    def marked(mask: str, entry: int) -> bool:
        return bool(layer.option(f"{mask}Mask") >> entry & 1)

    named = sum(not marked("Ellipsis", i) and not marked("NewAxis", i) for i in range(len(starts)))
    axis, ranges, sizes = 0, {}, list[int]()
    for entry, (start, end, step) in enumerate(zip(starts, ends, steps, strict=True)):
        if marked("Ellipsis", entry):
            skipped = max(x.rank - named, 0)
            sizes += x.shape[axis : axis + skipped]
            axis += skipped
        elif marked("NewAxis", entry):
            sizes.append(1)
        else:
            require(axis < x.rank and step, "its ranges do not fit its input")
            first = None if marked("Begin", entry) else start
            last = None if marked("End", entry) else end + start * layer.option("Offset")
            if marked("ShrinkAxis", entry):
                ranges[axis] = range(x.shape[axis])[first:][:1]
            else:
                ranges[axis] = range(x.shape[axis])[first:last:step]
                sizes.append(len(ranges[axis]))
            axis += 1
    y, sizes = sliced(layer, x, ranges), [*sizes, *x.shape[axis:]]
    return y if y.shape == tuple(sizes) else reshaped(layer, y, sizes)


def reverse(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()
    axes = [axis_of(axis, x.rank) for axis in layer.integers(1, "axes")]
    return sliced(layer, x, {axis: range(x.shape[axis])[::-1] for axis in axes})


def gather(layer: TfliteLayer) -> OnnxValue:
    if layer.option("BatchDims"):
        raise LayerError("it has batch_dims", "gather without them")
    x, indices = layer.real(), layer.raw(1)
    axis = axis_of(layer.option("Axis"), x.rank)
    if indices.data is not None:
        inside = (indices.data >= 0) & (indices.data < x.shape[axis])
        require(inside.all(), "it reaches outside its input")
    return layer.node("Gather", x, indices, axis=axis)


def gather_nd(layer: TfliteLayer) -> OnnxValue:
    x, indices = layer.real(), converted(layer, layer.raw(1), "int64")
    require(indices.rank and 0 < indices.shape[-1] <= x.rank, "its indices do not fit its input")
    return layer.node("GatherND", x, indices)


def _counts(layer: TfliteLayer, place: int, what: str, count: int | None, least: int) -> list[int]:
    numbers = layer.integers(place, what, count)
    require(all(least <= n < 1 << 28 for n in numbers), f"its {what} cannot be right")
    return numbers


def pad(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()
    pads = _counts(layer, 1, "padding", 2 * x.rank, 0)
    filler = [reshaped(layer, layer.real(2), [])] if layer.has(2) else []
    return layer.node("Pad", x, pads[::2] + pads[1::2], *filler)


def mirror_pad(layer: TfliteLayer) -> OnnxValue:
    x, repeated = layer.real(), int(layer.option("Mode") == 1)  # whether the edge itself is
    pads = _counts(layer, 1, "padding", 2 * x.rank, 0)
    for axis, size in enumerate(x.shape):
        widths = pads[2 * axis], pads[2 * axis + 1]
        require(max(widths) < size + repeated, "it mirrors more than its input holds")
        if any(widths):
            layer.state.writer.count_constants(size)
            indices = np.pad(np.arange(size), widths, "symmetric" if repeated else "reflect")
            x = layer.node("Gather", x, layer.constant(indices), axis=axis)
    return x


def tile(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()
    return layer.node("Tile", x, _counts(layer, 1, "repeats", x.rank, 1))


def broadcast(layer: TfliteLayer, values: int, sizes: int) -> OnnxValue:
    return layer.node("Expand", layer.real(values), _counts(layer, sizes, "shape", None, 1))


def _blocks(layer: TfliteLayer, x: OnnxValue) -> tuple[list[int], list[int]]:
    require(x.rank in (3, 4), f"it needs 3 or 4 axes, not {x.rank}")
    return _counts(layer, 1, "block", x.rank - 2, 1), _counts(layer, 2, "edges", 2 * x.rank - 4, 0)


def space_to_batch(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()
    blocks, pads = _blocks(layer, x)
    x = layer.node("Pad", x, [0, *pads[::2], 0, 0, *pads[1::2], 0])
    sizes = [size // block for size, block in zip(x.shape[1:-1], blocks, strict=True)]
    pairs = [n for pair in zip(sizes, blocks, strict=True) for n in pair]
    y = reshaped(layer, x, [x.shape[0], *pairs, x.shape[-1]])
    y = transposed(layer, y, [*range(2, y.rank, 2), 0, *range(1, y.rank, 2)])
    return reshaped(layer, y, [-1, *sizes, x.shape[-1]])


def batch_to_space(layer: TfliteLayer) -> OnnxValue:
    x = layer.real()
    blocks, crops = _blocks(layer, x)
    y = reshaped(layer, x, [*blocks, -1, *x.shape[1:]])
    y = transposed(layer, y, [2, 3, 0, 4, 1, 5] if x.rank == 4 else [1, 2, 0, 3])
    sizes = [size * block for size, block in zip(x.shape[1:-1], blocks, strict=True)]
    y = reshaped(layer, y, [-1, *sizes, x.shape[-1]])
    kept = {i + 1: range(crops[2 * i], size - crops[2 * i + 1]) for i, size in enumerate(sizes)}
    return sliced(layer, y, kept)
