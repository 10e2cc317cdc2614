/* What is known of the space around the drone: where it has flown, and where people were. */
#ifndef SPACE_H
#define SPACE_H

#include <stdbool.h>
#include <stdint.h>

#define SPACE_CRUMBS 100
#define SPACE_SPOTS 8

/* The Multi-ranger's beams. The first four go round to the left. */
enum { RANGE_FRONT, RANGE_LEFT, RANGE_BACK, RANGE_RIGHT, RANGE_UP, RANGES };

typedef struct {
    uint32_t time;
    float position[3], yaw;
} pose_t;

typedef struct {
    float position[3], clearance;
    float seconds;       /* for which it may yet be in the picture, unconfirmed; free at 0 */
    float first[2], age; /* where it was first seen, and how many seconds ago */
    bool stays;          /* it no longer fades */
} spot_t;

typedef struct {
    float trail[SPACE_CRUMBS][2]; /* the way back, newest last */
    unsigned crumbs;
    bool is_retracing;
    spot_t spots[SPACE_SPOTS];
} space_t;

/* Call it at every step of a flight. `is_looking` is whether the camera's pictures are examined. */
void space_update(space_t *space, const pose_t *pose, bool is_looking, float dt);
/* A head to keep `clearance` from, horizontally. Each sighting makes it last longer. */
void space_note_head(space_t *space, const float position[3], float clearance);
/* The same for somebody other than whom the controller watches. Once they are seen to stay in their
 * place, they are remembered for the whole flight. */
void space_note_other(space_t *space, const float position[3], float clearance, unsigned sightings);
/* For a head that the controller now watches itself. */
void space_forget_head(space_t *space, const float position[3]);

/* Turns a velocity into the nearest that goes where the camera looks, or back along the trail. A
 * Multi-ranger adds no way, since furniture can stand between its beams. */
void space_confine(space_t *space, const pose_t *pose, float max_acceleration, float velocity[2]);
/* Slows a velocity so that it stops short of noted heads and of whatever the ranges show. Those
 * are metres, and NaN where there is no reading. */
void space_keep_clear(const space_t *space, const pose_t *pose, const float ranges[RANGES],
                      float max_acceleration, float velocity[3]);

#endif
