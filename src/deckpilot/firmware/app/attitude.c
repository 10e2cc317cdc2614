#include "attitude.h"

#define RIGHT_ANGLE 1.5707964f
#define FORGOTTEN_US (10 * SECONDS)
#define DRIFT_SHIFT 12 /* two clocks may part by one microsecond in 4,096 */

attitude_history_t deck_attitude;

static const attitude_sample_t *sample_before(const attitude_history_t *history, unsigned steps) {
    return &history->samples[(history->newest - steps) % ATTITUDE_SAMPLES];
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

bool history_add(attitude_history_t *history, peer_clock_t *clock,
                 const attitude_message_t *message, uint32_t now) {
    const float pitch = message->pitch, roll = message->roll;
    if (!(__builtin_fabsf(pitch) <= RIGHT_ANGLE && __builtin_fabsf(roll) <= RIGHT_ANGLE) ||
        message->age_us > FORGOTTEN_US)
        return false;
    follow_clock(clock, message, now);
    const uint32_t time = message->sent_us + clock->offset - message->age_us;
    if (later_by(now, time) > FORGOTTEN_US)
        return true;
    /* Samples that now seem to lie ahead were dated with a worse offset. */
    while (history->count && later_by(sample_before(history, 0)->time, time) >= 0)
        history->newest--, history->count--;
    history->samples[++history->newest % ATTITUDE_SAMPLES] = (attitude_sample_t){time, pitch, roll};
    history->count += history->count < ATTITUDE_SAMPLES;
    return true;
}

attitude_t history_at(const attitude_history_t *history, uint32_t moment) {
    if (!history->count)
        return (attitude_t){0.0f, 0.0f, UINT32_MAX};
    unsigned steps = 0;
    while (steps + 1 < history->count && later_by(sample_before(history, steps)->time, moment) > 0)
        steps++;
    const attitude_sample_t *before = sample_before(history, steps);
    const int32_t since = later_by(moment, before->time);
    if (steps == 0 || since < 0)
        return (attitude_t){before->pitch, before->roll, since < 0 ? -since : since};
    const attitude_sample_t *after = sample_before(history, steps - 1);
    const int32_t until = later_by(after->time, moment);
    const float share = (float)since / (float)(since + until);
    return (attitude_t){before->pitch + share * (after->pitch - before->pitch),
                        before->roll + share * (after->roll - before->roll),
                        since < until ? since : until};
}

void history_expire(attitude_history_t *history, uint32_t now) {
    while (history->count &&
           later_by(now, sample_before(history, history->count - 1)->time) > FORGOTTEN_US)
        history->count--;
}

int gimbal_row(attitude_t attitude, int level_row, float focal_pixels, int first, int last) {
    const float pitch = attitude.age_us <= ATTITUDE_STALE_US ? attitude.pitch : 0.0f;
    const float tangent = pitch + pitch * pitch * pitch / 3;
    const float row =
        (float)(level_row ? level_row : (first + last) / 2) + 0.5f - focal_pixels * tangent;
    return row<(float)first ? first : row>(float) last ? last : (int)row;
}
