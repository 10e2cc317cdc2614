/* Transfers between L2 and the AI-deck's HyperRAM and flash. The bare-metal runtime and the PMSIS
 * port each implement these four functions. */
#ifndef GAP8_EXTERNAL_H
#define GAP8_EXTERNAL_H

#include <stdbool.h>
#include <stdint.h>

#include "gap8_chip.h"

/* Both addresses and the length are multiples of 4. Flash is only read. */
typedef struct {
    uint32_t external; /* From GAP8_EXTERNAL_RAM_BASE or GAP8_FLASH_BASE. */
    void *l2;
    uint32_t bytes;
    bool is_write;
} gap8_transfer_t;

/* On the FC, before the others. It takes the bus's pads, one of which the UART needs to receive.
 * A later call makes it forget the source. */
void gap8_external_start(void);
/* On the FC: one transfer, to its end. False if the bus hangs, or is serving the source. */
bool gap8_external_copy(const gap8_transfer_t *transfer);
/* On the FC: names the source of the transfers that run behind the cluster's work. The FC calls
 * `next` when the transfer that it last gave has ended, and when idle after each notification.
 * `next` fills in every field, or returns false if it has nothing for now. */
void gap8_external_serve(bool (*next)(gap8_transfer_t *));
/* On a cluster core: makes the FC call `next` again, at once or when the bus is free. */
void gap8_external_notify(void);

#endif
