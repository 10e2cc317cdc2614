"""The flatbuffer, read once into plain records. Nothing after this touches the file's offsets."""

import math
import struct
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags
from numpy.typing import NDArray

from deckpilot.errors import DeckpilotError

MAX_BYTES = 256 << 20
MAX_OPERATORS = 5_000
MAX_TENSORS = 20_000
MAX_OPERANDS = 256  # of one operator, or of the model
MAX_RANK = 8
MAX_ELEMENTS = 1 << 28  # of one tensor
MAX_NAME_BYTES = 16 << 20  # all together, since many records may point at one long name

NUMBER_TYPES = {"float16", "float32", "int8", "uint8", "int32", "int64"}


class DamagedTfliteError(DeckpilotError):
    def __init__(self, why: str) -> None:
        super().__init__(f"the TFLite file is damaged: {why}; copy or convert it again")


@dataclass(frozen=True)
class FileTensor:
    name: str
    type: str
    shape: tuple[int, ...]
    open_size: bool  # whether an axis other than the batch has no fixed length
    scales: NDArray[np.float32]  # empty unless it is quantised
    zero_points: NDArray[np.int64]
    quantised_axis: int
    data: NDArray[Any] | None


@dataclass(frozen=True)
class FileOperator:
    kind: str
    inputs: tuple[int, ...]  # -1 stands for an optional input that is left out
    outputs: tuple[int, ...]
    options: dict[str, Any]  # by the schema's names


