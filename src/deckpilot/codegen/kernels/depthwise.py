"""A depthwise convolution, with a dot product's four lanes over the rows of one channel.

It works down a strip of columns. A register holds each input column's last four rows, and one
shuffle moves the next row in. So a 3x3 window takes three dot products, and no value is loaded
twice. Padding is columns that are left out, and zeros that are moved in.

A fifth row needs no second register: its products are taken before it is moved out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import cycle, groupby, pairwise, product
from typing import NamedTuple

import numpy as np

from deckpilot.codegen.kernels.assembler import REGISTERS, Routine, Walk
from deckpilot.codegen.kernels.kernel import Kernel, Reach, Site
from deckpilot.codegen.kernels.requant import Requantiser, Way
from deckpilot.codegen.layout import GROUP, WORD, ceil_div, pad_axis, share
from deckpilot.gap8.chip import CORES
from deckpilot.graph.ops.conv import Conv
from deckpilot.graph.requant import Requant
from deckpilot.graph.window import Window

_ARGUMENTS = ("INPUT", "TAPS", "OUTPUT", "UNITS", "EARLY", "WHOLE", "LATE", "EARLY_ZEROS")
_SLOTS = (*_ARGUMENTS, "LATE_LEFT", "STRIPS_LEFT")
_LOADS = {1: "lbu", 2: "lhu"}
_NARROW_COLUMNS = (7, 11)
_ITEM_CYCLES, _STRIP_CYCLES = 90, 22


class Strip(NamedTuple):
    """For each of its outputs: the taps' columns that see input, from the first output's place."""

    outputs: tuple[tuple[tuple[int, int], ...], ...]  # a tap, and an input column

    @property
    def columns(self) -> list[int]:
        return sorted({column for output in self.outputs for _, column in output})


class Room(NamedTuple):
    """The registers for one channel of a strip."""

    free: int
    per_column: int
    per_output: int
    most_columns: int

    def holds(self, strip: Strip) -> bool:
        columns = len(strip.columns)
        needed = columns * self.per_column + len(strip.outputs) * self.per_output
        return needed <= self.free and columns <= self.most_columns


@dataclass(frozen=True)
class DepthwiseKernel(Kernel):
    layer: Conv[Requant]
    requantiser: Requantiser
    unit: int = 1  # the channels that it works on at once
    row_shares: int = 1
    most_columns: int = REGISTERS

    OPERATORS, TILE, NAME = (Conv,), (GROUP, 2, 6), "depthwise"
    IS_SPECIAL = True
    ITEM = """
typedef void depthwise_fn(const uint8_t *input, const uint8_t *taps, uint8_t *output, int units,
                          int early_rows, int whole_outputs, int late_outputs, int early_zeros);

/* A core's share of the band's rows and channels. The first turn takes about a quarter of the
 * channels, after which transfers start. Shares of an odd number of words keep the cores in
 * different banks. Early rows come before the first output's own, and late outputs reach into the
 * padding. */
