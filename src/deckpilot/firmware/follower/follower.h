/* A controller that follows a person. It only wishes: the pilot decides.
 *
 * The host, the simulator and the STM32 run this same code, with the pilot's frame and clock.
 */
#ifndef FOLLOWER_H
#define FOLLOWER_H

#include <stddef.h>

#include "follower_settings.h"
#include "pilot.h"
#include "scale.h"
#include "track.h"

/* A line along which the person has been seen, so that it is clear. */
typedef struct {
    float start[2], bearing, length;
} lane_t;

typedef struct {
    follower_settings_t settings;
    uint8_t traits; /* of the deck's model */
    track_t person, candidate;
    lane_t lane;
    scale_survey_t survey;
    float scale; /* by which the model's metres are divided */

    uint32_t doubt, alarm;
    uint32_t predicted, sighted, within_reach, alarmed, uncrowded, waited_low;
    bool is_crowded, is_diving, must_land, is_looking, has_followed, has_scale, has_arrived;
    float receding;  /* the person's smoothed speed away from the drone */
    uint32_t guided; /* when that was last brought up to date */
} follower_t;

void follower_start(follower_t *follower, const follower_settings_t *settings, uint8_t traits,
                    uint32_t now);
/* A prediction as the deck sent it, of a frame exposed at `exposed` on the pilot's clock. Returns
 * whether it was taken as the person. */
bool follower_observe(follower_t *follower, pilot_t *pilot, uint32_t exposed, uint8_t flags,
                      const float *outputs, size_t count);
/* Before each of the pilot's steps. */
void follower_wish(follower_t *follower, pilot_t *pilot, uint32_t now);
bool follower_has_person(const follower_t *follower, uint32_t now);

#endif
