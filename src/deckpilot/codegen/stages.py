"""Choosing a kernel for each layer. A stage is one pass over a tensor: a layer, or two fused."""

from dataclasses import dataclass
from functools import cached_property

from deckpilot.codegen.kernels.conv import ConvKernel
from deckpilot.codegen.kernels.head import HeadKernel
from deckpilot.codegen.kernels.pool import PoolKernel
from deckpilot.codegen.kernels.stem import StemKernel
from deckpilot.codegen.layout import Layout
from deckpilot.graph.ir import Conv, Head, MaxPool, Network, Window, layer_macs

Kernel = ConvKernel | StemKernel | PoolKernel | HeadKernel


@dataclass(frozen=True)
class Stage:
    name: str
    last_layer: int  # the network's layer whose output this stage gives
    macs: int
    kernel: Kernel
    window: Window
    output: Layout
    reads_image: bool

    @property
    def input(self) -> Layout:
        return self.kernel.input

    @property
    def rows(self) -> int:
        """The rows that bands divide: the output's, or the input's for the head."""
        return (self.input if self.is_head else self.output).shape.height

    @property
    def is_head(self) -> bool:
        return isinstance(self.kernel, HeadKernel)

    @property
    def groups(self) -> int:
        """The equal parts of the weights that can be used one after another."""
        return self.kernel.groups if isinstance(self.kernel, ConvKernel | HeadKernel) else 1

    @cached_property
    def weights(self) -> bytes:
        return self.kernel.weights()


def lower(network: Network, *, fuse: bool = True) -> list[Stage]:
    stages: list[Stage] = []
    index = 0
    while index < len(network.layers):
        fused = _stem(network) if fuse and index == 0 else None
        stages.append(fused or _single_layer(network, index))
        index = stages[-1].last_layer + 1
    return stages


def _input_layout(network: Network, index: int) -> Layout:
    if index:
        return Layout.of_activations(network.shapes[index])
    first = network.layers[0]
    _, left, _, right = (0, 0, 0, 0) if isinstance(first, Head) else first.window.padding
    return Layout.of_image(network.shapes[0], left, right)


def _stem(network: Network) -> Stage | None:
    match network.layers[:2]:
        case (Conv() as conv, MaxPool() as pool):
            output = Layout.of_activations(network.shapes[2])
            kernel = StemKernel(conv, pool, _input_layout(network, 0), output)
            if kernel.is_possible:
                name, macs = f"{conv.name} + {pool.name}", layer_macs(conv, network.shapes[1])
                return Stage(name, 1, macs, kernel, kernel.window, output, reads_image=True)
    return None


def _single_layer(network: Network, index: int) -> Stage:
    layer, shape = network.layers[index], network.shapes[index + 1]
    source, output = _input_layout(network, index), Layout.of_activations(shape)
    kernel: Kernel
    match layer:
        case Conv():
            kernel, window = ConvKernel(layer, source, output), layer.window
        case MaxPool():
            kernel, window = PoolKernel(layer, source, output), layer.window
        case Head() if shape.height * shape.width > 1:
            output = Layout.of_sums(shape)
            kernel, window = ConvKernel(layer, source, output), layer.window
        case Head():
            kernel, window = HeadKernel(layer, source), Window((1, 1))
    return Stage(layer.name, index, layer_macs(layer, shape), kernel, window, output, index == 0)
