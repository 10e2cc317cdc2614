/* Where the person's head is: a constant-velocity Kalman filter for each axis of the world. */
#ifndef TRACK_H
#define TRACK_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t time;
    float position[3], heading;
    float range; /* from the camera; errors grow with it */
} sighting_t;

typedef struct {
    float position, velocity;
    float position_variance, covariance, velocity_variance;
} track_axis_t;

typedef struct {
    uint32_t sightings; /* 0 if there is no track */
    uint32_t time;      /* of the latest */
    track_axis_t axes[3];
    float scatter; /* of recent sightings about the track, as a share of the variance allowed for */
    float facing[2]; /* the heading's mean direction, which is short if it is uncertain */
} track_t;

void track_start(track_t *track, const sighting_t *sighting);
/* False, leaving the track as it was, if the sighting is too far off to be the same person. */
bool track_update(track_t *track, const sighting_t *sighting);
/* Brings it nearer to a point, by a factor. */
void track_shrink(track_t *track, const float centre[3], float factor);
void track_position(const track_t *track, uint32_t time, float position[3]);
void track_velocity(const track_t *track, float velocity[3]);

#endif
