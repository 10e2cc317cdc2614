/* Whether the Crazyflie's estimate of its position can be flown on. */
#ifndef POSITIONING_H
#define POSITIONING_H

#include <stdbool.h>

typedef struct {
    float place_variance[3], speed_variance[2]; /* NaN if unknown */
    bool uses_kalman, has_flow;
    bool has_absolute; /* a Lighthouse deck, or external positions that keep coming */
} positioning_t;

/* Flow measures speed and height only, so x, y and yaw drift. */
bool positioning_drifts(const positioning_t *positioning);
bool positioning_has_height(const positioning_t *positioning);
/* NULL if there is none. On a plain floor a Flow deck at rest measures no speed, which a reset of
 * the estimator just before take-off makes up for: `before_reset` allows for that. */
const char *positioning_problem(const positioning_t *positioning, bool before_reset);

#endif
