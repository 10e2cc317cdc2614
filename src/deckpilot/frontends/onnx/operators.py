"""The table of ONNX operators: what reads each of them."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx import elementwise, marks, reductions, windows
from deckpilot.frontends.onnx.context import PASS_THROUGH, Context
from deckpilot.frontends.onnx.tracing import Traced, Value
from deckpilot.frontends.walker import MOVING, Node

Reader = Callable[[Context, Node], Value | Sequence[Value]]


def _move(context: Context, node: Node) -> list[Value]:
    moved = len(node.inputs) if node.operator == "Concat" else 1
    labels = [context.tail.traced(value).labels for value in node.inputs[:moved]]
    if any(isinstance(value, Traced) for value in node.inputs[moved:]):
        raise DeckpilotError("its indices or shape are computed; make them constants")
    return list(map(Traced, node.evaluate(labels + node.inputs[moved:])))


def _shape(context: Context, node: Node) -> Value:
    given = node.attributes
    return np.array(node.inputs[0].shape[given.get("start") : given.get("end")], np.int64)


def _cast(context: Context, node: Node) -> Value:
    x: Value = node.inputs[0]
    if not isinstance(x, Traced):
        return x.astype(np.float32)
    sources = {source.op_type for source in node.source.predecessors()}
    wanted = node.attributes.get("to", TensorProto.FLOAT)
    if "QuantizeLinear" in sources:  # PyTorch casts those integers to their own type
        if wanted not in (TensorProto.INT8, TensorProto.UINT8):
            raise DeckpilotError("it computes with quantised integers; dequantise them first")
    elif wanted != TensorProto.FLOAT and not sources & {"ArgMax", "ArgMin"}:  # whole already
        raise DeckpilotError("it leaves float32; export the model without this conversion")
    return x


def _rows(reader: Reader, *operators: str) -> dict[str, Reader]:
    return dict.fromkeys(operators, reader)


OPERATORS: dict[str, Reader] = {
    **_rows(lambda _, node: node.inputs[0], *PASS_THROUGH),
    **_rows(_move, *MOVING),
    "Shape": _shape,
    **_rows(_cast, "Cast", "CastLike"),
    "QuantizeLinear": marks.quantise,
    "DequantizeLinear": marks.dequantise,
    "Conv": windows.conv,
    "ConvTranspose": windows.transposed_conv,
    **_rows(windows.pool, "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"),
    "Pad": windows.pad,
    **_rows(windows.resize, "Resize", "Upsample"),
    **_rows(reductions.fully_connected, "Gemm", "MatMul"),
    **_rows(reductions.reduce, "ReduceSum", "ReduceMean", "ReduceMax", "ArgMax"),
    **_rows(reductions.reduce, "ReduceL2", "ReduceMin", "ArgMin"),
    **_rows(reductions.softmax, "Softmax", "LogSoftmax"),
    "LayerNormalization": reductions.layer_norm,
    "BatchNormalization": elementwise.batch_norm,
    **_rows(elementwise.clip, "Relu", "Clip", "Min", "Max"),
    **_rows(elementwise.arithmetic, "Add", "Sub", "Mul", "Div", "Neg"),
    **_rows(elementwise.curve, *elementwise.CURVES),
    "PRelu": elementwise.prelu,
    "Pow": elementwise.power,
}
