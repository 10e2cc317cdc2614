/* The units of the DMA between L2 and the peripherals. */
#ifndef UDMA_H
#define UDMA_H

#include "bare.h"

enum { UNIT_SPI1 = 2, UNIT_UART = 4, UNIT_I2C0 = 5, UNIT_CAMERA = 9 };

static inline void udma_enable(unsigned unit) {
    GAP8_REGISTER(GAP8_UDMA_CLOCKS) |= 1u << unit;
}

static inline void udma_clear(uint32_t channel) {
    GAP8_REGISTER(channel + GAP8_UDMA_CONFIG) = GAP8_UDMA_CLEAR;
}

#endif
