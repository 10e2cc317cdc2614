"""Going through an ONNX graph node by node, for every front end that reads one.

onnx-ir inlines its functions and prunes it. Constants are folded on the way and not beforehand,
since many follow from shapes that only a batch of one settles.
"""

import math
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir
from numpy.typing import NDArray
from onnx import ModelProto, ValueInfoProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_ir.passes.common import InlinePass, RemoveUnusedNodesPass

from deckpilot.errors import DeckpilotError
from deckpilot.graph.onnx.file import MAX_NODES, one_line

MAX_TENSOR_VALUES = 2**26
MOVING = (
    *("Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather"),
    *("Concat", "Expand", "Tile", "DepthToSpace", "SpaceToDepth"),
)
# Besides those, what exporters use to work out shapes, paddings, weights and missing biases.
_FOLDABLE = {
    *MOVING,
    *("Constant", "ConstantOfShape", "Identity", "Cast", "CastLike", "Range", "Where", "Equal"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Pow", "Sqrt", "Exp", "Abs", "Reciprocal", "Mod"),
    *("Floor", "Ceil", "Round", "Relu", "Clip", "Min", "Max", "Sigmoid", "Sin", "Cos", "Atan"),
    *("Sign", "Less", "Greater", "Not", "ReduceProd", "Pad", "QuantizeLinear"),
}


@dataclass(frozen=True)
class Node:
    source: onnx_ir.Node
    opset: int
    inputs: list[Any]  # arrays for constants, and None for inputs that are left out

    @property
    def operator(self) -> str:
        domain = self.source.domain
        return f"{domain}.{self.source.op_type}" if domain else self.source.op_type

    @property
    def name(self) -> str:
        return self.source.name or self.source.outputs[0].name or ""

    @property
    def place(self) -> str:
        return f"node {self.name!r} ({self.operator[:40]!r})"

    @property
    def attributes(self) -> dict[str, Any]:
        values = {name: attribute.value for name, attribute in self.source.attributes.items()}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    def given(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """A constant input. Older opsets have some of these as attributes."""
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            return self.attributes.get(attribute, default)
        if not isinstance(value, np.ndarray):
            raise DeckpilotError(f"its input {index} is computed from an input; make it a constant")
        return value

    def expect(self, **values: object) -> None:
        for name, value in values.items():
            if self.attributes.get(name, value) != value:
                raise DeckpilotError(f"its {name} is not supported; leave that at its default")

    def evaluate(self, inputs: Sequence[Any]) -> list[NDArray[Any]]:
        """Its outputs for these inputs, by onnx's own implementation of the operator."""
        if self.operator in ("ConstantOfShape", "Expand", "Tile"):
            check_size(*map(int, inputs[-1]), np.size(inputs[0]))
        if self.operator == "Range":
            check_size(int((inputs[1] - inputs[0]) / inputs[2]))
        if self.operator == "Pad":
            pads = np.reshape(self.attributes["pads"] if len(inputs) == 1 else inputs[1], (2, -1))
            check_size(np.size(inputs[0]), *(1 + abs(pads).sum(axis=0) // 8).tolist())
        proto = onnx_ir.serde.serialize_node(self.source)
        feed = {name: value for name, value in zip(proto.input, inputs, strict=False) if name}
        given, wanted = ([ValueInfoProto(name=n) for n in names] for names in (feed, proto.output))
        # Given a bare node, the evaluator would ignore the opset.
        graph = helper.make_graph([proto], "node", given, wanted)
        results = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, feed)
        outputs = list(map(np.asarray, results))
        check_size(sum(output.size for output in outputs))
        return outputs


class Walker:
    def __init__(self, model: ModelProto) -> None:
        with malformed("the graph"):
            whole = onnx_ir.serde.deserialize_model(model)
            _check_inlined_size(whole)
            RemoveUnusedNodesPass()(InlinePass()(whole).model)
        self.graph, self.opset = whole.graph, whole.opset_imports.get("", 1)

    def leading_to(
        self, operators: Collection[str], but: Container[onnx_ir.Node] = ()
    ) -> set[onnx_ir.Node]:
        """The nodes whose values reach one of `operators`, other than the nodes in `but`."""
        nodes: set[onnx_ir.Node] = set()
        for node in reversed(self.graph):
            if any(
                reader.op_type in operators or (reader in nodes and reader.op_type != "Shape")
                for reader in node.successors()
                if reader not in but
            ):
                nodes.add(node)
        return nodes

    def walk(
        self,
        inputs: Mapping[str, Any],
        apply: Callable[[Node], Sequence[Any]],
        computed: Container[onnx_ir.Value] = (),
    ) -> list[Any]:
        """The graph's outputs. `apply` gets each node that is not a constant.

        Arrays are constants, but for the values in `computed`.
        """
        values = {v: inputs[v.name] for v in self.graph.inputs if v.name and v.name in inputs}

        def value_of(value: onnx_ir.Value | None) -> Any:
            if value is not None and value not in values:
                values[value] = _constant(value)
            return None if value is None else values[value]

        for source in self.graph:
            node = Node(source, self.opset, [])
            with malformed(node.place):
                node.inputs.extend(map(value_of, source.inputs))
                is_constant = all(x is None or isinstance(x, np.ndarray) for x in node.inputs)
                is_constant &= not any(value in computed for value in source.inputs)
                is_folded = is_constant and node.operator in _FOLDABLE
                results = node.evaluate(node.inputs) if is_folded else apply(node)
            values.update(zip(source.outputs, results, strict=False))
        with malformed("an output"):
            return list(map(value_of, self.graph.outputs))


@contextmanager
def malformed(place: str) -> Iterator[None]:
    """Names the place of any error, also of attributes or shapes that ONNX does not allow."""
    try:
        with np.errstate(all="ignore"):  # values that are not finite are refused by name
            yield
    except DeckpilotError as error:
        raise DeckpilotError(f"{place}: {error}") from error
    except Exception as error:
        cause = one_line(error)
        raise DeckpilotError(f"{place} is malformed ({cause}); export the model again") from error


def check_size(*sizes: int) -> None:
    if math.prod(sizes) > MAX_TENSOR_VALUES:
        raise DeckpilotError(
            f"it works on more than {MAX_TENSOR_VALUES:,} values, far more than GAP8 holds; "
            "use a smaller network"
        )


def _constant(value: onnx_ir.Value) -> NDArray[Any]:
    if value.const_value is None:
        raise DeckpilotError(f"tensor {value.name!r} is not supported; use the first output only")
    array = np.asarray(value.const_value.numpy())
    # A single infinity is a Clip's missing bound.
    if array.dtype.kind == "f" and (~np.isfinite(array) if array.ndim else np.isnan(array)).any():
        raise DeckpilotError(
            f"tensor {value.name!r} holds NaN or infinite values; "
            "use weights from before training diverged"
        )
    return array


def _check_inlined_size(model: onnx_ir.Model) -> None:
    """Functions that call each other twice grow without limit."""
    pending, count = list(model.graph), 0
    while pending:
        pending += model.functions.get(pending.pop().op_identifier(), ())
        if (count := count + 1) > 2 * MAX_NODES:
            raise DeckpilotError(f"it has more than {MAX_NODES} nodes; use a smaller network")
