/* The frame buffers. One is filled while one is inferred, and the third lets a slow link stream. */
#ifndef FRAMES_H
#define FRAMES_H

#include "deck_config.h"

#define FRAME_BYTES (FRAME_ROWS * FRAME_COLUMNS)

typedef struct {
    uint8_t pixels[FRAME_BYTES] __attribute__((aligned(4)));
    uint32_t number, captured_us;
    uint8_t users; /* it is free at 0 */
} frame_t;

/* A free frame, with one user. Capture, inference and streaming hold at most one each. */
frame_t *frame_take(void);

static inline const uint8_t *frame_crop(const frame_t *frame, unsigned crop_row) {
    return frame->pixels + (FRAME_MARGIN + crop_row) * FRAME_COLUMNS + FRAME_MARGIN;
}

#endif
