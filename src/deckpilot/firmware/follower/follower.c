#include "follower.h"

#include "guidance.h"
#include "maths.h"
#include "messages.h"

/* Seconds */
#define FORGETTING 1.0f /* after this, a sighting is no longer compared with the track */
#define VANISHING 0.5f
#define LOOKING 1.5f /* on the way up, a near head that was above the picture comes into it */
#define DIVING_FORESIGHT 1.2f
#define RELIEF 2.5f
#define FORESIGHT 0.7f

#define CONFIRMATIONS 6 /* sightings that must agree before they are taken as a person */
#define MAX_DOUBT 12    /* outliers, less the sightings that fitted since */
#define ALARM 3         /* sightings too near, less the others since */
#define PRESENT 0.5f
#define CHILD_SCALE 1.4f

/* Metres */
#define REACH 1.0f        /* nobody may be nearer at take-off */
#define WORTH_NOTING 3.0f /* anybody further off will be seen again on the way */
#define ALARM_SHARE 0.6f  /* of the distance to keep */
#define HEAD_ROOM 0.7f
#define LOW 0.15f /* above the take-off height */
#define JUMP 0.1f /* and a share of the range: no person moves so far between two frames */
#define JUMP_SHARE 0.12f
#define SAME_BEARING 0.1f /* radians */

void follower_start(follower_t *follower, const follower_settings_t *settings, uint8_t traits,
                    uint32_t now) {
    const uint32_t long_ago = now - (uint32_t)(2 * RELIEF * 1e6f);
    *follower = (follower_t){.settings = *settings, .traits = traits, .scale = 1};
    follower->predicted = follower->sighted = follower->within_reach = follower->alarmed = long_ago;
}

bool follower_has_person(const follower_t *follower, uint32_t now) {
    return follower->person.sightings && seconds_between(follower->person.time, now) < FORGETTING;
}

static float clearance(const follower_t *follower) {
    return MIN_DISTANCE_SHARE * follower->settings.distance;
}

/* Whether a camera like the deck's could have seen a head there. */
static bool is_plausible(const float pose[4]) {
    return pose[0] > 0.1f && pose[0] < 10 && fabsf(pose[1]) < 1.5f * pose[0] + 0.3f &&
           fabsf(pose[2]) < 3 && fabsf(pose[3]) < 2 * HALF_TURN;
}

static sighting_t in_world(const follower_t *follower, const pose_t *drone, uint32_t exposed,
                           const float seen[4]) {
    const follower_settings_t *settings = &follower->settings;
    const float scale = follower->scale;
    const float pose[3] = {seen[0] / scale, seen[1] / scale, seen[2] / scale};
    const float down = settings->trim_pitch, yaw = drone->yaw + settings->trim_yaw;
    const float forward = cosf(down) * pose[0] + sinf(down) * pose[2];
    return (sighting_t){
        .time = exposed,
        .position = {drone->position[0] + cosf(yaw) * forward - sinf(yaw) * pose[1],
                     drone->position[1] + sinf(yaw) * forward + cosf(yaw) * pose[1],
                     drone->position[2] + cosf(down) * pose[2] - sinf(down) * pose[0]},
        .heading = yaw + seen[3] + HALF_TURN,
        .range = length(pose),
    };
}

/* Whoever was followed so far is still there, unless this is only a new guess of their range. */
static void change_person(follower_t *follower, pilot_t *pilot, const pose_t *drone) {
    float before[3], after[3];
    track_position(&follower->person, follower->person.time, before);
    track_position(&follower->candidate, follower->candidate.time, after);
    const float aside =
        wrapped(bearing_of(drone->position, before) - bearing_of(drone->position, after));
    if (follower->person.sightings && fabsf(aside) > SAME_BEARING &&
        apart(drone->position, before) < WORTH_NOTING)
        space_note_other(&pilot->space, before, clearance(follower), follower->person.sightings);
    space_forget_head(&pilot->space, after);
    follower->person = follower->candidate;
    follower->lane.length = 0;
    follower->doubt = follower->candidate.sightings = 0;
}

/* With two people in view, a model wavers between them, and by steps small enough for the track to
 * slide from one to the other. So wherever a sighting and the track disagree, the nearer counts. */
static void note_jump(const follower_t *follower, pilot_t *pilot, const pose_t *drone,
                      const sighting_t *sighting) {
    float expected[3];
    track_position(&follower->person, sighting->time, expected);
    const float range = apart(drone->position, expected), nearer = fminf(range, sighting->range);
    if (nearer < WORTH_NOTING && apart(expected, sighting->position) > JUMP + JUMP_SHARE * nearer)
        space_note_head(&pilot->space, range == nearer ? expected : sighting->position,
                        clearance(follower));
}

