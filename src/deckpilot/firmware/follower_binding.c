/* The follower for Python, in plain numbers, so that no struct is spelt out twice. */
#include <math.h>
#include <stddef.h>

#include "follower.h"

#define EXPORT __attribute__((visibility("default")))

EXPORT size_t size(void) {
    return sizeof(follower_t);
}

EXPORT void start(follower_t *follower, const follower_settings_t *settings, uint32_t now) {
    follower_start(follower, settings, now);
}

EXPORT void observe_drone(follower_t *follower, uint32_t time, const float values[5], int valid) {
    const follower_drone_t drone = {
        time, {values[0], values[1], values[2]}, values[3], values[4], valid};
    follower_observe_drone(follower, &drone);
}

EXPORT int observe_person(follower_t *follower, uint32_t exposed, const float values[5]) {
    return follower_observe_person(follower, exposed, values, values[4]);
}

/* Returns the state's name. `values` gets the command. */
EXPORT const char *step(follower_t *follower, uint32_t now, int land, int pilot, float values[4]) {
    follower_step(follower, now, land * FOLLOWER_ASK_LANDING | pilot * FOLLOWER_PILOT_ACTIVE);
    for (int i = 0; i < 3; i++)
        values[i] = follower->command.velocity[i];
    values[3] = follower->command.yaw_rate;
    return follower_state_name(follower->state);
}

EXPORT const char *reason(const follower_t *follower) {
    return follower->reason;
}

/* Returns whether there is a track. `values` gets its position and heading. */
EXPORT int person(const follower_t *follower, float values[4]) {
    for (int i = 0; i < 3; i++)
        values[i] = follower->person.axes[i].position;
    values[3] = atan2f(follower->person.facing[1], follower->person.facing[0]);
    return follower->person.sightings > 0;
}
