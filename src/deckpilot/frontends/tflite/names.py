"""Names for the file's tensors and layers."""

import re
from collections import Counter

from deckpilot.frontends.tflite.file import FileOperator, TfliteFile

_LONGEST = 40
# Scopes that TensorFlow puts inside or around a layer.
_FILLER = re.compile(
    r"(ReadVariableOp|BatchNorm|batchnorm|BiasAdd|Bias|Conv[12]D|Tensordot|resize"
    r"|(Stateful)?PartitionedCall|(act|weights)_quant|FakeQuantWithMinMax\w+)(_Fold|\d)?"
)
_OWN_STEPS = {"CONV_2D": "/Conv2D", "DEPTHWISE_CONV_2D": r"/depthwise\d*$", "ADD": "/add"}


class NamePool:
    """Hands out each name once, and numbers those that are asked for again."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.repeats: Counter[str] = Counter()

    def take(self, wish: str) -> str:
        name = wish
        while name in self.taken:
            self.repeats[wish] += 1
            name = f"{wish}_{self.repeats[wish] + 1}"
        self.taken.add(name)
        return name


def tensor_names(file: TfliteFile, pool: NamePool) -> list[str]:
    """Inputs and outputs keep their names; any other tensor is `tensor_INDEX`."""
    ends = dict.fromkeys((*file.inputs, *file.outputs))
    kept = {i: pool.take(file.tensors[i].name) for i in ends if file.tensors[i].name}
    return [kept.get(i) or pool.take(f"tensor_{i}") for i in range(len(file.tensors))]


def layer_names(file: TfliteFile, pool: NamePool) -> list[str]:
    """First come first served, so that a repeated `dense` cannot take Keras's own `dense_2`."""
    wishes = [_layer_name(file, operator) for operator in file.operators]
    firsts = {wish: pool.take(wish) for wish in dict.fromkeys(wishes)}
    return [firsts.pop(wish, "") or pool.take(wish) for wish in wishes]


def _layer_name(file: TfliteFile, operator: FileOperator) -> str:
    """`conv2d_1` from `model/re_lu/Relu;model/conv2d_1/BiasAdd;model/conv2d_1/Conv2D`.

    A model's outputs have lost their layers' names, which their weights may still have.
    """
    if operator.kind in ("QUANTIZE", "DEQUANTIZE", "DENSIFY"):  # their tensors are other layers'
        return operator.kind.lower()
    weights = [i for i in operator.inputs[1:2] if i >= 0 and file.tensors[i].data is not None]
    for index in (*operator.outputs[:1], *weights):
        # Fused names also list layers that merely share a constant with this one.
        fused = file.tensors[index].name[-1000:].split(";")
        own = [part for part in fused if re.search(_OWN_STEPS.get(operator.kind, ""), part)]
        scopes = [s for s in (own or fused)[-1].split("/")[:-1] if not _FILLER.fullmatch(s)]
        inner = [s for s in scopes if s != scopes[0]] or scopes[:1]
        vague = inner and len(inner[-1]) < 10 and inner[-1].isalpha()
        if name := _identifier("_".join(inner[-2 if vague else -1 :])):
            return name
    return _identifier(operator.kind.lower())


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[-_LONGEST:].strip("_")
