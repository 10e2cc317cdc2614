/* A long result: dense maps, or more floats than a prediction holds.
 *
 * It is read where the network left it, so it lasts only until the next run begins.
 */
#ifndef RESULTS_H
#define RESULTS_H

#include <stdbool.h>
#include <stddef.h>

#include "deck_config.h"
#include "messages.h"

/* Where the network puts the floats of a long result. */
extern float result_floats[];

/* Whether it is the one that the test pattern gives. */
bool result_passes_self_test(void);

bool result_has_layout(const layout_request_message_t *request);
/* These write a message of at most `part_bytes`, and return its length. */
size_t result_compose_layout(const layout_request_message_t *request, uint8_t *out,
                             size_t part_bytes);
/* Moves `part->offset` on, up to RESULT_BYTES. */
size_t result_compose_part(result_part_message_t *part, uint8_t *out, size_t part_bytes);

#endif
