#include "onboard.h"

#include "deck_needs.h"
#include "maths.h"

#define RADIANS_PER_DEGREE 0.017453292f
#define DECK_PATIENCE 3.0f   /* seconds */
#define START_METRES 2.5f    /* where the person is told to stand */
#define EXTERNAL_US 1000000u /* for which an external position counts */
#define PILOT_SILENCE_MS 2000u
#define NO_RANGE_MM 8000
#define MAX_BLIND_SECONDS 600.0f

void onboard_init(onboard_t *onboard) {
#define SET_LIMIT(name, standard, low, high) onboard->parameters.limits.name = standard;
#define SET_SETTING(name, standard, low, high) onboard->parameters.settings.name = standard;
    PILOT_SETTINGS(SET_LIMIT)
    FOLLOWER_SETTINGS(SET_SETTING)
    onboard->parameters.gimbal = 1;
}

void onboard_receive(onboard_t *onboard, const uint8_t *bytes, size_t count, uint32_t now) {
    if (!deck_peer_receive(&onboard->deck, bytes, count, now))
        return;
    const deck_prediction_t *seen = &onboard->deck.prediction;
    onboard->prediction_age_ms = 1000 * seconds_between(seen->exposed, now);
    if (onboard->stage == ONBOARD_RUNNING)
        onboard->used_predictions +=
            follower_observe(&onboard->follower, &onboard->pilot, seen->exposed, seen->flags,
                             seen->outputs, seen->count);
}

static void watch_external_position(onboard_t *onboard, const craft_t *craft) {
    if (craft->external_position != onboard->external_position) {
        onboard->external_position = craft->external_position;
        onboard->externally_positioned = craft->time;
        onboard->has_external_position = true;
    } else if (craft->time - onboard->externally_positioned > EXTERNAL_US) {
        onboard->has_external_position = false;
    }
}

static pilot_drone_t drone_of(const onboard_t *onboard, const craft_t *craft) {
    const float *at = craft->position, *place = craft->position_variance;
    pilot_drone_t drone = {
        .pose = {craft->time, {at[0], at[1], at[2]}, craft->yaw * RADIANS_PER_DEGREE},
        .positioning = {.place_variance = {place[0], place[1], place[2]},
                        .speed_variance = {craft->velocity_variance[0],
                                           craft->velocity_variance[1]},
                        .uses_kalman = craft->uses_kalman,
                        .has_flow = craft->has_flow_deck,
                        .has_absolute = craft->has_position_deck || onboard->has_external_position},
        .battery_volts = craft->battery_volts,
        .low_volts = craft->low_volts,
        .can_fly = craft->can_fly,
        .is_stopped = craft->is_grounded,
    };
    for (int side = 0; side < RANGES; side++) {
        const bool is_read = craft->has_multiranger && craft->ranges_mm[side] < NO_RANGE_MM;
        drone.ranges[side] = is_read ? craft->ranges_mm[side] / 1000 : NAN;
    }
    return drone;
}

/* Our setpoints leave the priority low, and the planner stays disabled until it is commanded. */
static bool is_piloted(const onboard_t *onboard, const craft_t *craft) {
    if (onboard->has_control)
        return craft->is_outranked || !craft->planner_is_disabled;
    /* A client that has gone leaves its priority behind. */
    return craft->is_flying || craft->planner_is_flying ||
           (craft->is_outranked && craft->setpoint_age_ms < PILOT_SILENCE_MS);
}

/* Whoever takes over in flight with no thrust, as cflib does when it disconnects, would drop the
 * drone. That ends the flight with a landing, which nothing but the emergency stop interrupts. The
 * thrust shows a moment after the priority, so a take-over takes two steps. */
static bool is_taken_over(onboard_t *onboard, const craft_t *craft) {
    const bool is_overruled = !onboard->insists && is_piloted(onboard, craft);
    if (!pilot_is_aloft(&onboard->pilot))
        return is_overruled;
    onboard->insists |= is_overruled && craft->thrust <= 0;
    const bool is_lasting = is_overruled && onboard->was_overruled && !onboard->insists;
    onboard->was_overruled = is_overruled;
    return is_lasting;
}

static void finish(onboard_t *onboard, pilot_state_t phase, const char *reason) {
    if (onboard->has_control && phase != PILOT_YIELDED)
        craft_stop();
    onboard->stage = ONBOARD_IDLE;
    onboard->phase = phase == PILOT_CRASHED ? PILOT_LANDED : phase;
    onboard->has_control = onboard->was_overruled = onboard->insists = false;
    onboard->parameters.start = 0;
    craft_print(pilot_state_name(phase), reason);
}

