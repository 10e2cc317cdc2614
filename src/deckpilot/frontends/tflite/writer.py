"""An ONNX graph under construction, in which every value has a checked type and shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from deckpilot.frontends.tflite.file import MAX_ELEMENTS, MAX_RANK, check_limit
from deckpilot.frontends.tflite.names import NamePool

OPSET = 17
IR_VERSION = 8
MAX_NODES = 50_000
MAX_CONSTANT_VALUES = 1 << 27  # read and computed, since many layers may share one large tensor


class LayerError(Exception):
    """Why one operator cannot be translated. The others are still tried."""

    def __init__(self, why: str, remedy: str = "convert the model again") -> None:
        super().__init__(f"{why}; {remedy}")


def require(condition: object, why: str) -> None:
    if not condition:
        raise LayerError(why)


@dataclass(eq=False)
class OnnxValue:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: NDArray[Any] | None = None
    name: str = ""  # given when the graph is finished, unless it is one of the file's tensors

    @property
    def rank(self) -> int:
        return len(self.shape)

    def described(self, name: str) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(name, kind, self.shape)


@dataclass
class PendingNode:
    proto: onnx.NodeProto
    inputs: list[OnnxValue | None]
    output: OnnxValue


def _slice(x: NDArray[Any], *bounds: NDArray[Any]) -> NDArray[Any]:
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(*(bound.tolist() for bound in bounds), strict=True):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


# What converters leave to be computed from constants: shapes, and rearranged weights.
_FOLDS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Cast": lambda x, to: x,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Div": np.divide,
    "Expand": lambda x, shape: x * np.ones(shape, x.dtype),
    "Floor": np.floor,
    "Gather": np.take,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "ReduceProd": lambda x, axes, keepdims: x.prod(tuple(axes), keepdims=bool(keepdims)),
    "Reshape": np.reshape,
    "Slice": _slice,
    "Sub": np.subtract,
    "Tile": np.tile,
    "Transpose": lambda x, perm: x.transpose(perm),
}


class OnnxWriter:
    def __init__(self) -> None:
        self.nodes: list[PendingNode] = []
        self.constant_values = 0

    def count_constants(self, count: int) -> None:
        self.constant_values += count
        check_limit(self.constant_values, MAX_CONSTANT_VALUES, "constant values")

    def constant(self, values: ArrayLike, dtype: Any = None) -> OnnxValue:
        data = np.asarray(values, dtype)
        self.count_constants(data.size)
        return OnnxValue(data.dtype, data.shape, data)

    def node(self, op: str, *operands: OnnxValue | list[int] | None, **options: Any) -> OnnxValue:
        """Add a node, or compute it now from constants. A list stands for an int64 constant."""
        inputs = [self.constant(x, np.int64) if isinstance(x, list) else x for x in operands]
        names = [f"x{i}" if x else "" for i, x in enumerate(inputs)]
        proto = helper.make_node(op, names, ["y"], **options)
        output = _infer(proto, {name: x for name, x in zip(names, inputs, strict=True) if x})
        known = [x.data for x in inputs if x and x.data is not None]
        if op in _FOLDS and len(known) == len(inputs):
            self.count_constants(math.prod(output.shape))
            output.data = np.asarray(_FOLDS[op](*known, **options)).astype(output.dtype)
            return output
        require(all(output.shape), "its result is empty")
        self.nodes.append(PendingNode(proto, inputs, output))
        check_limit(len(self.nodes), MAX_NODES, "steps")
        return output

    def finish(
        self, inputs: list[OnnxValue], outputs: list[OnnxValue], names: NamePool
    ) -> onnx.ModelProto:
        model = helper.make_model(
            helper.make_graph([], "tflite", [x.described(x.name) for x in inputs], []),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="deckpilot",
        )
        graph = model.graph
        graph.output.extend(y.described(y.name) for y in outputs)
        stored = set()
        for node in self.nodes:
            for place, x in enumerate(node.inputs):
                if x and x.data is not None and x not in stored:
                    stored.add(x)
                    x.name = x.name or names.take(f"{node.proto.name}.{place}")
                    graph.initializer.append(numpy_helper.from_array(x.data, x.name))
            y = node.output
            y.name = y.name or names.take(f"{node.proto.name}.out")
            node.proto.input[:] = [x.name if x else "" for x in node.inputs]
            node.proto.output[:] = [y.name]
            graph.node.append(node.proto)
            if y not in outputs:
                graph.value_info.append(y.described(y.name))
        return model


def _infer(node: onnx.NodeProto, inputs: dict[str, OnnxValue]) -> OnnxValue:
    types = {name: x.described(name).type for name, x in inputs.items()}
    sizes = {
        name: numpy_helper.from_array(x.data)
        for name, x in inputs.items()
        if x.data is not None and x.rank == 1 and x.data.size <= 2 * MAX_RANK
    }
    schema = onnx.defs.get_schema(node.op_type, OPSET)
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, sizes)["y"].tensor_type
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        operands = ", ".join(f"{x.dtype} {list(x.shape)}" for x in list(inputs.values())[:3])
        raise LayerError(f"its inputs do not fit it ({operands})") from error
    shape = tuple(d.dim_value if d.HasField("dim_value") else -1 for d in found.shape.dim)
    require(found.HasField("shape") and min(shape, default=0) >= 0, "its result has no shape")
    require(len(shape) <= MAX_RANK, f"its result has more than {MAX_RANK} axes")
    check_limit(math.prod(max(size, 1) for size in shape), MAX_ELEMENTS, "values in a tensor")
    return OnnxValue(helper.tensor_dtype_to_np_dtype(found.elem_type), shape)
