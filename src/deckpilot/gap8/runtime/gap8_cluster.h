/* What code on the GAP8's cluster needs: its core's number, the barrier and the DMA.
 * All of it is inline and needs no runtime, so it also works inside a PMSIS team of 8 cores. */
#ifndef GAP8_CLUSTER_H
#define GAP8_CLUSTER_H

#include <stdint.h>

#include "gap8_chip.h"

#define GAP8_REGISTER(address) (*(volatile uint32_t *)(address))
/* Orders memory accesses in the compiler. The cores need no fence. */
#define GAP8_COMPILER_BARRIER() __asm__ volatile("" ::: "memory")

/* Each core sees its own event unit and DMA queue at these addresses. */
#define GAP8_EVENT_MASK 0x204000
#define GAP8_EVENT_MASK_CLEAR 0x204004
#define GAP8_EVENT_MASK_SET 0x204008
#define GAP8_EVENT_WAIT 0x20403C
#define GAP8_BARRIER_ARRIVING 0x204200
#define GAP8_BARRIER_WOKEN 0x20420C
#define GAP8_BARRIER_WAIT 0x20421C
#define GAP8_DMA_COMMAND 0x204400
#define GAP8_DMA_STATUS 0x204404

#define GAP8_EVENT_DMA (1u << 8)
#define GAP8_EVENT_BARRIER (1u << 16)

#define GAP8_DMA_TO_L1 (1u << 16)
#define GAP8_DMA_TO_L2 0u
#define GAP8_DMA_INCREMENT (1u << 17)
#define GAP8_DMA_2D (1u << 18)
#define GAP8_DMA_RAISE_EVENT (1u << 19)

/* The simulator, built for the host, shares only the numbers above. */
#ifdef __riscv

/* 0 to 7 on the cluster. */
static inline unsigned gap8_core_id(void) {
    unsigned hart;
    __asm__("csrr %0, 0xF14" : "=r"(hart));
    return hart & 31;
}

/* Reads an event unit register with p.elw, which stops the core's clock until the unit answers. */
static inline void gap8_sleep_on(uint32_t address) {
    register uint32_t operand __asm__("a5") = address;
    __asm__ volatile(".word 0x0007E783 # p.elw a5, 0(a5)" : "+r"(operand) : : "memory");
}

/* Returns once all 8 cores have called it. */
static inline void gap8_barrier(void) {
    gap8_sleep_on(GAP8_BARRIER_WAIT);
}

/* Takes one of the 16 counters. It counts this core's transfers until the next call. */
static inline unsigned gap8_dma_begin(void) {
    GAP8_COMPILER_BARRIER();
    return GAP8_REGISTER(GAP8_DMA_COMMAND);
}

static inline void gap8_dma_push(uint32_t direction, const void *l1, const void *l2,
                                 uint32_t bytes) {
    if (bytes > GAP8_DMA_MAX_BYTES) {
        __builtin_trap(); /* The chip would move only a part, and say nothing. */
    }
    GAP8_COMPILER_BARRIER();
    GAP8_REGISTER(GAP8_DMA_COMMAND) = bytes | direction | GAP8_DMA_INCREMENT | GAP8_DMA_RAISE_EVENT;
    GAP8_REGISTER(GAP8_DMA_COMMAND) = (uint32_t)(uintptr_t)l1;
    GAP8_REGISTER(GAP8_DMA_COMMAND) = (uint32_t)(uintptr_t)l2;
    GAP8_COMPILER_BARRIER();
}

/* Each queues a transfer of 1 to GAP8_DMA_MAX_BYTES bytes at any alignment, and stalls while the
 * queue is full. Use them from one core only: several at once can deadlock the chip. */
static inline void gap8_dma_to_l1(void *l1, const void *l2, uint32_t bytes) {
    gap8_dma_push(GAP8_DMA_TO_L1, l1, l2, bytes);
}

static inline void gap8_dma_to_l2(void *l2, const void *l1, uint32_t bytes) {
    gap8_dma_push(GAP8_DMA_TO_L2, l1, l2, bytes);
}

/* As those two, for any length up to `most`, a constant that spares short transfers the loop. */
static inline __attribute__((always_inline)) void
gap8_dma_copy(uint32_t direction, const void *l1, const void *l2, uint32_t bytes, uint32_t most) {
    while (most > GAP8_DMA_MAX_BYTES && bytes > GAP8_DMA_MAX_BYTES) {
        bytes -= GAP8_DMA_MAX_BYTES;
        gap8_dma_push(direction, (const uint8_t *)l1 + bytes, (const uint8_t *)l2 + bytes,
                      GAP8_DMA_MAX_BYTES);
    }
    if (bytes > GAP8_DMA_MAX_BYTES) {
        __builtin_unreachable();
    }
    gap8_dma_push(direction, l1, l2, bytes);
}

/* Sleeps until the counter's transfers, if any, have ended, and frees it. */
static inline void gap8_dma_wait(unsigned counter) {
    GAP8_COMPILER_BARRIER();
    while (GAP8_REGISTER(GAP8_DMA_STATUS) & (1u << counter)) {
        /* Unmasked only here, or the end of a transfer would wake this core from a barrier. */
        GAP8_REGISTER(GAP8_EVENT_MASK_SET) = GAP8_EVENT_DMA;
        gap8_sleep_on(GAP8_EVENT_WAIT);
        GAP8_REGISTER(GAP8_EVENT_MASK_CLEAR) = GAP8_EVENT_DMA;
    }
    GAP8_REGISTER(GAP8_DMA_STATUS) = 1u << counter;
    GAP8_COMPILER_BARRIER();
}

#endif
#endif
