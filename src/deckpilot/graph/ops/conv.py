"""Convolution, with any groups and dilation, then requantisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deckpilot.graph.onnx.parts import Named, Outline, Stored, Writer
from deckpilot.graph.ops.operator import Ending, Evidence, Operator, Scaling
from deckpilot.graph.requant import FLOAT32_INTEGERS, Affine, Range, Requant, at_the_largest_shift
from deckpilot.graph.rounding import WEIGHT_MAX, Moments, Rounder
from deckpilot.graph.tensor import (
    ACTIVATION_MAX,
    BYTES,
    SIGNED,
    UNSIGNED,
    WIDE,
    Bounds,
    Doubles,
    Integers,
    Shape,
    Tensor,
    Values,
    are_within,
    is_float,
)
from deckpilot.graph.window import Window

# Output channel, input channel within its group, row, column. They are int8 once quantised.
Weights = NDArray[Any]
_FINEST_SHIFT = 24  # at which the kernels need not split their factor
_FINE_FACTOR = 2048  # whose rounding moves no output by more than 1/16 of a step


@dataclass(frozen=True, eq=False)
class Conv(Scaling[Ending]):
    """A hidden linear layer's window is its whole input; average pooling has equal weights."""

    weights: Weights
    window: Window
    requant: Ending
    depthwise: bool = False  # each output channel reads its own input channel alone
    # Each channel's padding, where zeros would be wrong: on an image whose mean was subtracted.
    fill: tuple[int, ...] = ()

    @property
    def is_uniform(self) -> bool:
        """Whether each output is a multiple of a plain sum."""
        return self.depthwise and bool((self.weights == self.weights[..., :1, :1]).all())

    def groups(self, source: Tensor) -> int:
        return source.shape.channels // int(self.weights.shape[1])

    def output(self, *inputs: Tensor) -> Tensor:
        source = self.only_input(inputs, may_be_wide=True)
        shape, channels = convolved(self, self.weights, self.window, source), source.shape.channels
        is_own = (shape.channels, self.groups(source)) == (channels, channels)
        self.require(is_own or not self.depthwise, "its weights are not depthwise")
        is_stored = all(source.bounds.low <= value <= source.bounds.high for value in self.fill)
        self.require(is_stored and len(self.fill) in (0, channels), "its fill is wrong")
        is_positive = source.bounds.low == 0 and self.weights.min() >= 0
        return Tensor(shape, self.ending(shape[:1], is_positive, BYTES), self.requant.grid)

    def run(self, *inputs: Values) -> Values:
        return self.requant.apply(accumulate(inputs[0], self.weights, self.window, self.fill))

    def observed(self, moments: Moments, *inputs: Values) -> Values:
        sums = accumulate(inputs[0], self.weights, self.window, self.fill, moments)
        return self.requant.apply(sums)

    def macs(self, output: Tensor) -> int:
        return self.weights.size * output.shape.height * output.shape.width

    def term_ranges(self, *inputs: Tensor) -> list[Range]:
        return [accumulator_range(self.weights, inputs[0].bounds)]

    def cannot_overflow(self, *inputs: Tensor) -> bool:
        """Sums must fit 32 bits. Their requantisation may take 64, as NEMO's does."""
        [sums], requant = self.term_ranges(*inputs), self.requant
        return (
            isinstance(requant, Requant)
            and are_within(32, *sums)
            and are_within(62, requant.b, *requant.scaled_range(sums))
        )

    def quantised(self, evidence: Evidence) -> Operator:
        """Takes the largest shift at which no input can overflow 32 bits."""
        assert isinstance(self.requant, Affine)
        [source], [grid] = evidence.inputs, evidence.grids
        if not evidence.moments:
            return self._with_own_weights(evidence)
        # Equal weights are all 1, which leaves the most bits to `k`.
        weights, largest = self.real_weights, 1 if self.is_uniform else WEIGHT_MAX
        rounder = Rounder(weights, self.requant.b, evidence.moments, grid.scale, largest)

        def rounded(shift: int, compensate: bool) -> "Conv[Requant] | None":
            # The weights' step is derived from the integer k, so the multiplier has no error.
            unit = evidence.grid.scale / 2**shift
            k = np.maximum(np.ceil(rounder.finest_step / unit), 1)
            if not k.max() <= FLOAT32_INTEGERS:
                return None
            weights, bias = rounder.round(k * unit, compensate)
            sums = [accumulator_range(weights, source.bounds)]
            requant = Requant.rounded(k, bias, shift, evidence.bounds, evidence.grid, sums)
            conv = Conv(self.name, weights, self.window, requant, self.depthwise, self.fill)
            return conv if conv.fits_32_bits(source) else None

        # Plain rounding is quick, and rules out nearly every shift that is too large.
        return at_the_largest_shift(self.name, lambda n: rounded(n, False) and rounded(n, True))

    def _with_own_weights(self, evidence: Evidence) -> Operator:
        """They are whole already. Their factor is fine enough to keep each output within a step."""
        [source], [given], weights = evidence.inputs, evidence.grids, self.weights.astype(np.int8)
        gains, sums = self.requant.k * given.scale[0], [accumulator_range(weights, source.bounds)]
        bias = self.requant.b - gains * weights.sum(axis=(1, 2, 3)) * given.zero[0]

        def rounded(shift: int, shed: Integers) -> Requant:
            """With each channel's factor cut short by so many bits."""
            exact = gains / evidence.grid.scale * 2**shift
            k = (exact / 2**shed).round() * 2**shed
            # A bias that shares the factor's error cancels most of that.
            shared = np.divide(bias * k, exact, bias.copy(), where=np.abs(k) >= _FINE_FACTOR)
            return Requant.rounded(k, shared, shift, evidence.bounds, evidence.grid, sums)

        # The kernels are faster if each factor, without its last zeros, keeps within 32 bits.
        whole = np.zeros(len(weights), np.int64)
        requant = rounded(_FINEST_SHIFT, whole)
        peaks = np.abs(requant.scaled_range(*sums)).max(axis=0).astype(np.float64)
        shed = np.ceil(np.log2(1.01 * peaks + 1) - 31).clip(0, _FINEST_SHIFT).astype(np.int64)
        may_shed = np.where(sums[0][0] < sums[0][1], np.abs(requant.k) // _FINE_FACTOR, np.inf)
        if (2 ** shed.max() <= np.where(may_shed, may_shed, np.inf)).all():
            requant = rounded(_FINEST_SHIFT - int(shed.max()), whole)
        elif (2**shed <= np.maximum(may_shed, 1)).all():
            requant = rounded(_FINEST_SHIFT, shed)
        return Conv(self.name, weights, self.window, requant, self.depthwise, self.fill)

    @property
    def real_weights(self) -> Weights:
        """Of a float layer, with its scaling folded in."""
        return np.asarray(self.weights * self.requant.k[:, None, None, None])

    def passed_back(self, squares: Doubles, peaks: Sequence[Doubles]) -> list[Doubles]:
        return [passed_through(self.real_weights, squares, len(peaks[0]))]

    def write(self, graph: Writer, *inputs: Named) -> str:
        assert isinstance(self.requant, Requant)
        [source], attributes = inputs, self.window.onnx_attributes
        if self.depthwise or self.groups(source.tensor) > 1:
            attributes["group"] = self.groups(source.tensor)
        return self.requant.write(
            graph, write_sums(graph, self.weights, source, attributes, self.fill)
        )

    def outline(self) -> Outline:
        assert isinstance(self.requant, Requant)
        own = {"depthwise": self.depthwise, "fill": self.fill}
        return {"window": self.window.outline} | self.requant.outline | own

    @classmethod
    def read(cls, stored: Stored) -> Self:
        outline, requant = stored.outline, Requant.read(stored)
        weights, window = stored.array("weights", np.int8), Window.from_outline(outline["window"])
        fill = tuple(map(int, outline["fill"]))
        return cls(stored.name, weights, window, requant, bool(outline["depthwise"]), fill)  # type: ignore[arg-type]

    def spelled_out(self, source: Tensor) -> "Conv[Ending]":
        """The same layer without groups or dilation, which zero weights stand in for."""
        groups, (down, across) = self.groups(source), self.window.dilation
        outputs, inputs = self.weights.shape[:2]
        size = groups, outputs // groups, groups, inputs, *self.window.extent
        dense = np.zeros(size, self.weights.dtype)
        for group, part in enumerate(np.split(self.weights, groups)):
            dense[group, :, group, :, ::down, ::across] = part
        window = replace(self.window, size=self.window.extent, dilation=(1, 1))
        weights = dense.reshape(outputs, -1, *window.size)
        return replace(self, weights=weights, window=window, depthwise=False)


def convolved(layer: Operator, weights: Weights, window: Window, source: Tensor) -> Shape:
    """The shape of the sums, or an error."""
    layer.require(weights.dtype in (np.int8, np.float32) and weights.size, "it needs int8 weights")
    groups, rest = divmod(source.shape.channels, weights.shape[1]) if weights.ndim == 4 else (0, 0)
    layer.require(
        groups and not rest and not len(weights) % groups and weights.shape[2:] == window.size,
        f"weights of shape {weights.shape} do not suit an input of {tuple(source.shape)}",
    )
    layer.require(not (problem := window.problem(source.shape)), problem)
    return Shape(len(weights), *window.positions(source.shape))


def accumulate(
    x: Values,
    weights: Weights,
    window: Window,
    fill: Sequence[int] = (),
    moments: Moments | None = None,
) -> Values:
    """A convolution's sums."""
    # Floats hold integer sums exactly, and their matrix product is far faster.
    largest = 0 if is_float(x) else np.abs(weights, dtype=np.int32).sum(axis=(1, 2, 3)).max()
    exact = np.float32 if largest * WIDE.high < FLOAT32_INTEGERS else np.float64
    views = window.views(x.astype(exact, copy=False), fill or 0)
    groups, taps = x.shape[1] // weights.shape[1], weights.astype(exact, copy=False)
    if groups == x.shape[1] == len(weights) > 1:
        by_tap: Any = taps[:, 0].transpose(1, 2, 0).copy()
        sums = np.einsum("nhwcij,ijc->nhwc", views, by_tap)
    else:
        rows = views.reshape(-1, groups, taps[0].size)
        by_group = rows.swapaxes(0, 1) @ taps.reshape(groups, -1, taps[0].size).swapaxes(1, 2)
        sums = by_group.swapaxes(0, 1).reshape(*views.shape[:3], -1)
    if moments and groups == 1:
        moments.add(rows[:, 0], correlated=True)
    elif moments:
        means = window.views(x.mean(axis=0, keepdims=True), fill or 0).mean(axis=(1, 2))
        moments.add(means.reshape(1, -1).repeat(len(x), axis=0), correlated=False)
    return np.asarray(sums.transpose(0, 3, 1, 2), None if is_float(x) else np.int64)


def accumulator_range(weights: Weights, bounds: Bounds = UNSIGNED) -> Range:
    """Of each output channel's sum, over all inputs within `bounds`."""
    rows = weights.reshape(len(weights), -1)
    positive, negative = (f(rows, 0).sum(axis=1, dtype=np.int64) for f in (np.maximum, np.minimum))
    return (
        positive * bounds.low + negative * bounds.high,
        positive * bounds.high + negative * bounds.low,
    )


def passed_through(weights: Weights, squares: Doubles, channels: int) -> Doubles:
    energy = np.square(weights, dtype=np.float64).sum(axis=(2, 3)) * squares[:, None]
    groups = channels // weights.shape[1]
    return np.asarray(energy.reshape(groups, -1, weights.shape[1]).sum(axis=1).ravel())


def write_sums(
    graph: Writer, weights: Weights, source: Named, attributes: Outline, fill: Sequence[int] = ()
) -> str:
    """ConvInteger serves linear layers too: onnxruntime's MatMulInteger saturates on AVX2."""
    taps, (x, bounds) = (
        graph.constant("weights", weights, np.int8),
        (source.name, source.tensor.bounds),
    )

    def product(x: str, part: str) -> str:
        zero = [graph.constant("zero", -SIGNED.low, np.uint8)] if bounds == SIGNED else []
        x = graph.cast(x, np.uint8, f"{part}/bytes")
        return graph.node("ConvInteger", [x, taps, *zero], part, **attributes)

    if bounds != UNSIGNED or fill:
        x = graph.cast(x, np.int32, "input")
    if fill:
        top, left, bottom, right = attributes.pop("pads")
        values = graph.constant("fill", np.reshape(fill, (-1, 1, 1)), np.int32)
        pads = graph.constant("pads", [0, 0, top, left, 0, 0, bottom, right])
        x = graph.node("Pad", [graph.node("Sub", [x, values], "centred"), pads], "padded")
        x = graph.node("Add", [x, values], "filled")
    if bounds == SIGNED:
        x = graph.node("Sub", [x, graph.constant("lowest", SIGNED.low, np.int32)], "raised")
    if bounds != WIDE:
        return product(x, "sums")
    low = graph.node("Min", [x, graph.constant("byte", ACTIVATION_MAX, np.int32)], "clipped_input")
    excess = graph.node("Sub", [x, low], "excess_input")
    return graph.node("Add", [product(low, "clipped_sums"), product(excess, "excess")], "sums")
