"""What the readers of operators share: the layers so far, the tail, and where a node lies."""

import numpy as np
import onnx_ir

from deckpilot.errors import DeckpilotError
from deckpilot.frontends.onnx.draft import Draft
from deckpilot.frontends.onnx.features import Features, Mark
from deckpilot.frontends.onnx.tracing import TailBuilder, Traced, Value
from deckpilot.frontends.walker import MOVING, Node, Walker
from deckpilot.graph.signature import Signature
from deckpilot.graph.tensor import Floats, Shape

# A float operator may stand before a linear layer, which then stays float, on this many features.
MAX_FLOAT_FEATURES = 128
FULLY_CONNECTED = ("Gemm", "MatMul")
PASS_THROUGH = ("Identity", "Dropout")
MARKS = ("QuantizeLinear", "DequantizeLinear")
_SLIDING = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
_RESIZING = ("Resize", "Upsample")


class Context:
    def __init__(self, walker: Walker, signature: Signature) -> None:
        draft = Draft(Shape(*signature.image_shape))
        self.features, self.tail = Features(draft), TailBuilder(len(signature.states), draft)
        self.clipped: set[tuple[int, Mark]] = set()  # the tail's values within a mark's range
        layers = _SLIDING + _RESIZING + FULLY_CONNECTED
        in_float = set(filter(_weighs_shares, walker.graph)) - walker.leading_to(layers)
        self._before_windows = walker.leading_to(_SLIDING + _RESIZING, but=in_float)
        self._before_layers = walker.leading_to(layers, but=in_float)
        self._before_reductions = walker.leading_to(("ReduceMean", "ReduceMax", "ReduceSum"))

    def feeds_layers(self, node: Node) -> bool:
        return node.source in self._before_layers

    def feeds_windows(self, node: Node) -> bool:
        return node.source in self._before_windows

    def as_integers(self, node: Node, x: Value) -> Traced | None:
        """`x` as a whole tensor, if a linear node on it had better be a layer.

        A vector that no layer reads any more is better off in the tail, unrounded.
        """
        if self.feeds_layers(node):
            return self.features.held(layer_name(node), x)
        tensor = self.features.whole(x)
        is_map = tensor is not None and self.features.shape(tensor)[1:] != (1, 1)
        return x if is_map and isinstance(x, Traced) else None

    def as_needed_integers(self, node: Node, x: Value) -> Traced | None:
        """`x` as a whole tensor, if a node on it cannot stay float, which would round less."""
        is_pooled = node.source in self._before_reductions and _feature_count(x) > 4096
        needed = is_pooled or not self._may_be_float(node, x)
        return self.features.held(layer_name(node), x) if needed else None

    def allow_float(self, node: Node, *inputs: Value) -> None:
        if not all(self._may_be_float(node, x) for x in inputs):
            raise DeckpilotError(
                "it cannot run in integers here, between layers; move it behind the last "
                "convolution, or make it work on whole maps, with constants for each channel"
            )

    def _may_be_float(self, node: Node, x: Value) -> bool:
        count = _feature_count(x)
        return not (
            (count and self.feeds_windows(node))
            or (count > MAX_FLOAT_FEATURES and self.feeds_layers(node))
        )


def _weighs_shares(node: onnx_ir.Node) -> bool:
    """Whether it is a 1x1 convolution of a softmax, with which YOLOv8 decodes its boxes."""
    if node.op_type != "Conv" or set(node.attributes.get_ints("kernel_shape", [1])) != {1}:
        return False
    while node.inputs and node.inputs[0] and (source := node.inputs[0].producer()):
        if source.op_type not in (*PASS_THROUGH, *MOVING, *MARKS):
            return source.op_type == "Softmax"
        node = source
    return False


def _feature_count(x: Value) -> int:
    return int((x.sources < 0).sum()) if isinstance(x, Traced) else 0


def is_only_read_by(node: Node, operators: tuple[str, ...]) -> bool:
    """Its values may be moved on the way."""
    pending = list(node.source.outputs)
    while pending:
        value = pending.pop()
        readers = [reader for reader in value.consumers() if reader.op_type != "Shape"]
        moving = [reader for reader in readers if reader.op_type not in operators]
        if value.is_graph_output() or any(n.op_type not in PASS_THROUGH + MOVING for n in moving):
            return False
        pending += [output for reader in moving for output in reader.outputs]
    return True


def layer_name(node: Node) -> str:
    """The PyTorch module's name where the weights keep it, else the node's."""
    weights = next((value.name for value in node.source.inputs[1:2] if value), None) or ""
    if weights.endswith(".weight"):
        return weights.removesuffix(".weight")
    name = node.name.removesuffix(f"/{node.source.op_type}").strip("/").replace("/", ".")
    return name or node.name


def weights_of(node: Node, index: int) -> Floats:
    return np.asarray(node.given(index), np.float32)


def bias_of(node: Node, outputs: int) -> Floats:
    return np.broadcast_to(np.asarray(node.given(2, default=0), np.float32).ravel(), outputs)
