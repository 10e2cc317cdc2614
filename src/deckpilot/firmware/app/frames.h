/* The frame buffers. One is filled while one is inferred, and the third lets a slow link stream.
 * Where L2 is short there is only one: capture and inference take turns, and nothing is streamed.
 * With FRAME_BUFFERS 0 that one lies in the network's scratch, and is lost once the network runs.
 */
#ifndef FRAMES_H
#define FRAMES_H

#include "deck_config.h"

#define FRAME_BYTES (FRAME_ROWS * FRAME_COLUMNS)

typedef struct {
    uint8_t *pixels;
    uint32_t number, captured_us;
    uint8_t users; /* it is free at 0 */
} frame_t;

/* A free frame, with one user, or NULL. Capture, inference and streaming hold at most one each. */
frame_t *frame_take(void);

static inline unsigned crop_top(unsigned crop_row) {
    return CENTRE_CROP_TOP + crop_row - CENTRE_CROP_ROW;
}

static inline const uint8_t *frame_crop(const frame_t *frame, unsigned crop_row) {
    return frame->pixels + crop_top(crop_row) * FRAME_COLUMNS + CROP_LEFT;
}

#endif
