#include "positioning.h"

#include <stddef.h>

#define MAX_VARIANCE 0.1f /* m^2 and (m/s)^2 */

static bool are_small(const float variances[2]) {
    return variances[0] < MAX_VARIANCE && variances[1] < MAX_VARIANCE;
}

static bool is_placed(const positioning_t *positioning) {
    return positioning->has_absolute && are_small(positioning->place_variance);
}

bool positioning_drifts(const positioning_t *positioning) {
    return positioning->has_flow && !is_placed(positioning);
}

bool positioning_has_height(const positioning_t *positioning) {
    return positioning->uses_kalman && (positioning->has_flow || positioning->has_absolute) &&
           positioning->place_variance[2] < MAX_VARIANCE;
}

const char *positioning_problem(const positioning_t *positioning, bool before_reset) {
    if (!positioning->has_flow && !positioning->has_absolute)
        return "no positioning deck, and no external position";
    if (!positioning->uses_kalman)
        return "the Kalman estimator is not in use";
    const bool is_steady = are_small(positioning->speed_variance);
    const bool is_good = positioning_drifts(positioning) ? is_steady || before_reset
                                                         : is_steady && is_placed(positioning);
    return is_good && positioning_has_height(positioning) ? NULL : "the estimate has not converged";
}
