/* The pilot for Python, in plain numbers, so that no struct is spelt out twice. */
#include <stddef.h>

#include "export.h"
#include "pilot.h"

EXPORT size_t bound_pilot_size(void) {
    return sizeof(pilot_t);
}

EXPORT void bound_pilot_start(pilot_t *pilot, const pilot_settings_t *settings, uint32_t now) {
    pilot_start(pilot, settings, now);
}

static positioning_t positioning_of(const float v[8]) {
    return (positioning_t){{v[0], v[1], v[2]}, {v[3], v[4]}, v[5], v[6], v[7]};
}

EXPORT const char *bound_positioning_problem(const float values[8]) {
    const positioning_t positioning = positioning_of(values);
    return positioning_problem(&positioning, true);
}

EXPORT float bound_take_off_volts(const pilot_settings_t *settings, const float *low_volts) {
    return pilot_take_off_volts(settings, *low_volts);
}

EXPORT void bound_pilot_observe(pilot_t *pilot, uint32_t time, const float v[22]) {
    pilot_observe(pilot, &(pilot_drone_t){.pose = {time, {v[0], v[1], v[2]}, v[3]},
                                          .positioning = positioning_of(v + 4),
                                          .battery_volts = v[12],
                                          .low_volts = v[13],
                                          .ranges = {v[14], v[15], v[16], v[17], v[18]},
                                          .can_fly = v[19],
                                          .is_stopped = v[20],
                                          .unanswered = v[21]});
}

EXPORT void bound_pilot_wish(pilot_t *pilot, uint32_t time, int kind, const float v[4], int duck,
                             const char *reason) {
    pilot->wish = (pilot_wish_t){time, kind, {{v[0], v[1], v[2]}, v[3]}, duck, false, reason};
}

EXPORT void bound_pilot_note_head(pilot_t *pilot, const float values[4]) {
    space_note_head(&pilot->space, values, values[3]);
}

/* Returns the state's name. `values` gets the command, the floor's z and three flags. */
EXPORT const char *bound_pilot_step(pilot_t *pilot, uint32_t now, int land, int taken_over,
                                    float values[8]) {
    pilot_step(pilot, now, land * PILOT_ASK_LANDING | taken_over * PILOT_TAKEN_OVER);
    for (int i = 0; i < 3; i++)
        values[i] = pilot->command.velocity[i];
    values[3] = pilot->command.yaw_rate;
    values[4] = pilot->home[2];
    values[5] = pilot->needs_reset;
    values[6] = pilot_is_aloft(pilot);
    values[7] = pilot_has_ended(pilot);
    return pilot_state_name(pilot->state);
}

EXPORT const char *bound_pilot_reason(const pilot_t *pilot) {
    return pilot->reason;
}
