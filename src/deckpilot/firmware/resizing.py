"""The tables and the plan with which app/picture.c resizes a frame as `data.resizing` does."""

from dataclasses import dataclass

import numpy as np

from deckpilot.data.resizing import SAMPLE_BITS, sampled_pixels
from deckpilot.gap8.chip import CORES

_PREFERRED_L1_BYTES = 32 * 1024
LINES_AT_ONCE = 8  # the kernel's unrolling


@dataclass(frozen=True)
class Taps:
    """For each new pixel along one axis: its first old pixel, and the weights from there on."""

    first: list[int]
    words: list[list[int]]  # four weights to a word

    @classmethod
    def between(cls, length: int, new_length: int) -> "Taps":
        points = sampled_pixels(length, new_length)
        offsets = points - points[:, :1]
        count = _rounded_up(int(offsets.max()) + 1, 4)
        weights = np.array([np.bincount(row, minlength=count) for row in offsets], np.uint8)
        return cls(points[:, 0].tolist(), weights.view("<u4").tolist())

    def c_table(self) -> str:
        rows = (
            f"{{{first}, {{{', '.join(f'{word:#010x}' for word in words)}}}}}"
            for first, words in zip(self.first, self.words, strict=True)
        )
        return "{ \\\n    " + ", \\\n    ".join(rows) + "}"


def resizing_defines(frame: tuple[int, int], shape: tuple[int, int, int]) -> dict[str, int | str]:
    """The work goes in bands of the network's rows, as tall as suits L1."""
    channels, rows, columns = shape
    down, across = Taps.between(frame[0], rows), Taps.between(frame[1], columns)
    last = sampled_pixels(frame[0], rows)[:, -1].tolist()
    padded_columns = _rounded_up(columns, LINES_AT_ONCE)
    for band_rows in (*range(_rounded_up(rows, CORES), 0, -CORES), 4, 2, 1):
        spans = (
            last[min(row + band_rows, rows) - 1] + 1 - down.first[row]
            for row in range(0, rows, band_rows)
        )
        lines = _rounded_up(max(spans), LINES_AT_ONCE)
        # Words of weights reach past the last pixel that counts, so each buffer has a margin.
        source = _rounded_up(lines * frame[1] + 4 * len(across.words[0]), 4)
        # An odd number of words keeps the cores from meeting in one bank.
        narrow_step = lines + 4
        narrow = padded_columns * narrow_step + 4 * len(down.words[0])
        band = band_rows * padded_columns * channels
        if source + narrow + band <= _PREFERRED_L1_BYTES:
            break
    return {
        "RESIZE_L1_BYTES": source + narrow + band,
        "RESIZE_SOURCE_BYTES": source,
        "RESIZE_NARROW_BYTES": narrow,
        "RESIZE_NARROW_STEP": narrow_step,
        "RESIZE_BAND_ROWS": band_rows,
        "RESIZE_BAND_LINES": lines,
        "RESIZE_PADDED_COLUMNS": padded_columns,
        "RESIZE_LINES_AT_ONCE": LINES_AT_ONCE,
        "RESIZE_WEIGHT_BITS": SAMPLE_BITS,
        "RESIZE_ACROSS_WORDS": len(across.words[0]),
        "RESIZE_DOWN_WORDS": len(down.words[0]),
        "RESIZE_ACROSS": across.c_table(),
        "RESIZE_DOWN": down.c_table(),
    }


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step
