/* The peripherals after a reset, and as Bitcraze's bootloader leaves them. */
#include "machine.h"

/* The bootloader is a FreeRTOS program, which keeps the SDK's first clock and ticks at 1 kHz. */
#define BOOTLOADER_HZ GAP8_RESET_HZ
#define TICK_HZ 1000

void peripherals_reset(Machine *m) {
    Peripherals *io = &m->io;
    io->uart.step = (Task){.act = uart_step, .due = NEVER};
    io->i2c.step = (Task){.act = i2c_step, .due = NEVER};
    io->spi.step = (Task){.act = spi_step, .due = NEVER};
    io->cpi.step = (Task){.act = cpi_step, .due = NEVER};
    io->hyperbus.step.due = NEVER;
    io->timers[0].match = io->timers[1].match = (Task){.act = fc_timer_match, .due = NEVER};
    for (unsigned unit = 0; unit < UDMA_UNITS; unit++) {
        io->rx[unit].event = 2 * unit;
        io->tx[unit].event = 2 * unit + 1;
    }
    supply_reset(&io->supply, NOMINAL_MILLIVOLTS);
}

static void let_through(Machine *m, unsigned event) {
    m->soc_event_mask &= ~(1ull << event);
}

static void leave_clocks(Machine *m) {
    uint32_t multiplier = BOOTLOADER_HZ / GAP8_REFERENCE_HZ;
    m->soc.fll[GAP8_FLL_STATUS / 4] = multiplier;
    m->soc.fll[GAP8_FLL_FACTORS / 4] =
        GAP8_FLL_CLOSED_LOOP | 1u << GAP8_FLL_DIVIDER_SHIFT | multiplier;
    m->soc.fll[GAP8_FLL_LOOP / 4] = GAP8_FLL_LOOP_SETTINGS;
    m->io.timers[0].control = TIMER_RUN | TIMER_RAISES_EVENT | TIMER_WRAPS_AT_COMPARE;
    m->io.timers[0].compare = BOOTLOADER_HZ / TICK_HZ - 1;
    set_soc_clock(m, GAP8_REFERENCE_HZ * multiplier);

    /* The bootloader sets no voltage, and no source gives the one after a reset: take the worst. */
    supply_reset(&m->io.supply, LOW_MILLIVOLTS);
    m->power = GAP8_POWER_BY_SOFTWARE;
    let_through(m, GAP8_SOC_EVENT_CLUSTER_POWER);
    let_through(m, GAP8_SOC_EVENT_CLOCK_GATE);
    let_through(m, SOC_EVENT_PMU_ACCESS);
    let_through(m, SOC_EVENT_PMU_DONE);
}

static void leave_links(Machine *m) {
    Pins *pins = &m->io.pins;
    pins->pad_functions[0] = 0x00055500;
    pins->pad_functions[1] = 0x0F010000; /* The board's values, with the ready line as a GPIO. */
    pins->pad_functions[2] = 0x003FFFFF;
    pins->outputs = 1u << GPIO_LED | 1u << GPIO_REQUEST;
    pins->sampled = pins->watched = 1u << GPIO_READY;
    pins->edge_kinds[GPIO_READY / 16] = 1u << GPIO_READY % 16 * 2;
    let_through(m, SOC_EVENT_GPIO);

    for (unsigned unit = UNIT_SPI; unit <= UNIT_UART; unit++) {
        m->io.udma_clocked |= 1u << unit;
        let_through(m, m->io.rx[unit].event);
        let_through(m, m->io.tx[unit].event);
    }
    let_through(m, SOC_EVENT_SPI_END);
    m->io.spi.divider = 3; /* It asks for 10 MHz. */
    m->io.uart.setup =
        (BOOTLOADER_HZ / GAP8_DECK_BAUD - 1) << 16 | UART_8N1 | UART_SENDS | UART_RECEIVES;
    pins->reported[SIGNAL_UART_DRIVEN] = true;
}

EXPORT void deck_leave_bootloader(Machine *m) {
    m->io.on_deck = true;
    m->fc_icache.enabled = true;
    m->fc.interrupt_mask = GAP8_EVENT_SOC_QUEUED;
    m->fc.interrupts_on = true;
    leave_clocks(m);
    leave_links(m);
    hyperbus_leave_bootloader(&m->io.hyperbus);
}
