#include "wire.h"

uint32_t wire_crc32(uint32_t before, const uint8_t *bytes, size_t count) {
    static uint32_t table[256];
    for (uint32_t byte = table[255] ? 256 : 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8; bit++)
            remainder = remainder >> 1 ^ (remainder & 1 ? 0xEDB88320u : 0);
        table[byte] = remainder;
    }
    uint32_t crc = ~before;
    while (count--)
        crc = crc >> 8 ^ table[(crc ^ *bytes++) & 0xFF];
    return ~crc;
}

/* Handles the message at the buffer's start. Returns how many bytes are done with, or 0 to wait. */
static size_t take_message(wire_parser_t *parser, wire_handler_fn *handler, void *context) {
    const uint8_t *bytes = parser->bytes;
    if (bytes[0] != MESSAGE_SYNC)
        return 1;
    if (parser->count < MESSAGE_HEADER_BYTES)
        return 0;
    const size_t length = bytes[3] | (size_t)bytes[4] << 8;
    if (bytes[1] == MESSAGE_VERSION && length <= WIRE_MAX_PAYLOAD) {
        if (parser->count < length + MESSAGE_OVERHEAD)
            return 0;
        uint32_t check;
        __builtin_memcpy(&check, bytes + MESSAGE_HEADER_BYTES + length, sizeof check);
        if (check == wire_crc32(0, bytes, MESSAGE_HEADER_BYTES + length)) {
            handler(context, bytes[2], bytes + MESSAGE_HEADER_BYTES, length);
            return length + MESSAGE_OVERHEAD;
        }
    }
    parser->rejected++;
    return 1; /* a sound message may start inside this one */
}

void wire_feed(wire_parser_t *parser, const uint8_t *bytes, size_t count, wire_handler_fn *handler,
               void *context) {
    while (count--) {
        parser->bytes[parser->count++] = *bytes++;
        for (size_t used; parser->count && (used = take_message(parser, handler, context));) {
            parser->count -= used;
            for (size_t i = 0; i < parser->count; i++)
                parser->bytes[i] = parser->bytes[i + used];
        }
    }
}

size_t wire_seal(uint8_t *out, uint8_t type, size_t length) {
    const uint8_t header[] = {MESSAGE_SYNC, MESSAGE_VERSION, type, length & 0xFF, length >> 8};
    __builtin_memcpy(out, header, sizeof header);
    const uint32_t check = wire_crc32(0, out, sizeof header + length);
    __builtin_memcpy(out + sizeof header + length, &check, sizeof check);
    return length + MESSAGE_OVERHEAD;
}

size_t wire_write(uint8_t *out, uint8_t type, const void *fields, size_t field_bytes,
                  const void *rest, size_t rest_bytes) {
    __builtin_memcpy(out + MESSAGE_HEADER_BYTES, fields, field_bytes);
    if (rest_bytes)
        __builtin_memcpy(out + MESSAGE_HEADER_BYTES + field_bytes, rest, rest_bytes);
    return wire_seal(out, type, field_bytes + rest_bytes);
}
