#include "command.h"

#include "maths.h"

#define MAX_YAW_RATE 1.5f
#define LAG_SECONDS 0.2f  /* of the drone's velocity behind its command */
#define DIVE_HEIGHT 0.12f /* a Flow deck still works there */
#define TAKE_OFF_SPEED 0.3f
#define DESCENT_SPEED 0.45f
#define TOUCHDOWN_SPEED 0.25f

static float lowest(const pilot_t *pilot) {
    return pilot->wish.duck && pilot->wish.dive ? DIVE_HEIGHT : pilot->settings.floor;
}

/* Where the drone will have come to a halt. */
static void drop_anchor(pilot_t *pilot, const pose_t *pose) {
    const float *velocity = pilot->command.velocity;
    const float braking_time = length(velocity) / pilot->settings.max_acceleration;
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

static pilot_motion_t as_wished(pilot_t *pilot, const pose_t *pose) {
    const pilot_settings_t *settings = &pilot->settings;
    pilot_motion_t motion = pilot->wish.motion;
    limit_length(motion.velocity, settings->max_speed);
    if (pilot->wish.duck)
        motion.velocity[2] = -settings->max_climb;
    if (!settings->roam)
        space_confine(&pilot->space, pose, settings->max_acceleration, motion.velocity);
    space_keep_clear(&pilot->space, pose, pilot->drone.ranges, settings->max_acceleration,
                     motion.velocity);
    return motion;
}

/* The fence only ever slows the drone: pushing it back or along could bring it to a person. */
static void keep_inside(const pilot_t *pilot, const pose_t *pose, float velocity[3]) {
    const pilot_settings_t *settings = &pilot->settings;
    const float bearing = bearing_of(pilot->home, pose->position);
    const float spare = settings->fence - apart(pilot->home, pose->position);
    slow_along(velocity, (const float[2]){cosf(bearing), sinf(bearing)},
               closing_speed(settings->max_acceleration, spare));
    velocity[2] = clamped(velocity[2], PLACE_GAIN * (lowest(pilot) - pilot->height),
                          PLACE_GAIN * (settings->ceiling - pilot->height));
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