static bool take_sighting(follower_t *follower, pilot_t *pilot, const pose_t *drone,
                          const sighting_t *sighting) {
    track_t *candidate = &follower->candidate;
    if (sighting->range < ALARM_SHARE * follower->settings.distance)
        follower->alarm += follower->alarm < 2 * ALARM;
    else
        follower->alarm -= follower->alarm > 0;
    if (follower_has_person(follower, sighting->time))
        note_jump(follower, pilot, drone, sighting);
    /* Wild predictions sometimes pass the gate, but they do not keep agreeing with each other. */
    if (follower->doubt < MAX_DOUBT && follower_has_person(follower, sighting->time) &&
        track_update(&follower->person, sighting)) {
        follower->doubt -= follower->doubt > 0;
        candidate->sightings = 0;
        if (!follower->has_scale)
            scale_note(&follower->survey, drone->position[2] - pilot->home[2], sighting->range,
                       sighting->position[2] - drone->position[2]);
        return true;
    }
    follower->doubt += follower->doubt < MAX_DOUBT;
    if (sighting->range < WORTH_NOTING)
        space_note_other(&pilot->space, sighting->position, clearance(follower), 1);
    /* An outlier may be the start of the truth. It replaces the track only after a hold. */
    if (seconds_between(candidate->time, sighting->time) > PILOT_STALE ||
        !track_update(candidate, sighting))
        track_start(candidate, sighting);
    if (candidate->sightings < CONFIRMATIONS || pilot->state == PILOT_FOLLOWING)
        return false;
    change_person(follower, pilot, drone);
    return true;
}

bool follower_observe(follower_t *follower, pilot_t *pilot, uint32_t exposed, uint8_t flags,
                      const float *outputs, size_t count) {
    const bool has_presence = follower->traits & TRAIT_PRESENCE;
    const uint8_t harmless = follower->traits & TRAIT_TAKES_PITCH ? 0 : FLAG_STALE_ATTITUDE;
    if (count != 4u + has_presence || flags & ~harmless)
        return false;
    const float presence = has_presence ? outputs[4] : 1;
    const pose_t *drone = pilot_pose_at(pilot, exposed);
    if (!drone || seconds_between(follower->predicted, exposed) <= 0 ||
        !isfinite(outputs[0] + outputs[1] + outputs[2] + outputs[3]) ||
        !(presence >= 0 && presence <= 1))
        return false;
    follower->predicted = exposed;
    if (presence <= PRESENT || !is_plausible(outputs)) {
        follower->candidate.sightings -= follower->candidate.sightings > 0;
        return false;
    }
    const sighting_t sighting = in_world(follower, drone, exposed, outputs);
    follower->sighted = exposed;
    if (sighting.range < REACH)
        follower->within_reach = exposed;
    /* On the ground the drone's frame may drift, and is about to be reset. */
    return pilot_is_aloft(pilot) && take_sighting(follower, pilot, drone, &sighting);
}

/* Whether ducking might leave the drone near this head: it may be a child's that seems larger. */
static bool is_low(const follower_t *follower, const pilot_t *pilot, float head_z) {
    const float above = head_z - pilot->home[2] - pilot->height;
    const float least = fminf(above, above * follower->scale / CHILD_SCALE);
    const float above_floor = pilot->height + least - pilot->settings.floor;
    return follower->settings.height_offset < 0 && above_floor < HEAD_ROOM;
}

/* Whether they are too near, or about to be. A low head takes longer to get away from. A range that
 * jumps looks the same, so the drone first dives, which it can undo, and lands only within reach.
 */
static bool is_coming(follower_t *follower, const pilot_t *pilot, const pose_t *drone,
                      const track_t *track) {
    float head[3], velocity[3];
    track_position(track, track->time, head);
    track_velocity(track, velocity);
    const float bearing = bearing_of(drone->position, head), range = apart(drone->position, head);
    const float receding = dot(velocity, (const float[2]){cosf(bearing), sinf(bearing)});
    const bool low = is_low(follower, pilot, head[2]);
    const bool comes = range + (low ? DIVING_FORESIGHT : FORESIGHT) * fminf(receding, 0) <
                       ALARM_SHARE * follower->settings.distance;
    follower->is_diving |= comes && low;
    follower->must_land |= low && range < REACH;
    return comes;
}

