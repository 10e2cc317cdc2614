#include "command.h"

#include <string.h>

#include "maths.h"

#define MAX_YAW_RATE 1.5f
#define LAG_SECONDS 0.2f  /* of the drone's velocity behind its command */
#define DIVE_HEIGHT 0.12f /* a Flow deck still works there */
/* For the drone's lag and the drift of its estimate */
#define FENCE_MARGIN 0.15f
#define CEILING_MARGIN 0.08f
#define TAKE_OFF_SPEED 0.3f
#define DESCENT_SPEED 0.45f
#define TOUCHDOWN_SPEED 0.25f

static float lowest(const pilot_t *pilot) {
    return pilot->wish.duck && pilot->wish.dive ? DIVE_HEIGHT : pilot->settings.floor;
}

/* Where the drone will have come to a halt. */
static void drop_anchor(pilot_t *pilot, const pose_t *pose) {
    const float *velocity = pilot->command.velocity;
    const float braking_time = length(velocity) / planned_braking(pilot->settings.max_acceleration);
    for (int i = 0; i < 2; i++)
        pilot->anchor[i] = pose->position[i] + velocity[i] * (LAG_SECONDS + braking_time / 2);
    if (pilot->state != PILOT_TAKING_OFF)
        pilot->anchor[2] = pose->position[2];
    pilot->is_anchored = true;
}

static pilot_motion_t stay(pilot_t *pilot, const pose_t *pose) {
    pilot_motion_t motion = {{0, 0, 0}, 0};
    if (!pilot->is_anchored)
        drop_anchor(pilot, pose);
    if (pilot->wish.duck)
        pilot->anchor[2] = fminf(pilot->anchor[2], pilot->home[2] + lowest(pilot));
    for (int i = 0; i < 3; i++)
        motion.velocity[i] = PLACE_GAIN * (pilot->anchor[i] - pose->position[i]);
    /* A drone with decks climbs slower than asked until its velocity loop has learnt the weight. */
    if (pilot->state == PILOT_TAKING_OFF)
        motion.velocity[2] = fmaxf(motion.velocity[2], TAKE_OFF_SPEED);
    return motion;
}

/* A velocity of zero would let it drift, so that holds the place or the height. */
static pilot_motion_t as_wished(pilot_t *pilot, const pose_t *pose) {
    const pilot_settings_t *settings = &pilot->settings;
    pilot_motion_t motion = pilot->wish.motion;
    const bool travels = length(motion.velocity) > 0;
    const float level = motion.velocity[2] != 0
                            ? pose->position[2] + LAG_SECONDS * pilot->command.velocity[2]
                            : pilot->anchor[2];
    pilot->is_anchored &= !travels;
    limit_length(motion.velocity, settings->max_speed);
    if (pilot->wish.duck)
        motion.velocity[2] = -settings->max_climb;
    if (!settings->roam)
        space_confine(&pilot->space, pose, settings->max_acceleration, motion.velocity);
    if (!travels)
        memcpy(motion.velocity, stay(pilot, pose).velocity, 2 * sizeof(float));
    pilot->anchor[2] = level;
    if (motion.velocity[2] == 0)
        motion.velocity[2] = PLACE_GAIN * (level - pose->position[2]);
    space_keep_clear(&pilot->space, pose, pilot->drone.ranges, settings->max_acceleration,
                     motion.velocity);
    return motion;
}

/* How far the fence is, in the direction of a velocity. */
static float way_to_fence(const pilot_t *pilot, const pose_t *pose, const float velocity[2]) {
    const float home[2] = {pilot->home[0] - pose->position[0], pilot->home[1] - pose->position[1]};
    const float radius = pilot->settings.fence - FENCE_MARGIN;
    const float along = dot(home, velocity) / fmaxf(length(velocity), 1e-6f);
    const float half_chord_squared = radius * radius - dot(home, home) + along * along;
    return half_chord_squared > 0 ? fmaxf(along + sqrtf(half_chord_squared), 0) : 0;
}

/* The fence only ever slows the drone: pushing it back or along could bring it to a person. */
static void keep_inside(const pilot_t *pilot, const pose_t *pose, float velocity[3]) {
    const pilot_settings_t *settings = &pilot->settings;
    const float highest = fmaxf(settings->ceiling - CEILING_MARGIN, settings->floor);
    limit_length(velocity,
                 closing_speed(settings->max_acceleration, way_to_fence(pilot, pose, velocity)));
    velocity[2] = clamped(velocity[2], PLACE_GAIN * (lowest(pilot) - pilot->height),
                          PLACE_GAIN * (highest - pilot->height));
}

pilot_motion_t next_command(pilot_t *pilot, const pose_t *pose, float dt) {
    const pilot_settings_t *settings = &pilot->settings;
    pilot_motion_t motion = {{0, 0, 0}, 0};
    if (pose) {
        motion = pilot->state == PILOT_FOLLOWING ? as_wished(pilot, pose) : stay(pilot, pose);
        keep_inside(pilot, pose, motion.velocity);
    } else {
        pilot->is_anchored = false; /* it will be somewhere else when it is next known */
    }
    limit_length(motion.velocity, settings->max_speed);
    motion.velocity[2] = clamped(motion.velocity[2], -settings->max_climb, settings->max_climb);
    motion.yaw_rate = clamped(motion.yaw_rate, -MAX_YAW_RATE, MAX_YAW_RATE);
    if (pilot->state == PILOT_LANDING)
        motion.velocity[2] = -clamped(2 * pilot->height, TOUCHDOWN_SPEED, DESCENT_SPEED);

    /* The drone tilts to accelerate, and a tilt moves the picture. */
    const float *before = pilot->command.velocity;
    float change[2] = {motion.velocity[0] - before[0], motion.velocity[1] - before[1]};
    limit_length(change, settings->max_acceleration * dt);
    motion.velocity[0] = before[0] + change[0];
    motion.velocity[1] = before[1] + change[1];
    return motion;
}
