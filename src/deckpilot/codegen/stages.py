"""Choosing a kernel for each layer. A stage is one pass over a tensor: a layer, or a few fused."""

from dataclasses import dataclass
from functools import cached_property

from deckpilot.codegen.kernels import Kernel, Site
from deckpilot.codegen.kernels.channels import ChannelsKernel
from deckpilot.codegen.kernels.spread import ONE_PIXEL, SpreadKernel
from deckpilot.codegen.layout import Layout
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ir import IMAGE_TENSOR, Network
from deckpilot.graph.ops.pool import MaxPool

THE_IMAGE = -1  # in place of the stage that gives an input
NO_LAYER = -1  # for a stage that only prepares another's input


@dataclass(frozen=True, eq=False)
class LayerStage:
    name: str
    last_layer: int  # the network's layer whose output this stage gives
    macs: int
    kernel: Kernel
    sources: tuple[int, ...]  # the stages that give its inputs
    is_result: bool = False  # whether the tail reads it

    @property
    def input(self) -> Layout:
        return self.kernel.input

    @property
    def output(self) -> Layout:
        return self.kernel.output

    @property
    def reads_image(self) -> bool:
        return THE_IMAGE in self.sources

    @property
    def shares_input(self) -> bool:
        return self.kernel.SHARES_INPUT

    @property
    def output_bytes(self) -> int:
        return self.output.size * (CORES if self.shares_input else 1)

    @property
    def rows(self) -> int:
        """The rows that bands divide."""
        return (self.input if self.shares_input else self.output).shape.height

    @property
    def groups(self) -> int:
        return self.kernel.groups

    @cached_property
    def tap_rows(self) -> tuple[int, ...]:
        """For each of its rows, those of the input that it reads."""
        reach, height = self.kernel.reaches[0], self.input.shape.height
        tops = map(reach.first, range(self.rows))
        if self.reads_image:
            return (reach.size,) * self.rows
        return tuple(min(top + reach.size, height) - max(top, 0) for top in tops)

    @cached_property
    def weights(self) -> bytes:
        return self.kernel.weights()


def lower(network: Network, *, fuse: bool = True) -> list[LayerStage]:
    return _Lowering(network, fuse).stages


class _Lowering:
    def __init__(self, network: Network, fuse: bool) -> None:
        self.network = network
        self.stages: list[LayerStage] = []
        self._givers = {IMAGE_TENSOR: THE_IMAGE}  # the stage that gives each tensor
        self._image_copy: int | None = None
        kinds = sorted(Kernel.ALL, key=lambda kind: (-len(kind.OPERATORS), not kind.IS_SPECIAL))
        kinds = [kind for kind in kinds if fuse or len(kind.OPERATORS) == 1]
        for index in range(len(network.layers)):
            if index + 1 not in self._givers:
                next(kind for kind in kinds if self._add(kind, index))

    def _add(self, kind: type[Kernel], index: int) -> bool:
        """Whether this kind of kernel took the layer."""
        network, chain = self.network, [index]
        while len(chain) < len(kind.OPERATORS) and len(network.readers[chain[-1] + 1]) == 1:
            chain += network.readers[chain[-1] + 1]
        layers, sources = tuple(network.layers[n] for n in chain), network.sources[index]
        hides_result = any(n + 1 in network.results for n in chain[:-1])
        has_joins = any(len(network.sources[n]) > 1 for n in chain[1:])
        if tuple(map(type, layers)) != kind.OPERATORS or hides_result or has_joins:
            return False
        inputs, reads_image = tuple(network.tensors[n] for n in sources), IMAGE_TENSOR in sources
        output = network.tensors[chain[-1] + 1]
        site = Site(layers, inputs, output, reads_image and kind.READS_IMAGE)
        if not (kernels := kind.chosen(site)):
            return False
        name = " + ".join(layer.name for layer in layers)
        macs = sum(network.layers[n].macs(network.tensors[n + 1]) for n in chain)
        givers = tuple(self._giver(tensor, kind) for tensor in sources)
        main = min(kernels, key=lambda kernel: isinstance(kernel, ChannelsKernel))
        for kernel in kernels:
            is_last = kernel is kernels[-1]
            stage = LayerStage(
                name if is_last else f"{name} ({kernel.NAME})",
                chain[-1] if is_last else NO_LAYER,
                macs * (kernel is main),
                kernel,
                givers,
                is_last and chain[-1] + 1 in network.results,
            )
            self.stages.append(stage)
            givers = (len(self.stages) - 1,)
        self._givers |= dict.fromkeys((n + 1 for n in chain), len(self.stages) - 1)
        return True

    def _giver(self, tensor: int, reader: type[Kernel]) -> int:
        """For most kernels, a pooling of one pixel first spreads the image over whole words."""
        if tensor != IMAGE_TENSOR or reader.READS_IMAGE:
            return self._givers[tensor]
        if self._image_copy is None:
            image, copy = self.network.tensors[tensor], MaxPool("image", ONE_PIXEL)
            [kernel] = SpreadKernel.chosen(Site((copy,), (image,), image, True))
            self._image_copy = len(self.stages)
            self.stages.append(LayerStage(copy.name, NO_LAYER, 0, kernel, (THE_IMAGE,)))
        return self._image_copy
