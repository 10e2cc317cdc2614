/* Both sides send one frame in each transfer: a length, a route and the data. The first four bytes
 * show both lengths, and the rest of the longer frame follows under the same chip select. */
#include "cpx.h"

#include "board.h"
#include "bring_up.h"
#include "clock.h"
#include "peers.h"
#include "wifi.h"

#define ROUTE_BYTES 2
#define STM32_PAYLOAD 98
#define LAST_PACKET 0x40
#define RETRY_US (100 * MILLISECONDS)
#define GIVE_UP_US (5 * SECONDS) /* Wi-Fi may hold the ESP32 up for 3 s */
#define TRANSFER_US (20 * MILLISECONDS)

typedef struct {
    uint16_t length; /* of the route and the data; 0 for no packet */
    uint8_t targets, function;
    uint8_t data[CPX_MAX_PAYLOAD];
} __attribute__((aligned(4))) spi_frame_t;

static spi_frame_t sent, received;
static enum { IDLE, REQUESTING, RESTING, HEADER, BODY } state;
static uint32_t since, waiting_since, console_cursor, restarts, malformed;
static bool was_stuck;

static bool address(uint8_t target, uint8_t function, size_t bytes) {
    sent.length = bytes ? bytes + ROUTE_BYTES : 0;
    sent.targets = target | CPX_TARGET_GAP8 << 3 | LAST_PACKET;
    sent.function = function;
    return bytes;
}

static size_t compose_console(uint8_t *out) {
    const char *line = log_peek(&console_cursor);
    size_t length = 0;
    if (line) {
        while ((out[length] = line[length])) /* the STM32 needs the final NUL */
            length++;
        console_cursor++;
    }
    return line ? length + 1 : 0;
}

static bool has_output(void) {
    return sent.length || wifi_has_output() || log_peek(&console_cursor) ||
           peer_has_output(PEER_STM32) || peer_has_output(PEER_HOST);
}

/* A packet stays until its transfer has ended. Were the Wi-Fi key lost, the network would be open.
 */
static bool compose(void) {
    uint8_t *const out = sent.data;
    return sent.length || address(CPX_TARGET_ESP32, CPX_FUNCTION_WIFI_CONTROL, wifi_compose(out)) ||
           address(CPX_TARGET_STM32, CPX_FUNCTION_APP,
                   peer_compose(PEER_STM32, out, STM32_PAYLOAD)) ||
           address(CPX_TARGET_STM32, CPX_FUNCTION_CONSOLE, compose_console(out)) ||
           address(CPX_TARGET_HOST, CPX_FUNCTION_APP,
                   peer_compose(PEER_HOST, out, CPX_MAX_PAYLOAD));
}

static bool is_sound(uint16_t length) {
    return length >= ROUTE_BYTES && length <= ROUTE_BYTES + CPX_MAX_PAYLOAD;
}

static void dispatch(void) {
    const uint8_t source = received.targets >> 3 & 7; /* the function's top bits are version 0 */
    const size_t count = received.length - ROUTE_BYTES;
    if (!is_sound(received.length))
        malformed += received.length != 0;
    else if (received.function == CPX_FUNCTION_WIFI_CONTROL && source == CPX_TARGET_ESP32)
        wifi_receive(received.data, count);
    else if (received.function == CPX_FUNCTION_APP && source == CPX_TARGET_HOST)
        peer_receive(PEER_HOST, received.data, count, true);
    else if (received.function == CPX_FUNCTION_APP && source == CPX_TARGET_STM32)
        peer_receive(PEER_STM32, received.data, count, true);
}

static void enter(int next, uint32_t now) {
    state = next;
    since = now;
}

static void restart(uint32_t now) {
    board_spi_abort();
    board_spi_request(false);
    restarts++;
    was_stuck |= now - waiting_since > GIVE_UP_US;
    if (was_stuck)
        bring_up_report(STAGE_SPI, false, "SPI FAILED: the ESP32 does not answer");
    enter(RESTING, now); /* the ESP32 acts on a rising edge, so the line must first be low */
}

static void begin_body(uint32_t now) {
    const size_t theirs = is_sound(received.length) ? received.length : 0;
    const size_t longer = sent.length > theirs ? sent.length : theirs;
    const size_t bytes = longer > ROUTE_BYTES ? (longer - ROUTE_BYTES + 3) & ~3u : 4;
    board_spi_request(false);
    board_spi_begin(sent.data, received.data, bytes, true);
    enter(BODY, now);
}

void cpx_poll(uint32_t now) {
    if (state == HEADER && board_spi_done()) {
        begin_body(now);
    } else if (state == BODY && board_spi_done()) {
        sent.length = 0;
        was_stuck = false;
        bring_up_report(STAGE_SPI, true, "SPI ok");
        wifi_delivered();
        dispatch();
        enter(IDLE, now);
    } else if (state >= HEADER ? now - since > TRANSFER_US
                               : state == REQUESTING && now - since > RETRY_US) {
        restart(now);
    }

    if (state < HEADER && board_spi_ready()) {
        compose();
        board_spi_begin(&sent, &received, offsetof(spi_frame_t, data), false);
        enter(HEADER, now);
    } else if (state == IDLE ? has_output() : state == RESTING && now - since > MILLISECONDS) {
        waiting_since = state == IDLE ? now : waiting_since;
        board_spi_request(true);
        enter(REQUESTING, now);
    }
}

void cpx_describe(status_message_t *status) {
    status->link_restarts = restarts;
    status->bad_messages += malformed;
}
