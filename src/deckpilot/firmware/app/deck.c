/* The application's one loop. Nothing in it waits for a link. Inference does so only while a long
 * result is leaving. */
#include "attitude.h"
#include "board.h"
#include "bring_up.h"
#include "bus.h"
#include "camera.h"
#include "cpx.h"
#include "peers.h"
#include "wire.h"

#define UART_PART_BYTES 96 /* short, so that a frame holds a prediction up by 8 ms at most */

static void poll_uart(void) {
    static uint8_t out[CPX_MAX_PAYLOAD] __attribute__((aligned(4)));
    static uint32_t log_cursor;
    static bool is_sending, is_driving;
    uint8_t bytes[64];
    for (size_t count; (count = board_uart_read(bytes, sizeof bytes));)
        peer_receive(PEER_UART, bytes, count, false);

    if (is_sending && !board_uart_done())
        return;
    is_sending = false;
    /* The Lighthouse deck sends on the same wire, and even an idle UART holds it high. So the pin
     * is driven only while valid messages show that the other end is a peer. */
    const bool is_wanted = UART_SPEAKS_UNASKED || peer_is_listening(PEER_UART);
    if (is_wanted != is_driving) {
        board_uart_drive(is_driving = is_wanted);
        return; /* a line that was floating must rest before its first byte */
    }
    if (!is_driving)
        return;
    size_t length = peer_compose(PEER_UART, out, UART_PART_BYTES);
    const char *line = length ? NULL : log_peek(&log_cursor);
    if (line) {
        const log_message_t fields = {bring_up_stages()};
        while (line[length])
            length++;
        length = wire_write(out, MESSAGE_LOG, &fields, sizeof fields, line, length);
        log_cursor++;
    }
    if ((is_sending = length))
        board_uart_begin(out, length);
}

static void poll_camera(uint32_t now) {
    const prediction_t *prediction = inference_poll(now);
    if (prediction)
        peers_offer_prediction(prediction);
    const bool has_uart_peer = peer_is_listening(PEER_UART);
    const bool has_peer =
        has_uart_peer || peer_is_listening(PEER_HOST) || peer_is_listening(PEER_STM32);
    frame_t *frame = camera_poll(now, inference_is_idle() && !peers_need_result() &&
                                          bus_has_rested(has_peer, has_uart_peer));
    if (frame) {
        peers_offer_frame(frame);
        inference_begin(frame);
    }
}

_Noreturn void deck_run(void) {
    const bool started = board_start();
    log_build_id();
    bring_up_report(STAGE_CLOCKS, started, started ? "clocks ok" : "clocks FAILED");
    if (started)
        inference_start();
    for (;;) {
        if (started) {
            poll_camera(board_micros());
            cpx_poll(board_micros());
        }
        poll_uart();
        const uint32_t now = board_micros();
        attitude_expire(now);
        peers_expire(now);
        bring_up_blink(now);
        board_wait(MILLISECONDS);
    }
}
