"""Exact requantisation in 32-bit instructions, in the cheapest of three ways that cannot overflow.

Direct: multiply, add, shift and clip. The quantiser's models always allow this. Where the factors
end in zeros, each channel may shed them and take a shift of its own.
Clamped: limit the sum first, to where the output stops changing. That keeps the product small.
Split: clamp, then multiply by the factor's low and high bits in turn. NEMO's shifts can need it.

A clamped sum first gets an offset, since one instruction clamps only from 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from deckpilot.codegen.kernels.assembler import Routine
from deckpilot.graph.ir import overflow_error
from deckpilot.graph.ops.conv import Conv, accumulator_range
from deckpilot.graph.requant import Range, Requant
from deckpilot.graph.tensor import SIGNED, Bounds, are_within

_CLAMPED_SHIFT_LIMIT = 24  # 256 << 24 is the end of 32 unsigned bits
_SPLIT_SHIFT = 21
Row = tuple[int, ...]


class Way(IntEnum):
    """By its words for each channel."""

    DIRECT = 2  # k, b
    OWN_SHIFT = 3  # k, b, shift
    CLAMPED = 4  # offset, limit, k, b
    SPLIT = 6  # offset, limit, low k, low b, high k, high b


def clip_mnemonic(bounds: Bounds) -> str:
    return "p_clip_s8" if bounds == SIGNED else "p_clip_u8"


def store_packed(code: Routine, values: Sequence[str], pointer: str, step: int) -> None:
    """The low bytes of four registers as one word, which the first keeps."""
    code.emit("pv_packlo_b", values[0], values[1], values[0])
    code.emit("pv_packhi_b", values[0], values[3], values[2])
    code.store_next("sw", values[0], pointer, step)


@dataclass(frozen=True)
class Requantiser:
    layer: Conv[Requant]
    source: Bounds

    @cached_property
    def table(self) -> NDArray[np.int32]:
        """The words that `emit` is given, a row for each channel."""
        requant, sums = self.layer.requant, accumulator_range(self.layer.weights, self.source)
        if requant.fits_32_bits(sums):
            return np.stack([requant.k, requant.b], axis=1).astype("<i4")
        if (table := self._with_own_shifts(sums)) is not None:
            return table
        ends = (end.tolist() for end in sums)
        channels = zip(requant.k.tolist(), requant.b.tolist(), *ends, strict=True)
        clamps = [self._clamped(*channel) for channel in channels]
        rows: list[Row] = [(-low, high - low, k, b + k * low) for low, high, k, b in clamps]
        outputs = [(k * x + b) >> requant.shift for _, limit, k, b in rows for x in (0, limit)]
        needs_no_clip = requant.bounds.low <= min(outputs) and max(outputs) <= requant.bounds.high
        if not (needs_no_clip and requant.shift <= _CLAMPED_SHIFT_LIMIT):
            rows = [self._split(*row) for row in rows]
        # Products may wrap on the way, since each total is known to fit.
        return np.array([[word % 2**32 for word in row] for row in rows], "<u4").view("<i4")

    @property
    def way(self) -> Way:
        return Way(self.table.shape[1])

    @property
    def has_offset(self) -> bool:
        return self.way >= Way.CLAMPED

    @property
    def instructions(self) -> int:
        """For each output, without its offset and its store."""
        return 6 if self.way is Way.SPLIT else 3

    @property
    def _low_bits(self) -> int:
        return max(self.layer.requant.shift - _SPLIT_SHIFT, 0)

    def _with_own_shifts(self, sums: Range) -> NDArray[np.int32] | None:
        requant = self.layer.requant
        k = requant.k * (sums[0] < sums[1])
        lowest_bit = (k | 1 << requant.shift) & -(k | 1 << requant.shift)
        shed = np.log2(lowest_bit).astype(np.int64)
        shorter = Requant(k >> shed, requant.b >> shed, 0)
        if not shorter.fits_32_bits(sums):
            return None
        return np.stack([shorter.k, shorter.b, requant.shift - shed], axis=1).astype("<i4")

    def _clamped(self, k: int, b: int, lowest: int, highest: int) -> Row:
        """The sums between which the output changes, then k and b."""
        requant = self.layer.requant
        low, high = (bound << requant.shift for bound in requant.bounds)
        if abs(k) > (steepest := 256 << requant.shift):
            # At most one sum gives an output between the bounds. A gentler line keeps that output.
            sign = 1 if k > 0 else -1
            edge = -sign * ((b - low) // abs(k))
            k, b = sign * steepest, min(k * edge + b, high) - sign * steepest * edge
        if k and lowest < highest:
            # The first sums, in order of value, that give the lowest and the highest output.
            first, last = (-((b - level) // abs(k)) for level in (low, high))
            first -= abs(k) > 1 << requant.shift  # a steep channel may step over its lowest output
            start, stop = (first, last) if k > 0 else (-last, -first)
            if max(start, lowest) <= min(stop, highest):
                return max(start, lowest), min(stop, highest), k, b
        return 0, 0, 0, min(max(k * lowest + b, low), high)

    def _split(self, offset: int, limit: int, k: int, b: int) -> Row:
        (k_high, k_low), (b_high, b_low) = (divmod(value, 1 << self._low_bits) for value in (k, b))
        totals = [(k_low * x + b_low, (k * x + b) >> self._low_bits) for x in (0, limit)]
        if not are_within(32, np.array(totals, object)):
            raise overflow_error(self.layer.name)
        return offset, limit, k_low, b_low, k_high, b_high

    def emit(
        self,
        code: Routine,
        sums: Sequence[tuple[str, Sequence[str]]],
        partial: str,
        *,
        began_at_offset: bool = False,
    ) -> None:
        """Turns sums into bytes, in place. Each comes with the registers of its channel's words.

        Only the split way needs `partial`. Above its low byte, a result holds anything.
        """
        way, shift = self.way, self.layer.requant.shift
        if self.has_offset:
            if not began_at_offset:
                for total, words in sums:
                    code.emit("add", total, total, words[0])
                sums = [(total, words[1:]) for total, words in sums]
            for total, words in sums:
                code.emit("p_clipur", total, total, words[0])
            sums = [(total, words[1:]) for total, words in sums]
        if way is Way.SPLIT:
            for total, (k_low, b_low, k_high, b_high) in sums:
                code.emit("mul", partial, total, k_low)
                code.emit("p_addn", partial, partial, b_low, self._low_bits)
                code.emit("p_mac", partial, total, k_high)
                code.emit("p_addn", total, partial, b_high, shift - self._low_bits)
        else:
            for total, words in sums:
                code.emit("mul", total, total, words[0])
            for total, words in sums:
                if way is Way.OWN_SHIFT:
                    code.emit("p_addnr", total, words[1], words[2])
                else:
                    code.emit("p_addn", total, total, words[1], shift)
        for total, _ in sums if way is not Way.CLAMPED else ():
            code.emit(clip_mnemonic(self.layer.requant.bounds), total, total)

    def emit_alone(self, code: Routine, total: str, words: Sequence[str], partial: str) -> None:
        """For one sum, where `mul` would stall with nothing to put after it. It spoils `words`."""
        if self.way not in (Way.DIRECT, Way.CLAMPED):
            self.emit(code, [(total, words)], partial)
            return
        if self.has_offset:
            code.emit("add", total, total, words[0])
            code.emit("p_clipur", total, total, words[1])
        code.emit("p_mac", words[-1], total, words[-2])
        code.emit("srai", total, words[-1], self.layer.requant.shift)
        if not self.has_offset:
            code.emit(clip_mnemonic(self.layer.requant.bounds), total, total)
