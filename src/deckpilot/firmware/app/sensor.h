/* A sample of an unbinned frame, from which a peer can tell the grey sensor from the colour one. */
#ifndef SENSOR_H
#define SENSOR_H

#include <stdbool.h>
#include <stddef.h>

#include "deck_config.h"

#define SAMPLE_COLUMNS 324

/* Asks for a new sample, unless the last request had this token. */
void sample_request(uint32_t token);
bool sample_is_wanted(void);
/* From the first SAMPLE_ROWS of a frame. It takes 2 ms. */
void sample_take(const uint8_t *pixels);
/* Writes a SensorSample message, and returns its length. */
size_t sample_compose(uint8_t *out);

#endif
