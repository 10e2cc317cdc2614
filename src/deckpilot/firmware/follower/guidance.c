#include "guidance.h"

#include "maths.h"

#define HEIGHT_GAIN 1.6f /* gains are per second */
#define YAW_GAIN 2.0f
#define ORBIT_GAIN 0.6f
#define STILL_SPEED 0.15f /* about this much is the estimate's noise */
#define CLIMB_LEAD 0.5f
#define BRAKING_SHARE 0.25f
#define STROLL 0.7f /* m/s */
#define ARRIVED 0.1f
#define ARRIVING_SHARE 0.75f
#define ORBIT_DEAD_ANGLE 0.2f
#define TURNED_AWAY_ANGLE 1.1f
#define ORBIT_REACH 1.0f /* beyond the distance to keep; further off, the heading is a guess */
#define SURE_HEADING 0.85f
#define LANE_SHARE 0.7f /* of the range, which may be overstated */
#define LANE_ANGLE 0.5f

static float beyond(float value, float dead_band) {
    return value - clamped(value, -dead_band, dead_band);
}

/* The share of a speed that is fed forward: nearly all of a walk, and little of the noise. */
static float believed(float speed) {
    return speed * speed / (speed * speed + STILL_SPEED * STILL_SPEED);
}

/* A range that grows too large on the way in looks like a person who walks off. So whatever they
 * seem to do, the drone can stop at the minimum distance, with only a part of its braking. Once it
 * has arrived, it may keep up with a stroll. */
static float approach_limit(const follower_t *follower, float max_acceleration, float range) {
    const float spare = range - MIN_DISTANCE_SHARE * follower->settings.distance;
    const float gentle =
        sqrtf(2 * BRAKING_SHARE * planned_braking(max_acceleration) * fmaxf(spare, 0));
    const float limit = fminf(1.2f * closing_speed(max_acceleration, spare),
                              fmaxf(gentle, follower->has_arrived ? STROLL : 0));
    return follower->is_crowded || follower->is_looking ? fminf(limit, 0) : limit;
}

/* A model's range changes with the tilt, which then looks like a step of the person's. Fed forward
 * at once, that tilts a brisk drone further, and it rocks. */
static float smoothed(follower_t *follower, float speed, uint32_t now) {
    const float seconds = follower->settings.smoothing;
    const float dt = fabsf(seconds_between(follower->guided, now));
    follower->guided = now;
    follower->receding =
        seconds ? speed + seconds / (seconds + dt) * (follower->receding - speed) : speed;
    return follower->receding;
}

/* Round the person towards their face. If they have turned away, the bearing is kept. */
static float orbit_rate(const track_t *person, float bearing) {
    const float *facing = person->facing;
    const float turned = wrapped(atan2f(facing[1], facing[0]) - bearing - HALF_TURN);
    return length(facing) > SURE_HEADING && fabsf(turned) < TURNED_AWAY_ANGLE
               ? ORBIT_GAIN * beyond(turned, ORBIT_DEAD_ANGLE)
               : 0;
}

/* The drone keeps to one line of sight for as far as that reached, and while its camera still looks
 * that way. Its trail is then straight enough to back along when the person returns. */
static float lane_bearing(lane_t *lane, const pose_t *drone, float bearing, float range) {
    const float off = wrapped(lane->bearing - bearing);
    if (apart(lane->start, drone->position) >= lane->length)
        *lane = (lane_t){{drone->position[0], drone->position[1]}, bearing, LANE_SHARE * range};
    else
        lane->bearing = bearing + clamped(off, -LANE_ANGLE, LANE_ANGLE);
    return lane->bearing;
}

/* Range and bearing are steered apart, so that no path leads across the person. */
pilot_motion_t guide(follower_t *follower, const pilot_settings_t *limits, const pose_t *drone,
                     uint32_t now) {
    const follower_settings_t *settings = &follower->settings;
    float head[3], walk[3];
    track_position(&follower->person, now, head);
    track_velocity(&follower->person, walk);
    const float range = apart(drone->position, head), bearing = bearing_of(drone->position, head);
    const float towards[2] = {cosf(bearing), sinf(bearing)}, left[2] = {-towards[1], towards[0]};
    const float lead = believed(length(walk)), passing = lead * dot(walk, left);

    const bool is_near = range < settings->distance + ORBIT_REACH;
    follower->has_arrived =
        is_near && (follower->has_arrived || range < settings->distance + ARRIVED);
    const float to_go = range - settings->distance, eager = settings->gain * fabsf(to_go);
    const float share = follower->has_arrived ? 1 : ARRIVING_SHARE;
    const float closing =
        clamped(share * closing_speed(limits->max_acceleration, to_go), -eager, eager);
    const float forward = fminf(smoothed(follower, lead * dot(walk, towards), now) + closing,
                                approach_limit(follower, limits->max_acceleration, range));
    const float orbit = is_near ? orbit_rate(&follower->person, bearing) : 0;
    const float lane = lane_bearing(&follower->lane, drone, bearing, range);
    const float sideways =
        limits->roam ? passing - orbit * range : fmaxf(forward, 0) * tanf(lane - bearing);
    const float up = HEIGHT_GAIN * (head[2] + settings->height_offset - drone->position[2]) +
                     CLIMB_LEAD * believed(walk[2]) * walk[2];
    return (pilot_motion_t){
        {forward * towards[0] + sideways * left[0], forward * towards[1] + sideways * left[1], up},
        YAW_GAIN * wrapped(bearing - drone->yaw) + (passing - sideways) / fmaxf(range, 1),
    };
}
