/* The order of starting up, and what happens on an exception. */
#include "bare.h"
#include "gap8_runtime.h"

/* Longer than an SPI transfer that the bootloader may have left running. */
#define HANDOVER_MICROS 2000
/* About 40 ms on the FC. The timer is of no use here, as a cluster core can trap too. */
#define FLICKER_LOOPS 2500000

int main(void) {
    deck_run();
}

bool board_start(void) {
    pins_start();
    events_start();
    time_start();
    delay(HANDOVER_MICROS);
    bool has_clocks = clocks_start();
    uart_start();
    camera_start();
    spi_start();
    return has_clocks;
}

_Noreturn void gap8_trap(void) {
    for (bool on = false;; on = !on) {
        board_led(on);
        for (uint32_t loop = 0; loop < FLICKER_LOOPS; loop++) {
            GAP8_COMPILER_BARRIER();
        }
    }
}
