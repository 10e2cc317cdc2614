"""From an ONNX graph to a `Network`, or to a refusal that names every node in the way."""

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto

from deckpilot.errors import DeckpilotError
from deckpilot.frontends import ObstaclesError
from deckpilot.frontends.onnx.context import Context
from deckpilot.frontends.onnx.draft import DraftLayer
from deckpilot.frontends.onnx.fusing import fuse
from deckpilot.frontends.onnx.maps import layouts
from deckpilot.frontends.onnx.operators import OPERATORS
from deckpilot.frontends.onnx.tracing import Traced, Value
from deckpilot.frontends.walker import Node, Walker, check_size, malformed
from deckpilot.graph import tail
from deckpilot.graph.ir import IMAGE_TENSOR, Network
from deckpilot.graph.onnx.file import signature_of, single_shape, split_inputs
from deckpilot.graph.tensor import Shape

_MOST_PROBLEMS = 50


def read_graph(model: ModelProto) -> Network:
    """Its layers hold floats. Where the file marks how a tensor is stored, they have that grid."""
    return _Reader(model).read()


class _Reader:
    def __init__(self, model: ModelProto) -> None:
        self.signature, self.walker = signature_of(model), Walker(model)
        self.context = Context(self.walker, self.signature)
        self.problems: list[str] = []
        (image, states), start = split_inputs(model), 0
        pixels = self.context.features.traced(IMAGE_TENSOR).labels
        self.inputs = {image.name: Traced(pixels)}
        for state in states:
            self.inputs[state.name] = traced = Traced.of(tail.STATES, single_shape(state), start)
            start += traced.labels.size

    def read(self) -> Network:
        builder, links = self.context.tail, self.context.features.draft.links
        try:
            outputs = self.walker.walk(self.inputs, self._apply)
        except DeckpilotError as error:
            raise ObstaclesError(self.problems or [str(error)]) from error
        if self.problems:
            raise ObstaclesError(self.problems)
        with malformed(f"output {', '.join(repr(out.name) for out in self.walker.graph.outputs)}"):
            labels = [builder.traced(output).labels.ravel() for output in outputs]
            steps = builder.finish(Traced(np.concatenate(labels)))
        if not builder.results:
            raise DeckpilotError("no output depends on the image; export the whole network")
        with np.errstate(all="ignore"):
            return fuse(self.signature, links, [links[n] for n in builder.results], steps)

    def _apply(self, node: Node) -> Sequence[Value]:
        try:
            with malformed(node.place):
                if node.operator not in OPERATORS:
                    raise DeckpilotError(
                        "this operator is not supported; replace it with those that "
                        "docs/models.md lists, or cut the model before it and do it on the host"
                    )
                results = OPERATORS[node.operator](self.context, node)
        except DeckpilotError as error:
            self.problems.append(str(error))
            if len(self.problems) == _MOST_PROBLEMS:
                raise
            return self._stand_ins(node)
        return results if isinstance(results, Sequence) else [results]

    def _stand_ins(self, node: Node) -> list[Value]:
        """Maps of the right shapes, so that the nodes after a refused one can be judged too."""
        ones = [np.ones(x.shape, np.float32) if isinstance(x, Traced) else x for x in node.inputs]
        features, results = self.context.features, list[Value]()
        first = next((x for x in node.inputs if isinstance(x, Traced)), None)
        was_last = (
            first and first.tensors and first.shape[-1] == features.shape(first.tensors[0])[0]
        )
        for shape in (result.shape for result in node.evaluate(ones)):
            check_size(*shape)
            places = list(layouts(shape))[-bool(was_last)]
            tensor = features.draft.append(DraftLayer(Shape(*places.shape)))
            results.append(features.placed(tensor, places, shape))
        return results
