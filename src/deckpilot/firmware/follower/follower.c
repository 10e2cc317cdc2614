#include "follower.h"

#include <math.h>
#include <stddef.h>

#include "guidance.h"

/* Seconds */
#define STALE 0.3f /* for predictions, the track and the drone's state alike */
#define POSITION_PATIENCE 1.0f
#define BATTERY_PATIENCE 1.0f /* the voltage dips whenever the motors pull */
#define WAITING_PATIENCE 3.0f
#define TAKE_OFF_PATIENCE 4.0f /* beyond what the climb should take */
#define FORGETTING 1.0f        /* after this, a sighting is no longer compared with the track */
#define LONGEST_STEP 0.05f

#define CONFIRMATIONS 6 /* sightings that must agree before they are taken as a person */
#define MAX_DOUBT 12    /* outliers, less the sightings that fitted since */
#define PRESENT 0.5f
#define TAKE_OFF_RESERVE_VOLTS 0.5f

/* Metres */
#define STRAYING 0.7f  /* past the fence or the ceiling */
#define CLEARANCE 1.0f /* from a head, horizontally, to take off */
/* Landing ends at the height of the take-off, so from a table it would end in mid-air. */
#define HIGHEST_FLOOR 0.3f

enum {
    FRESH = 1 << 0,
    TRACKED = 1 << 1,
    POSITIONED = 1 << 2,
    CHARGED = 1 << 3,
    AT_HEIGHT = 1 << 4,
    ON_GROUND = 1 << 5,
    OVERDUE = 1 << 6, /* it has been in this state for too long */
    TIME_UP = 1 << 7,
    POSITION_LOST = 1 << 8,
    BATTERY_LOW = 1 << 9,
    STRAYED = 1 << 10,
    LANDING_ASKED = 1 << 11,
    PILOT = 1 << 12,
    RAISED = 1 << 13,
    CROWDED = 1 << 14,
    UNHEARD = 1 << 15, /* the drone's states do not arrive at all */
};

#define IN(state) (1u << FOLLOWER_##state)
#define ALOFT (IN(TAKING_OFF) | IN(FOLLOWING) | IN(HOLDING))

/* The first row that applies is taken. */
static const struct {
    unsigned from, needs, unless;
    follower_state_t to;
    const char *reason;
} TRANSITIONS[] = {
    {IN(WAITING) | ALOFT | IN(LANDING), PILOT, 0, FOLLOWER_YIELDED, "a pilot took over"},
    {IN(WAITING), LANDING_ASKED, 0, FOLLOWER_REFUSED, "asked to stop"},
    {IN(WAITING), FRESH | POSITIONED | CHARGED, RAISED | CROWDED, FOLLOWER_TAKING_OFF,
     "all is ready"},
    {IN(WAITING), OVERDUE, POSITIONED, FOLLOWER_REFUSED, "there is no position estimate"},
    {IN(WAITING), OVERDUE, CHARGED, FOLLOWER_REFUSED, "the battery is low"},
    {IN(WAITING), OVERDUE | RAISED, 0, FOLLOWER_REFUSED, "it does not stand on the floor"},
    {IN(WAITING), OVERDUE | CROWDED, 0, FOLLOWER_REFUSED, "somebody is within 1 m"},
    {IN(WAITING), OVERDUE, 0, FOLLOWER_REFUSED, "there are no fresh predictions"},
    {ALOFT, LANDING_ASKED, 0, FOLLOWER_LANDING, "asked to stop"},
    {ALOFT, POSITION_LOST | UNHEARD, 0, FOLLOWER_LANDING, "the link to the drone was lost"},
    {ALOFT, POSITION_LOST, 0, FOLLOWER_LANDING, "the position estimate was lost"},
    {ALOFT, BATTERY_LOW, 0, FOLLOWER_LANDING, "the battery is low"},
    {ALOFT, STRAYED, 0, FOLLOWER_LANDING, "it strayed past the fence or the ceiling"},
    {IN(TAKING_OFF), AT_HEIGHT, 0, FOLLOWER_HOLDING, "at take-off height"},
    {IN(TAKING_OFF), OVERDUE, 0, FOLLOWER_LANDING, "it did not climb"},
    {IN(FOLLOWING) | IN(HOLDING), TIME_UP, 0, FOLLOWER_LANDING, "the time is up"},
    {IN(FOLLOWING), 0, POSITIONED, FOLLOWER_HOLDING, "the position is uncertain"},
    {IN(FOLLOWING), 0, FRESH, FOLLOWER_HOLDING, "predictions are stale"},
    {IN(FOLLOWING), 0, TRACKED, FOLLOWER_HOLDING, "the person is not seen"},
    {IN(HOLDING), FRESH | TRACKED | POSITIONED, 0, FOLLOWER_FOLLOWING, "the person is seen"},
    {IN(HOLDING), OVERDUE, FRESH, FOLLOWER_LANDING, "predictions stayed stale"},
    {IN(HOLDING), OVERDUE, 0, FOLLOWER_LANDING, "the person stayed lost"},
    {IN(LANDING), ON_GROUND, 0, FOLLOWER_LANDED, "on the ground"},
    {IN(LANDING), OVERDUE, 0, FOLLOWER_LANDED, "it has had time to reach the ground"},
};

