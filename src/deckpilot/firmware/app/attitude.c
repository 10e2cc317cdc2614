#include "attitude.h"

#define SAMPLES 64u
#define RIGHT_ANGLE 1.5707964f
#define FORGOTTEN_US (10 * SECONDS)
#define DRIFT_SHIFT 12 /* two clocks may part by one microsecond in 4,096 */

typedef struct {
    uint32_t time;
    float pitch, roll;
} sample_t;

static sample_t history[SAMPLES];
static unsigned newest, count;

static const sample_t *sample_before(unsigned steps) {
    return &history[(newest - steps) % SAMPLES];
}

/* The quickest message so far shows the clocks' offset best. A message that a stalled link held
 * back is thus dated when it was sent, and not when it came. */
static void follow_clock(peer_clock_t *clock, const attitude_message_t *message, uint32_t now) {
    const uint32_t offset = now - message->sent_us, drift = (now - clock->updated) >> DRIFT_SHIFT;
    clock->offset += drift;
    clock->updated += drift << DRIFT_SHIFT;
    if (!clock->known || clock->id != message->clock_id || later_by(offset, clock->offset) < 0)
        *clock = (peer_clock_t){true, message->clock_id, offset, now};
}

bool attitude_add(peer_clock_t *clock, const attitude_message_t *message, uint32_t now) {
    const float pitch = message->pitch, roll = message->roll;
    if (!(__builtin_fabsf(pitch) <= RIGHT_ANGLE && __builtin_fabsf(roll) <= RIGHT_ANGLE) ||
        message->age_us > FORGOTTEN_US)
        return false;
    follow_clock(clock, message, now);
    const uint32_t time = message->sent_us + clock->offset - message->age_us;
    if (later_by(now, time) > FORGOTTEN_US)
        return true;
    /* Samples that now seem to lie ahead were dated with a worse offset. */
    while (count && later_by(sample_before(0)->time, time) >= 0)
        newest--, count--;
    history[++newest % SAMPLES] = (sample_t){time, pitch, roll};
    count += count < SAMPLES;
    return true;
}

attitude_t attitude_at(uint32_t moment) {
    if (!count)
        return (attitude_t){0.0f, 0.0f, UINT32_MAX};
    unsigned steps = 0;
    while (steps + 1 < count && later_by(sample_before(steps)->time, moment) > 0)
        steps++;
    const sample_t *before = sample_before(steps);
    const int32_t since = later_by(moment, before->time);
    if (steps == 0 || since < 0)
        return (attitude_t){before->pitch, before->roll, since < 0 ? -since : since};
    const sample_t *after = sample_before(steps - 1);
    const int32_t until = later_by(after->time, moment);
    const float share = (float)since / (float)(since + until);
    return (attitude_t){before->pitch + share * (after->pitch - before->pitch),
                        before->roll + share * (after->roll - before->roll),
                        since < until ? since : until};
}

void attitude_expire(uint32_t now) {
    while (count && later_by(now, sample_before(count - 1)->time) > FORGOTTEN_US)
        count--;
}
