/* The follower for Python, in plain numbers, so that no struct is spelt out twice. */
#include <math.h>

#include "deck_needs.h"
#include "export.h"
#include "follower.h"

EXPORT size_t bound_follower_size(void) {
    return sizeof(follower_t);
}

EXPORT int bound_follower_judge_deck(int stages, int traits, const float *blind_seconds) {
    return follower_judge_deck(stages, traits, *blind_seconds);
}

EXPORT float bound_follower_duration(const float values[2]) {
    return follower_duration(values[0], values[1]);
}

/* `start` holds the take-off height and the person's distance. Returns the gimbal's flag, times
 * 256, plus the row. */
EXPORT int bound_follower_crop(const follower_settings_t *settings, const float start[2],
                               int traits, int gimbal) {
    const set_crop_message_t crop = follower_crop(settings, start[0], start[1], traits, gimbal);
    return crop.gimbal << 8 | crop.row;
}

EXPORT void bound_follower_start(follower_t *follower, const follower_settings_t *settings,
                                 int traits, uint32_t now) {
    follower_start(follower, settings, traits, now);
}

EXPORT bool bound_follower_observe(follower_t *follower, pilot_t *pilot, uint32_t exposed,
                                   int flags, const float *outputs, int count) {
    return follower_observe(follower, pilot, exposed, flags, outputs, count);
}

EXPORT void bound_follower_wish(follower_t *follower, pilot_t *pilot, uint32_t now) {
    follower_wish(follower, pilot, now);
}

/* Returns whether there is a track. `values` gets its position and heading. */
EXPORT bool bound_follower_person(const follower_t *follower, uint32_t now, float values[4]) {
    track_position(&follower->person, follower->person.time, values);
    values[3] = atan2f(follower->person.facing[1], follower->person.facing[0]);
    return follower_has_person(follower, now);
}
