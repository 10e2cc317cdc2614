"""Exact requantisation in 32-bit instructions, in the cheapest of three ways that cannot overflow.

Direct: multiply, add, shift and clip. The quantiser's models always allow this.
Clamped: limit the sum first, to where the output stops changing. That keeps the product small.
Split: clamp, then multiply by the factor's low and high bits in turn. NEMO's shifts can need it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.graph.ir import overflow_error
from deckpilot.graph.ops.conv import Conv, accumulator_range
from deckpilot.graph.requant import Requant
from deckpilot.graph.tensor import SIGNED, UNSIGNED, Bounds, are_within

_CLAMPED_SHIFT_LIMIT = 24  # 256 << 24 is the end of 32 unsigned bits
_SPLIT_SHIFT = 21
TEMPORARIES = 5


def clip_mnemonic(bounds: Bounds) -> str:
    return "p_clip_s8" if bounds == SIGNED else "p_clip_u8"


@dataclass(frozen=True)
class Requantiser:
    layer: Conv[Requant]
    source: Bounds

    @cached_property
    def table(self) -> NDArray[np.int32]:
        """The words that `emit` reads, a row for each channel."""
        requant, sums = self.layer.requant, accumulator_range(self.layer.weights, self.source)
        if requant.fits_32_bits(sums):
            return np.stack([requant.k, requant.b], axis=1).astype("<i4")
        ends = (end.tolist() for end in sums)
        channels = zip(requant.k.tolist(), requant.b.tolist(), *ends, strict=True)
        rows = [self._clamped(*channel) for channel in channels]
        gentle = all(abs(k) <= 1 << requant.shift for _, _, k, _ in rows)
        if not (gentle and requant.shift <= _CLAMPED_SHIFT_LIMIT and requant.bounds == UNSIGNED):
            rows = [self._split(*row) for row in rows]
        # Products may wrap on the way, since each total is known to fit.
        return np.array([[word % 2**32 for word in row] for row in rows], "<u4").view("<i4")

    @property
    def instructions(self) -> int:
        """For each output, without its store."""
        return {2: 3, 4: 4, 6: 7}[self.table.shape[1]]

    @property
    def _low_bits(self) -> int:
        return max(self.layer.requant.shift - _SPLIT_SHIFT, 0)

    def _clamped(self, k: int, b: int, lowest: int, highest: int) -> tuple[int, ...]:
        """The sums between which the output changes, then k and b."""
        requant = self.layer.requant
        low, high = (bound << requant.shift for bound in requant.bounds)
        if abs(k) > (steepest := 256 << requant.shift):
            # At most one sum gives an output between the bounds. A gentler line keeps that output.
            sign = 1 if k > 0 else -1
            edge = -sign * ((b - low) // abs(k))
            k, b = sign * steepest, min(k * edge + b, high) - sign * steepest * edge
        if k:
            # The first sums, in order of value, that give the lowest and the highest output.
            first, last = (-((b - level) // abs(k)) for level in (low, high))
            first -= abs(k) > 1 << requant.shift  # a steep channel may step over its lowest output
            start, stop = (first, last) if k > 0 else (-last, -first)
            if max(start, lowest) <= min(stop, highest):
                return max(start, lowest), min(stop, highest), k, b
        return 0, 0, 0, min(max(k * lowest + b, low), high)

    def _split(self, start: int, stop: int, k: int, b: int) -> tuple[int, ...]:
        (k_high, k_low), (b_high, b_low) = (divmod(value, 1 << self._low_bits) for value in (k, b))
        totals = [(k_low * x + b_low, (k * x + b) >> self._low_bits) for x in (start, stop)]
        if not are_within(32, np.array(totals, object)):
            raise overflow_error(self.layer.name)
        return start, stop, k_low, b_low, k_high, b_high

    def emit(
        self,
        code: Routine,
        sums: Sequence[str],
        table: str,
        spare: Sequence[str],
        *,
        preloaded: bool = False,
    ) -> None:
        """Turn one channel's sums into bytes, in place, and move `table` to the next channel.

        With `preloaded`, the first two of the `spare` registers hold the first two words already.
        """
        words, shift = self.table.shape[1], self.layer.requant.shift
        first, second, third, fourth, partial = spare[:TEMPORARIES]
        for register in spare[2 * preloaded : min(words, 4)]:
            code.load_next("lw", register, table)
        for total in sums if words > 2 else ():
            code.emit("p_max", total, total, first)
            code.emit("p_min", total, total, second)
        if words == 6:
            code.load_next("lw", first, table)
            code.load_next("lw", second, table)
            for total in sums:
                code.emit("mul", partial, total, third)
                code.emit("p_addn", partial, partial, fourth, self._low_bits)
                code.emit("p_mac", partial, total, first)
                code.emit("p_addn", total, partial, second, shift - self._low_bits)
        else:
            k, b = (first, second) if words == 2 else (third, fourth)
            if len(sums) == 1:  # `mul` would stall with nothing to put after it
                code.emit("p_mac", b, sums[0], k)
                code.emit("srai" if words == 2 else "srli", sums[0], b, shift)
            else:
                for total in sums:
                    code.emit("mul", total, total, k)
                for total in sums:
                    code.emit("p_addn" if words == 2 else "p_addun", total, total, b, shift)
        for total in sums if words != 4 else ():
            code.emit(clip_mnemonic(self.layer.requant.bounds), total, total)
