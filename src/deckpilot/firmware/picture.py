"""The plan with which app/picture.c turns a frame into a network's input, as the host does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deckpilot import geometry
from deckpilot.choices import Camera, View
from deckpilot.data.resizing import SAMPLE_BITS, sampled_pixels
from deckpilot.gap8.chip import CORES, L1_FREE_BYTES
from deckpilot.graph.signature import Signature

_PREFERRED_L1_BYTES = {Camera.GREY: 36 * 1024, Camera.COLOUR: 54 * 1024}
_TALLEST, _BAND_CYCLES = 128, 300
LINES_AT_ONCE = 8  # the kernel's unrolling

Size = tuple[int, int]
Defines = dict[str, int | str]


@dataclass(frozen=True)
class Taps:
    """For each new pixel along one axis: its first and last old pixel, and their weights."""

    first: list[int]
    last: list[int]
    words: list[list[int]]  # four weights to a word

    @classmethod
    def between(cls, length: int, new_length: int) -> "Taps":
        points = sampled_pixels(length, new_length)
        offsets = points - points[:, :1]
        count = _rounded_up(int(offsets.max()) + 1, 4)
        weights = np.array([np.bincount(row, minlength=count) for row in offsets], np.uint8)
        return cls(points[:, 0].tolist(), points[:, -1].tolist(), weights.view("<u4").tolist())

    @property
    def table_bytes(self) -> int:
        return 4 * len(self.words) * (1 + len(self.words[0]))

    def c_table(self) -> str:
        rows = (
            f"{{{first}, {{{', '.join(f'{word:#010x}' for word in words)}}}}}"
            for first, words in zip(self.first, self.words, strict=True)
        )
        return "{ \\\n    " + ", \\\n    ".join(rows) + "}"


@dataclass(frozen=True)
class PicturePlan:
    """The sensor gives a frame. That is the picture, or with colour the mosaic of it. The network's
    input is a crop of the picture, as it is, halved or resized.
    """

    signature: Signature
    camera: Camera = Camera.GREY
    l1_limit: int = L1_FREE_BYTES  # which only the smallest band may exceed

    @property
    def picture(self) -> Size:
        size = geometry.capture_size(self.signature.image_shape[1:], self.signature.view)
        assert size is not None
        return size

    @property
    def is_colour(self) -> bool:
        return self.camera is Camera.COLOUR

    @property
    def scale(self) -> int:
        """Pixels of the frame along one of the picture. Binning would mix the colours."""
        return 2 if self.is_colour and self.picture in geometry.BINNED_SIZES else 1

    @property
    def frame(self) -> Size:
        return self.scale * self.picture[0], self.scale * self.picture[1]

    @property
    def frame_bytes(self) -> int:
        return _rounded_up(self.frame[0] * self.frame[1], 4)

    @property
    def is_steerable(self) -> bool:
        size = self.signature.image_shape[1:]
        return self.signature.view is View.MIDDLE and size in geometry.POSE_INPUT_SIZES

    @property
    def crop(self) -> Size:
        if self.signature.view is View.WHOLE:
            return self.picture
        return geometry.INPUT_SIZE if self.is_steerable else self.signature.image_shape[1:]

    @property
    def is_resized(self) -> bool:
        return self.signature.view is View.WHOLE and self.signature.image_shape[1:] != self.crop

    @property
    def needs_copy(self) -> bool:
        """Otherwise the network can read the frame itself."""
        return self.is_colour or self.signature.image_shape != (1, *self.crop)

    @property
    def copy_bytes(self) -> int:
        channels, rows, columns = self.signature.image_shape
        return channels * rows * _rounded_up(columns, LINES_AT_ONCE)

    @property
    def l1_bytes(self) -> int:
        return int(self.defines["PICTURE_L1_BYTES"])

    @property
    def code_bytes(self) -> int:
        """An estimate, with the tables."""
        return 1024 * (self.is_colour + self.is_resized) + int(self.defines["BAND_TABLES_BYTES"])

    @cached_property
    def defines(self) -> Defines:
        """The work goes in bands of the network's rows: the fastest that suit L1."""
        rows, columns = self.signature.image_shape[1:]
        taps, tables = None, Defines()
        if self.is_resized:
            taps = down, across = tuple(map(Taps.between, self.crop, (rows, columns)))
            tables = {
                "RESIZE_LINES_AT_ONCE": LINES_AT_ONCE,
                "RESIZE_WEIGHT_BITS": SAMPLE_BITS,
                "RESIZE_ACROSS_WORDS": len(across.words[0]),
                "RESIZE_DOWN_WORDS": len(down.words[0]),
                "RESIZE_ACROSS": across.c_table(),
                "RESIZE_DOWN": down.c_table(),
            }
        bands = [self._band(band_rows, taps) for band_rows in range(1, min(rows, _TALLEST) + 1)]
        limit = min(self.l1_limit, _PREFERRED_L1_BYTES[self.camera])
        fitting = [band for band in bands if band["PICTURE_L1_BYTES"] <= limit]
        best = min(fitting, key=self._cycles) if fitting else self._band(1, taps, has_tables=False)
        return {**best, **tables}

    def _cycles(self, band: dict[str, int]) -> float:
        """Roughly, and only to compare bands: lines come in eights, and rows go to eight cores."""
        rows, columns = self.signature.image_shape[1:]
        planes = band["PICTURE_PLANES"]
        line = self.is_colour * 16 * self.picture[1] + self.is_resized * 5 * planes * columns
        rounds = -(-band["BAND_LINES"] // CORES), -(-band["BAND_ROWS"] // CORES)
        each = line * rounds[0] + 5 * planes * columns * rounds[1] + _BAND_CYCLES
        return -(-rows // band["BAND_ROWS"]) * each

    def _band(
        self, band_rows: int, taps: tuple[Taps, ...] | None, *, has_tables: bool = True
    ) -> dict[str, int]:
        channels, rows, columns = self.signature.image_shape
        planes, padded = channels if self.is_colour else 1, _rounded_up(columns, LINES_AT_ONCE)
        lines, margin, narrow, tables = band_rows * self.crop[0] // rows, 4, 0, 0
        if taps:
            down, across = taps
            spans = (
                down.last[min(row + band_rows, rows) - 1] + 1 - down.first[row]
                for row in range(0, rows, band_rows)
            )
            lines = _rounded_up(max(spans), LINES_AT_ONCE)
            # Words of weights reach past the last pixel that counts, so each buffer has a margin.
            margin = 4 * len(across.words[0])
            narrow = padded * (planes * lines + 4) + 4 * len(down.words[0])
            tables = down.table_bytes + across.table_bytes
        frame_lines = self.scale * lines + 2 * (self.is_colour and self.scale == 1)
        areas = {
            "BAND_MOSAIC_BYTES": self.is_colour * frame_lines * self.frame[1],
            "BAND_PLANES_BYTES": _rounded_up(planes * lines * self.picture[1] + margin, 4),
            "BAND_NARROW_BYTES": narrow,
            "BAND_INPUT_BYTES": band_rows * padded * channels,
            "BAND_TABLES_BYTES": has_tables * tables,
        }
        return {
            "PICTURE_L1_BYTES": sum(areas.values()),
            "PICTURE_IS_RESIZED": int(self.is_resized),
            "PICTURE_PLANES": planes,
            "PADDED_COLUMNS": padded,
            "BAND_ROWS": band_rows,
            "BAND_LINES": lines,
            "BAND_FRAME_LINES": frame_lines,
            **areas,
        }


@dataclass(frozen=True)
class Buffering:
    """How many frames have L2 of their own, and whether the network reads a copy of one.

    A copy frees its frame at once, so that a single buffer lets capture and inference overlap.
    With none, the frame lies in the network's scratch.
    """

    frames: int
    is_copied: bool
    has_copy_in_scratch: bool = False  # which gives the network those bytes after its first layer

    @property
    def streams_freely(self) -> bool:
        """Whether a frame can be on its way to a peer without holding up the predictions."""
        return self.frames + self.is_copied > 2

    @property
    def overlaps(self) -> bool:
        """Whether the next frame is captured while the network runs."""
        return self.frames + self.is_copied > 1

    def image_room(self, plan: PicturePlan) -> int:
        return self.has_copy_in_scratch * plan.copy_bytes

    def l2_bytes(self, plan: PicturePlan) -> int:
        return (
            self.frames * plan.frame_bytes
            + self.is_copied * plan.copy_bytes
            - self.image_room(plan)
        )


OVERLAPPED, IN_SCRATCH = Buffering(1, True), Buffering(0, True)


def bufferings(plan: PicturePlan) -> list[Buffering]:
    """Those with frames of their own, from the best to the smallest."""
    best = [Buffering(3, False), Buffering(2, True), Buffering(2, False)]
    ordered = [*best, OVERLAPPED, Buffering(1, False)]
    return [buffering for buffering in ordered if buffering.is_copied or not plan.needs_copy]


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step
