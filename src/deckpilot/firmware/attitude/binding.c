/* The deck's attitude history and gimbal for Python, with one peer. */
#include <stddef.h>

#include "attitude.h"
#include "export.h"
#include "follower_settings.h"

typedef struct {
    attitude_history_t history;
    peer_clock_t clock;
} bound_t;

EXPORT size_t bound_attitude_size(void) {
    return sizeof(bound_t);
}

EXPORT bool bound_attitude_add(bound_t *bound, uint32_t clock_id, uint32_t sent, uint32_t age,
                               const float tilt[2], uint32_t now) {
    const attitude_message_t message = {clock_id, sent, age, tilt[0], tilt[1]};
    return history_add(&bound->history, &bound->clock, &message, now);
}

/* Returns the age. */
EXPORT uint32_t bound_attitude_at(bound_t *bound, uint32_t moment, float tilt[2]) {
    history_expire(&bound->history, moment);
    const attitude_t attitude = history_at(&bound->history, moment);
    tilt[0] = attitude.pitch;
    tilt[1] = attitude.roll;
    return attitude.age_us;
}

EXPORT int bound_attitude_is_stale(uint32_t age) {
    return age > ATTITUDE_STALE_US;
}

EXPORT uint32_t bound_attitude_on_peer_clock(const bound_t *bound, uint32_t moment) {
    return moment - bound->clock.offset;
}

EXPORT int bound_gimbal_row(const bound_t *bound, uint32_t moment, int level_row) {
    return gimbal_row(history_at(&bound->history, moment), level_row, FOCAL_PIXELS, 0,
                      LAST_CROP_ROW);
}
