/* The frame buffers. One is filled while the network reads another, or its own copy of the picture,
 * and one more lets a slow link stream. Where L2 is short there are fewer, and these take turns.
 * With FRAME_BUFFERS 0 the frame lies in the network's scratch, and is lost once the network runs.
 */
#ifndef FRAMES_H
#define FRAMES_H

#include "deck_config.h"

#define FRAME_BYTES (FRAME_ROWS * FRAME_COLUMNS)
/* The crop is measured in the picture, of which a colour frame may be twice the size. */
#define PICTURE_ROWS (FRAME_ROWS / FRAME_SCALE)
#define PICTURE_COLUMNS (FRAME_COLUMNS / FRAME_SCALE)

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

#endif