/* Somebody is too near, is about to be, or has vanished while near. Only the sight of the person
 * at a safe distance ends that. */
static void judge_crowding(follower_t *follower, const pilot_t *pilot, const pose_t *drone,
                           bool is_tracked, uint32_t now) {
    const track_t *person = &follower->person, *other = &follower->candidate;
    float head[3];
    track_position(person, person->time, head);
    const bool is_near = apart(drone->position, head) < clearance(follower);
    const bool is_watched = is_tracked && follower->has_followed;
    const bool has_other =
        other->sightings >= CONFIRMATIONS && seconds_between(other->time, now) < PILOT_STALE;
    if ((follower_has_person(follower, now) &&
         (is_coming(follower, pilot, drone, person) || (is_near && !is_watched))) ||
        (has_other && is_coming(follower, pilot, drone, other)) || follower->alarm >= ALARM)
        follower->is_crowded = true;
    else if (is_tracked && !is_near && !follower->alarm)
        follower->is_crowded = follower->is_diving = false;
}

static const char *reason_to_land(const follower_t *follower, const pilot_t *pilot, uint32_t now) {
    const float patience = pilot->settings.patience;
    if (!pilot_is_aloft(pilot))
        return seconds_between(follower->within_reach, now) < PILOT_STALE ? "somebody is within 1 m"
                                                                          : NULL;
    if (follower->must_land)
        return "somebody came too near";
    if (follower->is_crowded && (seconds_between(follower->sighted, now) > VANISHING ||
                                 seconds_between(follower->uncrowded, now) > patience))
        return "somebody came too near";
    if (pilot->state == PILOT_HOLDING && seconds_between(pilot->entered, now) > patience &&
        seconds_between(follower->predicted, now) < PILOT_STALE)
        return "the person stayed lost";
    return NULL;
}

/* Once, when the first climb is over and before the drone sets off. The paper's protocol, which
 * circles at eye height, scores the model's own range. */
static void adopt_scale(follower_t *follower, const pilot_t *pilot, const pose_t *drone) {
    const bool is_papers = pilot->settings.roam && follower->settings.height_offset >= 0;
    follower->has_scale = true;
    follower->scale = is_papers ? 1 : scale_found(&follower->survey);
    track_shrink(&follower->person, drone->position, follower->scale);
    follower->candidate.sightings = 0;
}

void follower_wish(follower_t *follower, pilot_t *pilot, uint32_t now) {
    const pose_t *drone = pilot_pose(pilot, now);
    const bool is_tracked =
        follower->person.sightings && seconds_between(follower->person.time, now) < PILOT_STALE;
    if (drone)
        judge_crowding(follower, pilot, drone, is_tracked, now);
    /* Ducking can take a near head out of the picture, so a short relief does not count. */
    if (follower->alarm >= ALARM)
        follower->alarmed = now;
    if (!follower->is_crowded && seconds_between(follower->alarmed, now) > RELIEF)
        follower->uncrowded = now;
    if (pilot->state != PILOT_FOLLOWING && pilot->height < pilot->settings.take_off_height + LOW)
        follower->waited_low = now;
    follower->is_looking =
        !pilot->settings.roam && seconds_between(follower->waited_low, now) < LOOKING;
    if (drone && !follower->has_scale && !follower->is_looking && pilot->state == PILOT_FOLLOWING)
        adopt_scale(follower, pilot, drone);
    follower->has_followed |= is_tracked && !follower->is_crowded;

    /* From eye height, a drone that ducked would not find a near person again. */
    const bool is_blind = follower->settings.height_offset < 0 && follower->has_followed &&
                          !follower_has_person(follower, now);
    /* Unseen, a child could walk into it even at its floor. */
    const bool hides = follower->has_followed &&
                       seconds_between(follower->person.time, now) > VANISHING &&
                       is_low(follower, pilot, follower->person.axes[2].position);
    pilot_wish_t wish = {.time = follower->predicted,
                         .duck = follower->is_crowded || is_blind || hides,
                         .dive = follower->is_diving || hides};
    if ((wish.reason = reason_to_land(follower, pilot, now))) {
        wish.kind = WISH_LAND;
    } else if (drone && is_tracked && follower->has_followed) {
        wish.kind = WISH_MOVE;
        wish.motion = guide(follower, &pilot->settings, drone, now);
        wish.reason = "the person is seen";
    } else {
        wish.reason = "the person is not seen";
    }
    pilot->wish = wish;
}
