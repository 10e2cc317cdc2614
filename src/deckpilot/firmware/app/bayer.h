/* From the colour camera's mosaic to lines of a picture, with the bytes that deckpilot gives on the
 * host. Red is at even rows and columns, blue at odd ones, and green between them. */
#ifndef BAYER_H
#define BAYER_H

#include <stdbool.h>

#include "frames.h"

#define PLANE_BYTES (BAND_LINES * PICTURE_COLUMNS)
#define INLINE static inline __attribute__((always_inline))

/* A grey model gets the luma of ITU-R 601, rounded as Pillow does. */
INLINE void put_pixel(uint8_t *to, uint32_t red, uint32_t green, uint32_t blue) {
    if (PICTURE_PLANES == 1) {
        *to = (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
    } else {
        to[0] = red;
        to[PLANE_BYTES] = green;
        to[2 * PLANE_BYTES] = blue;
    }
}

/* One pixel for each 2x2 cell. A word from each of the two rows holds two cells. */
INLINE void demosaic_cells(const uint8_t *restrict from, uint8_t *restrict to) {
    typedef uint32_t __attribute__((may_alias)) word_t;
    typedef uint16_t __attribute__((may_alias)) pair_t;
    const uint32_t low_bytes = 0x00FF00FF;
#pragma GCC unroll 3
    for (unsigned word = 0; word < FRAME_COLUMNS / 4; word++, to += 2) {
        const uint32_t upper = ((const word_t *)from)[word];
        const uint32_t lower = ((const word_t *)from)[word + FRAME_COLUMNS / 4];
        const uint32_t reds = upper & low_bytes, blues = lower >> 8 & low_bytes;
        const uint32_t greens =
            ((upper >> 8 & low_bytes) + (lower & low_bytes) + 0x00010001) >> 1 & low_bytes;
        if (PICTURE_PLANES == 1) {
            put_pixel(to, upper & 0xFF, greens & 0xFF, blues & 0xFF);
            put_pixel(to + 1, reds >> 16, greens >> 16, lower >> 24);
        } else {
            *(pair_t *)to = reds | reds >> 8;
            *(pair_t *)(to + PLANE_BYTES) = greens | greens >> 8;
            *(pair_t *)(to + 2 * PLANE_BYTES) = blues | blues >> 8;
        }
    }
}

/* A column of the mosaic around a line: its own pixel, and the sum of those above and below. */
typedef struct {
    uint32_t own, down;
} column_t;

INLINE void interpolate(uint8_t *to, column_t left, column_t middle, column_t right,
                        bool is_blue_line, bool is_green) {
    const uint32_t across = left.own + right.own;
    const uint32_t of_line = is_green ? (across + 1) / 2 : middle.own;
    const uint32_t green = is_green ? middle.own : (across + middle.down + 2) / 4;
    const uint32_t other = is_green ? (middle.down + 1) / 2 : (left.down + right.down + 2) / 4;
    put_pixel(to, is_blue_line ? other : of_line, green, is_blue_line ? of_line : other);
}

/* Each colour as the mean of its nearest pixels. The frame is mirrored at its edges. */
INLINE void demosaic_line(const uint8_t *restrict above, const uint8_t *restrict line,
                          const uint8_t *restrict below, uint8_t *restrict to, bool is_blue_line) {
#define COLUMN(at) ((column_t){line[at], above[at] + below[at]})
    column_t before = COLUMN(1), even = COLUMN(0);
#pragma GCC unroll 1
    for (unsigned at = 0; at < FRAME_COLUMNS - 2; at += 2) {
        const column_t odd = COLUMN(at + 1), after = COLUMN(at + 2);
        interpolate(to + at, before, even, odd, is_blue_line, is_blue_line);
        interpolate(to + at + 1, even, odd, after, is_blue_line, !is_blue_line);
        before = odd;
        even = after;
    }
    const column_t last = COLUMN(FRAME_COLUMNS - 1);
    interpolate(to + FRAME_COLUMNS - 2, before, even, last, is_blue_line, is_blue_line);
    interpolate(to + FRAME_COLUMNS - 1, even, last, even, is_blue_line, !is_blue_line);
#undef COLUMN
}

/* Line `row` of the picture, whose first row of the frame lies at `from`, among its neighbours. */
static void demosaic(const uint8_t *from, unsigned row, uint8_t *to) {
    if (FRAME_SCALE == 2) {
        demosaic_cells(from, to);
    } else if (row % 2) {
        const uint8_t *above = from - FRAME_COLUMNS;
        demosaic_line(above, from, row == FRAME_ROWS - 1 ? above : from + FRAME_COLUMNS, to, true);
    } else {
        const uint8_t *below = from + FRAME_COLUMNS;
        demosaic_line(row ? from - FRAME_COLUMNS : below, from, below, to, false);
    }
}

#endif
