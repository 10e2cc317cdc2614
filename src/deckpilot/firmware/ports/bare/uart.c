/* The UART to the STM32. The DMA receives into a ring for ever, so the FC need not keep up. */
#include "udma.h"

#define UART_SETUP (GAP8_UDMA_OWN(UNIT_UART) + 4)
#define UART_RECEIVES_8N1 0x206
#define UART_SENDS 0x100u
#define RING_BYTES 512u

static _Alignas(4) uint8_t ring[RING_BYTES];
/* Positions in the stream of all bytes received. */
static uint32_t lap_start, next_unread;
static bool is_sending;

void uart_start(void) {
    udma_enable(UNIT_UART);
    GAP8_REGISTER(UART_SETUP) = 0;
    udma_clear(GAP8_UDMA_RX(UNIT_UART));
    udma_clear(GAP8_UDMA_TX(UNIT_UART));
    event_enable(GAP8_UDMA_RX_EVENT(UNIT_UART));
    event_enable(GAP8_UDMA_TX_EVENT(UNIT_UART));
    gap8_udma_queue(GAP8_UDMA_RX(UNIT_UART), ring, RING_BYTES, GAP8_UDMA_REPEAT);
    uint32_t cycles_per_bit = (fc_hz() + BOARD_UART_BAUD / 2) / BOARD_UART_BAUD;
    GAP8_REGISTER(UART_SETUP) = (cycles_per_bit - 1) << 16 | UART_RECEIVES_8N1;
}

size_t board_uart_read(uint8_t *bytes, size_t capacity) {
    if (event_take(GAP8_UDMA_RX_EVENT(UNIT_UART))) {
        lap_start += RING_BYTES;
    }
    uint32_t left = GAP8_REGISTER(GAP8_UDMA_RX(UNIT_UART) + GAP8_UDMA_SIZE);
    GAP8_COMPILER_BARRIER();
    uint32_t end = lap_start + (RING_BYTES - left) % RING_BYTES;
    /* Negative if a lap has only just ended; the next call sees its event. */
    int32_t waiting = (int32_t)(end - next_unread);
    if (waiting > (int32_t)RING_BYTES) {
        next_unread = end - RING_BYTES;
    }
    size_t count = 0;
    while (waiting > 0 && next_unread != end && count < capacity) {
        bytes[count++] = ring[next_unread++ % RING_BYTES];
    }
    return count;
}

void board_uart_drive(bool on) {
    GAP8_REGISTER(UART_SETUP) = (GAP8_REGISTER(UART_SETUP) & ~UART_SENDS) | (on ? UART_SENDS : 0);
    uart_pad_drive(on);
}

void board_uart_begin(const void *bytes, size_t count) {
    is_sending = count > 0;
    if (is_sending) {
        gap8_udma_queue(GAP8_UDMA_TX(UNIT_UART), bytes, count, 0);
    }
}

bool board_uart_done(void) {
    is_sending = is_sending && !event_take(GAP8_UDMA_TX_EVENT(UNIT_UART));
    return !is_sending;
}
