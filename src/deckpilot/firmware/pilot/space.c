#include "space.h"

#include <string.h>

#include "maths.h"

/* Metres */
#define CRUMB_SPACING 0.2f
#define CRUMB_REACHED 0.15f
#define SAME_HEAD 0.6f
#define WALL_CLEARANCE 0.5f

/* Tangents of half the angles of view */
#define PICTURE_WIDTH 0.9f
#define PICTURE_HEIGHT 0.7f
#define CAMERA_CONE 0.58f /* 30 degrees, well inside the picture */

#define SECONDS_PER_SIGHTING 1.0f
#define LONGEST_MEMORY 120.0f
#define UNSEEN_FADING 0.1f /* out of the picture, only a stray sighting fades within a flight */
#define STAYING 1.0f       /* seconds, in which a passer-by has left the spot */
#define CONFIRMED 3.0f     /* seconds of memory, which stray sightings do not reach */
#define PULL_IN 0.3f
#define PULL_OUT 0.03f

static void drop_crumb(space_t *space, const float position[2]) {
    if (space->crumbs == SPACE_CRUMBS)
        memmove(space->trail, space->trail + 1, --space->crumbs * sizeof *space->trail);
    memcpy(space->trail[space->crumbs++], position, sizeof *space->trail);
}

static bool is_in_picture(const pose_t *pose, const float position[3]) {
    const float x = position[0] - pose->position[0], y = position[1] - pose->position[1];
    const float cosine = cosf(pose->yaw), sine = sinf(pose->yaw), ahead = cosine * x + sine * y;
    return fabsf(cosine * y - sine * x) < PICTURE_WIDTH * ahead &&
           fabsf(position[2] - pose->position[2]) < PICTURE_HEIGHT * ahead;
}

void space_update(space_t *space, const pose_t *pose, bool is_looking, float dt) {
    if (!space->crumbs || (!space->is_retracing &&
                           apart(space->trail[space->crumbs - 1], pose->position) > CRUMB_SPACING))
        drop_crumb(space, pose->position);
    for (spot_t *spot = space->spots; spot < space->spots + SPACE_SPOTS && is_looking; spot++) {
        const float fading = is_in_picture(pose, spot->position) ? 1 : UNSEEN_FADING;
        spot->seconds = fmaxf(spot->seconds - (spot->stays ? 0 : fading * dt), 0);
        spot->age += dt;
    }
}

static spot_t *noted(space_t *space, const float position[3], float clearance, unsigned sightings) {
    spot_t *chosen = space->spots;
    bool is_known = false;
    for (spot_t *spot = space->spots; spot < space->spots + SPACE_SPOTS && !is_known; spot++) {
        is_known = spot->seconds > 0 && apart(spot->position, position) < SAME_HEAD;
        if (is_known || spot->seconds < chosen->seconds)
            chosen = spot;
    }
    if (!is_known)
        *chosen = (spot_t){.position = {position[0], position[1], position[2]},
                           .first = {position[0], position[1]}};
    /* A spot is slow to move away, since later sightings may be mixed with somebody further off. */
    const float *drone = space->trail[space->crumbs ? space->crumbs - 1 : 0];
    const float pull = apart(drone, position) < apart(drone, chosen->position) ? PULL_IN : PULL_OUT;
    for (int i = 0; i < 3; i++)
        chosen->position[i] += pull * (position[i] - chosen->position[i]);
    chosen->clearance = clearance;
    chosen->seconds =
        fminf(chosen->seconds + SECONDS_PER_SIGHTING * (float)sightings, LONGEST_MEMORY);
    return chosen;
}

void space_note_head(space_t *space, const float position[3], float clearance) {
    noted(space, position, clearance, 1);
}

/* A model that gives one person can look past another for a whole flight, so not seeing somebody
 * does not show that they have left. */
void space_note_other(space_t *space, const float position[3], float clearance,
                      unsigned sightings) {
    spot_t *spot = noted(space, position, clearance, sightings);
    spot->stays |= spot->age > STAYING && spot->seconds > CONFIRMED &&
                   apart(spot->first, position) < SAME_HEAD;
    if (spot->stays)
        spot->seconds = LONGEST_MEMORY; /* and so it is the last to make room for a new one */
}

