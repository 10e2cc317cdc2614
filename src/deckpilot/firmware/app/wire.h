/* Messages as bytes: sync, version, type, payload length, payload, then a CRC-32 of all that. */
#ifndef WIRE_H
#define WIRE_H

#include <stddef.h>

#include "messages.h"

#ifndef WIRE_MAX_PAYLOAD
#define WIRE_MAX_PAYLOAD 72 /* of those received; a longer one counts as damage */
#endif

typedef struct {
    uint8_t bytes[WIRE_MAX_PAYLOAD + MESSAGE_OVERHEAD];
    size_t count;
    uint32_t rejected;
} wire_parser_t;

typedef void wire_handler_fn(void *context, uint8_t type, const void *payload, size_t length);

/* Calls the handler for each sound message. Damage costs only the message that it touches. */
void wire_feed(wire_parser_t *parser, const uint8_t *bytes, size_t count, wire_handler_fn *handler,
               void *context);

/* Writes a message whose payload is its fixed fields and then `rest`, and returns its length. */
size_t wire_write(uint8_t *out, uint8_t type, const void *fields, size_t field_bytes,
                  const void *rest, size_t rest_bytes);
/* The same for a payload of `length` that already lies at `out + MESSAGE_HEADER_BYTES`. */
size_t wire_seal(uint8_t *out, uint8_t type, size_t length);

/* As zlib's: `before` is the CRC of the bytes so far, or 0. */
uint32_t wire_crc32(uint32_t before, const uint8_t *bytes, size_t count);

#endif
