/* Arithmetic for the pilot and its controllers. Times are microseconds that may wrap. */
#ifndef MATHS_H
#define MATHS_H

#include <math.h>
#include <stdint.h>

#define HALF_TURN 3.14159265f

static inline float clamped(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

static inline float wrapped(float angle) {
    return angle - 2 * HALF_TURN * floorf((angle + HALF_TURN) / (2 * HALF_TURN));
}

static inline float seconds_between(uint32_t earlier, uint32_t later) {
    return (float)(int32_t)(later - earlier) * 1e-6f;
}

/* The rest look at x and y only. */

static inline float dot(const float a[2], const float b[2]) {
    return a[0] * b[0] + a[1] * b[1];
}

static inline float length(const float vector[2]) {
    return sqrtf(dot(vector, vector));
}

static inline float apart(const float a[2], const float b[2]) {
    return length((const float[2]){b[0] - a[0], b[1] - a[1]});
}

static inline float bearing_of(const float from[2], const float to[2]) {
    return atan2f(to[1] - from[1], to[0] - from[0]);
}

static inline void limit_length(float vector[2], float limit) {
    const float before = length(vector);
    for (int i = 0; i < 2 && before > limit; i++)
        vector[i] *= limit / before;
}

/* Shortens the whole vector until its part along a unit direction is within the limit. */
static inline void slow_along(float vector[2], const float direction[2], float limit) {
    const float along = dot(vector, direction), allowed = fmaxf(limit, 0);
    for (int i = 0; i < 2 && along > allowed; i++)
        vector[i] *= allowed / along;
}

#define PLACE_GAIN 1.6f /* per second */

/* The m/s^2 that a stop is planned with. The drone may well be asked for more than it can give. */
static inline float planned_braking(float max_acceleration) {
    return fminf(max_acceleration, 1.6f);
}

/* The speed from which a drone still stops within a distance; negative once it is past. */
static inline float closing_speed(float max_acceleration, float distance) {
    const float braking = sqrtf(planned_braking(max_acceleration) * fabsf(distance));
    return clamped(PLACE_GAIN * distance, -braking, braking);
}

#endif
