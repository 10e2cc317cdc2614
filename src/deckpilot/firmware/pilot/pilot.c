#include "pilot.h"

#include <stddef.h>

#include "command.h"
#include "maths.h"

/* Seconds */
#define POSITION_PATIENCE 1.0f
#define BATTERY_PATIENCE 1.0f  /* the voltage dips whenever the motors pull */
#define GROUND_PATIENCE 3.0f   /* for each step before the take-off */
#define TAKE_OFF_PATIENCE 4.0f /* beyond what the climb should take */
#define LINK_PATIENCE 8.0f     /* by then the drone has landed by itself */
#define RESET_SECONDS 0.3f
#define TOUCHDOWN_SECONDS 0.3f
#define LONGEST_STEP 0.05f

#define TAKE_OFF_RESERVE_VOLTS 0.5f

/* Metres */
#define STRAYING 0.7f /* past the fence or the ceiling */
#define GROUND 0.05f
#define HEIGHT_NOISE 0.03f
#define FUTILE_SINKING 1.0f /* a drone that is told to sink so far, and does not, is resting */
#define NEAR_ORIGIN 0.2f    /* radians too */

enum {
    FRESH = 1 << 0,
    MOVE_WISHED = 1 << 1,
    LANDING_WISHED = 1 << 2,
    STAYED_STALE = 1 << 3,
    POSITIONED = 1 << 4,
    POSITION_LOST = 1 << 5,
    SETTLED = 1 << 6,
    CHARGED = 1 << 7,
    BATTERY_LOW = 1 << 8,
    RAISED = 1 << 9,
    AT_HEIGHT = 1 << 10,
    ON_GROUND = 1 << 11,
    AT_REST = 1 << 12,
    STRAYED = 1 << 13,
    OVERDUE = 1 << 14, /* it has been in this state for too long */
    TIME_UP = 1 << 15,
    LINK_LOST = 1 << 16,
    LINK_GONE = 1 << 17,
    CAN_FLY = 1 << 18,
    STOPPED = 1 << 19,
    LANDING_ASKED = 1 << 20,
    TAKEN_OVER = 1 << 21,
};

#define IN(state) (1u << PILOT_##state)
#define BEFORE (IN(WAITING) | IN(ARMING) | IN(SETTLING))
#define FLYING (IN(TAKING_OFF) | IN(FOLLOWING) | IN(HOLDING))
#define ALOFT (FLYING | IN(LANDING))
#define AS_WISHED NULL

