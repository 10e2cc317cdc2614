/* A steady supply of frames: starts the sensor, exposes it, and restarts it when it stops. */
#ifndef CAMERA_H
#define CAMERA_H

#include <stdbool.h>

#include "frames.h"
#include "messages.h"

/* Call it often. Returns a new frame, of which the caller is then a user, or NULL. A frame that
 * ends while the caller does not want one counts as dropped. */
frame_t *camera_poll(uint32_t now, bool wanted);
/* The middle of the exposure of a crop's middle row. */
uint32_t camera_exposure_time(const frame_t *frame, unsigned crop_row);
/* Adjusts the exposure. It blocks for some milliseconds, so call it while the cluster works. */
void camera_meter(const frame_t *frame, unsigned crop_row);
/* Before the first frame: picks the frame rate that gives the most predictions, if the next can
 * start `busy_us` after the last, which needs its frame for the first `held_us`. */
void camera_set_pace(uint32_t busy_us, uint32_t held_us);
/* False if the values are out of range. */
bool camera_set(const set_camera_message_t *message);
void camera_describe(status_message_t *status);

#endif
