/* A controller wishes, and the pilot decides. Arming, take-off, the limits, holding and landing
 * are the pilot's, and it knows no model. The host, the simulator and the STM32 run this same code.
 *
 * Positions are metres in the drone's own world frame, with z up. Times are microseconds on one
 * clock, and may wrap.
 */
#ifndef PILOT_H
#define PILOT_H

#include "pilot_settings.h"
#include "positioning.h"
#include "space.h"

#define PILOT_HISTORY 64
#define PILOT_STALE 0.3f /* seconds, for wishes and the drone's state alike */

/* The numbers are those of the on-board log variable follow.phase. */
typedef enum {
    PILOT_WAITING,
    PILOT_TAKING_OFF,
    PILOT_FOLLOWING, /* the controller's wish */
    PILOT_HOLDING,
    PILOT_LANDING,
    PILOT_LANDED,   /* stop the motors */
    PILOT_REFUSED,  /* it never took off; disarm */
    PILOT_YIELDED,  /* a person has taken over: send nothing more */
    PILOT_ARMING,   /* on entering: arm */
    PILOT_SETTLING, /* on entering: reset the estimator, if `needs_reset` */
    PILOT_CRASHED,  /* the drone's supervisor has stopped it */
    PILOT_CUT_OFF,  /* the drone is not heard any more: do not stop its motors */
} pilot_state_t;

enum { PILOT_ASK_LANDING = 1, PILOT_TAKEN_OVER = 2 };

typedef struct {
    pose_t pose;
    positioning_t positioning;
    float battery_volts, low_volts; /* the second is the drone's own level, or 0 */
    float ranges[RANGES];           /* NaN where there is no reading */
    float unanswered;               /* seconds for which commands have had no answer */
    bool can_fly;                   /* armed, and past its checks */
    bool is_stopped;                /* locked, tumbled, crashed or with a faulty deck */
} pilot_drone_t;

/* In the world frame; radians a second to the left. */
typedef struct {
    float velocity[3], yaw_rate;
} pilot_motion_t;

typedef enum { WISH_HOLD, WISH_MOVE, WISH_LAND } wish_kind_t;

typedef struct {
    uint32_t time; /* of what the controller saw; a stale wish to move only holds */
    wish_kind_t kind;
    pilot_motion_t motion;
    bool duck;          /* sink to the lowest height, moving or holding */
    bool dive;          /* duck further, to just above the ground */
    const char *reason; /* it must outlive the pilot */
} pilot_wish_t;

typedef struct {
    pilot_settings_t settings;
    pilot_state_t state;
    const char *reason;     /* for the latest change of state */
    pilot_motion_t command; /* to be sent while pilot_is_aloft */
    bool needs_reset;
    pilot_wish_t wish; /* the controller replaces it whenever it likes */
    space_t space;     /* in which the controller may note heads */

    pilot_drone_t drone;
    pose_t history[PILOT_HISTORY];
    uint32_t samples;
    uint32_t stepped, entered, airborne, wished, heard, positioned, measured, charged, lifted;
    bool is_anchored, had_gap;
    float home[3], anchor[3];
    float height;                /* the latest that was measured */
    float sinking_from, sinking; /* how far it was told to sink since its height last changed */
} pilot_t;

void pilot_start(pilot_t *pilot, const pilot_settings_t *settings, uint32_t now);
/* About 100 times a second. */
void pilot_observe(pilot_t *pilot, const pilot_drone_t *drone);
/* About 100 times a second, whether or not anything was observed. Updates state and command. */
void pilot_step(pilot_t *pilot, uint32_t now, unsigned requests);

bool pilot_is_aloft(const pilot_t *pilot);
bool pilot_has_ended(const pilot_t *pilot);
/* Where the drone was at a recent time, or NULL. */
const pose_t *pilot_pose_at(const pilot_t *pilot, uint32_t time);
/* Where it is, or NULL if that is not known. */
const pose_t *pilot_pose(const pilot_t *pilot, uint32_t now);
const char *pilot_state_name(pilot_state_t state);
float pilot_take_off_volts(const pilot_settings_t *settings, float low_volts);

#endif
