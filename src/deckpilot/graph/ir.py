"""The network: layers on typed tensors, then a float tail. Every front end ends in one.

Tensors are numbered: 0 is the image, and layer `i` gives tensor `i + 1`. The layers hold floats
until the network is quantised. Constructing a `Network` checks it, so every one is legal.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deckpilot.errors import DeckpilotError
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.ops.head import Head
from deckpilot.graph.ops.operator import Evidence, Operator
from deckpilot.graph.signature import GreyEffect, Signature
from deckpilot.graph.tail import Tail
from deckpilot.graph.tensor import BYTES, SUMS, Bounds, Floats, Grid, Shape, Tensor, Values

IMAGE_TENSOR = 0
# More 8-bit results stay integers on the chip, and the host runs the tail.
MAX_FLOAT_RESULTS = 2048


@dataclass(frozen=True, eq=False)
class Network:
    signature: Signature
    layers: tuple[Operator, ...]
    tail: Tail
    wiring: tuple[tuple[int, ...], ...] = ()  # the tensors that each layer reads; a chain if empty
    grey_effect: GreyEffect | None = None
    ends: tuple[int, ...] = ()  # the tensors that the tail reads; those of the heads if empty

    def __post_init__(self) -> None:
        kinds = dict(enumerate(self.bounds[1:], 1))
        if not self.results or any(kinds.get(n) not in (*BYTES, SUMS) for n in self.results):
            raise DeckpilotError("the integer layers must end in a head or an 8-bit tensor")
        for tensor, layer in enumerate(self.layers, 1):
            is_read, is_head = bool(self.readers[tensor]), kinds[tensor] == SUMS
            if (is_read and is_head) or not (is_read or tensor in self.results):
                raise DeckpilotError(f"layer {layer.name!r} is unused, or a head that layers read")
        produced = self.tail.sizes(self.result_values, len(self.signature.states))[self.tail.result]
        if produced != len(self.signature.outputs):
            raise DeckpilotError(
                f"the model computes {produced} outputs but describes {len(self.signature.outputs)}"
            )

    @cached_property
    def sources(self) -> tuple[tuple[int, ...], ...]:
        sources = self.wiring or tuple((index,) for index in range(len(self.layers)))
        in_order = all(0 <= n <= index for index, read in enumerate(sources) for n in read)
        if len(sources) != len(self.layers) or not in_order or not all(sources):
            raise DeckpilotError("each layer must read tensors that come before it")
        return sources

    @cached_property
    def readers(self) -> list[list[int]]:
        """The layers that read each tensor."""
        readers: list[list[int]] = [[] for _ in range(len(self.layers) + 1)]
        for index, sources in enumerate(self.sources):
            for tensor in sources:
                readers[tensor].append(index)
        return readers

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        tensors = [image_tensor(self.signature)]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            tensors.append(layer.output(*(tensors[n] for n in sources)))
            has_fill = isinstance(layer, Conv) and layer.fill
            layer.require(
                IMAGE_TENSOR in sources or not has_fill, "only the image has a fill value"
            )
        return tuple(tensors)

    @cached_property
    def results(self) -> tuple[int, ...]:
        """The tensors that the tail reads, one after another and each channel by channel."""
        return self.ends or tuple(n for n, bounds in enumerate(self.bounds) if bounds == SUMS)

    @property
    def result_values(self) -> int:
        return sum(math.prod(self.shapes[tensor]) for tensor in self.results)

    @property
    def is_dense(self) -> bool:
        """Whether the chip's outputs are its results as they are."""
        are_bytes = all(self.bounds[tensor] in BYTES for tensor in self.results)
        return are_bytes and self.result_values > MAX_FLOAT_RESULTS

    @cached_property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(tensor.shape for tensor in self.tensors)

    @cached_property
    def bounds(self) -> tuple[Bounds, ...]:
        return tuple(tensor.bounds for tensor in self.tensors)

    @property
    def macs(self) -> int:
        """Integer multiply-accumulates, counting those with padding as the literature does."""
        return sum(layer.macs(output) for layer, _, output in self.steps())

    def steps(self) -> Iterator[tuple[Operator, list[Tensor], Tensor]]:
        """Each layer with its inputs and its output."""
        for layer, sources, output in zip(self.layers, self.sources, self.tensors[1:], strict=True):
            yield layer, [self.tensors[n] for n in sources], output

    def layer_outputs(self, images: Values) -> list[Values]:
        """Each as (N, C, H, W)."""
        tensors = [images]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            tensors.append(layer.run(*(tensors[n] for n in sources)))
        return tensors[1:]

    def run(self, images: Values, states: Floats) -> Floats:
        """Outputs (N, outputs) for images (N, C, H, W) and states (N, states)."""
        outputs = self.layer_outputs(images)
        results = np.hstack([outputs[n - 1].reshape(len(images), -1) for n in self.results])
        return self.tail.run(results.astype(np.float32), states)

    def quantised(self, evidence: Callable[[int, list[Tensor]], Evidence]) -> "Network":
        """The integer form of a float network. `evidence` gets a layer's number and its inputs."""
        layers, tensors = list[Operator](), [self.tensors[IMAGE_TENSOR]]
        for index, (layer, sources) in enumerate(zip(self.layers, self.sources, strict=True)):
            inputs = [tensors[n] for n in sources]
            layers.append(layer.quantised(evidence(index, inputs)))
            tensors.append(layers[-1].output(*inputs))
        meanings = []
        for tensor in self.results:
            last, grid = layers[tensor - 1], tensors[tensor].grid
            assert grid
            bias = last.bias if isinstance(last, Head) else grid.scale * -grid.zero
            meanings.append(
                np.array([grid.scale, bias], "f").repeat(math.prod(self.shapes[tensor][1:]), 1)
            )
        network = replace(
            self, layers=tuple(layers), tail=self.tail.after_scaling(*np.hstack(meanings))
        )
        network.prove_no_overflow()
        return network

    def prove_no_overflow(self) -> None:
        for layer, inputs, _ in self.steps():
            if not layer.cannot_overflow(*inputs):
                raise overflow_error(layer.name)


def image_tensor(signature: Signature) -> Tensor:
    shape = Shape(*signature.image_shape)
    return Tensor(shape, grid=Grid.of(1, 0, shape.channels))


def overflow_error(name: str) -> DeckpilotError:
    return DeckpilotError(
        f"layer {name!r}: some images would overflow its arithmetic; "
        "make the model with `deckpilot quantize`, or give the layer fewer inputs"
    )