static const char *parameters_problem(const onboard_parameters_t *given) {
#define CHECK(value, name, low, high)                                                              \
    if (!(value >= low && value <= high))                                                          \
        return "follow." #name " is out of range";
#define CHECK_LIMIT(name, standard, low, high) CHECK(given->limits.name, name, low, high)
#define CHECK_SETTING(name, standard, low, high) CHECK(given->settings.name, name, low, high)
    PILOT_SETTINGS(CHECK_LIMIT)
    FOLLOWER_SETTINGS(CHECK_SETTING)
    CHECK(given->blind_seconds, blind_seconds, 0, MAX_BLIND_SECONDS)
    const pilot_settings_t *limits = &given->limits;
    if (limits->take_off_height < limits->floor || limits->take_off_height > limits->ceiling)
        return "follow.take_off_height must lie between the floor and the ceiling";
    return NULL;
}

/* Returns why there will be no flight, if that is known. */
static const char *check(onboard_t *onboard, const craft_t *craft) {
    static const char *const DECK_PROBLEMS[] = {
        [DECK_NOT_UP] = "the deck has not passed its bring-up",
        [DECK_NO_POSE] = "the deck's model does not give a pose in metres",
        [DECK_NO_PRESENCE] = "the deck's model has no presence output; set follow.blind_seconds",
    };
    onboard_parameters_t given = onboard->parameters;
    deck_peer_t *deck = &onboard->deck;
    const uint8_t traits = deck->status.traits;
    if (given.start != 1)
        return "follow.start is not 1";
    if (is_piloted(onboard, craft))
        return "it is flying already, or a pilot is sending setpoints";
    const char *problem = parameters_problem(&given);
    if (!problem && deck->is_answering)
        problem =
            DECK_PROBLEMS[follower_judge_deck(deck->status.stages, traits, given.blind_seconds)];
    if (problem)
        return problem;
    if (!deck->is_answering ||
        !deck_peer_set_crop(deck, follower_crop(&given.settings, given.limits.take_off_height,
                                                START_METRES, traits, given.gimbal)))
        return seconds_between(onboard->asked, craft->time) > DECK_PATIENCE
                   ? "the deck did not answer"
                   : NULL;
    given.limits.duration = follower_duration(given.limits.duration, given.blind_seconds);
    pilot_start(&onboard->pilot, &given.limits, craft->time);
    follower_start(&onboard->follower, &given.settings, traits, craft->time);
    onboard->stage = ONBOARD_RUNNING;
    return NULL;
}

static void fly(onboard_t *onboard, const craft_t *craft, const pilot_drone_t *drone) {
    pilot_t *pilot = &onboard->pilot;
    const bool taken_over = is_taken_over(onboard, craft);
    const bool must_land = onboard->parameters.start != 1 || onboard->insists;
    pilot_observe(pilot, drone);
    follower_wish(&onboard->follower, pilot, craft->time);
    pilot_step(pilot, craft->time, PILOT_ASK_LANDING * must_land | PILOT_TAKEN_OVER * taken_over);
    if (pilot_has_ended(pilot)) {
        finish(onboard, pilot->state, pilot->reason);
        return;
    }
    /* A drone that arms itself is not ready for a moment now and then, so ask until it is ours. */
    if (pilot->state != PILOT_WAITING && !onboard->has_control)
        onboard->has_control = craft_take_control();
    if (pilot_is_aloft(pilot))
        craft_set_velocity(pilot->command.velocity, pilot->command.yaw_rate / RADIANS_PER_DEGREE,
                           onboard->insists);
    if (pilot->state == onboard->phase)
        return;
    if (pilot->state == PILOT_SETTLING && pilot->needs_reset)
        craft_reset_estimator();
    craft_print(pilot_state_name(pilot->state), pilot->reason);
    onboard->phase = pilot->state;
}

void onboard_step(onboard_t *onboard, const craft_t *craft) {
    deck_peer_step(&onboard->deck, craft->time, -craft->pitch * RADIANS_PER_DEGREE,
                   craft->roll * RADIANS_PER_DEGREE);
    watch_external_position(onboard, craft);
    const pilot_drone_t drone = drone_of(onboard, craft);
    onboard->position_valid = !positioning_problem(&drone.positioning, !craft->is_flying);
    if (onboard->stage == ONBOARD_IDLE && onboard->parameters.start) {
        onboard->stage = ONBOARD_CHECKING;
        onboard->phase = PILOT_WAITING;
        onboard->asked = craft->time;
    }
    const char *problem = onboard->stage == ONBOARD_CHECKING ? check(onboard, craft) : NULL;
    if (problem)
        finish(onboard, PILOT_REFUSED, problem);
    if (onboard->stage == ONBOARD_RUNNING)
        fly(onboard, craft, &drone);
}
