/* The registers that the runtime drives and the simulator models, beyond gap8_cluster.h. */
#ifndef GAP8_REGISTERS_H
#define GAP8_REGISTERS_H

#include "gap8_cluster.h"

#define GAP8_FC_HART 0x400

#define GAP8_CLUSTER_FETCH_ENABLE 0x10200008
#define GAP8_CLUSTER_BOOT_BASE 0x10200040 /* One word for each core. */
#define GAP8_CLUSTER_TIMER 0x10200400
#define GAP8_CLUSTER_RAISE_EVENT 0x10200E00 /* One word for each event; store a mask of cores. */
#define GAP8_CLUSTER_ICACHE_ENABLE 0x10201400
#define GAP8_BOOT_OFFSET 0x80

#define GAP8_FC_RAISE_EVENT 0x1B200E00
#define GAP8_FC_POP_SOC_EVENT 0x1B200F00
#define GAP8_FC_ICACHE_ENABLE 0x1B201400
#define GAP8_SOFTWARE_EVENTS 8

/* Beside those in gap8_cluster.h, in each core's event unit. */
#define GAP8_EVENT_BUFFER 0x20401C
#define GAP8_EVENT_BUFFER_MASKED 0x204020
#define GAP8_EVENT_BUFFER_CLEAR 0x204028
#define GAP8_EVENT_WAIT_AND_KEEP 0x204038
#define GAP8_EVENT_SOC_QUEUED (1u << 27) /* On the FC, for as long as a SoC event is waiting. */

#define GAP8_TIMER_CONTROL 0
#define GAP8_TIMER_COUNT 8
#define GAP8_TIMER_RUN (1u << 0)
#define GAP8_TIMER_RESET (1u << 1)

#define GAP8_FC_FLL 0x1A100000
#define GAP8_CLUSTER_FLL 0x1A100010
#define GAP8_FLL_STATUS 0
#define GAP8_FLL_FACTORS 4
#define GAP8_FLL_LOOP 8
#define GAP8_FLL_INTEGRATOR 12
#define GAP8_FLL_DIVIDER_SHIFT 26
#define GAP8_FLL_GATE_UNTIL_LOCKED (1u << 30)
#define GAP8_FLL_CLOSED_LOOP (1u << 31)
/* Loop gain 7, 16 cycles to gain or lose lock, tolerance 256, dithering: the vendor's settings. */
#define GAP8_FLL_LOOP_SETTINGS (7u | 16u << 4 | 16u << 10 | 256u << 16 | 1u << 31)

#define GAP8_CLUSTER_ISOLATION 0x1A10400C
#define GAP8_POWER 0x1A104070
#define GAP8_POWER_BY_SOFTWARE (1u << 0 | 1u << 9)
#define GAP8_POWER_CLUSTER_ON (1u << 3)
#define GAP8_POWER_CLOCK_GATED (1u << 10)
#define GAP8_POWER_CLUSTER_RESET (1u << 13)

#define GAP8_SOC_EVENT_MASK_HIGH 0x1A106004 /* A 0 bit lets the event through. */
#define GAP8_SOC_EVENT_MASK_LOW 0x1A106008
#define GAP8_SOC_EVENT_VALID (1u << 31)
#define GAP8_SOC_EVENT_CLUSTER_POWER 31
#define GAP8_SOC_EVENT_CLOCK_GATE 35

#define GAP8_PAD_FUNCTIONS 0x1A104140 /* Two bits for each pad. */

/* The DMA between L2 and the peripherals. A channel holds one running and one queued transfer. */
#define GAP8_UDMA_CLOCKS 0x1A102780
#define GAP8_UDMA_TX_OFFSET 0x10
#define GAP8_UDMA_RX(unit) (0x1A102000u + 0x80 * (unit))
#define GAP8_UDMA_TX(unit) (GAP8_UDMA_RX(unit) + GAP8_UDMA_TX_OFFSET)
#define GAP8_UDMA_OWN(unit) (GAP8_UDMA_RX(unit) + 0x20) /* The unit's own registers. */
#define GAP8_UDMA_RX_EVENT(unit) (2 * (unit))
#define GAP8_UDMA_TX_EVENT(unit) (2 * (unit) + 1)
#define GAP8_UDMA_ADDRESS 0
#define GAP8_UDMA_SIZE 4 /* Reads as the bytes that are left. */
#define GAP8_UDMA_CONFIG 8
#define GAP8_UDMA_REPEAT (1u << 0)
#define GAP8_UDMA_HALFWORDS (1u << 1)
#define GAP8_UDMA_WORDS (2u << 1)
#define GAP8_UDMA_START (1u << 4)      /* Reads as 1 until the transfer has ended. */
#define GAP8_UDMA_CLEAR (1u << 5)      /* When written. */
#define GAP8_UDMA_QUEUE_FULL (1u << 5) /* When read. */

/* Only simulators act on these two. */
#define GAP8_EXIT 0x1A1040A0
#define GAP8_EXIT_NOW (1u << 31)
#define GAP8_CONSOLE 0x1A110000
#define GAP8_CONSOLE_BYTES 0x2000

#ifdef __riscv
static inline void gap8_udma_queue(uint32_t channel, const void *buffer, uint32_t bytes,
                                   uint32_t flags) {
    GAP8_COMPILER_BARRIER();
    GAP8_REGISTER(channel + GAP8_UDMA_ADDRESS) = (uint32_t)buffer;
    GAP8_REGISTER(channel + GAP8_UDMA_SIZE) = bytes;
    GAP8_REGISTER(channel + GAP8_UDMA_CONFIG) = GAP8_UDMA_START | flags;
}
#endif

#endif
