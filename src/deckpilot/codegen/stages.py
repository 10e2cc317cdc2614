"""Choosing a kernel for each layer. A stage is one pass over a tensor: a layer, or two fused."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deckpilot.codegen.kernels.conv import ConvKernel
from deckpilot.codegen.kernels.head import HeadKernel
from deckpilot.codegen.kernels.pool import PoolKernel
from deckpilot.codegen.kernels.stem import StemKernel
from deckpilot.codegen.kernels.sum import SumKernel
from deckpilot.codegen.layout import Layout
from deckpilot.gap8.chip import CORES, L2_BYTES
from deckpilot.graph.ir import (
    IMAGE_TENSOR,
    Conv,
    Head,
    Layer,
    MaxPool,
    Network,
    Sum,
    Window,
    layer_macs,
)

Kernel = ConvKernel | StemKernel | PoolKernel | HeadKernel | SumKernel
THE_IMAGE = -1  # in place of the stage that gives an input
_ROOMY_WEIGHT_BYTES = L2_BYTES // 2  # past this, depthwise layers give up speed for room


@dataclass(frozen=True)
class Stage:
    name: str
    last_layer: int  # the network's layer whose output this stage gives
    macs: int
    kernel: Kernel
    window: Window
    output: Layout
    sources: tuple[int, ...]  # the stages that give its inputs

    @property
    def inputs(self) -> tuple[Layout, ...]:
        return self.kernel.inputs if isinstance(self.kernel, SumKernel) else (self.kernel.input,)

    @property
    def input(self) -> Layout:
        return self.inputs[0]

    @property
    def reads_image(self) -> bool:
        return THE_IMAGE in self.sources

    @property
    def is_dense_head(self) -> bool:
        """Its cores share its inputs, and each keeps sums of its own."""
        return isinstance(self.kernel, HeadKernel)

    @property
    def output_bytes(self) -> int:
        return self.output.size * (CORES if self.is_dense_head else 1)

    @property
    def rows(self) -> int:
        """The rows that bands divide: the output's, or the input's for a dense head."""
        return (self.input if self.is_dense_head else self.output).shape.height

    @property
    def groups(self) -> int:
        """The equal parts of the weights that can be used one after another."""
        return self.kernel.groups if isinstance(self.kernel, ConvKernel | HeadKernel) else 1

    @cached_property
    def weights(self) -> bytes:
        return self.kernel.weights()


def lower(network: Network, *, fuse: bool = True) -> list[Stage]:
    stages: list[Stage] = []
    givers = {IMAGE_TENSOR: THE_IMAGE}
    for index, sources in enumerate(network.sources):
        if index + 1 not in givers:
            inputs = tuple(givers[tensor] for tensor in sources)
            fused = _stem(network, index) if fuse and inputs == (THE_IMAGE,) else None
            stages.append(fused or _single_layer(network, index, inputs))
            givers[stages[-1].last_layer + 1] = len(stages) - 1
    is_roomy = sum(len(stage.weights) for stage in stages) <= _ROOMY_WEIGHT_BYTES
    return stages if is_roomy else list(map(_compact, stages))


def _compact(stage: Stage) -> Stage:
    kernel = stage.kernel
    if isinstance(kernel, ConvKernel) and kernel.is_depthwise and not kernel.has_equal_taps:
        return replace(stage, kernel=replace(kernel, is_compact=True))
    return stage


def _layout(network: Network, tensor: int, reader: Layer | None = None) -> Layout:
    if reader is None or isinstance(reader, Sum) or tensor != IMAGE_TENSOR:
        return Layout.of_tensor(network.shapes[tensor], network.bounds[tensor])
    return Layout.of_image(
        network.shapes[tensor], reader.window.padding.left, reader.window.padding.right
    )


def _layer(network: Network, index: int) -> Layer:
    """The image's channels are not whole words, which a depthwise kernel needs."""
    layer = network.layers[index]
    if isinstance(layer, Conv) and layer.depthwise and network.sources[index] == (IMAGE_TENSOR,):
        diagonal = np.eye(len(layer.weights), dtype=np.int8)[:, :, None, None]
        return replace(layer, weights=layer.weights * diagonal, depthwise=False)
    return layer


def _stem(network: Network, index: int) -> Stage | None:
    readers = [reader for reader, sources in enumerate(network.sources) if index + 1 in sources]
    match _layer(network, index), *(network.layers[reader] for reader in readers):
        case (Conv() as conv, MaxPool() as pool):
            output = _layout(network, readers[0] + 1)
            kernel = StemKernel(conv, pool, _layout(network, IMAGE_TENSOR, conv), output)
            if kernel.is_possible:
                name = f"{conv.name} + {pool.name}"
                macs = layer_macs(network.layers[index], network.shapes[index + 1])
                return Stage(name, readers[0], macs, kernel, kernel.window, output, (THE_IMAGE,))
    return None


def _single_layer(network: Network, index: int, sources: tuple[int, ...]) -> Stage:
    layer, output = _layer(network, index), _layout(network, index + 1)
    inputs = tuple(_layout(network, tensor, layer) for tensor in network.sources[index])
    kernel: Kernel
    match layer:
        case Head() if layer.window == Window(inputs[0].shape[1:], layer.stride):
            kernel, window = HeadKernel(layer, inputs[0]), Window((1, 1))
        case Conv() | Head():
            kernel, window = ConvKernel(layer, inputs[0], output), layer.window
        case MaxPool():
            kernel, window = PoolKernel(layer, inputs[0], output), layer.window
        case Sum():
            kernel, window = SumKernel(layer, inputs, output), Window((1, 1))
    macs = layer_macs(network.layers[index], output.shape)
    return Stage(layer.name, index, macs, kernel, window, output, sources)
