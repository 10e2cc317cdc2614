#include "frames.h"

#include <stddef.h>

static frame_t frames[FRAME_BUFFERS];

frame_t *frame_take(void) {
    for (size_t i = 0; i < sizeof frames / sizeof *frames; i++) {
        if (!frames[i].users) {
            frames[i].users = 1;
            return &frames[i];
        }
    }
    return NULL;
}
