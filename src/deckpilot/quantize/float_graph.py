"""From a float ONNX graph to a `FloatNetwork`, or to a refusal that names the node."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.graph import ir, tail
from deckpilot.graph.onnx_file import (
    is_integer_model,
    one_line,
    refuse_foreign_integers,
    signature_of,
    single_shape,
    split_inputs,
)
from deckpilot.quantize import nodes
from deckpilot.quantize.features import Features
from deckpilot.quantize.float_network import FloatNetwork
from deckpilot.quantize.fusing import fuse
from deckpilot.quantize.memory import check_memory
from deckpilot.quantize.operators import ARITHMETIC, UNSUPPORTED, Operators
from deckpilot.quantize.tracing import TailBuilder, Traced, Value

_FOLDABLE = (*nodes.MOVING, *ARITHMETIC, *nodes.CLIPPING, *nodes.ON_CONSTANTS)


def read_float_graph(model: ModelProto) -> FloatNetwork:
    refuse_foreign_integers(model)
    if is_integer_model(model):
        raise DeckpilotError("the model is already quantised; give its float form")
    with np.errstate(all="ignore"):  # values that are not finite are refused by name
        network = _Reader(model).read()
    check_memory(network)
    return network


class _Reader:
    def __init__(self, model: ModelProto) -> None:
        self.graph = model.graph
        self.signature = signature_of(model)
        self.opset = max(
            (entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")),
            default=1,
        )
        self.nodes = nodes.needed_nodes(model.graph)
        self.stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self.features = Features(ir.Shape(*self.signature.image_shape))
        self.tail = TailBuilder(len(self.signature.states), self.features.draft)
        self.operators = Operators(model.graph, self.opset, self.features, self.tail)
        image, states = split_inputs(model)
        self.values: dict[str, Value] = {image.name: self.features.traced(ir.IMAGE_TENSOR)}
        start = 0
        for state in states:
            self.values[state.name] = traced = Traced.of(tail.STATES, single_shape(state), start)
            start += traced.labels.size

    def read(self) -> FloatNetwork:
        for node in self.nodes:
            place = f"node {node.name or node.output[0]!r} ({node.op_type[:40]!r})"
            try:
                results = self._apply(node, [self._value(name) for name in node.input if name])
            except DeckpilotError as error:
                raise DeckpilotError(f"{place}: {error}") from error
            except Exception as error:  # attributes or shapes that the operator does not allow
                raise DeckpilotError(
                    f"{place} is malformed ({one_line(error)}); export the model again"
                ) from error
            self.values.update(zip(node.output, results, strict=False))

        outputs = [self.tail.traced(self._value(output.name)) for output in self.graph.output]
        result = Traced(np.concatenate([out.labels.ravel() for out in outputs]))
        try:
            steps = self.tail.finish(result)
        except DeckpilotError as error:
            names = ", ".join(repr(output.name) for output in self.graph.output)
            raise DeckpilotError(f"output {names}: {error}") from error
        if not self.tail.heads:
            raise DeckpilotError("no output depends on the image; export the whole network")
        hidden, heads = fuse(self.features.draft.tensors, list(self.tail.heads))
        numbers = {tensor: number for number, tensor in enumerate(hidden + heads)}
        return FloatNetwork(
            self.signature,
            tuple(tensor.layer for tensor in numbers if tensor.layer),
            tuple(tuple(numbers[s] for s in tensor.sources) for tensor in numbers if tensor.layer),
            tuple(tensor.shape for tensor in numbers),
            len(hidden) - 1,
            steps,
        )

    def _value(self, name: str) -> Value:
        if name not in self.values:
            if name not in self.stored:
                raise DeckpilotError(f"tensor {name!r} is not supported; use the first output only")
            try:
                self.values[name] = numpy_helper.to_array(self.stored[name])
            except (ValueError, TypeError, KeyError) as error:
                raise DeckpilotError(f"tensor {name!r} is damaged; export it again") from error
        value = self.values[name]
        if isinstance(value, Traced) or value.dtype.kind != "f":
            return value
        # A single infinity is a Clip's missing bound.
        if (np.isnan(value) if value.ndim == 0 else ~np.isfinite(value)).any():
            raise DeckpilotError(
                f"tensor {name!r} holds NaN or infinite values; "
                "use weights from before training diverged"
            )
        return value

    def _apply(self, node: NodeProto, inputs: list[Value]) -> list[Value]:
        operator, given = node.op_type, nodes.attributes(node)
        if node.domain not in ("", "ai.onnx"):
            raise DeckpilotError(UNSUPPORTED)
        if operator in nodes.PASS_THROUGH:
            return inputs[:1]
        if operator == "Shape":
            return [np.array(inputs[0].shape[given.get("start") : given.get("end")], np.int64)]
        if operator == "CastLike" and isinstance(inputs[1], Traced):
            return inputs[:1] if isinstance(inputs[0], Traced) else [inputs[0].astype(np.float32)]
        if operator in _FOLDABLE and not any(isinstance(value, Traced) for value in inputs):
            return list(nodes.evaluate(node, self.opset, inputs))
        if operator == "Cast" and given["to"] == TensorProto.FLOAT:
            return inputs[:1]
        if operator in nodes.MOVING:
            return self._move(node, inputs)
        return [self.operators.compute(node, inputs)]

    def _move(self, node: NodeProto, inputs: list[Value]) -> list[Value]:
        moved = len(inputs) if node.op_type == "Concat" else 1
        labels = [self.tail.traced(value).labels for value in inputs[:moved]]
        if any(isinstance(value, Traced) for value in inputs[moved:]):
            raise DeckpilotError("its indices or shape are computed; make them constants")
        return list(map(Traced, nodes.evaluate(node, self.opset, labels + inputs[moved:])))
