/* The drone's recent attitude, dated on the deck's clock. */
#ifndef ATTITUDE_H
#define ATTITUDE_H

#include <stdbool.h>

#include "clock.h"
#include "messages.h"

#define ATTITUDE_STALE_US (50 * MILLISECONDS)

/* How a sender's clock relates to the deck's. */
typedef struct {
    bool known;
    uint32_t id, offset, updated;
} peer_clock_t;

typedef struct {
    float pitch, roll;
    uint32_t age_us; /* from the moment asked for to the nearest sample */
} attitude_t;

/* False if the values are impossible. */
bool attitude_add(peer_clock_t *clock, const attitude_message_t *message, uint32_t now);
/* Level, with the largest age, if nothing is known. */
attitude_t attitude_at(uint32_t moment);
/* Call it often: it forgets samples before the clock's wrap could make them look new. */
void attitude_expire(uint32_t now);

#endif
