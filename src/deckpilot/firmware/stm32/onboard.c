#include "onboard.h"

#define RADIANS_PER_DEGREE 0.017453292f
#define DECK_PATIENCE 3.0f   /* seconds */
#define EXTERNAL_US 1000000u /* for which an external position counts */
#define PILOT_SILENCE_MS 2000u
#define MAX_VARIANCE 0.1f
#define MAX_BLIND_SECONDS 600.0f
#define NEEDED_STAGES (STAGE_CLOCKS | STAGE_CLUSTER | STAGE_SELF_TEST | STAGE_CAMERA)

void onboard_init(onboard_t *onboard) {
#define SET_DEFAULT(name, standard, low, high) onboard->parameters.settings.name = standard;
    FOLLOWER_SETTINGS(SET_DEFAULT)
    onboard->parameters.gimbal = 1;
}

void onboard_receive(onboard_t *onboard, const uint8_t *bytes, size_t count, uint32_t now) {
    if (!deck_peer_receive(&onboard->deck, bytes, count, now))
        return;
    const deck_prediction_t *seen = &onboard->deck.prediction;
    onboard->prediction_age_ms = 1000 * seconds_between(seen->exposed, now);
    if (onboard->stage == ONBOARD_RUNNING && seen->is_sound)
        onboard->used_predictions +=
            follower_observe_person(&onboard->follower, seen->exposed, seen->pose, seen->presence);
}

static void judge_position(onboard_t *onboard, const craft_t *craft) {
    if (craft->external_position != onboard->external_position) {
        onboard->external_position = craft->external_position;
        onboard->externally_positioned = craft->time;
        onboard->has_external_position = true;
    } else if (craft->time - onboard->externally_positioned > EXTERNAL_US) {
        onboard->has_external_position = false;
    }
    const float *place = craft->position_variance, *speed = craft->velocity_variance;
    const bool is_placed = (craft->has_position_deck || onboard->has_external_position) &&
                           place[0] < MAX_VARIANCE && place[1] < MAX_VARIANCE;
    /* Optical flow measures speed only, so with it the variances of x and y never fall. */
    onboard->position_valid = craft->uses_kalman && (craft->has_flow_deck || is_placed) &&
                              place[2] < MAX_VARIANCE && speed[0] < MAX_VARIANCE &&
                              speed[1] < MAX_VARIANCE;
}

/* Our setpoints never raise the priority, and the planner stays disabled until it is commanded. */
static bool is_piloted(const onboard_t *onboard, const craft_t *craft) {
    if (onboard->has_control)
        return craft->is_outranked || !craft->planner_is_disabled;
    /* A client that has gone leaves its priority behind. */
    return craft->is_flying || craft->planner_is_flying ||
           (craft->is_outranked && craft->setpoint_age_ms < PILOT_SILENCE_MS);
}

static void finish(onboard_t *onboard, follower_state_t phase, const char *reason) {
    if (onboard->has_control && phase != FOLLOWER_YIELDED)
        craft_stop();
    onboard->stage = ONBOARD_IDLE;
    onboard->phase = phase;
    onboard->has_control = onboard->could_fly = false;
    onboard->parameters.start = 0;
    craft_print(follower_state_name(phase), reason);
}

static const char *settings_problem(const follower_settings_t *settings, float blind_seconds) {
#define CHECK_RANGE(name, standard, low, high)                                                     \
    if (!(settings->name >= low && settings->name <= high))                                        \
        return "follow." #name " is out of range";
    FOLLOWER_SETTINGS(CHECK_RANGE)
    if (!(blind_seconds >= 0 && blind_seconds <= MAX_BLIND_SECONDS))
        return "follow.blind_seconds is out of range";
    if (settings->take_off_height < settings->floor ||
        settings->take_off_height > settings->ceiling)
        return "follow.take_off_height must lie between the floor and the ceiling";
    return NULL;
}

