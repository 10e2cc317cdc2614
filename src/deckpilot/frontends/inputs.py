"""Giving another tool's graph our one form of input: a float (1, C, H, W), then any states."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.context import MARKS, PASS_THROUGH
from deckpilot.frontends.onnx.qlinear import with_marks
from deckpilot.frontends.walker import MOVING, Node, Walker, check_size
from deckpilot.graph.onnx.file import fed_inputs, main_input, single_shape, with_own_input
from deckpilot.graph.signature import OwnInput

_ON_EACH_ELEMENT = (*PASS_THROUGH, "Cast", "Add", "Sub", "Mul", "Div", "DequantizeLinear")
_TYPES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.INT8: "int8",
    TensorProto.UINT8: "uint8",
}


def with_usual_input(model: ModelProto) -> ModelProto:
    """Integer inputs become the values that they stand for. The metadata tells the old form."""
    usual = ModelProto()
    usual.CopyFrom(with_marks(model))
    main = main_input(usual)
    own = single_shape(main)
    check_size(*own)
    dtype = _TYPES.get(main.type.tensor_type.elem_type, "")
    integer_states = []
    for value in fed_inputs(usual):
        if value.type.tensor_type.elem_type in (TensorProto.INT8, TensorProto.UINT8):
            mark = _make_real(usual, value)
            if mark and value.name != main.name:
                integer_states.append((value.name, mark[0], int(mark[1])))
    if len(own) > 4 or (len(own) > 1 and own[0] != 1):
        return usual  # which `signature_of` explains
    shape, is_last = _layout(usual, main.name, own)
    if own != (1, *shape) or is_last:
        turned, nodes = f"{main.name}/channels_last", []
        if is_last:
            nodes.append(
                helper.make_node("Transpose", [main.name], [turned], turned, perm=(0, 2, 3, 1))
            )
        if own != ((1, *shape[1:], shape[0]) if is_last else (1, *shape)):
            size = numpy_helper.from_array(np.array(own, np.int64))
            nodes.append(helper.make_node("Constant", [], [f"{main.name}/size"], value=size))
            inputs = [turned if is_last else main.name, f"{main.name}/size"]
            nodes.append(helper.make_node("Reshape", inputs, [f"{main.name}/own_shape"]))
        put_after_input(usual, main.name, nodes)
        main.CopyFrom(helper.make_tensor_value_info(main.name, TensorProto.FLOAT, (1, *shape)))
    declared = OwnInput(main.name, own, dtype, is_last, integer_states=tuple(integer_states))
    return with_own_input(usual, declared)


def put_after_input(model: ModelProto, name: str, nodes: Sequence[NodeProto]) -> None:
    """Whatever read the input reads the last of these nodes."""
    for node in model.graph.node:
        node.input[:] = [nodes[-1].output[0] if given == name else given for given in node.input]
    for node in reversed(nodes):
        model.graph.node.insert(0, node)


def first_mark(model: ModelProto, name: str) -> tuple[float, Any] | None:
    """The scale and zero point with which the graph quantises an input, at most moving it first."""
    node = _first_reader(model, name, MARKS, through=PASS_THROUGH)
    if node is None or node.operator not in MARKS or np.size(node.given(1)) != 1:
        return None
    return float(node.given(1).item()), node.given(2, default=np.zeros((), np.uint8)).reshape(())


def _make_real(model: ModelProto, value: ValueInfoProto) -> tuple[float, Any] | None:
    dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    mark = first_mark(model, value.name)
    value.type.tensor_type.elem_type = TensorProto.FLOAT
    if mark:  # or else the graph casts it
        names = [f"{value.name}/{part}" for part in ("scale", "zero", "integers")]
        constants = np.array(mark[0], np.float32), mark[1].astype(dtype)
        nodes = [
            helper.make_node("Constant", [], [name], value=numpy_helper.from_array(constant))
            for name, constant in zip(names, constants, strict=False)
        ]
        nodes.append(helper.make_node("QuantizeLinear", [value.name, *names[:2]], names[2:]))
        put_after_input(model, value.name, nodes)
    return mark


def _layout(
    model: ModelProto, name: str, own: tuple[int, ...]
) -> tuple[tuple[int, int, int], bool]:
    """The (C, H, W) as which the first layer sees the input, and whether the channels come last."""
    node = _first_reader(model, name, (), through=(*_ON_EACH_ELEMENT, *MARKS, "Pad"))
    seen = np.asarray(node.inputs[0]) if node and isinstance(node.inputs[0], np.ndarray) else None
    is_sliding = node and (node.operator.startswith("Conv") or "Pool" in node.operator)
    if seen is not None and seen.ndim in (3, 4) and seen.size == math.prod(own):
        seen = seen.reshape(seen.shape[1], -1, seen.shape[-1])
        channels, rows, columns = seen.shape
        is_turned = (np.diff(seen.transpose(1, 2, 0).ravel()) == 1).all()
        is_declared_so = own[1:] == (rows, columns, channels)
        if is_turned and (is_declared_so or (is_sliding and channels > 1)):
            return (channels, rows, columns), own[1:] != seen.shape or channels > 1
        if is_sliding and (np.diff(seen.ravel()) == 1).all():
            return (channels, rows, columns), False
    first, second, third = (*own[1:], 1, 1, 1)[:3] if len(own) > 1 else (math.prod(own), 1, 1)
    if len(own) == 3:
        return (1, first, second), False
    reorders = any(node.op_type in ("Transpose", "Reshape") for node in model.graph.node)
    is_last = len(own) == 4 and third <= 4 < min(first, second) and reorders
    return ((third, first, second) if is_last else (first, second, third)), is_last


class _FoundError(Exception):
    pass


def _first_reader(
    model: ModelProto, name: str, wanted: Sequence[str], through: Sequence[str]
) -> Node | None:
    """The first node that does more than move the input, whose values count its elements."""
    inputs = {value.name: single_shape(value) for value in fed_inputs(model)}
    check_size(sum(map(math.prod, inputs.values())))
    counted = np.arange(math.prod(inputs[name]), dtype=np.float32).reshape(inputs[name])
    walker = Walker(model)
    reached = {value for value in walker.graph.inputs if value.name == name}
    found = list[Node]()

    def apply(node: Node) -> list[Any]:
        if node.operator == "Shape":
            return [np.array(np.shape(node.inputs[0]))]
        own = [n for n, value in enumerate(node.source.inputs) if value in reached]
        if not own:
            return [np.zeros(1, np.float32)] * len(node.source.outputs)
        reached.update(node.source.outputs)
        if node.operator in through and node.operator not in wanted:
            return [node.inputs[own[0]]]
        if node.operator in MOVING and own == [0] and len(node.source.outputs) == 1:
            return node.evaluate(node.inputs)
        found.append(node)
        raise _FoundError

    with suppress(DeckpilotError):  # whoever reads the graph says what is wrong with it
        given = {key: np.zeros(shape, np.float32) for key, shape in inputs.items()} | {
            name: counted
        }
        walker.walk(given, apply, computed=reached)
    return next(iter(found), None)
