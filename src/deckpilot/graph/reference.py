"""The arithmetic of every operation, once. Everything else must give these integers."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from deckpilot.graph import tail
from deckpilot.graph.ir import (
    SIGNED,
    UNSIGNED,
    WIDE,
    Conv,
    Head,
    Layer,
    MaxPool,
    Network,
    Requant,
    Sum,
    Window,
)

Floats = NDArray[np.float32]
Integers = NDArray[Any]

DTYPES = {UNSIGNED: np.uint8, SIGNED: np.int8, WIDE: np.int16}  # a head's sums are int64

FLOAT_OPERATORS: dict[str, Callable[..., Floats]] = {
    "Relu": lambda x: np.maximum(x, 0),
    "Neg": np.negative,
    "Sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "Sin": np.sin,
    "Cos": np.cos,
    "Atan": np.arctan,
    "Exp": np.exp,
    "Sqrt": np.sqrt,
    "Abs": np.abs,
    "Sign": np.sign,
    "ReduceSum": lambda x: x.sum(axis=1, keepdims=True),
    "ReduceMax": lambda x: x.max(axis=1, keepdims=True),
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
}


def run(network: Network, images: NDArray[np.uint8], states: Floats) -> Floats:
    """Outputs (N, outputs) for images (N, C, H, W) and states (N, states)."""
    outputs = layer_outputs(network, images)
    sums = np.hstack([outputs[index].reshape(len(images), -1) for index in network.heads])
    return run_tail(network.tail, sums.astype(np.float32), states)


def layer_outputs(network: Network, images: NDArray[np.uint8]) -> list[Integers]:
    """Each layer's output as (N, C, H, W), in the type of `DTYPES`."""
    tensors: list[Integers] = [images]
    for layer, sources in zip(network.layers, network.sources, strict=True):
        tensors.append(run_layer(layer, *(tensors[tensor] for tensor in sources)))
    return tensors[1:]


def run_layer(layer: Layer, x: Integers, *others: Integers) -> Integers:
    match layer:
        case Conv():
            sums = accumulate(x, layer.weights, layer.window, layer.depthwise, layer.fill)
            return requantise([sums], layer.requant)
        case Sum():
            return requantise([x, *others], layer.requant)
        case MaxPool():
            windows = _windows(x, layer.window, [np.iinfo(x.dtype).min])
            taps = [windows[..., row, column] for row, column in np.ndindex(layer.window.size)]
            return np.asarray(reduce(np.maximum, taps))
        case Head():
            return accumulate(x, layer.weights, layer.window)


def requantise(terms: Sequence[Integers], requant: Requant) -> Integers:
    factors = requant.k.reshape(len(terms), -1, 1, 1)
    scaled = sum(map(np.multiply, factors, terms), requant.b[:, None, None])
    return np.asarray(np.clip(scaled >> requant.shift, *requant.bounds), DTYPES[requant.bounds])


def run_tail(program: tail.Tail, sums: Floats, states: Floats) -> Floats:
    values = [sums, states.astype(np.float32)]
    for step in program.steps:
        given = [values[index] for index in tail.operands(step)]
        match step:
            case tail.Constant():
                values.append(np.tile(step.values, (len(sums), 1)))
            case tail.Dense():
                values.append(given[0] @ step.weights.T + step.bias)
            case tail.Unary() | tail.Binary() | tail.Reduce():
                values.append(FLOAT_OPERATORS[step.operator](*given))
            case tail.Slice():
                values.append(given[0][:, step.start : step.stop])
            case tail.Concat():
                values.append(np.concatenate(given, axis=1))
    return values[program.result]


def _windows(x: Integers, window: Window, fill: Sequence[int]) -> Integers:
    (top, left, bottom, right), (count, channels, rows, columns) = window.padding, x.shape
    padded = np.empty((count, channels, top + rows + bottom, left + columns + right), x.dtype)
    padded[:] = np.reshape(fill or 0, (-1, 1, 1))
    padded[:, :, top : top + rows, left : left + columns] = x
    windows = sliding_window_view(padded, window.size, axis=(2, 3))
    return windows[:, :, :: window.stride[0], :: window.stride[1]]


def accumulate(
    x: Integers,
    weights: NDArray[np.int8],
    window: Window,
    depthwise: bool = False,
    fill: Sequence[int] = (),
) -> NDArray[np.int64]:
    """A convolution's sums."""
    if depthwise:
        return np.asarray(
            np.einsum("nchwij,cij->nchw", _windows(x, window, fill), weights[:, 0].astype(np.int64))
        )
    # Floats hold these sums exactly, and their matrix product is far faster than the integer one.
    largest = np.abs(weights, dtype=np.int32).sum(axis=(1, 2, 3)).max() * WIDE.high
    exact = np.float32 if largest < 2**24 else np.float64
    windows = _windows(x.astype(exact), window, fill)
    sums = np.tensordot(windows, weights.astype(exact), ((1, 4, 5), (1, 2, 3)))
    return sums.transpose(0, 3, 1, 2).astype(np.int64)
