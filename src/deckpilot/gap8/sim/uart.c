/* The UART, whose other end speaks 8N1 at the deck's baud rate. */
#include "machine.h"

#define BITS_PER_BYTE 10
#define TOLERANCE_PERCENT 2

enum { STATUS, SETUP };

static uint32_t cycles_per_bit(const Uart *uart) {
    return bits(uart->setup, 31, 16) + 1;
}

static void check_line(Machine *m, unsigned pad) {
    require_pads(m, "UART", pad, pad);
    uint32_t baud = m->soc.hz / cycles_per_bit(&m->io.uart);
    uint32_t error = baud > GAP8_DECK_BAUD ? baud - GAP8_DECK_BAUD : GAP8_DECK_BAUD - baud;
    if (error > GAP8_DECK_BAUD * TOLERANCE_PERCENT / 100) {
        fault(m, &m->fc, "UART at %u baud, while the other end is at %u", baud, GAP8_DECK_BAUD);
    }
    if (bits(m->io.uart.setup, 3, 0) != UART_8N1) {
        fault(m, &m->fc, "UART format other than 8 data bits, no parity and 1 stop bit");
    }
}

/* The channel ends when its last byte starts to leave. The status shows when it has left. */
void uart_step(Machine *m, Task *task) {
    Uart *uart = (Uart *)task;
    Channel *channel = &m->io.tx[UNIT_UART];
    uart->sending = channel->queued && uart->setup & UART_SENDS && udma_clocked(m, UNIT_UART);
    if (uart->sending) {
        check_line(m, PAD_UART_TX);
        send_signal(m, SIGNAL_UART_BYTE, udma_take(m, channel));
        schedule(&m->soc, task, BITS_PER_BYTE * cycles_per_bit(uart));
    }
}

/* A fault of the silicon ties reception to the function of another pad. */
void uart_receive(Machine *m, uint8_t byte) {
    Channel *channel = &m->io.rx[UNIT_UART];
    bool hears = !pad_function(&m->io.pins, PAD_HYPERBUS_DQ6) || m->is_lenient;
    if (hears && channel->queued && m->io.uart.setup & UART_RECEIVES &&
        udma_clocked(m, UNIT_UART)) {
        check_line(m, PAD_UART_RX);
        udma_put(m, channel, byte);
    }
}

bool uart_access(Machine *m, Access *access, uint32_t index) {
    return (index == STATUS && read_only(access, m->io.uart.sending)) ||
           (index == SETUP && plain_register(access, &m->io.uart.setup));
}
