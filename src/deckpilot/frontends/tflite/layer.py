"""One operator's view of the graph: its inputs as real numbers, and its results stored again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from deckpilot.frontends.tflite.file import MAX_OPERANDS, NUMBER_TYPES, FileOperator, FileTensor
from deckpilot.frontends.tflite.writer import LayerError, OnnxValue, OnnxWriter, require

_BYTES = ("int8", "uint8")
_FUSED_RANGES = {1: (0.0, None), 2: (-1.0, 1.0), 3: (0.0, 6.0)}


@dataclass(frozen=True)
class TensorScale:
    """real = (integer - zero point) * scale, with one pair in all or one for each channel."""

    scales: NDArray[np.float32]
    zero_points: NDArray[Any]
    axis: int = 0

    def spread(self, rank: int) -> tuple[NDArray[Any], NDArray[Any]]:
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return self.scales.reshape(shape), self.zero_points.reshape(shape).astype(np.float32)


@dataclass
class TranslationState:
    writer: OnnxWriter
    tensors: list[FileTensor]
    names: list[str]
    values: dict[int, OnnxValue]  # by the tensor's index, in its own type
    quantised: bool  # whether anything but weights is


def check_type(tensor: FileTensor) -> None:
    if tensor.type.startswith("sparse"):
        raise LayerError("its weights are sparse", "convert without EXPERIMENTAL_SPARSITY")
    if tensor.type not in NUMBER_TYPES:
        raise LayerError(f"it works on {tensor.type}", "convert the model to int8 or float32")


class TfliteLayer:
    def __init__(self, state: TranslationState, operator: FileOperator, copies: bool) -> None:
        self.state = state
        self.operator = operator
        self.copies = copies
        self.node = state.writer.node
        self.constant = state.writer.constant
        self.folding = all(self.known(i) for i in range(len(operator.inputs)) if self.has(i))

    def option(self, name: str) -> Any:
        return self.operator.options.get(name, 0)

    def has(self, place: int) -> bool:
        return place < len(self.operator.inputs) and self.operator.inputs[place] >= 0

    def tensor(self, place: int) -> FileTensor:
        require(self.has(place), "it lacks an input")
        return self.state.tensors[self.operator.inputs[place]]

    @property
    def result(self) -> FileTensor:
        return self.state.tensors[self.operator.outputs[0]]

    def raw(self, place: int) -> OnnxValue:
        """An input as it is stored."""
        tensor, index = self.tensor(place), self.operator.inputs[place]
        check_type(tensor)
        if index not in self.state.values:
            if tensor.data is None:
                raise LayerError("it reads a tensor that nothing has written")
            self.state.values[index] = self.constant(tensor.data)
            self.state.values[index].name = self.state.names[index]
        return self.state.values[index]

    def known(self, place: int) -> bool:
        return self.raw(place).data is not None

    def fixed(self, place: int, what: str) -> NDArray[Any]:
        data = self.raw(place).data
        if data is None:
            raise LayerError(f"its {what} must be constant", "give the model's layers fixed ones")
        return data

    def integers(self, place: int, what: str, count: int | None = None) -> list[int]:
        data = self.fixed(place, what)
        fits = data.size <= MAX_OPERANDS and count in (None, data.size)
        require(fits and data.dtype.kind == "i", f"its {what} cannot be right")
        return [int(number) for number in data.flat]

    def real(self, place: int = 0) -> OnnxValue:
        """An input, dequantised if it is quantised.

        Kernels that only copy or compare bytes never rescale them, whatever the file says: the
        result's scale then holds for their inputs too.
        """
        x, source = self.raw(place), self.result if self.copies else self.tensor(place)
        if x.dtype == np.float16:
            return self.node("Cast", x, to=TensorProto.FLOAT)
        if x.dtype.name not in _BYTES or not source.scales.size:
            return x
        require(x.dtype.name == source.type, "its input and its result differ in type")
        return self.dequantised(x, self.scaling(source, x.shape, source.quantised_axis))

    def all_real(self) -> list[OnnxValue]:
        require(self.operator.inputs, "it lacks an input")
        return [self.real(place) for place in range(len(self.operator.inputs))]

    def weights(self, place: int, order: tuple[int, ...], channels: int) -> OnnxValue:
        """Weights with their axes in ONNX's order.

        Like TFLite's kernels, this knows the axis of the output channels, which old files misstate.
        """
        data, tensor = self.fixed(place, "weights"), self.tensor(place)
        require(data.ndim == len(order) and data.size, "its weights have the wrong shape")
        if data.dtype.kind == "f":
            return self.constant(data.transpose(order), np.float32)
        require(tensor.type in _BYTES and tensor.scales.size, "its weights have no scale")
        scaling = self.scaling(tensor, data.shape, channels)
        if self.result.type == "float32" and not scaling.zero_points.any():
            data = data.view(np.int8)  # the first hybrid files call their signed weights uint8
            scaling = replace(scaling, zero_points=scaling.zero_points.view(np.int8))
        moved = self.constant(data.transpose(order))
        return self.dequantised(moved, replace(scaling, axis=order.index(channels)))

    def bias(self, place: int, channels: int, source: int = 0) -> list[OnnxValue]:
        """The bias, if any. Kernels add it to the sums unscaled, so it has the sums' scale."""
        if not self.has(place):
            return []
        data = self.fixed(place, "bias").reshape(-1)
        require(data.size == channels, "its bias does not fit its weights")
        if data.dtype.kind == "f":
            return [self.constant(data, np.float32)]
        x, w = self.tensor(source).scales, self.tensor(1).scales
        require(data.dtype == np.int32 and x.size == 1 and w.size, "its bias has no scale")
        return [
            self.dequantised(self.constant(data), TensorScale(x * w, np.zeros(w.size, np.int32)))
        ]

    def scaling(self, tensor: FileTensor, shape: tuple[int, ...], axis: int) -> TensorScale:
        scales, zeros = tensor.scales, tensor.zero_points
        self.state.writer.count_constants(scales.size + zeros.size)
        axis = 0 if len(shape) == 1 or scales.size == 1 else axis
        per_channel = 0 <= axis < len(shape) and shape[axis] == scales.size
        require(scales.size == 1 or per_channel, "its scales do not fit its channels")
        require(zeros.size in (0, 1, scales.size), "its zero points do not fit its scales")
        # A channel of zeros may have the scale 0.
        usable = np.isfinite(scales).all() and (scales >= 0).all()
        require(usable, "a scale is negative or not a number")
        narrow = zeros.astype(tensor.type)
        require((narrow == zeros).all(), f"a zero point lies outside {tensor.type}")
        return TensorScale(scales, np.resize(narrow, scales.size), axis)

    def dequantised(self, x: OnnxValue, scaling: TensorScale) -> OnnxValue:
        if x.data is not None and (self.folding or not self.state.quantised):
            scales, zeros = scaling.spread(x.rank)
            return self.constant((x.data - zeros) * scales, np.float32)
        return self.rescaled("DequantizeLinear", x, scaling)

    def quantised(self, x: OnnxValue, scaling: TensorScale) -> OnnxValue:
        require(x.dtype == np.float32, "its result is quantised, but its input is not")
        if x.data is None:
            return self.rescaled("QuantizeLinear", x, scaling)
        (scales, zeros), kind = scaling.spread(x.rank), np.iinfo(scaling.zero_points.dtype)
        steps = np.nan_to_num(np.rint(x.data / scales)) + zeros
        return self.constant(steps.clip(kind.min, kind.max).astype(kind.dtype))

    def rescaled(self, op: str, x: OnnxValue, scaling: TensorScale) -> OnnxValue:
        scales, zeros = scaling.scales, scaling.zero_points
        if scales.size == 1:
            return self.node(op, x, self.constant(scales[0]), self.constant(zeros[0]))
        return self.node(op, x, self.constant(scales), self.constant(zeros), axis=scaling.axis)

    def clipped(self, x: OnnxValue, low: float, high: float | None) -> OnnxValue:
        require(x.dtype.kind == "f", "it clips integers that have no scale")
        if high is None:
            return self.node("Relu", x)
        return self.node("Clip", x, self.constant(low, x.dtype), self.constant(high, x.dtype))

    def activated(self, x: OnnxValue) -> OnnxValue:
        fused = self.option("FusedActivationFunction")
        if fused and fused not in _FUSED_RANGES:
            raise LayerError("its fused activation is no ReLU", "make it a layer of its own")
        return self.clipped(x, *_FUSED_RANGES[fused]) if fused else x

    def store(self, results: list[OnnxValue]) -> None:
        """Give the results the types and names of the operator's outputs."""
        require(len(results) == len(self.operator.outputs), "it has the wrong number of outputs")
        for index, y in zip(self.operator.outputs, results, strict=True):
            tensor = self.state.tensors[index]
            require(index not in self.state.values, "it writes a tensor that is already written")
            if tensor.type in _BYTES and tensor.scales.size and y.dtype.name != tensor.type:
                y = self.quantised(y, self.scaling(tensor, y.shape, tensor.quantised_axis))
            require(y.dtype.name == tensor.type, f"it gives {y.dtype}, not {tensor.type}")
            if y.data is not None:
                y = replace(y)
            elif y.name:
                y = self.node("Identity", y)
            y.name = self.state.names[index]
            self.state.values[index] = y
