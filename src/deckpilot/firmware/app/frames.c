#include "frames.h"

#include <stddef.h>

#if FRAME_BUFFERS
static uint8_t buffers[FRAME_BUFFERS][(FRAME_BYTES + 3) / 4 * 4] __attribute__((aligned(4)));
static frame_t frames[FRAME_BUFFERS];
#define PIXELS(i) buffers[i]
#else
_Static_assert(NETWORK_SCRATCH_BYTES >= FRAME_BYTES, "the frame does not fit the scratch");
static frame_t frames[1];
#define PIXELS(i) network_scratch
#endif

frame_t *frame_take(void) {
    for (size_t i = 0; i < sizeof frames / sizeof *frames; i++) {
        if (!frames[i].users) {
            frames[i].users = 1;
            frames[i].pixels = PIXELS(i);
            return &frames[i];
        }
    }
    return NULL;
}
