/* The chip as a part of the deck: time in seconds, and the functions that wiring.py calls. */
#include <string.h>

#include "machine.h"

/* Keeps the products of cycles and rates within 64 bits. */
#define LONGEST_SKIP UINT32_MAX

/* Keep in step with `Input` in wiring.py. */
enum { INPUT_READY, INPUT_UART_BYTE, INPUT_I2C_REPLY, INPUT_FRAME_CUT };

double seconds_now(const Machine *m) {
    return m->io.epoch_seconds + (double)(m->soc.now - m->io.epoch_cycle) / m->soc.hz;
}

/* The SoC's cycles until that time has passed. */
uint64_t cycles_until(const Machine *m, double seconds) {
    double left = seconds - seconds_now(m);
    return left > 0 ? (uint64_t)(left * m->soc.hz) + 1 : 0;
}

void set_soc_clock(Machine *m, uint32_t hz) {
    if (m->io.hyperbus.channel) {
        fault(m, &m->fc, "the FC's clock changed during a HyperBus transfer");
    }
    m->io.epoch_seconds = seconds_now(m);
    m->io.epoch_cycle = m->soc.now;
    m->soc.hz = hz;
    fc_timers_plan(m);
    report_outputs(m);
}

void send_signal(Machine *m, SignalKind kind, uint32_t value) {
    if (!m->io.on_deck) {
        return;
    }
    if (m->io.signal_count == SIGNAL_SLOTS) {
        fault(m, &m->fc, "more than %d changes on the pins in one cycle", SIGNAL_SLOTS);
    }
    m->io.signals[m->io.signal_count++] = (Signal){kind, value};
}

static uint64_t idle_cycles(const Clock *clock, uint64_t most) {
    uint64_t cycles = clock->distant ? clock->distant->due - clock->now : most;
    return cycles < most ? cycles : most;
}

/* Leaves both clocks as stepping through the cycles in which nothing acts would. */
static void skip_idle_cycles(Machine *m, uint64_t most) {
    uint64_t soc_cycles = idle_cycles(&m->soc, most < LONGEST_SKIP ? most : LONGEST_SKIP);
    uint64_t cycles = idle_cycles(&m->cluster, soc_cycles * m->cluster.hz / m->soc.hz);
    m->cluster.now += cycles;
    m->soc_phase += cycles * m->soc.hz;
    m->soc.now += m->soc_phase / m->cluster.hz;
    m->soc_phase %= m->cluster.hz;
}

static void run_until(Machine *m, double seconds) {
    while (!m->io.signal_count && seconds_now(m) < seconds) {
        uint32_t hz = m->soc.hz;
        uint64_t end = m->soc.now + cycles_until(m, seconds);
        for (; m->soc.now < end && m->soc.hz == hz && !m->io.signal_count; m->cluster.now++) {
            if (!m->cluster.in_slots && !m->soc.in_slots) {
                skip_idle_cycles(m, end - m->soc.now);
            }
            tick_both(m);
        }
    }
}

/* Runs until that time or the next signal. Returns the number of signals, or -1 after a fault. */
EXPORT int deck_run(Machine *m, double seconds, Signal signals[SIGNAL_SLOTS]) {
    if (*m->fault) {
        return -1;
    }
    if (setjmp(m->on_fault)) {
        return -1;
    }
    if (m->fc.state == CORE_OFF) {
        core_start(m, &m->fc, m->fc.boot_base + GAP8_BOOT_OFFSET);
    }
    run_until(m, seconds);
    int count = (int)m->io.signal_count;
    memcpy(signals, m->io.signals, sizeof m->io.signals);
    m->io.signal_count = 0;
    return count;
}

/* A fault in here is reported by the next run. */
EXPORT void deck_input(Machine *m, int kind, uint32_t value) {
    if (*m->fault) {
        return;
    }
    if (setjmp(m->on_fault)) {
        return;
    }
    if (kind == INPUT_READY) {
        m->io.pins.ready = value;
        sample_inputs(m);
    } else if (kind == INPUT_UART_BYTE) {
        uart_receive(m, (uint8_t)value);
    } else if (kind == INPUT_I2C_REPLY) {
        m->io.i2c.reply = (uint8_t)value;
    } else if (kind == INPUT_FRAME_CUT) {
        cpi_cut_frame(m);
    }
}

EXPORT void deck_begin_frame(Machine *m, const uint8_t *pixels, uint32_t rows, uint32_t columns,
                             double line_seconds) {
    memcpy(m->io.cpi.pixels, pixels, rows * columns);
    cpi_begin_frame(m, rows, columns, line_seconds);
}

EXPORT void deck_set_spi_reply(Machine *m, const uint8_t reply[SPI_FRAME_BYTES]) {
    memcpy(m->io.spi.reply, reply, SPI_FRAME_BYTES);
}

EXPORT const uint8_t *deck_spi_sent(const Machine *m) {
    return m->io.spi.sent;
}

EXPORT double deck_seconds(const Machine *m) {
    return seconds_now(m);
}

EXPORT uint32_t deck_cluster_hz(const Machine *m) {
    return cluster_powered(m) ? m->cluster.hz : 0;
}

EXPORT uint32_t deck_millivolts(const Machine *m) {
    return m->io.supply.millivolts;
}
