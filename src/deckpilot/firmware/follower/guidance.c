#include "guidance.h"

#include <math.h>

#define RANGE_GAIN 1.3f /* gains are per second */
#define HEIGHT_GAIN 1.8f
#define YAW_GAIN 2.0f
#define ORBIT_GAIN 0.6f
#define MAX_YAW_RATE 1.5f
#define LEAD 0.7f                /* the share of the person's velocity that is fed forward */
#define STILL_SPEED 0.2f         /* less than this is the estimate's noise */
#define MIN_DISTANCE_SHARE 0.75f /* of the distance to keep */
#define BRAKING_SHARE 0.25f
#define ORBIT_DEAD_ANGLE 0.2f
#define TURNED_AWAY_ANGLE 1.1f
#define ORBIT_REACH 1.0f /* beyond the distance to keep; further off, the heading is a guess */
#define SURE_HEADING 0.85f
#define TAKE_OFF_SPEED 0.35f

float wrapped(float angle) {
    return angle - 2 * PI * floorf((angle + PI) / (2 * PI));
}

static float beyond(float value, float dead_band) {
    return value - clamped(value, -dead_band, dead_band);
}

static void limit_length(float vector[2], float limit) {
    const float length = sqrtf(vector[0] * vector[0] + vector[1] * vector[1]);
    for (int i = 0; i < 2 && length > limit; i++)
        vector[i] *= limit / length;
}

/* Limits the part of a velocity along a unit direction. */
static void limit_along(float velocity[2], const float direction[2], float limit) {
    const float excess = velocity[0] * direction[0] + velocity[1] * direction[1] - limit;
    for (int i = 0; i < 2 && excess > 0; i++)
        velocity[i] -= excess * direction[i];
}

/* The speed from which the drone still stops within a distance; negative once it is past. */
static float closing_speed(const follower_settings_t *settings, float distance) {
    const float braking = sqrtf(settings->max_acceleration * fabsf(distance));
    return clamped(RANGE_GAIN * distance, -braking, braking);
}

/* A range that grows too large on the way in looks like a person who walks off. So whatever they
 * seem to do, the drone can stop at the minimum distance with only a part of its braking. */
static float approach_limit(const follower_settings_t *settings, float range) {
    const float spare = range - MIN_DISTANCE_SHARE * settings->distance;
    const float braking = BRAKING_SHARE * settings->max_acceleration;
    return fminf(2 * closing_speed(settings, spare), sqrtf(2 * braking * fmaxf(spare, 0)));
}

/* Round the person towards their face. If they have turned away, the bearing is kept. */
static float orbit_rate(const track_t *person, float bearing) {
    const float *facing = person->facing;
    const float turned = wrapped(atan2f(facing[1], facing[0]) - bearing - PI);
    const bool is_sure =
        facing[0] * facing[0] + facing[1] * facing[1] > SURE_HEADING * SURE_HEADING;
    return is_sure && fabsf(turned) < TURNED_AWAY_ANGLE
               ? ORBIT_GAIN * beyond(turned, ORBIT_DEAD_ANGLE)
               : 0;
}

/* Range and bearing are steered apart, so that no path leads across the person. */
static follower_command_t follow(const follower_t *follower, const follower_drone_t *drone,
                                 uint32_t now) {
    const follower_settings_t *settings = &follower->settings;
    const float age = seconds_between(follower->person.time, now);
    float offset[3];
    follower_command_t wanted;
    for (int i = 0; i < 3; i++) {
        const track_axis_t *axis = &follower->person.axes[i];
        offset[i] = axis->position + age * axis->velocity - drone->position[i];
        wanted.velocity[i] = LEAD * beyond(axis->velocity, STILL_SPEED);
    }
    const float range = sqrtf(offset[0] * offset[0] + offset[1] * offset[1]);
    const float bearing = atan2f(offset[1], offset[0]), towards[2] = {cosf(bearing), sinf(bearing)};
    const float closing = closing_speed(settings, range - settings->distance);
    const bool is_near = range < settings->distance + ORBIT_REACH;
    const float orbit = is_near ? orbit_rate(&follower->person, bearing) : 0;
    wanted.velocity[0] += closing * towards[0] + orbit * range * towards[1];
    wanted.velocity[1] += closing * towards[1] - orbit * range * towards[0];
    wanted.velocity[2] += HEIGHT_GAIN * (offset[2] + settings->height_offset);
    wanted.yaw_rate = YAW_GAIN * wrapped(bearing - drone->yaw);
    limit_along(wanted.velocity, towards, approach_limit(settings, range));
    return wanted;
}

static follower_command_t stay(const follower_t *follower, const follower_drone_t *drone) {
    follower_command_t wanted = {{0, 0, 0}, 0};
    for (int i = 0; i < 3; i++) {
        const float gain = i < 2 ? RANGE_GAIN : HEIGHT_GAIN;
        wanted.velocity[i] = gain * (follower->anchor[i] - drone->position[i]);
    }
    /* A drone with decks climbs slower than asked until its velocity loop has learnt the weight. */
    if (follower->state == FOLLOWER_TAKING_OFF)
        wanted.velocity[2] = fmaxf(wanted.velocity[2], TAKE_OFF_SPEED);
    return wanted;
}

/* The fence only ever slows the drone: pushing it back or along could bring it to the person. */
static void keep_inside(const follower_t *follower, const follower_drone_t *drone,
                        float velocity[3]) {
    const follower_settings_t *settings = &follower->settings;
    const float x = drone->position[0] - follower->home[0],
                y = drone->position[1] - follower->home[1];
    const float radius = sqrtf(x * x + y * y), height = drone->position[2] - follower->home[2];
    const float outwards = radius > 0.1f ? (velocity[0] * x + velocity[1] * y) / radius : 0;
    const float allowed = fmaxf(closing_speed(settings, settings->fence - radius), 0);
    for (int i = 0; i < 2 && outwards > allowed; i++)
        velocity[i] *= allowed / outwards;
    velocity[2] = clamped(velocity[2], HEIGHT_GAIN * (settings->floor - height),
                          HEIGHT_GAIN * (settings->ceiling - height));
}

follower_command_t guide(const follower_t *follower, const follower_drone_t *drone, uint32_t now,
                         float dt) {
    const follower_settings_t *settings = &follower->settings;
    follower_command_t wanted = {{0, 0, 0}, 0};
    if (drone) {
        const bool is_following = follower->state == FOLLOWER_FOLLOWING;
        wanted = is_following ? follow(follower, drone, now) : stay(follower, drone);
        keep_inside(follower, drone, wanted.velocity);
    }
    limit_length(wanted.velocity, settings->max_speed);
    wanted.velocity[2] = clamped(wanted.velocity[2], -settings->max_climb, settings->max_climb);
    wanted.yaw_rate = clamped(wanted.yaw_rate, -MAX_YAW_RATE, MAX_YAW_RATE);
    if (follower->state == FOLLOWER_LANDING) {
        const float height = drone ? drone->position[2] - follower->home[2] : INFINITY;
        wanted.velocity[2] = -clamped(height, TOUCHDOWN_SPEED, DESCENT_SPEED);
    }

    /* The drone tilts to accelerate, and a tilt moves the head out of the picture. */
    const float *before = follower->command.velocity;
    float change[2] = {wanted.velocity[0] - before[0], wanted.velocity[1] - before[1]};
    limit_length(change, settings->max_acceleration * dt);
    wanted.velocity[0] = before[0] + change[0];
    wanted.velocity[1] = before[1] + change[1];
    return wanted;
}