const char *follower_state_name(follower_state_t state) {
    static const char *const NAMES[] = {"waiting", "taking off", "following", "holding",
                                        "landing", "landed",     "refused",   "yielded"};
    return NAMES[state];
}

void follower_start(follower_t *follower, const follower_settings_t *settings, uint32_t now) {
    *follower = (follower_t){.settings = *settings, .reason = "started"};
    follower->stepped = follower->entered = follower->positioned = follower->charged = now;
    follower->heard = now;
    follower->crowded = now - (uint32_t)(FORGETTING * 1e6f);
}

static const follower_drone_t *sample_before(const follower_t *follower, uint32_t steps) {
    return &follower->history[(follower->samples - 1 - steps) % FOLLOWER_HISTORY];
}

void follower_observe_drone(follower_t *follower, const follower_drone_t *drone) {
    const float *at = drone->position;
    follower->heard = drone->time;
    if (drone->position_valid && isfinite(at[0] + at[1] + at[2] + drone->yaw)) {
        follower->history[follower->samples++ % FOLLOWER_HISTORY] = *drone;
        follower->positioned = drone->time;
    }
    if (drone->battery_volts >= follower->settings.low_battery)
        follower->charged = drone->time;
}

/* Latency compensation: where the drone was when the frame was exposed. */
static const follower_drone_t *drone_at(const follower_t *follower, uint32_t time) {
    const follower_drone_t *nearest = NULL;
    float least = STALE / 3;
    for (uint32_t steps = 0; steps < follower->samples && steps < FOLLOWER_HISTORY; steps++) {
        const float apart = fabsf(seconds_between(sample_before(follower, steps)->time, time));
        if (apart < least) {
            nearest = sample_before(follower, steps);
            least = apart;
        }
    }
    return nearest;
}

/* Whether a camera like the deck's could have seen a head there. NaN fails every comparison. */
static bool is_plausible(const float pose[4]) {
    return pose[0] > 0.1f && pose[0] < 10 && fabsf(pose[1]) < 1.5f * pose[0] + 0.3f &&
           fabsf(pose[2]) < 3 && fabsf(pose[3]) < 2 * PI;
}

static sighting_t in_world(const follower_settings_t *settings, const follower_drone_t *drone,
                           uint32_t exposed, const float pose[4]) {
    const float down = settings->trim_pitch, yaw = drone->yaw + settings->trim_yaw;
    const float forward = cosf(down) * pose[0] + sinf(down) * pose[2];
    return (sighting_t){
        .time = exposed,
        .position = {drone->position[0] + cosf(yaw) * forward - sinf(yaw) * pose[1],
                     drone->position[1] + sinf(yaw) * forward + cosf(yaw) * pose[1],
                     drone->position[2] + cosf(down) * pose[2] - sinf(down) * pose[0]},
        .heading = yaw + pose[3] + PI,
        .range = sqrtf(pose[0] * pose[0] + pose[1] * pose[1]),
    };
}

bool follower_observe_person(follower_t *follower, uint32_t exposed, const float pose[4],
                             float presence) {
    const bool is_news =
        !follower->has_prediction || seconds_between(follower->predicted, exposed) > 0;
    const follower_drone_t *drone = drone_at(follower, exposed);
    if (!drone || !is_news || !isfinite(pose[0] + pose[1] + pose[2] + pose[3]) ||
        !(presence >= 0 && presence <= 1))
        return false;
    follower->has_prediction = true;
    follower->predicted = exposed;
    track_t *person = &follower->person, *candidate = &follower->candidate;
    if (presence <= PRESENT || !is_plausible(pose)) {
        candidate->sightings = 0;
        return false;
    }
    const sighting_t sighting = in_world(&follower->settings, drone, exposed, pose);
    if (sighting.range < CLEARANCE)
        follower->crowded = exposed;
    /* Wild predictions sometimes pass the gate, but they do not keep agreeing with each other. */
    if (follower->doubt < MAX_DOUBT && track_update(person, &sighting)) {
        follower->doubt -= follower->doubt > 0;
        candidate->sightings = 0;
        return true;
    }
    follower->doubt += follower->doubt < MAX_DOUBT;
    /* An outlier may be the start of the truth. It replaces the track only after a hold. */
    if (seconds_between(candidate->time, exposed) > STALE || !track_update(candidate, &sighting))
        track_start(candidate, &sighting);
    if (candidate->sightings < CONFIRMATIONS || follower->state == FOLLOWER_FOLLOWING)
        return false;
    *person = *candidate;
    follower->doubt = 0;
    candidate->sightings = 0;
    return true;
}

