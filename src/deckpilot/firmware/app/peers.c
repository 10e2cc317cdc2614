#include "peers.h"

#include "attitude.h"
#include "board.h"
#include "bring_up.h"
#include "bus.h"
#include "camera.h"
#include "cpx.h"
#include "results.h"
#include "sensor.h"
#include "settings.h"
#include "wire.h"

#define SILENCE_US (2 * SECONDS)
/* The ESP32 serves one client, and lets go of a dead one only when a send to it fails. */
#define PROBE_US (1 * SECONDS)
/* A peer that takes no part of a long result for this long loses it, and must ask again. */
#define STALL_US (500 * MILLISECONDS)

_Static_assert(sizeof(prediction_t) + MESSAGE_OVERHEAD <= CPX_MAX_PAYLOAD, "too many outputs");

typedef struct {
    wire_parser_t parser;
    peer_clock_t clock;
    bool connected, listening, wants_status, wants_names, wants_sample, needs_probe;
    uint16_t first_name;
    uint32_t heard_us, sent_us, token;
    const prediction_t *prediction;
    bool wants_layout, wants_results, is_owed_result;
    layout_request_message_t layout;
    result_part_message_t next_part;
    uint32_t part_us;
} peer_t;

static peer_t peers[PEERS];
static uint32_t refused;

/* Only the peer that asked last is sent frames. */
static struct {
    const peer_t *peer;
    uint8_t every;
    bool may_delay;
    frame_t *frame;
    uint32_t offset, last_number;
} stream;

static void release_stream(void) {
    if (stream.frame)
        stream.frame->users--;
    stream.frame = NULL;
}

static bool is_owed_result(const peer_t *peer) {
    return RESULT_IS_LONG && peer->is_owed_result;
}

static void end_results(peer_t *peer) {
    peer->wants_results = peer->is_owed_result = false;
}

static bool obey(peer_t *peer, uint8_t type, const void *payload, size_t length) {
    if (type == MESSAGE_ATTITUDE && length == sizeof(attitude_message_t))
        return attitude_add(&peer->clock, payload, board_micros());
    if (type == MESSAGE_SET_CAMERA && length == sizeof(set_camera_message_t))
        return camera_set(payload);
    if (type == MESSAGE_SET_CROP && length == sizeof(set_crop_message_t))
        return inference_set_crop(payload);
    if (type == MESSAGE_STATUS_REQUEST && length == sizeof(status_request_message_t)) {
        peer->token = ((const status_request_message_t *)payload)->token;
        return true;
    }
    if (type == MESSAGE_NAMES_REQUEST && length == sizeof(names_request_message_t)) {
        peer->first_name = ((const names_request_message_t *)payload)->first;
        return peer->wants_names = peer->first_name <= NAME_COUNT;
    }
#if RESULT_IS_LONG
    if (type == MESSAGE_LAYOUT_REQUEST && length == sizeof peer->layout) {
        peer->layout = *(const layout_request_message_t *)payload;
        return peer->wants_layout = result_has_layout(&peer->layout);
    }
    if (type == MESSAGE_RESULTS_REQUEST && length == sizeof(results_request_message_t)) {
        const results_request_message_t *request = payload;
        return peer->wants_results = request->model_id == RESULT_MODEL_ID;
    }
#endif
    if (type == MESSAGE_SENSOR_REQUEST && length == sizeof(sensor_request_message_t)) {
        sample_request(((const sensor_request_message_t *)payload)->token);
        return peer->wants_sample = true;
    }
    if ((type == MESSAGE_SET_STREAM || type == MESSAGE_SET_RECORDING) &&
        length == sizeof(set_stream_message_t)) {
        stream.every = ((const set_stream_message_t *)payload)->every;
        stream.may_delay = type == MESSAGE_SET_RECORDING;
        if (stream.peer != peer || !stream.every)
            release_stream();
        stream.peer = peer;
        return true;
    }
    return false;
}

static void handle(void *context, uint8_t type, const void *payload, size_t length) {
    peer_t *peer = context;
    if (!obey(peer, type, payload, length)) {
        refused++;
        return;
    }
    peer->listening = true;
    peer->heard_us = board_micros();
    peer->wants_status |= type != MESSAGE_ATTITUDE && type != MESSAGE_NAMES_REQUEST &&
                          type != MESSAGE_LAYOUT_REQUEST && type != MESSAGE_RESULTS_REQUEST &&
                          type != MESSAGE_SENSOR_REQUEST;
}

void peer_receive(peer_id_t id, const uint8_t *bytes, size_t count, bool is_packet) {
    wire_parser_t *parser = &peers[id].parser;
    wire_feed(parser, bytes, count, handle, &peers[id]);
    if (is_packet && parser->count) {
        parser->count = 0;
        refused++;
    }
}

void peer_connect(peer_id_t id, bool connected) {
    peers[id].connected = connected;
    peers[id].needs_probe = false;
    peers[id].sent_us = board_micros();
    end_results(&peers[id]);
    if (stream.peer == &peers[id]) {
        release_stream();
        stream.every = 0;
    }
}

bool peer_is_listening(peer_id_t id) {
    return peers[id].listening;
}

bool peer_has_output(peer_id_t id) {
    const peer_t *peer = &peers[id];
    return peer->prediction || peer->wants_status || peer->wants_names || peer->wants_sample ||
           peer->needs_probe || peer->wants_layout || is_owed_result(peer) ||
           (stream.frame && stream.peer == peer);
}

