#include "track.h"

#include "maths.h"

#define GATE 3.5f /* standard deviations */
#define HEADING_SECONDS 0.5f
#define START_SPEED 0.3f
/* Steady sightings are followed closely. A model's errors last, so their scatter understates them.
 */
#define SCATTER_SECONDS 0.5f
#define SCATTER_MARGIN 12.0f
#define LEAST_DOUBT 0.02f

/* A sighting's error as a share of its range, and how much people accelerate, in m^2/s^3. */
static const float ERROR_SHARE[3] = {0.08f, 0.08f, 0.04f};
static const float AGILITY[3] = {0.3f, 0.3f, 0.08f};

static float error_variance(const sighting_t *sighting, int axis) {
    const float deviation = 0.03f + ERROR_SHARE[axis] * sighting->range;
    return deviation * deviation;
}

void track_start(track_t *track, const sighting_t *sighting) {
    *track = (track_t){.sightings = 1, .time = sighting->time, .scatter = 1};
    for (int i = 0; i < 3; i++) {
        track->axes[i] = (track_axis_t){
            .position = sighting->position[i],
            .position_variance = error_variance(sighting, i),
            .velocity_variance = START_SPEED * START_SPEED,
        };
    }
}

void track_shrink(track_t *track, const float centre[3], float factor) {
    for (int i = 0; i < 3; i++) {
        track->axes[i].position = centre[i] + (track->axes[i].position - centre[i]) / factor;
        track->axes[i].velocity /= factor;
    }
}

void track_position(const track_t *track, uint32_t time, float position[3]) {
    const float ahead = seconds_between(track->time, time);
    for (int i = 0; i < 3; i++)
        position[i] = track->axes[i].position + ahead * track->axes[i].velocity;
}

void track_velocity(const track_t *track, float velocity[3]) {
    for (int i = 0; i < 3; i++)
        velocity[i] = track->axes[i].velocity;
}

static track_axis_t predicted(track_axis_t axis, float dt, float agility) {
    axis.position += dt * axis.velocity;
    axis.position_variance +=
        dt * (2 * axis.covariance + dt * (axis.velocity_variance + dt * agility / 3));
    axis.covariance += dt * (axis.velocity_variance + dt * agility / 2);
    axis.velocity_variance += dt * agility;
    return axis;
}

bool track_update(track_t *track, const sighting_t *sighting) {
    const float dt = seconds_between(track->time, sighting->time);
    if (!track->sightings || dt <= 0)
        return false;
    track_axis_t axes[3];
    float surprise = 0;
    const float doubt = clamped(SCATTER_MARGIN * track->scatter, LEAST_DOUBT, 1);
    for (int i = 0; i < 3; i++) {
        const track_axis_t prior = predicted(track->axes[i], dt, AGILITY[i]);
        const float error = sighting->position[i] - prior.position;
        const float variance = prior.position_variance + doubt * error_variance(sighting, i);
        const float gain = prior.position_variance / variance;
        const float velocity_gain = prior.covariance / variance;
        surprise += error * error / (prior.position_variance + error_variance(sighting, i));
        axes[i] = (track_axis_t){
            .position = prior.position + gain * error,
            .velocity = prior.velocity + velocity_gain * error,
            .position_variance = (1 - gain) * prior.position_variance,
            .covariance = (1 - gain) * prior.covariance,
            .velocity_variance = prior.velocity_variance - velocity_gain * prior.covariance,
        };
    }
    if (!(surprise <= GATE * GATE))
        return false;

    track->scatter += dt / (dt + SCATTER_SECONDS) * (surprise - track->scatter);
    const float share = dt / (dt + HEADING_SECONDS);
    track->facing[0] += share * (cosf(sighting->heading) - track->facing[0]);
    track->facing[1] += share * (sinf(sighting->heading) - track->facing[1]);
    for (int i = 0; i < 3; i++)
        track->axes[i] = axes[i];
    track->time = sighting->time;
    track->sightings++;
    return true;
}
