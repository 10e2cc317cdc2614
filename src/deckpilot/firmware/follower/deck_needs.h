/* What the follower needs of the deck before a flight. */
#ifndef DECK_NEEDS_H
#define DECK_NEEDS_H

#include <stdbool.h>

#include "follower_settings.h"
#include "messages.h"

typedef enum { DECK_SUITS, DECK_NOT_UP, DECK_NO_POSE, DECK_NO_PRESENCE } deck_verdict_t;

/* A model with no presence output follows an empty room, so it flies only for `blind_seconds`. */
deck_verdict_t follower_judge_deck(uint8_t stages, uint8_t traits, float blind_seconds);
float follower_duration(float duration, float blind_seconds);
/* The gimbal applies only to models that take the pitch, since others cannot undo it. */
set_crop_message_t follower_crop(const follower_settings_t *settings, float take_off_height,
                                 float start_distance, uint8_t traits, bool gimbal);

#endif
