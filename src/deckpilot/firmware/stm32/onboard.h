/* Flights with no laptop: when to start, what to refuse, and when to give way. */
#ifndef ONBOARD_H
#define ONBOARD_H

#include "craft.h"
#include "deck_peer.h"
#include "follower.h"

/* The values of the log variable follow.stage. */
typedef enum { ONBOARD_IDLE, ONBOARD_CHECKING, ONBOARD_RUNNING } onboard_stage_t;

/* Another task may write these at any time. All but `start` are read once for each flight. */
typedef struct {
    pilot_settings_t limits;
    follower_settings_t settings;
    float blind_seconds;
    uint8_t gimbal;
    volatile uint8_t start; /* 1 asks for a flight and 0 for its end, which clears it too */
} onboard_parameters_t;

typedef struct {
    onboard_parameters_t parameters;
    deck_peer_t deck;
    pilot_t pilot;
    follower_t follower;
    uint8_t stage, phase; /* onboard_stage_t and pilot_state_t */
    bool position_valid;
    uint32_t used_predictions;
    float prediction_age_ms;

    bool has_control, has_external_position;
    bool was_overruled, insists;
    uint32_t asked, external_position, externally_positioned;
} onboard_t;

/* `onboard` must be all zeros, as a static one is. */
void onboard_init(onboard_t *onboard);
/* One packet from the deck. Call it from the same task as onboard_step. */
void onboard_receive(onboard_t *onboard, const uint8_t *bytes, size_t count, uint32_t now);
/* 100 times a second. */
void onboard_step(onboard_t *onboard, const craft_t *craft);

#endif
