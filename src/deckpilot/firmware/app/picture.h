/* From a camera frame to the network's input, with the bytes that deckpilot gives on the host. */
#ifndef PICTURE_H
#define PICTURE_H

#include "deck_config.h"

typedef struct {
    const uint8_t *pixels;
    int row_stride;
} picture_t;

/* All 8 cluster cores call it. With PICTURE_IS_COPIED, it uses PICTURE_L1_BYTES of word-aligned
 * `l1`, and afterwards needs neither that nor the frame. */
picture_t picture_prepare(const uint8_t *frame, unsigned crop_row, void *l1);

#endif
