"""The integer network in an ONNX file that `network_to_onnx` wrote.

The network is read from the graph, written again, and compared with the graph. So nothing that
would change onnxruntime's results can pass unread.
"""

import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, helper, numpy_helper

from deckpilot.errors import DeckpilotError
from deckpilot.graph import tail
from deckpilot.graph.ir import Network
from deckpilot.graph.onnx.file import (
    OUTLINE_KEY,
    is_integer_model,
    signature_of,
)
from deckpilot.graph.onnx.parts import Stored
from deckpilot.graph.onnx.write import (
    GREY_EFFECT_KEY,
    layer_output_name,
    network_to_onnx,
    value_name,
)
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.signature import GreyEffect

_REMEDY = "if it was edited or comes from another tool, make it with `deckpilot quantize`"


def network_from_onnx(model: ModelProto) -> Network:
    if not is_integer_model(model):
        raise DeckpilotError("it is not an int8 model; make one with `deckpilot quantize`")
    signature = signature_of(model)
    try:
        reader = _StoredLayers(model)
        wiring = tuple(tuple(map(int, entry["reads"])) for entry in reader.outline)
        network = Network(
            signature,
            tuple(reader.layers()),
            tail.Tail(tuple(reader.steps())),
            wiring,
            reader.grey_effect,
            reader.ends,
        )
        pairs = zip_longest(_meaning(model), _meaning(network_to_onnx(network)))
        difference = next((found or wanted for found, wanted in pairs if found != wanted), None)
    except DeckpilotError as error:
        raise DeckpilotError(f"{error}; {_REMEDY}") from error
    except (LookupError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DeckpilotError(f"its integer graph is not in deckpilot's form; {_REMEDY}") from error
    if difference:
        raise DeckpilotError(f"{difference[0]} is not in deckpilot's form; {_REMEDY}")
    return network


class _StoredLayers:
    def __init__(self, model: ModelProto) -> None:
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.outline = json.loads(metadata[OUTLINE_KEY])
        self.grey_effect = None
        if GREY_EFFECT_KEY in metadata:
            grey = json.loads(metadata[GREY_EFFECT_KEY])
            same = None if grey["same_answer"] is None else float(grey["same_answer"])
            change, spread = float(grey["change"]), float(grey["spread"])
            self.grey_effect = GreyEffect(int(grey["images"]), change, spread, same)
        self._writers = {name: node for node in model.graph.node for name in node.output}
        self._stored = {tensor.name: tensor for tensor in model.graph.initializer}

    def layers(self) -> Iterator[Operator]:
        for index, entry in enumerate(self.outline):
            stored = Stored(layer_output_name(index), entry, self._stored)
            yield Operator.KINDS[entry["kind"]].read(stored)

    @property
    def ends(self) -> tuple[int, ...]:
        places = {
            entry["result"]: n for n, entry in enumerate(self.outline, 1) if "result" in entry
        }
        return tuple(places[place] for place in range(len(places)))

    def steps(self) -> Iterator[tail.Step]:
        values = {value_name(value): value for value in range(tail.FIRST_STEP)}
        while (name := value_name(len(values))) in self._writers:
            node = self._writers[name]
            given = self._writers.get(f"{name}/divided", node).input
            yield self._step(node, [values[source] for source in given if source in values])
            values[name] = len(values)

    def _step(self, node: NodeProto, sources: list[int]) -> tail.Step:
        operator: Any = node.op_type
        match node.op_type:
            case "Expand":
                return tail.Constant(self._array(node.input[0], np.float32))
            case "Gemm":
                weights, bias = (self._array(name, np.float32) for name in node.input[1:])
                return tail.Dense(sources[0], weights, bias)
            case _ if operator in tail.UNARY_OPERATORS:
                return tail.Unary(operator, *sources)
            case _ if operator in tail.BINARY_OPERATORS:
                return tail.Binary(operator, *sources)
            case "ReduceSum" | "ReduceMax" as reduction:
                return tail.Reduce(reduction, *sources)
            case "Cast":
                operator = self._writers[f"{node.name}/reduced"].op_type
                if operator in tail.REDUCTIONS:
                    parts = self._array(f"{node.name}/parts", np.int64)[1]
                    return tail.Reduce(operator, sources[0], int(parts))
            case "Gather":
                return tail.Gather(sources[0], self._array(node.input[1], np.int64))
            case "Slice":
                start, stop = (self._array(name, np.int64).item() for name in node.input[1:3])
                return tail.Slice(sources[0], start, stop)
            case "Concat":
                return tail.Concat(tuple(sources))
        raise DeckpilotError(f"node {node.name!r} ({node.op_type!r}) is not supported")

    def _array(self, name: str, dtype: type[np.generic]) -> NDArray[Any]:
        return numpy_helper.to_array(self._stored[name]).astype(dtype, casting="no")


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}


def _meaning(model: ModelProto) -> Iterator[tuple[str, object]]:
    """Everything that decides the model's results, each part with a name for messages."""
    graph = model.graph
    yield "its opset", [(entry.domain, entry.version) for entry in model.opset_import]
    for value in (*graph.input, *graph.output):
        declared = value.type.tensor_type
        shape = [dim.dim_value for dim in declared.shape.dim[1:]]
        yield f"tensor {value.name!r}", (declared.elem_type, shape)
    for node in graph.node:
        wiring = (node.domain, node.op_type, list(node.input), list(node.output))
        yield f"node {node.name!r}", (wiring, _attributes(node))
    for tensor in sorted(graph.initializer, key=lambda tensor: tensor.name):
        values = numpy_helper.to_array(tensor)
        yield f"tensor {tensor.name!r}", (values.dtype, values.shape, values.tobytes())
