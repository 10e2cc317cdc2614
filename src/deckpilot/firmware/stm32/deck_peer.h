/* The STM32's side of the conversation with the deck. */
#ifndef DECK_PEER_H
#define DECK_PEER_H

#include <stdbool.h>

#include "wire.h"

typedef struct {
    uint32_t exposed; /* on our clock */
    float outputs[5]; /* the last is 1 for a model without a presence output */
    uint8_t count, flags;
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
/* Call until it returns true. */
bool deck_peer_set_crop(deck_peer_t *deck, set_crop_message_t crop);

#endif