void space_forget_head(space_t *space, const float position[3]) {
    for (spot_t *spot = space->spots; spot < space->spots + SPACE_SPOTS; spot++) {
        if (apart(spot->position, position) < SAME_HEAD)
            spot->seconds = 0;
    }
}

static void within_view(const pose_t *pose, const float wanted[2], float result[2]) {
    const float axis[2] = {cosf(pose->yaw), sinf(pose->yaw)}, along = fmaxf(dot(wanted, axis), 0);
    const float across = clamped(axis[0] * wanted[1] - axis[1] * wanted[0], -CAMERA_CONE * along,
                                 CAMERA_CONE * along);
    result[0] = along * axis[0] - across * axis[1];
    result[1] = along * axis[1] + across * axis[0];
}

/* Back along the trail, as fast as makes the wanted progress, if the trail leads that way. Returns
 * how many crumbs are left that way. */
static unsigned retraced(const space_t *space, const pose_t *pose, float max_acceleration,
                         const float wanted[2], float result[2]) {
    unsigned next = space->crumbs - 1;
    while (next && apart(space->trail[next], pose->position) < CRUMB_REACHED)
        next--;
    const float bearing = bearing_of(pose->position, space->trail[next]);
    const float direction[2] = {cosf(bearing), sinf(bearing)};
    const float cosine = fmaxf(dot(wanted, direction) / length(wanted), 1e-6f);
    const float left = apart(space->trail[next], pose->position) + (float)next * CRUMB_SPACING;
    const float speed = fminf(length(wanted) * fminf(1 / cosine, 25 * cosine),
                              closing_speed(max_acceleration, left));
    result[0] = speed * direction[0];
    result[1] = speed * direction[1];
    return next + 1;
}

void space_confine(space_t *space, const pose_t *pose, float max_acceleration, float velocity[2]) {
    const float wanted[2] = {velocity[0], velocity[1]};
    float other[2];
    within_view(pose, wanted, velocity);
    space->is_retracing = false;
    if (apart(wanted, velocity) < 1e-3f)
        return;
    const unsigned crumbs = retraced(space, pose, max_acceleration, wanted, other);
    space->is_retracing = dot(other, wanted) > dot(velocity, wanted);
    if (space->is_retracing) {
        memcpy(velocity, other, sizeof other);
        space->crumbs = crumbs;
    }
}

static void stop_short_of(const spot_t *spot, const pose_t *pose, float max_acceleration,
                          float velocity[2]) {
    const float to[2] = {spot->position[0] - pose->position[0],
                         spot->position[1] - pose->position[1]};
    const float ahead = dot(to, velocity) / length(velocity);
    const float overlap = spot->clearance * spot->clearance - (dot(to, to) - ahead * ahead);
    if (ahead > 0 && overlap > 0)
        limit_length(velocity, closing_speed(max_acceleration, fmaxf(ahead - sqrtf(overlap), 0)));
}

void space_keep_clear(const space_t *space, const pose_t *pose, const float ranges[RANGES],
                      float max_acceleration, float velocity[3]) {
    for (const spot_t *spot = space->spots; spot < space->spots + SPACE_SPOTS; spot++) {
        if (spot->seconds > 0 && length(velocity) > 0)
            stop_short_of(spot, pose, max_acceleration, velocity);
    }
    for (int side = RANGE_FRONT; side <= RANGE_RIGHT; side++) {
        const float beam = pose->yaw + (float)side * HALF_TURN / 2;
        const float direction[2] = {cosf(beam), sinf(beam)};
        if (isfinite(ranges[side]))
            slow_along(velocity, direction,
                       closing_speed(max_acceleration, ranges[side] - WALL_CLEARANCE));
    }
    if (isfinite(ranges[RANGE_UP]))
        velocity[2] = fminf(velocity[2], PLACE_GAIN * fmaxf(ranges[RANGE_UP] - WALL_CLEARANCE, 0));
}