/* The first row that applies is taken. */
static const struct {
    unsigned from, needs, unless;
    pilot_state_t to;
    const char *reason;
} TRANSITIONS[] = {
    {BEFORE | ALOFT, TAKEN_OVER, 0, PILOT_YIELDED, "a pilot took over"},
    {BEFORE, STOPPED, 0, PILOT_REFUSED, "the drone's supervisor has stopped it"},
    {ALOFT, STOPPED, 0, PILOT_CRASHED, "the drone's supervisor has stopped it"},

    {BEFORE, LANDING_ASKED, 0, PILOT_REFUSED, "asked to stop"},
    {IN(WAITING), FRESH | POSITIONED | CHARGED, RAISED | LANDING_WISHED, PILOT_ARMING,
     "the checks have passed"},
    {IN(ARMING), CAN_FLY, 0, PILOT_SETTLING, "it is armed"},
    {IN(SETTLING), SETTLED | POSITIONED | CAN_FLY | FRESH, RAISED | LANDING_WISHED,
     PILOT_TAKING_OFF, "all is ready"},
    {IN(ARMING) | IN(SETTLING), OVERDUE, CAN_FLY, PILOT_REFUSED, "it cannot be armed"},
    {BEFORE, OVERDUE, POSITIONED, PILOT_REFUSED, "there is no position estimate"},
    {IN(SETTLING), OVERDUE, SETTLED, PILOT_REFUSED, "the estimator was not reset"},
    {IN(WAITING), OVERDUE, CHARGED, PILOT_REFUSED, "the battery is low"},
    {BEFORE, OVERDUE | RAISED, 0, PILOT_REFUSED, "it does not stand on the floor"},
    {BEFORE, OVERDUE | LANDING_WISHED, 0, PILOT_REFUSED, AS_WISHED},
    {BEFORE, OVERDUE, 0, PILOT_REFUSED, "there are no fresh predictions"},

    {FLYING, LINK_LOST, 0, PILOT_LANDING, "the link to the drone was lost"},
    {FLYING, 0, CAN_FLY, PILOT_CRASHED, "the drone's supervisor has stopped it"},
    {FLYING, LANDING_ASKED, 0, PILOT_LANDING, "asked to stop"},
    {FLYING, POSITION_LOST, 0, PILOT_LANDING, "the position estimate was lost"},
    {FLYING, BATTERY_LOW, 0, PILOT_LANDING, "the battery is low"},
    {FLYING, STRAYED, 0, PILOT_LANDING, "it strayed past the fence or the ceiling"},
    {FLYING, LANDING_WISHED, 0, PILOT_LANDING, AS_WISHED},
    {IN(TAKING_OFF), AT_HEIGHT, 0, PILOT_HOLDING, "at take-off height"},
    {IN(TAKING_OFF), OVERDUE, 0, PILOT_LANDING, "it did not climb"},
    {IN(FOLLOWING) | IN(HOLDING), TIME_UP, 0, PILOT_LANDING, "the time is up"},
    {IN(FOLLOWING), 0, POSITIONED, PILOT_HOLDING, "the position is uncertain"},
    {IN(FOLLOWING), 0, FRESH, PILOT_HOLDING, "predictions are stale"},
    {IN(FOLLOWING), 0, MOVE_WISHED, PILOT_HOLDING, AS_WISHED},
    {IN(HOLDING), FRESH | MOVE_WISHED | POSITIONED, 0, PILOT_FOLLOWING, AS_WISHED},
    {IN(HOLDING), STAYED_STALE, 0, PILOT_LANDING, "predictions stayed stale"},

    {IN(LANDING), ON_GROUND, 0, PILOT_LANDED, "on the ground"},
    {IN(LANDING), AT_REST, 0, PILOT_LANDED, "it can sink no further"},
    {IN(LANDING), 0, CAN_FLY, PILOT_LANDED, "the drone has disarmed"},
    {IN(LANDING), LINK_GONE, 0, PILOT_CUT_OFF, "the drone was left to land by itself"},
};

const char *pilot_state_name(pilot_state_t state) {
    static const char *const NAMES[] = {"waiting", "taking off", "following", "holding",
                                        "landing", "landed",     "refused",   "yielded",
                                        "arming",  "settling",   "crashed",   "link lost"};
    return NAMES[state];
}

bool pilot_is_aloft(const pilot_t *pilot) {
    return 1u << pilot->state & ALOFT;
}

bool pilot_has_ended(const pilot_t *pilot) {
    return !(1u << pilot->state & (BEFORE | ALOFT));
}

static float low_volts(const pilot_settings_t *settings, float drones_own) {
    return fmaxf(settings->low_battery, drones_own);
}

float pilot_take_off_volts(const pilot_settings_t *settings, float drones_own) {
    return low_volts(settings, drones_own) + TAKE_OFF_RESERVE_VOLTS;
}

void pilot_start(pilot_t *pilot, const pilot_settings_t *settings, uint32_t now) {
    *pilot = (pilot_t){.settings = *settings, .reason = "started"};
    pilot->stepped = pilot->entered = pilot->heard = pilot->positioned = pilot->charged = now;
    pilot->lifted = now;
    pilot->wish.time = pilot->measured = now - (uint32_t)(2e6f * PILOT_STALE);
}

static const pose_t *pose_before(const pilot_t *pilot, uint32_t steps) {
    return &pilot->history[(pilot->samples - 1 - steps) % PILOT_HISTORY];
}

const pose_t *pilot_pose(const pilot_t *pilot, uint32_t now) {
    const bool is_known = pilot->samples && seconds_between(pilot->positioned, now) < PILOT_STALE;
    return is_known ? pose_before(pilot, 0) : NULL;
}

