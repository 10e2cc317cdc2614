/* Feeds standard input to the deck's parser in uneven pieces, and writes each message out again. */
#include <stdio.h>

#include "wire.h"

static void echo(void *context, uint8_t type, const void *payload, size_t length) {
    uint8_t out[WIRE_MAX_PAYLOAD + MESSAGE_OVERHEAD];
    const size_t half = length / 2;
    const size_t count =
        wire_write(out, type, payload, half, (const uint8_t *)payload + half, length - half);
    fwrite(out, 1, count, context);
}

int main(void) {
    static wire_parser_t parser;
    uint8_t bytes[97];
    for (size_t count = 0; (count = fread(bytes, 1, (count * 7 + 3) % sizeof bytes + 1, stdin));)
        wire_feed(&parser, bytes, count, echo, stdout);
    return 0;
}
