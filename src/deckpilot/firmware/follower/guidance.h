/* The control law: from the person's track to a velocity. */
#ifndef GUIDANCE_H
#define GUIDANCE_H

#include "follower.h"

#define MIN_DISTANCE_SHARE 0.75f /* of the distance to keep */

pilot_motion_t guide(follower_t *follower, const pilot_settings_t *limits, const pose_t *drone,
                     uint32_t now);

#endif