INLINE void depthwise_item(const stage_t *stage, const step_t *step, int turn, int core,
                           depthwise_fn *kernel, int unit, int all_units, unsigned row_shares,
                           int first_late) {
    const tensor_t *input = &stage->inputs[0];
    const range_t rows = share(step->rows.count, row_shares, core % row_shares);
    const unsigned cores = GAP8_CORES / row_shares;
    const unsigned all =
        smaller(step->groups.count * GROUP / unit, all_units - step->groups.first * GROUP / unit);
    const unsigned words = step->groups.count / cores;
    const unsigned quarter = words > 1 ? (words / 4 | 1) * GROUP / unit : 1;
    const unsigned at_first = smaller(all, cores * quarter);
    range_t units = share(turn ? all - at_first : at_first, cores, core / row_shares);
    units.first += turn ? at_first : 0;
    if (rows.count < 1 || units.count < 1)
        return;
    const int first = step->rows.first + rows.first;
    const int top = under(&input->down, (range_t){first, 1}).first;
    const range_t wanted = {top, input->down.size - input->down.stride};
    const range_t early = clipped(wanted, input->rows);
    const int whole = clipped((range_t){0, first_late - first}, rows.count).count;
    const int channel = step->groups.first * GROUP + units.first * unit;
    kernel(input_row(stage, step, 0, early.first) + channel,
           step->weights + units.first * (stage->weights.group_bytes / GROUP * unit),
           output_row(stage, step, rows.first) + channel, units.count, early.count,
           whole < 0 ? 0 : whole, rows.count - (whole < 0 ? 0 : whole),
           wanted.first + wanted.count - (early.first + early.count));
}
"""

    @classmethod
    def chosen(cls, site: Site) -> Sequence[Kernel]:
        [layer], ([source], output) = site.layers, site.layouts()
        window: Window = layer.window
        if not layer.depthwise or any(layer.fill) or source.is_wide or window.dilation[0] > 1:
            return []
        kernel = cls((source,), output, layer, Requantiser(layer, source.bounds))
        late, real_rows = kernel.late
        is_regular = window.padding.top <= kernel.early_rows and (late < 2 or not real_rows)
        is_pooling = layer.is_uniform and output.shape[1:] == (1, 1)
        return [kernel] * (is_regular and not is_pooling and bool(kernel.strips))

    def cuts(self, band_rows: int, tile_groups: int) -> Sequence[Kernel]:
        return [
            kernel
            for kernel in self._cuts
            if kernel.row_shares <= band_rows
            and (kernel.row_shares == 1 or kernel.units_of(tile_groups) % CORES)
        ]

    @cached_property
    def _cuts(self) -> list["DepthwiseKernel"]:
        """Narrower strips have less code to load."""
        kinds = [replace(self, unit=2), self]
        kinds += [replace(self, most_columns=columns) for columns in _NARROW_COLUMNS]
        distinct = {(k.unit, *k.strips): k for k in kinds if k.strips}.values()
        return [replace(kernel, row_shares=n) for kernel in distinct for n in (1, 2, 4, 8)]

    @property
    def reaches(self) -> tuple[Reach, ...]:
        return (Reach.of(self.layer.window, 0),)

    @property
    def groups(self) -> int:
        return self.output.pixel_bytes // GROUP

    @property
    def band_parts(self) -> int:
        return 2

    def row_parts(self, band_rows: int) -> int:
        return CORES

    @property
    def arguments(self) -> dict[str, object]:
        first_late = self.output.shape.height - self.late[0]
        units = {"unit": self.unit, "all_units": self.units_of(self.groups)}
        return units | {"row_shares": self.row_shares, "first_late": first_late}

    def units_of(self, groups: int) -> int:
        """Bytes that only fill a pixel up are left out."""
        return ceil_div(min(groups * GROUP, self.output.shape.channels), self.unit)

    @property
    def leaving_rows(self) -> int:
        """Those of a window that are multiplied before its last rows move in."""
        window = self.layer.window
        words, rest = divmod(window.size[0], WORD)
        return rest if words and rest <= window.stride[0] <= WORD else 0

    @property
    def depth(self) -> int:
        """The words that hold a window's column."""
        return ceil_div(self.layer.window.size[0] - self.leaving_rows, WORD)

    @property
    def weight_words(self) -> int:
        """Of a window's column."""
        return ceil_div(self.layer.window.size[0], WORD)

    @property
    def early_rows(self) -> int:
        return self.layer.window.size[0] - self.layer.window.stride[0]

    @property
    def late(self) -> tuple[int, int]:
        """The outputs that reach below the input, and the real rows that the first of them adds."""
        window, (_, rows, _) = self.layer.window, self.input.shape
        whole, real_rows = divmod(rows + window.padding.top - self.early_rows, window.stride[0])
        late = self.output.shape.height - max(whole, 0)
        return late, real_rows if late and whole >= 0 else 0

    @property
    def temporaries(self) -> int:
        return 2 + (self.requantiser.way is Way.SPLIT)

    @cached_property
    def strips(self) -> list[tuple[Strip, int]]:
        """Each kind from left to right, and how often it comes. None if registers are short."""
        window = self.layer.window
        held = self.unit * (self.weight_words * window.size[1] + self.requantiser.way + 1)
        free = (REGISTERS - 2 - self.temporaries - held) // self.unit
        room = Room(free, self.depth, bool(self.leaving_rows), self.most_columns)
        return _strips(window, self.input.shape.width, self.output.shape.width, room)

    def weights(self) -> bytes:
        """For each channel: each column of taps, with the last row on top; then requantisation."""
        columns = self.layer.weights[:, 0].swapaxes(1, 2)[..., ::-1]
        taps = pad_axis(columns, 2, WORD * self.weight_words)[..., ::-1].copy()
        if self.leaving_rows:
            taps[..., :WORD] = np.roll(taps[..., :WORD], self.layer.window.stride[0], axis=2)
        channels = np.hstack([taps.reshape(len(taps), -1), self.requantiser.table.view(np.int8)])
        return pad_axis(channels, 0, self.output.pixel_bytes).tobytes()

    def item_cycles(self, input_rows: tuple[int, ...], groups: int, parts: int) -> list[int]:
        (fixed, per_row), cores = self._unit_cycles, CORES // self.row_shares
        units, words = self.units_of(groups), groups // cores
        at_first = min(units, cores * ((words // 4 | 1) * GROUP // self.unit if words > 1 else 1))
        shares = (
            (len(share(len(input_rows), self.row_shares, part)), len(share(total, cores, place)))
            for total in (at_first, units - at_first)
            for place, part in product(range(cores), range(self.row_shares))
        )
        return [
            _ITEM_CYCLES + n * (fixed + rows * per_row) if rows * n else 0 for rows, n in shares
        ]

    @property
    def code_length(self) -> int:
        copies = 2 + self.layer.window.stride[0]
        return sum(25 + copies * self._moving(s) + self._summing(s) for s, _ in self.strips)

    @cached_property
    def _unit_cycles(self) -> tuple[int, int]:
        stride, early = self.layer.window.stride[0], self.early_rows + 0.5
        fixed = sum(n * (_STRIP_CYCLES + early * self._moving(s)) for s, n in self.strips)
        per_row = sum(n * (stride * self._moving(s) + self._summing(s)) for s, n in self.strips)
        return int(fixed) + 12 + 8 * self.unit, per_row

    def _moving(self, strip: Strip) -> int:
        return len(strip.columns) * (1 + self.unit * self.depth)

    def _summing(self, strip: Strip) -> int:
        ending = self.requantiser.instructions + self.requantiser.has_offset + 1
        return self.unit * sum(self.weight_words * len(taps) + ending for taps in strip.outputs)

    def assembly(self, name: str) -> str:
        return _DepthwiseWriter(self, name).text()


@cache
def _strips(window: Window, inputs: int, outputs: int, room: Room) -> list[tuple[Strip, int]]:
    """The fewest for which there is room."""
    stride, gap = window.stride[1], window.dilation[1]

    def strip(first: int, count: int) -> Strip:
        origin, taps = first * stride - window.padding.left, range(window.size[1])
        seen = ([(tap, n * stride + tap * gap) for tap in taps] for n in range(count))
        return Strip(tuple(tuple(t for t in ts if 0 <= origin + t[1] < inputs) for ts in seen))

    for width in range(min(room.free, outputs), 0, -1):
        count = ceil_div(outputs, width)
        sizes = [outputs // count + (n < outputs % count) for n in range(count)]
        strips = [strip(sum(sizes[:n]), size) for n, size in enumerate(sizes)]
        if all(room.holds(one) and all(one.outputs) for one in strips):
            return [(one, len(list(run))) for one, run in groupby(strips)]
    return []


class _DepthwiseWriter:
    def __init__(self, kernel: DepthwiseKernel, name: str) -> None:
        purpose = (
            "(input, taps, output, units, early rows, whole outputs, late outputs, early zeros): "
            f"units of {kernel.unit} channel(s)."
        )
        self.kernel, self.code = kernel, Routine(name, purpose, _SLOTS)
        code, channels, words = self.code, range(kernel.unit), range(kernel.depth)
        self.input, self.output = code.registers("input", "output")
        self.spare = code.registers(*("value_a", "value_b", "partial")[: kernel.temporaries])
        self.picks = code.registers(*(f"pick{c}" for c in channels))
        taps = range(kernel.layer.window.size[1])
        self.weights = [
            [
                code.registers(*(f"weight{c}_{tap}_{n}" for n in range(kernel.weight_words)))
                for tap in taps
            ]
            for c in channels
        ]
        self.factors = [
            code.registers(*(f"factor{c}_{n}" for n in range(kernel.requantiser.way)))
            for c in channels
        ]
        self.columns = [
            [code.registers(*(f"column{n}_{c}_{word}" for word in words)) for c in channels]
            for n in range(max(len(strip.columns) for strip, _ in kernel.strips))
        ]
        most = max(len(self.places(strip)) for strip, _ in kernel.strips)
        self.sums = code.registers(*(f"sum{n}" for n in range(most if kernel.leaving_rows else 0)))

    def text(self) -> str:
        code, kernel, (value, pointer, *_) = self.code, self.kernel, self.spare
        for number, slot in enumerate(_ARGUMENTS):
            if slot != "EARLY_ZEROS" or self.has_early_zeros:
                code.emit("sw", f"a{number}", code.slot(slot))
        for channel, pick in enumerate(self.picks):
            code.load_constant(pick, (4 + channel) << 24 | 0x030201)
        code.label("unit")
        code.emit("lw", pointer, code.slot("TAPS"))
        code.emit("lw", value, code.slot("UNITS"))
        for weights, factors in zip(self.weights, self.factors, strict=True):
            for register in (*(word for tap in weights for word in tap), *factors):
                code.load_next("lw", register, pointer)
        code.emit("addi", value, value, -1)
        code.emit("sw", pointer, code.slot("TAPS"))
        code.emit("sw", value, code.slot("UNITS"))
        for index, (strip, count) in enumerate(kernel.strips):
            code.comment(f"{count} x a strip of {len(strip.outputs)} columns")
            with code.count_down(count, "STRIPS_LEFT", value, f"strips_{index}"):
                self.strip(strip, f"strip_{index}", is_last=index == len(kernel.strips) - 1)
        if kernel.strips[-1][1] > 1:
            self.move_slots(-kernel.output.shape.width, kernel.unit)
        code.emit("lw", value, code.slot("UNITS"))
        code.emit("bnez", value, code.local("unit"))
        return code.text()

    @property
    def has_early_zeros(self) -> bool:
        kernel = self.kernel
        last_top = kernel.reaches[0].first(kernel.output.shape.height - 1)
        return last_top + kernel.early_rows > kernel.input.shape.height

    def move_slots(self, columns: int, channels: int) -> None:
        code, kernel, pointers = self.code, self.kernel, (self.input, self.output)
        step = columns * kernel.input.pixel_bytes
        moves = step * kernel.layer.window.stride[1] + channels, step + channels
        for pointer, slot in zip(pointers, ("INPUT", "OUTPUT"), strict=True):
            code.emit("lw", pointer, code.slot(slot))
        for pointer, slot, move in zip(pointers, ("INPUT", "OUTPUT"), moves, strict=True):
            code.add_constant(pointer, move, self.spare[0])
            code.emit("sw", pointer, code.slot(slot))

    def strip(self, strip: Strip, label: str, is_last: bool) -> None:
        code, kernel, (count, *_) = self.code, self.kernel, self.spare
        window, (late, real_rows), step = kernel.layer.window, kernel.late, kernel.input.pixel_bytes
        columns = len(strip.outputs)
        is_alone = is_last and kernel.strips[-1][1] == 1
        moved, channels = columns - is_alone * kernel.output.shape.width, is_alone * kernel.unit
        self.move_slots(moved, channels)
        behind = (moved * window.stride[1] + window.padding.left) * step + channels
        code.add_constant(self.input, self.loading(strip).start - behind, count)
        code.add_constant(self.output, self.storing(strip).start - moved * step - channels, count)

        code.emit("lw", count, code.slot("EARLY"))
        for words in self.words(strip) if window.padding.top else ():
            for word in words:
                code.emit("li", word, 0)
        with code.loop_if_any(0, count, f"{label}_begun"):
            self.move_in_row(strip)
        if self.has_early_zeros:
            code.emit("lw", count, code.slot("EARLY_ZEROS"))
            with code.loop_if_any(0, count, f"{label}_padded"):
                self.move_in_zeros(strip)
        code.emit("lw", count, code.slot("WHOLE"))
        if late:
            code.emit("lw", self.spare[1], code.slot("LATE"))
            code.emit("sw", self.spare[1], code.slot("LATE_LEFT"))
        with code.loop_if_any(0, count, f"{label}_late"):
            self.begin_sums(strip)
            for _ in range(window.stride[0]):
                self.move_in_row(strip)
            code.label(f"{label}_sums")
            self.add_up(strip)
        if late:  # a loop that has ended runs through once, so its sums serve here too
            code.emit("lw", count, code.slot("LATE_LEFT"))
            code.emit("beqz", count, code.local(f"{label}_done"))
            code.emit("addi", count, count, -1)
            code.emit("sw", count, code.slot("LATE_LEFT"))
            self.begin_sums(strip)
            for row in range(window.stride[0]):
                (self.move_in_row if row < real_rows else self.move_in_zeros)(strip)
            code.emit("j", code.local(f"{label}_sums"))
            code.label(f"{label}_done")

    def words(self, strip: Strip) -> list[list[str]]:
        """Of each column and channel, the oldest rows first."""
        return [words for column in self.columns[: len(strip.columns)] for words in column]

    def loading(self, strip: Strip) -> Walk:
        layout = self.kernel.input
        offsets = [column * layout.pixel_bytes for column in strip.columns]
        return Walk(self.code, self.input, offsets, layout.row_bytes)

    def storing(self, strip: Strip) -> Walk:
        layout, places = self.kernel.output, self.places(strip)
        offsets = [output * layout.pixel_bytes + channel for output, channel in places]
        return Walk(self.code, self.output, offsets, layout.row_bytes)

    def places(self, strip: Strip) -> list[tuple[int, int]]:
        return list(product(range(len(strip.outputs)), range(self.kernel.unit)))

    def move_in_row(self, strip: Strip) -> None:
        walk, kind, count = self.loading(strip), _LOADS[self.kernel.unit], len(strip.columns)
        walk.access(kind, self.spare[0])
        for n, column in enumerate(self.columns[:count]):
            if n + 1 < count:
                walk.access(kind, self.spare[(n + 1) % 2])
            for words, pick in zip(column, self.picks, strict=True):
                self.move_up(words)
                self.code.emit("pv_shuffle2_b", words[-1], self.spare[n % 2], pick)

    def move_in_zeros(self, strip: Strip) -> None:
        for words in self.words(strip):
            self.move_up(words)
            self.code.emit("srli", words[-1], words[-1], 8)

    def move_up(self, words: Sequence[str]) -> None:
        for older, newer in pairwise(words):
            self.code.emit("pv_shuffle2_b", older, newer, self.picks[0])

    def multiply(
        self, strip: Strip, place: tuple[int, int], total: str, words: slice, *, adds: bool
    ) -> None:
        """By some words of each column of taps, from the columns' oldest word on."""
        output, channel = place
        for tap, column in strip.outputs[output]:
            held = self.columns[strip.columns.index(column)][channel]
            for pair in zip(held, self.weights[channel][tap][words], strict=False):
                self.code.emit(self.kernel.input.dot_product(adds=adds), total, *pair)
                adds = True

    def begin_sums(self, strip: Strip) -> None:
        for total, place in zip(self.sums, self.places(strip), strict=False):
            self.multiply(strip, place, total, slice(1), adds=False)

    def add_up(self, strip: Strip) -> None:
        """Two outputs at a time, so that a product is never used at once."""
        kernel, walk, places = self.kernel, self.storing(strip), self.places(strip)
        totals = list(zip(self.sums or cycle(self.spare[:2]), places, strict=False))
        for pair in (totals[first : first + 2] for first in range(0, len(totals), 2)):
            for total, place in pair:
                self.multiply(strip, place, total, slice(-kernel.depth, None), adds=bool(self.sums))
            sums = [(total, self.factors[channel]) for total, (_, channel) in pair]
            kernel.requantiser.emit(self.code, sums, self.spare[-1])
            for total, _ in pair:
                walk.access("sb", total)
