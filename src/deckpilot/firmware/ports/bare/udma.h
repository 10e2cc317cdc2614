/* The DMA between L2 and the peripherals. A channel holds one running and one queued transfer. */
#ifndef UDMA_H
#define UDMA_H

#include "bare.h"

enum { UNIT_SPI1 = 2, UNIT_UART = 4, UNIT_I2C0 = 5, UNIT_CAMERA = 9 };

#define UDMA_CLOCKS 0x1A102780
#define UDMA_RX(unit) (0x1A102000u + 0x80 * (unit))
#define UDMA_TX(unit) (UDMA_RX(unit) + 0x10)
/* The unit's own registers. */
#define UDMA_OWN(unit) (UDMA_RX(unit) + 0x20)
#define UDMA_RX_EVENT(unit) (2 * (unit))
#define UDMA_TX_EVENT(unit) (2 * (unit) + 1)

#define UDMA_ADDRESS 0
#define UDMA_SIZE 4 /* Reads as the bytes that are left. */
#define UDMA_CONFIG 8

#define UDMA_REPEAT (1u << 0)
#define UDMA_HALFWORDS (1u << 1)
#define UDMA_WORDS (2u << 1)
#define UDMA_START (1u << 4)
#define UDMA_CLEAR (1u << 5)      /* When written. */
#define UDMA_QUEUE_FULL (1u << 5) /* When read. */

static inline void udma_enable(unsigned unit) {
    GAP8_REGISTER(UDMA_CLOCKS) |= 1u << unit;
}

static inline void udma_queue(uint32_t channel, const void *buffer, size_t bytes, uint32_t flags) {
    GAP8_COMPILER_BARRIER();
    GAP8_REGISTER(channel + UDMA_ADDRESS) = (uint32_t)buffer;
    GAP8_REGISTER(channel + UDMA_SIZE) = bytes;
    GAP8_REGISTER(channel + UDMA_CONFIG) = UDMA_START | flags;
}

static inline void udma_clear(uint32_t channel) {
    GAP8_REGISTER(channel + UDMA_CONFIG) = UDMA_CLEAR;
}

#endif
