/* The external memory's bus, which shares a pad with the UART's receiver. The deck is deaf to the
 * UART while a network streams, so it leaves quiet periods between the runs. */
#ifndef BUS_H
#define BUS_H

#include <stdbool.h>
#include <stdint.h>

/* Finds and checks the weights that are not part of the program. True if there are none. */
bool bus_start(void);
/* Around each run of the network. A run that has not ended must be abandoned. */
void bus_begin_run(void);
void bus_end_run(bool is_abandoned);
bool bus_is_working(void);
/* Whether the UART has had its turn since the last run. */
bool bus_has_rested(bool has_peer, bool has_uart_peer);

#endif
