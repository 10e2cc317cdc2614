/* The STM32's side of the conversation with the deck. */
#ifndef DECK_PEER_H
#define DECK_PEER_H

#include <stdbool.h>

#include "wire.h"

typedef struct {
    uint32_t exposed; /* on our clock */
    float pose[4], presence;
    bool is_sound; /* the deck did not flag it */
} deck_prediction_t;

typedef struct {
    wire_parser_t parser;
    status_message_t status;
    deck_prediction_t prediction;
    uint32_t asked, answered, predictions;
    bool is_answering;
} deck_peer_t;

/* Takes one packet. Returns whether it held a new prediction. */
bool deck_peer_receive(deck_peer_t *deck, const uint8_t *bytes, size_t count, uint32_t now);
/* Sends the attitude, in radians with deckpilot's signs, and now and then asks for a status. */
void deck_peer_step(deck_peer_t *deck, uint32_t now, float pitch, float roll);
/* Call until it returns true. The gimbal applies only to models that take the pitch. */
bool deck_peer_set_crop(deck_peer_t *deck, bool gimbal);

#endif