static size_t compose_prediction(peer_t *peer, uint8_t *out) {
    prediction_message_t fields = peer->prediction->fields;
    const float *outputs = peer->prediction->outputs;
    peer->prediction = NULL;
    fields.peer_exposed_us = fields.exposed_us - peer->clock.offset;
    fields.flags |= peer->clock.known ? 0 : FLAG_NO_PEER_CLOCK;
    return wire_write(out, MESSAGE_PREDICTION, &fields, sizeof fields, outputs,
                      PREDICTION_OUTPUTS * sizeof *outputs);
}

static size_t compose_status(peer_t *peer, uint8_t *out) {
    status_message_t status = {
        .token = peer->token,
        .build_id = settings.build_id,
        .now_us = board_micros(),
        .stages = bring_up_stages(),
        .bad_messages = refused,
    };
    for (int id = 0; id < PEERS; id++)
        status.bad_messages += peers[id].parser.rejected;
    camera_describe(&status);
    inference_describe(&status);
    cpx_describe(&status);
    peer->wants_status = false;
    return wire_write(out, MESSAGE_STATUS, &status, sizeof status, NULL, 0);
}

static const char *after_name(const char *name) {
    while (*name++)
        continue;
    return name;
}

static size_t compose_names(peer_t *peer, uint8_t *out, size_t part_bytes) {
    static const char names[] = OUTPUT_NAMES;
    const names_message_t fields = {peer->first_name, NAME_COUNT};
    const size_t room = part_bytes - MESSAGE_OVERHEAD - sizeof fields;
    const char *start = names;
    for (unsigned skipped = 0; skipped < fields.first; skipped++)
        start = after_name(start);
    const char *end = start;
    for (unsigned next = fields.first;
         next < NAME_COUNT && (size_t)(after_name(end) - start) <= room; next++)
        end = after_name(end);
    peer->wants_names = false;
    return wire_write(out, MESSAGE_NAMES, &fields, sizeof fields, start, end - start);
}

static size_t compose_frame_part(uint8_t *out, size_t part_bytes) {
    const frame_part_message_t part = {stream.frame->number, stream.offset, FRAME_ROWS,
                                       FRAME_COLUMNS};
    const size_t room = part_bytes - MESSAGE_OVERHEAD - sizeof part;
    const size_t count = FRAME_BYTES - stream.offset < room ? FRAME_BYTES - stream.offset : room;
    const size_t length = wire_write(out, MESSAGE_FRAME_PART, &part, sizeof part,
                                     stream.frame->pixels + stream.offset, count);
    stream.offset += count;
    if (stream.offset == FRAME_BYTES)
        release_stream();
    return length;
}

size_t peer_compose(peer_id_t id, uint8_t *out, size_t part_bytes) {
    peer_t *peer = &peers[id];
    if (!peer_has_output(id))
        return 0;
    peer->sent_us = board_micros();
    peer->needs_probe = false;
    /* Statuses come first: they are rare, and predictions alone can fill the UART. */
    if (peer->wants_status)
        return compose_status(peer, out);
    if (peer->wants_names)
        return compose_names(peer, out, part_bytes);
    if (peer->wants_sample) {
        peer->wants_sample = false;
        return sample_compose(out);
    }
#if RESULT_IS_LONG
    if (peer->wants_layout) {
        peer->wants_layout = false;
        return result_compose_layout(&peer->layout, out, part_bytes);
    }
    if (peer->is_owed_result && !peer->prediction) {
        const size_t length = result_compose_part(&peer->next_part, out, part_bytes);
        peer->is_owed_result = peer->next_part.offset < RESULT_BYTES;
        peer->part_us = peer->sent_us;
        return length;
    }
#endif
    if (peer->prediction)
        return compose_prediction(peer, out);
    if (peer_has_output(id))
        return compose_frame_part(out, part_bytes);
    const log_message_t probe = {bring_up_stages()};
    return wire_write(out, MESSAGE_LOG, &probe, sizeof probe, NULL, 0);
}

void peers_offer_frame(frame_t *frame) {
    if ((STREAMS_FREELY || stream.may_delay) && stream.every && stream.peer->listening &&
        !stream.frame && frame->number - stream.last_number >= stream.every) {
        frame->users++;
        stream.frame = frame;
        stream.offset = 0;
        stream.last_number = frame->number;
    }
}

void peers_offer_prediction(const prediction_t *prediction) {
    const prediction_message_t *fields = &prediction->fields;
    for (peer_t *peer = peers; peer < peers + PEERS; peer++) {
        peer->prediction = peer->listening ? prediction : NULL;
        if (RESULT_IS_LONG && peer->wants_results) {
            peer->is_owed_result = true;
            peer->next_part = (result_part_message_t){fields->frame, fields->finished_us, 0};
            peer->part_us = fields->finished_us;
        }
    }
}

bool peers_need_result(void) {
    bool is_needed = false;
    for (int id = 0; id < PEERS; id++)
        is_needed |= is_owed_result(&peers[id]);
    return is_needed;
}

void peers_expire(uint32_t now) {
    static uint32_t last;
    if (bus_is_working()) /* then its silence says nothing */
        peers[PEER_UART].heard_us += now - last;
    last = now;
    for (peer_t *peer = peers; peer < peers + PEERS; peer++) {
        peer->needs_probe |= peer->connected && later_by(now, peer->sent_us) >= PROBE_US;
        if (is_owed_result(peer) && later_by(now, peer->part_us) > STALL_US)
            end_results(peer);
        if (peer->listening && later_by(now, peer->heard_us) > SILENCE_US) {
            peer->listening = peer->wants_status = peer->wants_names = peer->wants_layout = false;
            peer->wants_sample = false;
            peer->prediction = NULL;
            end_results(peer);
            if (stream.peer == peer)
                release_stream();
        }
    }
}
