/* The HyperBus's registers, and how a bare-metal program's own event loop serves it. */
#ifndef GAP8_HYPERBUS_H
#define GAP8_HYPERBUS_H

#include "gap8_external.h"
#include "gap8_registers.h"

#define GAP8_HYPERBUS_UNIT 3
#define GAP8_HYPERBUS_ADDRESS (GAP8_UDMA_OWN(GAP8_HYPERBUS_UNIT))
/* Four words for the RAM, then four for the flash. */
#define GAP8_HYPERBUS_SETTINGS (GAP8_HYPERBUS_ADDRESS + 8)
#define GAP8_HYPERBUS_SETTING_WORDS 8
#define GAP8_HYPERBUS_BURST_BYTES 512u
/* The RAM cannot refresh itself while selected. A byte takes one cycle of the FC. */
#define GAP8_HYPERRAM_SELECT_MICROS 4
#define GAP8_HYPERRAM_COMMAND_CYCLES 40

/* The fields that the SDK's FreeRTOS driver sets, and their values: base address and latency,
 * chip select's timing, longest transfers, and the kind of memory. */
#define GAP8_HYPERBUS_FIELDS                                                                       \
    {0x0FFF, 0xFFFFFF, 0x01FF01FF, 0x3C, 0x00FF, 0x000000, 0x00000000, 0x0C}
#define GAP8_HYPERBUS_VALUES                                                                       \
    {0x0100, 0x444444, 0x01FF01FF, 0x34, 0x0001, 0x000000, 0x00000000, 0x00}

/* Function 3 of pads 28 and 29, in the second word, and of pads 32 to 42, in the third. */
#define GAP8_HYPERBUS_CLOCK_PADS 0x0F000000u
#define GAP8_HYPERBUS_DATA_PADS 0x003FFFFFu

/* The software event on the FC that gap8_external_notify() raises. */
#define GAP8_NOTIFY_EVENT 1

/* Acts on the bus's events, and returns the next SoC event that is another's, or 0. */
uint32_t gap8_hyperbus_pop_event(void);
/* Sleeps, serving the bus, until another event that the FC's mask lets through. It returns a SoC
 * event as above, and leaves the others raised. */
uint32_t gap8_hyperbus_sleep(void);

#endif
