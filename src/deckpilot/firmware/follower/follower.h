/* Follows a person, safely. The host and the STM32 run this same code.
 *
 * Positions are metres in the drone's own world frame, with z up. Times are microseconds on one
 * clock, and may wrap.
 */
#ifndef FOLLOWER_H
#define FOLLOWER_H

#include <stdbool.h>
#include <stdint.h>

#include "follower_settings.h"
#include "track.h"

#define FOLLOWER_HISTORY 64

typedef enum {
    FOLLOWER_WAITING,
    FOLLOWER_TAKING_OFF,
    FOLLOWER_FOLLOWING,
    FOLLOWER_HOLDING,
    FOLLOWER_LANDING,
    FOLLOWER_LANDED,  /* stop the motors */
    FOLLOWER_REFUSED, /* it never took off */
    FOLLOWER_YIELDED, /* a pilot has taken over: send nothing more */
} follower_state_t;

enum { FOLLOWER_ASK_LANDING = 1, FOLLOWER_PILOT_ACTIVE = 2 };

typedef struct {
    uint32_t time;
    float position[3], yaw, battery_volts;
    bool position_valid;
} follower_drone_t;

/* To be sent to the drone in the states from TAKING_OFF to LANDING. */
typedef struct {
    float velocity[3], yaw_rate;
} follower_command_t;

typedef struct {
    follower_settings_t settings;
    follower_state_t state;
    const char *reason; /* for the latest change of state */
    follower_command_t command;
    track_t person, candidate;

    follower_drone_t history[FOLLOWER_HISTORY];
    uint32_t samples, doubt;
    bool has_prediction;
    uint32_t stepped, entered, airborne, predicted, heard, positioned, charged, crowded;
    float home[3], anchor[3], landing_height;
} follower_t;

void follower_start(follower_t *follower, const follower_settings_t *settings, uint32_t now);
/* About 100 times a second. */
void follower_observe_drone(follower_t *follower, const follower_drone_t *drone);
/* `pose` is x, y, z and phi at the time `exposed`. Pass a presence of 1 if the model has none, and
 * leave out predictions that the deck has flagged. Returns whether it was taken as the person. */
bool follower_observe_person(follower_t *follower, uint32_t exposed, const float pose[4],
                             float presence);
/* About 100 times a second, whether or not anything was observed. Updates state and command. */
void follower_step(follower_t *follower, uint32_t now, unsigned requests);
const char *follower_state_name(follower_state_t state);

#endif
