/* From the pilot's state and the controller's wish to what the drone is told. */
#ifndef COMMAND_H
#define COMMAND_H

#include "pilot.h"

/* `pose` is NULL when the drone's position is not known. */
pilot_motion_t next_command(pilot_t *pilot, const pose_t *pose, float dt);

#endif
