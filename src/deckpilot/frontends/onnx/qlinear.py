"""onnxruntime's fused integer operators, as the float ones between marks that they stand for."""

from collections.abc import Iterator

from onnx import ModelProto, NodeProto, helper

from deckpilot.frontends.onnx.context import MARKS

# As `count_include_pad`: unlike AveragePool, QLinearAveragePool also counts what `ceil_mode` adds.
COUNTS_OVERHANG = 2

# Each one's float operator, where its (tensor, scale, zero point) inputs start, where the output's
# scale is, and where any bias is.
_OPERATORS: dict[str, tuple[str, tuple[int, ...], int, int | None]] = {
    "QLinearConv": ("Conv", (0, 3), 6, 8),
    "QLinearMatMul": ("MatMul", (0, 3), 6, None),
    "QGemm": ("Gemm", (0, 3), 7, 6),
    "QLinearAdd": ("Add", (0, 3), 6, None),
    "QLinearMul": ("Mul", (0, 3), 6, None),
    "QLinearConcat": ("Concat", tuple(range(2, 200, 3)), 0, None),
    **{
        f"QLinear{name}": (name, (0,), 3, None)
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
}


def with_marks(model: ModelProto) -> ModelProto:
    if not any(node.op_type in _OPERATORS or node.domain for node in model.graph.node):
        return model
    changed = ModelProto()
    changed.CopyFrom(model)
    del changed.graph.node[:]
    changed.graph.node.extend(part for node in model.graph.node for part in _unfused(node))
    return changed


def _unfused(node: NodeProto) -> Iterator[NodeProto]:
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type in MARKS:  # onnxruntime has its own copies of these
        yield helper.make_node(node.op_type, node.input, node.output, node.name, **given)
        return
    if node.op_type not in _OPERATORS or given.pop("channels_last", 0) or not node.output:
        yield node
        return
    operator, starts, output_scale, bias = _OPERATORS[node.op_type]
    names, result, inputs = [*node.input, *[""] * 9], node.output[0], []
    given.pop("opset", None)
    if given.get("count_include_pad"):
        given["count_include_pad"] = COUNTS_OVERHANG
    for start in (start for start in starts if start < len(node.input)):
        inputs.append(f"{result}/real{start}")
        axis = int(operator == "MatMul" or (operator == "Gemm" and not given.get("transB")))
        yield helper.make_node(MARKS[1], names[start : start + 3], inputs[-1:], axis=axis)
    if bias and names[bias]:
        inputs.append(f"{result}/bias")
        yield helper.make_node("Mul", [names[1], names[4]], [f"{result}/bias_scale"])
        yield helper.make_node(MARKS[1], [names[bias], f"{result}/bias_scale"], inputs[-1:], axis=0)
    marks = names[output_scale : output_scale + 2]
    real = f"{result}/real" if marks[0] else result
    yield helper.make_node(operator, inputs, [real], node.name, **given)
    if marks[0]:
        yield helper.make_node(MARKS[0], [real, *marks], [result])
