/* The control law: from the follower's state to the next command. */
#ifndef GUIDANCE_H
#define GUIDANCE_H

#include "follower.h"

#define PI 3.14159265f
#define DESCENT_SPEED 0.4f
#define TOUCHDOWN_SPEED 0.25f

static inline float clamped(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

float wrapped(float angle);

/* `drone` is NULL when its position is not known. */
follower_command_t guide(const follower_t *follower, const follower_drone_t *drone, uint32_t now,
                         float dt);

#endif
