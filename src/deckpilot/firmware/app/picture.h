/* From a camera frame to the network's input, with the bytes that deckpilot gives on the host. */
#ifndef PICTURE_H
#define PICTURE_H

#include "deck_config.h"

typedef struct {
    const uint8_t *pixels;
    int row_stride;
} picture_t;

/* All 8 cluster cores call it. `crop` is the first pixel of the part of the frame that the network
 * sees. It may use RESIZE_L1_BYTES of word-aligned `l1`, which is free again afterwards. */
picture_t picture_prepare(const uint8_t *crop, void *l1);

#endif