static const char *deck_problem(const status_message_t *status, float blind_seconds) {
    if ((status->stages & NEEDED_STAGES) != NEEDED_STAGES)
        return "the deck has not passed its bring-up";
    if (!(status->traits & TRAIT_POSE))
        return "the deck's model does not give a pose in metres";
    if (!(status->traits & TRAIT_PRESENCE) && blind_seconds <= 0)
        return "the deck's model has no presence output; set follow.blind_seconds";
    return NULL;
}

/* Returns why there will be no flight, if that is known. */
static const char *check(onboard_t *onboard, const craft_t *craft) {
    follower_settings_t settings = onboard->parameters.settings;
    const float blind = onboard->parameters.blind_seconds;
    deck_peer_t *deck = &onboard->deck;
    if (onboard->parameters.start != 1)
        return "follow.start is not 1";
    if (is_piloted(onboard, craft))
        return "it is flying already, or a pilot is sending setpoints";
    const char *problem = settings_problem(&settings, blind);
    if (!problem && deck->is_answering)
        problem = deck_problem(&deck->status, blind);
    if (problem)
        return problem;
    if (!deck->is_answering || !deck_peer_set_crop(deck, onboard->parameters.gimbal))
        return seconds_between(onboard->asked, craft->time) > DECK_PATIENCE
                   ? "the deck did not answer"
                   : NULL;
    if (blind > 0 && (settings.duration <= 0 || blind < settings.duration))
        settings.duration = blind;
    follower_start(&onboard->follower, &settings, craft->time);
    onboard->stage = ONBOARD_RUNNING;
    return NULL;
}

static void fly(onboard_t *onboard, const craft_t *craft) {
    follower_t *follower = &onboard->follower;
    /* Once disarmed, a drone that arms itself again must not find our setpoints waiting. */
    if (craft->is_grounded || (onboard->could_fly && !craft->can_fly)) {
        finish(onboard, onboard->has_control ? FOLLOWER_LANDED : FOLLOWER_REFUSED,
               "the drone's supervisor has stopped it");
        return;
    }
    onboard->could_fly = onboard->has_control && craft->can_fly;
    const follower_drone_t drone = {
        .time = craft->time,
        .position = {craft->position[0], craft->position[1], craft->position[2]},
        .yaw = craft->yaw * RADIANS_PER_DEGREE,
        .battery_volts = craft->battery_volts,
        .position_valid = onboard->position_valid,
    };
    follower_observe_drone(follower, &drone);
    follower_step(follower, craft->time,
                  FOLLOWER_ASK_LANDING * (onboard->parameters.start != 1) |
                      FOLLOWER_PILOT_ACTIVE * is_piloted(onboard, craft));
    if (follower->state > FOLLOWER_LANDING) {
        finish(onboard, follower->state, follower->reason);
        return;
    }
    if (follower->state == FOLLOWER_WAITING)
        return;
    if (!onboard->has_control && !(onboard->has_control = craft_take_control())) {
        finish(onboard, FOLLOWER_REFUSED, "it cannot be armed");
        return;
    }
    craft_set_velocity(follower->command.velocity, follower->command.yaw_rate / RADIANS_PER_DEGREE);
    if (follower->state != onboard->phase)
        craft_print(follower_state_name(follower->state), follower->reason);
    onboard->phase = follower->state;
}

void onboard_step(onboard_t *onboard, const craft_t *craft) {
    deck_peer_step(&onboard->deck, craft->time, -craft->pitch * RADIANS_PER_DEGREE,
                   craft->roll * RADIANS_PER_DEGREE);
    judge_position(onboard, craft);
    if (onboard->stage == ONBOARD_IDLE && onboard->parameters.start) {
        onboard->stage = ONBOARD_CHECKING;
        onboard->phase = FOLLOWER_WAITING;
        onboard->asked = craft->time;
    }
    const char *problem = onboard->stage == ONBOARD_CHECKING ? check(onboard, craft) : NULL;
    if (problem)
        finish(onboard, FOLLOWER_REFUSED, problem);
    if (onboard->stage == ONBOARD_RUNNING)
        fly(onboard, craft);
}
