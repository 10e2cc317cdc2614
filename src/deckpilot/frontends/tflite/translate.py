"""A whole file, operator by operator, with every obstacle gathered on the way."""

import re
from collections import defaultdict

import numpy as np
import onnx

from deckpilot.frontends import ObstaclesError
from deckpilot.frontends.tflite import rewrites
from deckpilot.frontends.tflite.file import (
    NUMBER_TYPES,
    DamagedTfliteError,
    FileOperator,
    FileTensor,
    TfliteFile,
    read_file,
)
from deckpilot.frontends.tflite.layer import TfliteLayer, TranslationState, check_type
from deckpilot.frontends.tflite.names import NamePool, layer_names, tensor_names
from deckpilot.frontends.tflite.table import OPERATORS
from deckpilot.frontends.tflite.writer import LayerError, OnnxValue, OnnxWriter, PendingNode

RAW_DETECTIONS = (
    "The TFLite file ends in TFLite_Detection_PostProcess, which is left out. The first two "
    "outputs are that operator's inputs: box encodings, and class scores, for each of the file's "
    "anchors. Decoding the boxes and suppressing overlaps is left to the host."
)
_REMEDIES = {
    r"edgetpu|ethos-u": "use the file as it was before it was compiled for that accelerator",
    r"'Flex": "convert with TFLITE_BUILTINS alone, after replacing the layer that needs it",
    r"LSTM|RNN|SVDF|^WHILE|^IF|VAR_HANDLE|_VARIABLE": (
        "use a network without loops or state, or unroll it and pass its state in and out"
    ),
    r"NON_MAX_SUPPRESSION|TOPK": "export the model without it, and do that step on the host",
    r"DENSIFY": "convert without EXPERIMENTAL_SPARSITY",
    r"FAKE_QUANT": "convert the model to int8",
    r"": "replace the layer, or end the model before it and do the rest on the host",
}
_PLUMBING = ("Transpose", "Reshape", "Identity", "QuantizeLinear", "DequantizeLinear")


def tflite_to_onnx(data: bytes) -> onnx.ModelProto:
    """The model in ONNX, with the file's inputs and outputs.

    The file's other tensors are called `tensor_INDEX`, and have their own types and layouts.
    """
    whole = read_file(data)
    if not whole.inputs or not whole.outputs or len(set(whole.inputs)) < len(whole.inputs):
        raise DamagedTfliteError("its inputs or outputs are missing")
    file = rewrites.without_detection(whole)
    file = rewrites.without_unused(rewrites.with_dilations(rewrites.with_integer_weights(file)))
    with np.errstate(all="ignore"):  # a damaged file's constants may overflow
        model = _Translation(file).run()
    if file.outputs != whole.outputs:
        model.doc_string = RAW_DETECTIONS
    return model


class _Translation:
    def __init__(self, file: TfliteFile) -> None:
        self.file = file
        self.value_names, self.node_names = NamePool(), NamePool()
        results = (file.tensors[index] for op in file.operators for index in op.outputs)
        self.state = TranslationState(
            OnnxWriter(),
            file.tensors,
            tensor_names(file, self.value_names),
            values={},
            quantised=any(t.scales.size and t.type.endswith("int8") for t in results),
        )
        self.obstacles: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.lost: set[int] = set()  # what should be constant, and is not since a layer failed

    def run(self) -> onnx.ModelProto:
        for index in self.file.inputs:
            try:
                _check_input(self.file.tensors[index])
            except LayerError as error:
                self.obstacles["input", str(error)].append(repr(self.state.names[index][:60]))
            self.assume(index)
        names = layer_names(self.file, self.node_names)
        for operator, name in zip(self.file.operators, names, strict=True):
            self.translate(operator, name)
        if self.obstacles:
            raise ObstaclesError(
                [f"{kind} ({_few(at)}): {why}" for (kind, why), at in self.obstacles.items()]
            )
        inputs = [self.state.values[index] for index in self.file.inputs]
        return self.state.writer.finish(inputs, self.outputs(), self.value_names)

    def assume(self, index: int) -> None:
        """Take the file's word for a tensor: an input, or the result of a layer that failed."""
        tensor = self.file.tensors[index]
        kind = np.dtype(tensor.type if tensor.type in NUMBER_TYPES else "float32")
        self.state.values[index] = OnnxValue(kind, tensor.shape, name=self.state.names[index])

    def is_constant(self, index: int) -> bool:
        tensor = self.file.tensors[index]
        known = self.state.values.get(index, tensor).data is not None
        return known or tensor.type.startswith("sparse")

    def translate(self, operator: FileOperator, name: str) -> None:
        inputs = {index for index in operator.inputs if index >= 0}
        nodes = self.state.writer.nodes
        first = len(nodes)
        try:
            if operator.kind not in OPERATORS:
                remedy = next(r for kind, r in _REMEDIES.items() if re.search(kind, operator.kind))
                raise LayerError("it is not supported", remedy)
            row = OPERATORS[operator.kind]
            for index in operator.outputs:
                check_type(self.file.tensors[index])
            layer = TfliteLayer(self.state, operator, row.copies)
            results = row.write(layer)
            layer.store(results if isinstance(results, list) else [results])
        except LayerError as error:
            if operator.kind not in OPERATORS or self.lost.isdisjoint(inputs):
                self.obstacles[operator.kind, str(error)].append(name)
            for index in operator.outputs:
                self.assume(index)
        if self.obstacles and all(
            index in self.lost or self.is_constant(index) for index in inputs
        ):
            self.lost.update(i for i in operator.outputs if self.state.values[i].data is None)
        self.name_nodes(nodes[first:], name)

    def name_nodes(self, nodes: list[PendingNode], layer: str) -> None:
        """The node that does the layer's work has its name; the others are `layer.Relu` and so."""

        def plainness(node: PendingNode) -> int:
            return _PLUMBING.index(node.proto.op_type) if node.proto.op_type in _PLUMBING else -1

        main = min(nodes, key=plainness, default=None)
        for node in nodes:
            step = f"{layer}.{node.proto.op_type}"
            node.proto.name = layer if node is main else self.node_names.take(step)

    def outputs(self) -> list[OnnxValue]:
        """Each is the result of a node of its own, even if it is an input, a constant or a twin."""
        writer, outputs = self.state.writer, list[OnnxValue]()
        for index in self.file.outputs:
            y, data = self.state.values.get(index), self.file.tensors[index].data
            if y is None:
                if data is None:
                    raise DamagedTfliteError("nothing computes one of its outputs")
                y = writer.constant(data)
            if y.data is not None or y in outputs or index in self.file.inputs:
                name = self.state.names[index]
                if y.data is not None and name not in (other.name for other in outputs):
                    y.name = ""
                else:
                    name = self.value_names.take(name)
                try:
                    y = writer.node("Identity", y)
                except LayerError as error:
                    raise DamagedTfliteError("one of its outputs is empty") from error
                y.name = name
                self.name_nodes(writer.nodes[-1:], self.node_names.take("output"))
            outputs.append(y)
        return outputs


def _check_input(tensor: FileTensor) -> None:
    check_type(tensor)
    if tensor.open_size or not all(tensor.shape):
        raise LayerError("its size is not fixed", "convert the model with a fixed input shape")


def _few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
