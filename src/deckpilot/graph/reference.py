"""The arithmetic of every operation, once. Everything else must give these integers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from deckpilot.graph import tail
from deckpilot.graph.ir import ACTIVATION_MAX, Conv, Head, Layer, MaxPool, Network, Requant, Window

Floats = NDArray[np.float32]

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
    sums = layer_outputs(network, images)[-1]
    return run_tail(network.tail, sums.reshape(len(images), -1).astype(np.float32), states)


def layer_outputs(network: Network, images: NDArray[np.uint8]) -> list[NDArray[Any]]:
    """Each layer's output as (N, C, H, W): uint8, and int64 for the head."""
    values: list[NDArray[Any]] = [images]
    for layer in network.layers:
        values.append(run_layer(layer, values[-1]))
    return values[1:]


def run_layer(layer: Layer, x: NDArray[np.uint8]) -> NDArray[Any]:
    match layer:
        case Conv():
            return requantise(_accumulate(x, layer.weights, layer.window), layer.requant)
        case MaxPool():
            return np.asarray(_windows(x, layer.window).max(axis=(4, 5)))
        case Head():
            return _accumulate(x, layer.weights, layer.window)


def requantise(accumulators: NDArray[np.int64], requant: Requant) -> NDArray[np.uint8]:
    scaled = requant.k[:, None, None] * accumulators + requant.b[:, None, None]
    return np.asarray(np.clip(scaled >> requant.shift, 0, ACTIVATION_MAX), np.uint8)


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


def _windows(x: NDArray[np.uint8], window: Window) -> NDArray[np.uint8]:
    top, left, bottom, right = window.padding
    padded = np.pad(x, ((0, 0), (0, 0), (top, bottom), (left, right)))
    windows = sliding_window_view(padded, window.size, axis=(2, 3))
    return windows[:, :, :: window.stride[0], :: window.stride[1]]


def _accumulate(
    x: NDArray[np.uint8], weights: NDArray[np.int8], window: Window
) -> NDArray[np.int64]:
    # Doubles hold these sums exactly, and their matrix product is far faster than the integer one.
    sums = np.tensordot(_windows(x, window), weights.astype(np.float64), ((1, 4, 5), (1, 2, 3)))
    return sums.transpose(0, 3, 1, 2).astype(np.int64)
