/* The drone's recent attitude, dated on the deck's clock. */
#ifndef ATTITUDE_H
#define ATTITUDE_H

#include <stdbool.h>

#include "clock.h"
#include "messages.h"

#define ATTITUDE_STALE_US (50 * MILLISECONDS)
#define ATTITUDE_SAMPLES 64u

/* How a sender's clock relates to the deck's. */
typedef struct {
    bool known;
    uint32_t id, offset, updated;
} peer_clock_t;

typedef struct {
    float pitch, roll;
    uint32_t age_us; /* from the moment asked for to the nearest sample */
} attitude_t;

typedef struct {
    uint32_t time;
    float pitch, roll;
} attitude_sample_t;

typedef struct {
    attitude_sample_t samples[ATTITUDE_SAMPLES];
    unsigned newest, count;
} attitude_history_t;

/* False if the values are impossible. */
bool history_add(attitude_history_t *history, peer_clock_t *clock,
                 const attitude_message_t *message, uint32_t now);
/* Level, with the largest age, if nothing is known. */
attitude_t history_at(const attitude_history_t *history, uint32_t moment);
/* Call it often: it forgets samples before the clock's wrap could make them look new. */
void history_expire(attitude_history_t *history, uint32_t now);

/* The deck has one history. The flight simulator, which runs this code too, has one per deck. */
extern attitude_history_t deck_attitude;

static inline bool attitude_add(peer_clock_t *clock, const attitude_message_t *message,
                                uint32_t now) {
    return history_add(&deck_attitude, clock, message, now);
}

static inline attitude_t attitude_at(uint32_t moment) {
    return history_at(&deck_attitude, moment);
}

static inline void attitude_expire(uint32_t now) {
    history_expire(&deck_attitude, now);
}

/* The gimbal: the crop row, from `first` to `last`, that shows at this attitude what `level_row`
 * shows when the drone is level. A `level_row` of 0 stands for the middle of that range. */
int gimbal_row(attitude_t attitude, int level_row, float focal_pixels, int first, int last);

#endif