const pose_t *pilot_pose_at(const pilot_t *pilot, uint32_t time) {
    const pose_t *nearest = NULL;
    float least = PILOT_STALE / 3;
    for (uint32_t steps = 0; steps < pilot->samples && steps < PILOT_HISTORY; steps++) {
        const float off = fabsf(seconds_between(pose_before(pilot, steps)->time, time));
        if (off < least) {
            nearest = pose_before(pilot, steps);
            least = off;
        }
    }
    return nearest;
}

void pilot_observe(pilot_t *pilot, const pilot_drone_t *drone) {
    const pose_t *pose = &drone->pose;
    const float *at = pose->position;
    /* After a pause of this computer, the drone is well into a landing of its own. */
    if (pilot_is_aloft(pilot) && seconds_between(pilot->heard, pose->time) > POSITION_PATIENCE)
        pilot->had_gap = true;
    pilot->drone = *drone;
    pilot->heard = pose->time;
    const bool before_reset = pilot->state == PILOT_WAITING || pilot->state == PILOT_ARMING;
    if (!positioning_problem(&drone->positioning, before_reset) &&
        isfinite(at[0] + at[1] + at[2] + pose->yaw)) {
        pilot->history[pilot->samples++ % PILOT_HISTORY] = *pose;
        pilot->positioned = pose->time;
    }
    if (positioning_has_height(&drone->positioning) && isfinite(at[2])) {
        pilot->height = at[2] - pilot->home[2];
        pilot->measured = pose->time;
    }
    if (pilot->height > GROUND || pilot->measured != pose->time)
        pilot->lifted = pose->time;
    if (drone->battery_volts >= low_volts(&pilot->settings, drone->low_volts))
        pilot->charged = pose->time;
}

static unsigned of_wish(pilot_t *pilot, uint32_t now) {
    const pilot_wish_t *wish = &pilot->wish;
    const float *velocity = wish->motion.velocity;
    const bool is_fresh = fabsf(seconds_between(wish->time, now)) < PILOT_STALE;
    const bool is_finite = isfinite(length(velocity) + velocity[2] + wish->motion.yaw_rate);
    if (is_fresh)
        pilot->wished = now;
    return FRESH * is_fresh | MOVE_WISHED * (wish->kind == WISH_MOVE && is_finite) |
           LANDING_WISHED * (wish->kind == WISH_LAND) |
           STAYED_STALE * (seconds_between(pilot->wished, now) > pilot->settings.patience);
}

static unsigned of_place(const pilot_t *pilot, uint32_t now) {
    const pilot_settings_t *settings = &pilot->settings;
    const pose_t *pose = pose_before(pilot, 0);
    const bool is_reset = seconds_between(pilot->entered, pose->time) > RESET_SECONDS &&
                          length(pose->position) < NEAR_ORIGIN && fabsf(pose->yaw) < NEAR_ORIGIN;
    const bool is_measured = seconds_between(pilot->measured, now) < PILOT_STALE;
    const float unseen_way_down = is_measured ? 0 : 1.25f * pilot->sinking_from;
    return POSITIONED * (pilot_pose(pilot, now) != NULL) |
           POSITION_LOST * (seconds_between(pilot->positioned, now) > POSITION_PATIENCE) |
           SETTLED * (!pilot->needs_reset || is_reset) |
           RAISED * (pose->position[2] > HIGHEST_FLOOR) |
           AT_HEIGHT * (pilot->height > settings->take_off_height - GROUND) |
           ON_GROUND * (is_measured &&
                        seconds_between(pilot->lifted, pilot->heard) > TOUCHDOWN_SECONDS &&
                        seconds_between(pilot->entered, now) > TOUCHDOWN_SECONDS) |
           AT_REST * (pilot->sinking > FUTILE_SINKING + unseen_way_down) |
           STRAYED * (apart(pilot->home, pose->position) > settings->fence + STRAYING ||
                      pilot->height > settings->ceiling + STRAYING);
}

