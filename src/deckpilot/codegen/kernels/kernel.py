"""What every kernel provides: its place in a tiling, its cost, its weights' layout and its code.

A stage is cut into steps, each a band of rows with a tile of weights. A step is cut into items,
which are dealt to the cores in turn. `network_stage.h` does all that; a kernel computes one item.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd
from typing import Any, ClassVar, NamedTuple

from deckpilot.codegen.layout import Layout, ceil_div
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ops.operator import Operator
from deckpilot.graph.tensor import Integers, Tensor
from deckpilot.graph.window import Window


class Reach(NamedTuple):
    """Output `n` along an axis reads `size` inputs from `n * stride // divisor - before` on."""

    size: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    divisor: int = 1

    @classmethod
    def of(cls, window: Window, axis: int) -> "Reach":
        padding = window.padding
        return cls(window.extent[axis], window.stride[axis], padding[axis], padding[axis + 2])

    @classmethod
    def covering(cls, firsts: Integers, lasts: Integers, inputs: int) -> "Reach":
        """The narrowest that includes these inputs of each output."""
        outputs, span = len(firsts), int(firsts[-1] - firsts[0])
        slopes = {(1, 1), (inputs, outputs), (max(span, 0), max(outputs - 1, 1))}
        options = []
        for stride, divisor in sorted(slopes):
            line = [n * stride // divisor for n in range(outputs)]
            before = int((line - firsts).max())
            size, common = before + int((lasts - line).max()) + 1, gcd(stride, divisor)
            options.append(cls(size, stride // common, before, 0, divisor // common))
        return min(options)

    def first(self, output: int) -> int:
        return output * self.stride // self.divisor - self.before

    def span(self, outputs: int) -> int:
        """The most inputs that so many neighbouring outputs read."""
        return ceil_div((outputs - 1) * self.stride, self.divisor) + self.size


class Site(NamedTuple):
    """Where in a network a kernel is wanted."""

    layers: tuple[Any, ...]  # of the kernel's `OPERATORS`
    inputs: tuple[Tensor, ...]
    output: Tensor
    reads_image: bool

    def layouts(self, window: Window | None = None) -> tuple[tuple[Layout, ...], Layout]:
        """Of the inputs and the output. The image is stored with the `window`'s padding."""
        if self.reads_image and window:
            inputs: tuple[Layout, ...] = (Layout.of_image(self.inputs[0], window.padding),)
        else:
            inputs = tuple(map(Layout.of_tensor, self.inputs))
        return inputs, Layout.of_tensor(self.output)


@dataclass(frozen=True)
class Kernel(ABC):
    inputs: tuple[Layout, ...]
    output: Layout

    ALL: ClassVar[list[type["Kernel"]]] = []
    # The layers that it computes, each of which reads only the one before.
    OPERATORS: ClassVar[tuple[type[Operator], ...]]
    # The channels, rows and columns of output that it works on at once. Tests go to their edges.
    TILE: ClassVar[tuple[int, int, int]]
    # `NAME_item(stage, step, row, part, ...)` in C, with the type `NAME_fn` of any assembly.
    NAME: ClassVar[str]
    ITEM: ClassVar[str]
    # Whether it suits only some layers, and is asked before the general one.
    IS_SPECIAL: ClassVar[bool] = False
    # Whether it takes the image as that lies, with pixels that are not whole words.
    READS_IMAGE: ClassVar[bool] = False
    # Whether bands divide its input and weights, and each core keeps the whole output's sums.
    SHARES_INPUT: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        missing = [part for part in ("OPERATORS", "TILE", "NAME", "ITEM") if not hasattr(cls, part)]
        missing += [
            part
            for part in Kernel.__abstractmethods__
            if getattr(getattr(cls, part), "__isabstractmethod__", False)
        ]
        if missing:
            raise TypeError(f"the kernel {cls.__name__} lacks {', '.join(missing)}")
        Kernel.ALL.append(cls)

    @classmethod
    @abstractmethod
    def chosen(cls, site: Site) -> Sequence["Kernel"]:
        """Nothing if it does not suit the site. Of several, each reads the one before."""

    @abstractmethod
    def weights(self) -> bytes:
        """`groups` parts of equal length, each of whole words."""

    @abstractmethod
    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        """An estimate for each item of a step whose rows each read so many rows of the input."""

    @abstractmethod
    def assembly(self, name: str) -> str:
        """The function that the item is given as `kernel`; nothing if it is all C."""

    @property
    def input(self) -> Layout:
        return self.inputs[0]

    @property
    def groups(self) -> int:
        """The parts of the weights that can be used one after another."""
        return 1

    @property
    def reaches(self) -> tuple[Reach, ...]:
        """Down each input."""
        return (Reach(),) * len(self.inputs)

    @property
    def across(self) -> Reach:
        return Reach()

    @property
    def fill(self) -> tuple[int, ...]:
        """Each channel's value in the image's border, unless all are 0."""
        return ()

    @property
    def arguments(self) -> dict[str, object]:
        """The item's further ones."""
        return {}

    @property
    def code_length(self) -> int:
        """About how many instructions it has, if that differs between its `cuts`."""
        return 0

    @property
    def band_parts(self) -> int:
        """What a band has in place of rows, if it is cut without regard to them."""
        return 0

    def cuts(self, band_rows: int, tile_groups: int) -> Sequence["Kernel"]:
        """Its ways to share out such steps, all with the same weights. The fastest is taken."""
        return [self]

    def row_parts(self, band_rows: int) -> int:
        """The items of a row, so that all cores get equal work; 0 for one for each group."""
        return self.even_parts(band_rows, self.output.shape.width)

    @staticmethod
    def even_parts(band_rows: int, most: int) -> int:
        return min(CORES // gcd(band_rows, CORES), most)
