/* Whoever talks to the deck. A peer gets predictions for as long as it keeps sending something.
 *
 * Nothing is queued: a link asks for the next message when it has room, and gets the newest.
 */
#ifndef PEERS_H
#define PEERS_H

#include <stddef.h>

#include "inference.h"

typedef enum { PEER_HOST, PEER_STM32, PEER_UART, PEERS } peer_id_t;

/* The next bytes of a stream or, with `is_packet`, bytes that hold only whole messages. */
void peer_receive(peer_id_t id, const uint8_t *bytes, size_t count, bool is_packet);
/* A client has come or gone. A new one is not sent the frames that the last one asked for. */
void peer_connect(peer_id_t id, bool connected);
bool peer_is_listening(peer_id_t id);
bool peer_has_output(peer_id_t id);
/* Writes the most urgent message for the peer, and returns its length, or 0. Frames are cut into
 * parts of `part_bytes`; `out` must hold CPX_MAX_PAYLOAD. */
size_t peer_compose(peer_id_t id, uint8_t *out, size_t part_bytes);

void peers_offer_frame(frame_t *frame);
void peers_offer_prediction(const prediction_t *prediction);
/* Whether a long result is still being sent, which the next run would overwrite. */
bool peers_need_result(void);
/* Call it often. */
void peers_expire(uint32_t now);

#endif