@dataclass(frozen=True)
class TfliteFile:
    tensors: list[FileTensor]
    operators: list[FileOperator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def is_tflite(data: bytes) -> bool:
    """Whether a file that starts with these bytes (eight are enough) is a TFLite model."""
    return data[4:8] == b"TFL3"


def read_file(data: bytes) -> TfliteFile:
    """The file's main graph. Others are the bodies of loops, or further entry points."""
    if not is_tflite(data):
        raise DeckpilotError("this is not a TFLite file: it lacks the mark TFL3 at its start")
    check_limit(len(data), MAX_BYTES, "bytes")
    try:
        return _FlatbufferReader(data).read()
    except (struct.error, TypeError, ValueError) as error:  # flatbuffers' and NumPy's bound checks
        raise DamagedTfliteError("it is cut short, or points outside itself") from error


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise DeckpilotError(
            f"the TFLite file has more than {limit:,} {what}, which is the limit; "
            "use a smaller network, or convert it again if it may be damaged"
        )


class _FlatbufferReader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.model = tflite.Model.GetRootAs(data)
        self.name_bytes = 0

    def read(self) -> TfliteFile:
        if not self.model.SubgraphsLength():
            raise DamagedTfliteError("it holds no network")
        graph = self.model.Subgraphs(0)
        count = graph.TensorsLength()
        check_limit(count, MAX_TENSORS, "tensors")
        check_limit(graph.OperatorsLength(), MAX_OPERATORS, "operators")
        return TfliteFile(
            [self.tensor(graph.Tensors(i)) for i in range(count)],
            [self.operator(graph.Operators(i), count) for i in range(graph.OperatorsLength())],
            _indices(graph.InputsAsNumpy(), 0, count),
            _indices(graph.OutputsAsNumpy(), 0, count),
        )

    def text(self, name: bytes | None) -> str:
        self.name_bytes += len(name or b"")
        check_limit(self.name_bytes, MAX_NAME_BYTES, "bytes of names")
        return (name or b"").decode(errors="replace")

    def tensor(self, tensor: Any) -> FileTensor:
        kind = _names(tflite.TensorType).get(tensor.Type(), "unknown").lower()
        if tensor.Sparsity() is not None:
            kind = f"sparse {kind}"
        shape = _integers(tensor.ShapeAsNumpy(), MAX_RANK, "axes in a tensor")
        signature = _integers(tensor.ShapeSignatureAsNumpy(), MAX_RANK, "axes in a tensor")
        open_size = any(size < 0 for size in (*shape[1:], *signature[1:]))
        shape = tuple(1 if size < 0 else size for size in shape)
        check_limit(math.prod(max(size, 1) for size in shape), MAX_ELEMENTS, "values in a tensor")
        scales, zero_points, axis = _vector(0), _vector(0), 0
        if (quantisation := tensor.Quantization()) is not None and "int" in kind:
            scales = _vector(quantisation.ScaleAsNumpy())
            zero_points = _vector(quantisation.ZeroPointAsNumpy())
            axis = quantisation.QuantizedDimension()
            if scales.size == 1 and scales[0] == 0:  # old files' "not quantised"
                scales = scales[:0]
        data = self.values(tensor.Buffer(), kind, shape) if kind in NUMBER_TYPES else None
        name = self.text(tensor.Name())
        return FileTensor(name, kind, shape, open_size, scales, zero_points, axis, data)

    def values(self, index: int, kind: str, shape: tuple[int, ...]) -> NDArray[Any] | None:
        count = math.prod(shape)
        if not count:
            return np.zeros(shape, kind)
        if not index:
            return None
        if index >= self.model.BuffersLength():
            raise DamagedTfliteError("a tensor's values are missing")
        buffer = self.model.Buffers(index)
        if buffer.Offset() > 1:  # the values follow the flatbuffer
            raw = np.frombuffer(self.data, np.uint8)[buffer.Offset() :][: buffer.Size()]
        elif not (raw := _vector(buffer.DataAsNumpy())).size:
            return None
        if raw.size < count * np.dtype(kind).itemsize:
            raise DamagedTfliteError("a tensor has fewer values than its shape needs")
        return np.frombuffer(raw.data, kind, count).reshape(shape)

    def operator(self, operator: Any, tensors: int) -> FileOperator:
        if operator.OpcodeIndex() >= self.model.OperatorCodesLength():
            raise DamagedTfliteError("an operator's kind is missing")
        code = self.model.OperatorCodes(operator.OpcodeIndex())
        # The larger of the old and the new field counts; the package hides the new one below 127.
        number = max(code.DeprecatedBuiltinCode(), code._tab.GetSlot(10, 0, Int32Flags))
        kind = _names(tflite.BuiltinOperator).get(number, f"operator {number}")
        if kind == "CUSTOM":
            kind = f"custom operator {self.text(code.CustomCode())[:60]!r}"
        return FileOperator(
            kind,
            _indices(operator.InputsAsNumpy(), -1, tensors),
            _indices(operator.OutputsAsNumpy(), 0, tensors),
            _options(operator),
        )


def _options(operator: Any) -> dict[str, Any]:
    name = _names(tflite.BuiltinOptions).get(operator.BuiltinOptionsType(), "NONE")
    if name == "NONE" or (table := operator.BuiltinOptions()) is None:
        return {}
    options = getattr(tflite, name)()
    options.Init(table.Bytes, table.Pos)
    found = {}
    for field in _fields(name):
        value = getattr(options, field)()
        if field.endswith("AsNumpy"):
            found[field.removesuffix("AsNumpy")] = _vector(value)
        else:
            found[field] = value
    return found


@cache
def _fields(table: str) -> list[str]:
    """The getters of a table's numbers and vectors. Only operators with state have text there."""
    return [
        name
        for name, getter in vars(getattr(tflite, table)).items()
        if hasattr(getter, "__code__")
        and getter.__code__.co_argcount == 1
        and "String" not in getter.__code__.co_names
    ]


@cache
def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if name[0] != "_"}


def _vector(found: Any) -> NDArray[Any]:
    """The schema's getters give 0 for a vector that is left out."""
    return found if isinstance(found, np.ndarray) else np.zeros(0, np.int32)


def _integers(found: Any, limit: int, what: str) -> tuple[int, ...]:
    check_limit(_vector(found).size, limit, what)
    return tuple(_vector(found).tolist())


def _indices(found: Any, lowest: int, tensors: int) -> tuple[int, ...]:
    indices = _integers(found, MAX_OPERANDS, "inputs or outputs in one place")
    if not all(lowest <= index < tensors for index in indices):
        raise DamagedTfliteError("it uses a tensor that it does not hold")
    return indices