static unsigned of_drone(const pilot_t *pilot, uint32_t now) {
    const pilot_drone_t *drone = &pilot->drone;
    const float silence = fmaxf(seconds_between(pilot->heard, now), drone->unanswered);
    return CHARGED *
               (drone->battery_volts >= pilot_take_off_volts(&pilot->settings, drone->low_volts)) |
           BATTERY_LOW * (seconds_between(pilot->charged, pilot->heard) > BATTERY_PATIENCE) |
           LINK_LOST * (silence > POSITION_PATIENCE || pilot->had_gap) |
           LINK_GONE * (silence > LINK_PATIENCE) | CAN_FLY * drone->can_fly |
           STOPPED * drone->is_stopped;
}

static unsigned of_time(const pilot_t *pilot, uint32_t now) {
    const pilot_settings_t *settings = &pilot->settings;
    const float patience = pilot->state == PILOT_TAKING_OFF
                               ? settings->take_off_height / settings->max_climb + TAKE_OFF_PATIENCE
                               : GROUND_PATIENCE;
    return OVERDUE * (seconds_between(pilot->entered, now) > patience) |
           TIME_UP * (settings->duration > 0 &&
                      seconds_between(pilot->airborne, now) >= settings->duration);
}

/* The present pose starts the history afresh, since a reset has moved the frame. */
static void make_home(pilot_t *pilot) {
    const pose_t here = *pose_before(pilot, 0);
    pilot->history[0] = here;
    pilot->samples = 1;
    pilot->height = 0;
    for (int i = 0; i < 3; i++)
        pilot->home[i] = pilot->anchor[i] = here.position[i];
    pilot->anchor[2] += pilot->settings.take_off_height;
    pilot->is_anchored = true;
}

static void enter(pilot_t *pilot, pilot_state_t state, const char *reason, uint32_t now) {
    if (state == PILOT_SETTLING)
        pilot->needs_reset = positioning_drifts(&pilot->drone.positioning);
    if (state == PILOT_TAKING_OFF)
        make_home(pilot);
    if (pilot->state == PILOT_TAKING_OFF)
        pilot->airborne = now;
    if (pilot->state == PILOT_FOLLOWING)
        pilot->is_anchored = false;
    pilot->sinking_from = pilot->height;
    pilot->state = state;
    pilot->reason = reason ? reason : pilot->wish.reason ? pilot->wish.reason : "as wished";
    pilot->entered = now;
}

/* Only commands that have reached the drone count. */
static void count_sinking(pilot_t *pilot, uint32_t now, float dt) {
    if (fabsf(pilot->height - pilot->sinking_from) > HEIGHT_NOISE) {
        pilot->sinking_from = pilot->height;
        pilot->sinking = 0;
    }
    if (seconds_between(pilot->heard, now) < LONGEST_STEP && pilot->drone.unanswered < LONGEST_STEP)
        pilot->sinking -= pilot->command.velocity[2] * dt;
}

void pilot_step(pilot_t *pilot, uint32_t now, unsigned requests) {
    const float dt = clamped(seconds_between(pilot->stepped, now), 0, LONGEST_STEP);
    pilot->stepped = now;
    const unsigned holds = of_wish(pilot, now) | of_place(pilot, now) | of_drone(pilot, now) |
                           of_time(pilot, now) | LANDING_ASKED * !!(requests & PILOT_ASK_LANDING) |
                           TAKEN_OVER * !!(requests & PILOT_TAKEN_OVER);
    for (size_t row = 0; row < sizeof TRANSITIONS / sizeof *TRANSITIONS; row++) {
        const unsigned needs = TRANSITIONS[row].needs;
        if (TRANSITIONS[row].from & 1u << pilot->state && (holds & needs) == needs &&
            !(holds & TRANSITIONS[row].unless)) {
            enter(pilot, TRANSITIONS[row].to, TRANSITIONS[row].reason, now);
            break;
        }
    }
    const pose_t *pose = pilot_pose(pilot, now);
    if (pilot_is_aloft(pilot) && pose)
        space_update(&pilot->space, pose, holds & FRESH, dt);
    pilot->command =
        pilot_is_aloft(pilot) ? next_command(pilot, pose, dt) : (pilot_motion_t){{0, 0, 0}, 0};
    if (pilot->state == PILOT_LANDING)
        count_sinking(pilot, now, dt);
}
