/* What the on-board logic needs of the Crazyflie. app_main.c provides it; so can a test. */
#ifndef CRAFT_H
#define CRAFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "space.h"

/* In the firmware's own units and signs: metres and degrees, with the pitch positive nose up. */
typedef struct {
    float position[3], yaw, pitch, roll, thrust;
    float battery_volts, low_volts;
    float ranges_mm[RANGES];
    float position_variance[3], velocity_variance[2];
    uint32_t time;              /* microseconds, which wrap */
    uint32_t external_position; /* changes whenever one arrives */
    uint32_t setpoint_age_ms;
    bool has_flow_deck, has_position_deck, has_multiranger, uses_kalman;
    bool is_grounded; /* by the supervisor: tumbled, locked, crashed or with a faulty deck */
    bool can_fly, is_flying;
    bool is_outranked; /* the latest setpoint came from the radio or a receiver */
    bool planner_is_flying, planner_is_disabled;
} craft_t;

/* To the deck. It must not wait, and may drop the message. */
void craft_send(const uint8_t *message, size_t length);
/* Arms, disables the high-level planner and lets our setpoints through. False if it cannot arm. */
bool craft_take_control(void);
void craft_reset_estimator(void);
/* In the world frame; degrees a second to the left. Any other setpoints outrank these, unless we
 * insist. */
void craft_set_velocity(const float velocity[3], float yaw_rate, bool insist);
/* Ends the motors, and leaves the drone able to fly again. */
void craft_stop(void);
void craft_print(const char *phase, const char *reason);

#endif
