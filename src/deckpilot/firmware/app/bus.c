#include "bus.h"

#include "board.h"
#include "clock.h"
#include "deck_config.h"
#include "gap8_external.h"

/* Holds a prediction, the answer to it, and attitudes from around the next frame's exposure. */
#define REST_FOR_PEER_US (30 * MILLISECONDS)
/* While nobody listens. A host asks four times a second. */
#define REST_FOR_ANYBODY_US (300 * MILLISECONDS)
/* Otherwise the wait for a frame is the rest. One this long must come now and then. */
#define USEFUL_REST_US (10 * MILLISECONDS)
#define LONGEST_DEAFNESS_US (2 * SECONDS)

static bool is_working;
static uint32_t ended, last_useful_rest;

bool bus_start(void) {
#if NETWORK_IS_EXTERNAL
    gap8_external_start();
    port_lend_hyperbus(true);
    const bool is_whole = network_start();
    port_lend_hyperbus(false);
    ended = last_useful_rest = board_micros();
    return is_whole;
#else
    return true;
#endif
}

void bus_begin_run(void) {
    if (NETWORK_STREAMS) {
        const uint32_t now = board_micros();
        last_useful_rest = now - ended >= USEFUL_REST_US ? now : last_useful_rest;
        port_lend_hyperbus(is_working = true);
    }
}

void bus_end_run(bool is_abandoned) {
    if (NETWORK_STREAMS) {
        if (is_abandoned)
            gap8_external_start();
        port_lend_hyperbus(is_working = false);
        ended = board_micros();
    }
}

bool bus_is_working(void) {
    return NETWORK_STREAMS && is_working;
}

bool bus_has_rested(bool has_peer, bool has_uart_peer) {
    if (!NETWORK_STREAMS)
        return true;
    const uint32_t now = board_micros();
    const bool is_overdue = now - last_useful_rest > LONGEST_DEAFNESS_US;
    return now - ended >= (!has_peer       ? REST_FOR_ANYBODY_US
                           : has_uart_peer ? REST_FOR_PEER_US
                                           : is_overdue * USEFUL_REST_US);
}
