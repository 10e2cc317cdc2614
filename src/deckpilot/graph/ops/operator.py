"""What every operator provides. One object is a layer of a float network or of an integer one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

from deckpilot.errors import DeckpilotError
from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.requant import Affine, Range, Requant
from deckpilot.graph.rounding import Moments
from deckpilot.graph.tensor import BYTES, Bounds, Doubles, Grid, Integers, Tensor, Values

Ending = TypeVar("Ending", Affine, Requant)


class Evidence(NamedTuple):
    """What an operator is quantised by."""

    inputs: Sequence[Tensor]  # with their grids
    bounds: Bounds  # and grid: what its output should get. One that only moves values ignores them.
    grid: Grid
    moments: Moments | None = None  # None in a model that was quantised elsewhere

    @property
    def grids(self) -> list[Grid]:
        return [tensor.grid for tensor in self.inputs if tensor.grid]


@dataclass(frozen=True, eq=False)
class Operator(ABC):
    name: str

    KINDS: ClassVar[dict[str, type["Operator"]]] = {}

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__()
        if missing := [
            part
            for part in Operator.__abstractmethods__
            if not abstract and getattr(getattr(cls, part), "__isabstractmethod__", False)
        ]:
            raise TypeError(f"the operator {cls.__name__} lacks {', '.join(sorted(missing))}")
        if not abstract:
            Operator.KINDS[cls.__name__] = cls

    @abstractmethod
    def output(self, *inputs: Tensor) -> Tensor:
        """What it makes of these inputs, or an error if they do not suit it."""

    @abstractmethod
    def run(self, *inputs: Values) -> Values:
        """The arithmetic. Everything else must give these integers."""

    @abstractmethod
    def cannot_overflow(self, *inputs: Tensor) -> bool:
        """A proof, from its parameters alone, for every input."""

    @abstractmethod
    def quantised(self, evidence: Evidence) -> "Operator":
        """The integer form of a float layer."""

    @abstractmethod
    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        """How much each input channel matters, from how much each output channel does.

        That is the square of what a change of 1 does to the network's outputs. `peaks` are the
        inputs' largest magnitudes.
        """

    @abstractmethod
    def write(self, graph: Writer, *inputs: Named) -> str:
        """Standard ONNX operators that give exactly `run`'s integers."""

    @abstractmethod
    def outline(self) -> Outline: ...

    @classmethod
    @abstractmethod
    def read(cls, stored: Stored) -> Self:
        """From what `write` and `outline` stored."""

    def observed(self, moments: Moments, *inputs: Values) -> Values:
        """As `run`, while noting whatever `quantised` needs to know of the inputs."""
        return self.run(*inputs)

    def shared_scales(self, source: Tensor) -> Integers | None:
        """A number for each input channel, if those of one number must have one scale."""
        return None

    def macs(self, output: Tensor) -> int:
        return 0

    def require(self, condition: object, problem: str) -> None:
        if not condition:
            raise DeckpilotError(f"layer {self.name!r}: {problem}")

    def only_input(self, inputs: Sequence[Tensor], *, may_be_wide: bool = False) -> Tensor:
        self.require(len(inputs) == 1, "it takes one input")
        self.require(may_be_wide or inputs[0].bounds in BYTES, "its input must be clipped")
        return inputs[0]


class Scaling(Operator, Generic[Ending], abstract=True):
    """An operator that ends by scaling each channel, and so can take over a BatchNorm or a ReLU."""

    requant: Ending

    @abstractmethod
    def term_ranges(self, *inputs: Tensor) -> list[Range]:
        """Of what `requant` is applied to."""

    def fits_32_bits(self: "Scaling[Requant]", *inputs: Tensor) -> bool:
        """The quantiser sees to this, since it is the fastest way."""
        return self.requant.fits_32_bits(*self.term_ranges(*inputs))

    def cannot_overflow(self, *inputs: Tensor) -> bool:
        requant = self.requant
        return isinstance(requant, Requant) and requant.fits_32_bits(*self.term_ranges(*inputs))

    def ending(
        self, k_shape: tuple[int, ...], is_positive: bool, allowed: Sequence[Bounds]
    ) -> Bounds:
        """The output's type, after checking `requant`."""
        requant = self.requant
        fits = requant.k.shape == k_shape and requant.b.shape == k_shape[-1:]
        self.require(fits, "it needs one k and one b for each channel")
        if isinstance(requant, Requant):
            self.require(0 <= requant.shift < 32, "the requantisation shift must be 0 to 31")
        bounds = requant.bounds_after(is_positive)
        self.require(bounds in allowed, f"it cannot give values of {tuple(bounds)}")
        return bounds


class Moving(Operator, abstract=True):
    """An operator that picks or mixes values within their range, and passes their grid on."""

    def cannot_overflow(self, *inputs: Tensor) -> bool:
        return True

    def quantised(self, evidence: Evidence) -> Operator:
        return self
