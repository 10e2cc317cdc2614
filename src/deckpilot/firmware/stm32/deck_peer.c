#include "deck_peer.h"

#include <string.h>

#include "craft.h"

#define ASKING_US 250000u
#define SILENCE_US 1000000u

static void send(uint8_t type, const void *fields, size_t size) {
    uint8_t message[sizeof(attitude_message_t) + MESSAGE_OVERHEAD]; /* the longest that we send */
    craft_send(message, wire_write(message, type, fields, size, NULL, 0));
}

static void take_prediction(deck_peer_t *deck, const uint8_t *payload, size_t length) {
    prediction_message_t fields;
    deck_prediction_t *prediction = &deck->prediction;
    if (!deck->is_answering || length <= sizeof fields ||
        length > sizeof fields + sizeof prediction->outputs)
        return;
    memcpy(&fields, payload, sizeof fields);
    *prediction = (deck_prediction_t){
        .exposed = fields.peer_exposed_us,
        .outputs = {[4] = 1},
        .count = (length - sizeof fields) / sizeof(float),
        .flags = fields.flags,
    };
    memcpy(prediction->outputs, payload + sizeof fields, length - sizeof fields);
    deck->predictions++;
}

typedef struct {
    deck_peer_t *deck;
    uint32_t now;
} arrival_t;

static void handle(void *context, uint8_t type, const void *payload, size_t length) {
    const arrival_t *arrival = context;
    deck_peer_t *deck = arrival->deck;
    if (type == MESSAGE_PREDICTION)
        take_prediction(deck, payload, length);
    if (type == MESSAGE_STATUS && length == sizeof deck->status) {
        memcpy(&deck->status, payload, length);
        deck->is_answering = true;
        deck->answered = arrival->now;
    }
}

bool deck_peer_receive(deck_peer_t *deck, const uint8_t *bytes, size_t count, uint32_t now) {
    const uint32_t before = deck->predictions;
    wire_feed(&deck->parser, bytes, count, handle, &(arrival_t){deck, now});
    deck->parser.count = 0; /* no message spans two packets */
    return deck->predictions != before;
}

void deck_peer_step(deck_peer_t *deck, uint32_t now, float pitch, float roll) {
    if (now - deck->answered > SILENCE_US)
        deck->is_answering = false;
    if (now - deck->asked > ASKING_US) {
        deck->asked = now;
        send(MESSAGE_STATUS_REQUEST, &(status_request_message_t){0},
             sizeof(status_request_message_t));
    }
    /* A silent deck may be in its bootloader, whose link is needed for flashing. One clock id
     * serves for good, since the deck restarts whenever the STM32 does. */
    if (deck->is_answering) {
        const attitude_message_t attitude = {1, now, 0, pitch, roll};
        send(MESSAGE_ATTITUDE, &attitude, sizeof attitude);
    }
}

bool deck_peer_set_crop(deck_peer_t *deck, set_crop_message_t crop) {
    if (deck->status.gimbal == crop.gimbal && deck->status.crop_row == crop.row)
        return true;
    send(MESSAGE_SET_CROP, &crop, sizeof crop);
    return false;
}
