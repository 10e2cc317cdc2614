"""Changes to the file's list of operators, before they are translated."""

from collections import Counter
from dataclasses import replace

import numpy as np

from deckpilot.frontends.tflite.file import FileOperator, TfliteFile
from deckpilot.frontends.tflite.maps import VALID

DETECTION = "custom operator 'TFLite_Detection_PostProcess'"
_RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
_PLAIN = {"Padding": VALID, "StrideH": 1, "StrideW": 1, "DilationHFactor": 1, "DilationWFactor": 1}


def without_detection(file: TfliteFile) -> TfliteFile:
    """An SSD's raw boxes and scores become outputs, in place of all that is made from them."""
    found: list[int] = []
    dropped: set[int] = set()
    for operator in file.operators:
        if operator.kind == DETECTION and len(operator.inputs) == 3 and min(operator.inputs) >= 0:
            found += operator.inputs[:2]  # the third holds the anchors, which are constant
            dropped.update(operator.outputs)
        elif dropped.intersection(operator.inputs):
            dropped.update(operator.outputs)
    if not dropped.intersection(file.outputs):
        return file
    kept = [index for index in file.outputs if index not in dropped]
    return replace(file, outputs=tuple(dict.fromkeys(found + kept)))


def without_unused(file: TfliteFile) -> TfliteFile:
    needed, kept = set(file.outputs), []
    for operator in reversed(file.operators):
        if needed.intersection(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    return replace(file, operators=kept[::-1])


def with_integer_weights(file: TfliteFile) -> TfliteFile:
    """Layers read a quantised constant itself, rather than its DEQUANTIZE, to keep its integers."""
    sources = {
        op.outputs[0]: op.inputs[0]
        for op in file.operators
        if op.kind == "DEQUANTIZE"
        and len(op.inputs) == len(op.outputs) == 1
        and op.inputs[0] >= 0
        and file.tensors[op.inputs[0]].type == "int8"
        and file.tensors[op.inputs[0]].data is not None
    }
    operators = [
        replace(op, inputs=(op.inputs[0], sources[op.inputs[1]], *op.inputs[2:]))
        if op.kind.endswith(("CONV_2D", "_CONV", "FULLY_CONNECTED"))
        and len(op.inputs) > 1
        and op.inputs[1] in sources
        else op
        for op in file.operators
    ]
    return replace(file, operators=operators)


def with_dilations(file: TfliteFile) -> TfliteFile:
    """TensorFlow writes a dilated convolution as SPACE_TO_BATCH, a plain one and BATCH_TO_SPACE."""
    readers = Counter(index for op in file.operators for index in op.inputs)
    readers.update(file.outputs)
    writers = {
        op.outputs[0]: op
        for op in file.operators
        if len(op.outputs) == 1 and readers[op.outputs[0]] == 1
    }
    operators = [
        (op.kind == "BATCH_TO_SPACE_ND" and _dilated(file, op, writers)) or op
        for op in file.operators
    ]
    return replace(file, operators=operators)


def _dilated(
    file: TfliteFile, last: FileOperator, writers: dict[int, FileOperator]
) -> FileOperator | None:
    chain = [last]
    while len(chain) < 5 and chain[-1].inputs and chain[-1].inputs[0] in writers:
        chain.append(writers[chain[-1].inputs[0]])
    # A 1-D convolution has one row, which is added before it and removed after it.
    row = len(chain) == 5 and chain[1].kind in _RESHAPES and chain[3].kind in _RESHAPES
    chain = chain[::2] if row else chain[:3]
    if [op.kind.removeprefix("DEPTHWISE_") for op in chain[1:]] != ["CONV_2D", "SPACE_TO_BATCH_ND"]:
        return None
    _, conv, first = chain
    if any(conv.options.get(name) != value for name, value in _PLAIN.items()):
        return None
    axes = 1 if row else 2
    fixed = [file.tensors[i].data for op in (first, last) for i in op.inputs[1:] if i >= 0]
    numbers = [data.reshape(-1) for data in fixed if data is not None and data.dtype == np.int32]
    if len(first.inputs) != 3 or [n.size for n in numbers] != [axes, 2 * axes] * 2:
        return None
    blocks, edges = numbers[0].tolist(), (numbers[1].astype(np.int64) - numbers[3]).tolist()
    if blocks != numbers[2].tolist() or min(edges) < 0:
        return None
    if row:
        before, after = (file.tensors[i].shape for i in (first.outputs[0], conv.inputs[0]))
        if after != (*before[:1], 1, *before[1:]):
            return None
        blocks, edges = [1, *blocks], [0, 0, *edges]
    dilations = {"DilationHFactor": blocks[0], "DilationWFactor": blocks[1]}
    options = conv.options | dilations | {"Pads": edges[::2] + edges[1::2]}
    return FileOperator(conv.kind, (first.inputs[0], *conv.inputs[1:]), last.outputs, options)