static float patience(const follower_t *follower) {
    const follower_settings_t *settings = &follower->settings;
    switch (follower->state) {
    case FOLLOWER_WAITING:
        return WAITING_PATIENCE;
    case FOLLOWER_TAKING_OFF:
        return settings->take_off_height / settings->max_climb + TAKE_OFF_PATIENCE;
    case FOLLOWER_LANDING:
        return follower->landing_height / TOUCHDOWN_SPEED + 1;
    default:
        return settings->patience;
    }
}

static unsigned conditions(const follower_t *follower, uint32_t now) {
    const follower_settings_t *settings = &follower->settings;
    const follower_drone_t *drone = sample_before(follower, 0);
    const float unpositioned = seconds_between(follower->positioned, now);
    const bool is_positioned = follower->samples && unpositioned < STALE;
    const float x = drone->position[0] - follower->home[0],
                y = drone->position[1] - follower->home[1];
    const float height = drone->position[2] - follower->home[2];
    const float aloft = seconds_between(follower->airborne, now);
    return FRESH * (follower->has_prediction && seconds_between(follower->predicted, now) < STALE) |
           TRACKED *
               (follower->person.sightings && seconds_between(follower->person.time, now) < STALE) |
           POSITIONED * is_positioned |
           CHARGED * (drone->battery_volts >= settings->low_battery + TAKE_OFF_RESERVE_VOLTS) |
           AT_HEIGHT * (height > settings->take_off_height - 0.05f) |
           ON_GROUND * (is_positioned && height < 0.05f) |
           OVERDUE * (seconds_between(follower->entered, now) > patience(follower)) |
           TIME_UP * (settings->duration > 0 && aloft >= settings->duration) |
           POSITION_LOST * (unpositioned > POSITION_PATIENCE) |
           BATTERY_LOW * (seconds_between(follower->charged, now) > BATTERY_PATIENCE) |
           RAISED * (drone->position[2] > HIGHEST_FLOOR) |
           CROWDED * (seconds_between(follower->crowded, now) < STALE) |
           UNHEARD * (seconds_between(follower->heard, now) > STALE) |
           STRAYED * (sqrtf(x * x + y * y) > settings->fence + STRAYING ||
                      height > settings->ceiling + STRAYING);
}

static void enter(follower_t *follower, follower_state_t state, const char *reason, uint32_t now) {
    const float *position = sample_before(follower, 0)->position,
                *velocity = follower->command.velocity;
    const float speed = sqrtf(velocity[0] * velocity[0] + velocity[1] * velocity[1]);
    const float braking_time = speed / follower->settings.max_acceleration;
    for (int i = 0; i < 3; i++) {
        follower->anchor[i] = position[i] + (i < 2 ? velocity[i] * braking_time / 2 : 0);
        if (state == FOLLOWER_TAKING_OFF)
            follower->home[i] = position[i];
    }
    if (state == FOLLOWER_TAKING_OFF || follower->state == FOLLOWER_TAKING_OFF) {
        follower->anchor[2] = follower->home[2] + follower->settings.take_off_height;
        follower->airborne = now;
    }
    follower->landing_height = fmaxf(position[2] - follower->home[2], 0);
    follower->state = state;
    follower->reason = reason;
    follower->entered = now;
}

void follower_step(follower_t *follower, uint32_t now, unsigned requests) {
    const float dt = clamped(seconds_between(follower->stepped, now), 0, LONGEST_STEP);
    follower->stepped = now;
    if (seconds_between(follower->person.time, now) > FORGETTING)
        follower->person.sightings = 0;

    const unsigned holds = conditions(follower, now) |
                           LANDING_ASKED * !!(requests & FOLLOWER_ASK_LANDING) |
                           PILOT * !!(requests & FOLLOWER_PILOT_ACTIVE);
    for (size_t row = 0; row < sizeof TRANSITIONS / sizeof *TRANSITIONS; row++) {
        const unsigned needs = TRANSITIONS[row].needs;
        if (TRANSITIONS[row].from & 1u << follower->state && (holds & needs) == needs &&
            !(holds & TRANSITIONS[row].unless)) {
            enter(follower, TRANSITIONS[row].to, TRANSITIONS[row].reason, now);
            break;
        }
    }
    if (1u << follower->state & (ALOFT | IN(LANDING)))
        follower->command =
            guide(follower, holds & POSITIONED ? sample_before(follower, 0) : NULL, now, dt);
    else
        follower->command = (follower_command_t){{0, 0, 0}, 0};
}
