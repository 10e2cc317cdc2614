/* What the files of the bare-metal port share. docs/ports.md names the source of each register. */
#ifndef BARE_H
#define BARE_H

#include "board.h"
#include "gap8_hyperbus.h"

/* time.c */
void time_start(void);
/* Tells the timer the FC's frequency, as a multiple of the reference clock. */
void time_set_clock(uint32_t multiple);
uint32_t fc_hz(void);
/* Sleeps until the next event or the deadline. False, without sleeping, once that has passed. */
bool sleep_before(uint32_t deadline_micros);
void delay(uint32_t micros);

/* events.c */
void events_start(void);
/* Lets a SoC event through. */
void event_enable(unsigned event);
/* Moves what has happened from the event unit into memory. */
void events_collect(void);
/* Until any event, but for those of the HyperBus, which it serves. */
void events_sleep(void);
/* Whether the event has come since it was last taken. */
bool event_take(unsigned event);
bool event_await(unsigned event, uint32_t micros);
/* Not a SoC event, but kept with them: the cluster's cores have become idle. */
#define EVENT_CLUSTER_IDLE 63

/* clocks.c */
bool clocks_start(void);
bool cluster_clock_start(void);

/* pins.c */
void pins_start(void);
void uart_pad_drive(bool on);
void uart_pad_lend(bool lent);
bool esp_line_is_high(void);
/* Whether the line has risen since the last call. */
bool esp_line_has_risen(void);

void camera_start(void);
void spi_start(void);
void uart_start(void);

#endif
