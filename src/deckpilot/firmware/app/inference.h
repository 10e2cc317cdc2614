/* Runs the network on a frame, with the attitude of the moment that the frame was exposed. */
#ifndef INFERENCE_H
#define INFERENCE_H

#include <stdbool.h>

#include "frames.h"
#include "messages.h"

typedef struct {
    prediction_message_t fields;
    float outputs[PREDICTION_OUTPUTS]; /* none if the result is long: see results.h */
} prediction_t;

/* For the self-test. Floats may differ in their last digits; a wrong integer shows far more. */
static inline bool is_as_expected(float value, float expected) {
    return __builtin_fabsf(value - expected) <= 1e-4f * (1.0f + __builtin_fabsf(expected));
}

/* Starts the cluster, checks any weights in flash, and checks the network against a known answer.
 */
void inference_start(void);
/* False for ever if any of those failed. */
bool inference_is_idle(void);
/* Takes over the caller's use of the frame. */
void inference_begin(frame_t *frame);
/* Call it often. Returns each prediction once; it stays valid until the next is returned. */
const prediction_t *inference_poll(uint32_t now);

/* False if the row is out of range. */
bool inference_set_crop(const set_crop_message_t *message);
void inference_describe(status_message_t *status);

#endif
