/* Powering the cluster, and handing it tasks. */
#include "gap8_registers.h"
#include "gap8_runtime.h"

#define ALL_CORES ((1u << GAP8_CORES) - 1)
/* The software event that means "a task is ready" on the cluster and "it is done" on the FC. */
#define TASK_EVENT 0

/* Loop gain 7, 16 cycles to gain or lose lock, tolerance 256, dithering: the vendor's settings. */
#define FLL_LOOP_SETTINGS (7u | 16u << 4 | 16u << 10 | 256u << 16 | 1u << 31)
#define FLL_INTEGRATOR_AT_50_MHZ (332u << 16)

typedef struct {
    void (*task)(void *);
    void *argument;
} Mailbox;

#define MAILBOX ((volatile Mailbox *)GAP8_L1_BASE)

extern char gap8_vectors[];

static void switch_power(uint32_t state, unsigned confirming_event) {
    uint32_t mask = confirming_event < 32 ? GAP8_SOC_EVENT_MASK_LOW : GAP8_SOC_EVENT_MASK_HIGH;
    GAP8_REGISTER(mask) &= ~(1u << confirming_event % 32);
    GAP8_REGISTER(GAP8_POWER) = state;
    uint32_t event;
    do {
        event = GAP8_REGISTER(GAP8_FC_POP_SOC_EVENT);
    } while (!(event & GAP8_SOC_EVENT_VALID) || (event & 0xFF) != confirming_event);
}

static void power_up(void) {
    uint32_t state = GAP8_REGISTER(GAP8_POWER) | GAP8_POWER_BY_SOFTWARE;
    GAP8_REGISTER(GAP8_POWER) = state;
    if (!(state & GAP8_POWER_CLOCK_GATED)) {
        switch_power(state |= GAP8_POWER_CLOCK_GATED, GAP8_SOC_EVENT_CLOCK_GATE);
    }
    if (!(state & GAP8_POWER_CLUSTER_ON)) {
        switch_power(state |= GAP8_POWER_CLUSTER_ON, GAP8_SOC_EVENT_CLUSTER_POWER);
    }
    GAP8_REGISTER(GAP8_CLUSTER_ISOLATION) = 0;
    GAP8_REGISTER(GAP8_POWER) = state &= ~GAP8_POWER_CLUSTER_RESET;
    switch_power(state & ~GAP8_POWER_CLOCK_GATED, GAP8_SOC_EVENT_CLOCK_GATE);
}

static void start_clock(uint32_t fll, uint32_t hz) {
    /* The boot ROM may have closed the FC's loop, which must then keep its state. */
    if (fll == GAP8_CLUSTER_FLL ||
        !(GAP8_REGISTER(fll + GAP8_FLL_FACTORS) & GAP8_FLL_CLOSED_LOOP)) {
        GAP8_REGISTER(fll + GAP8_FLL_LOOP) = FLL_LOOP_SETTINGS;
        GAP8_REGISTER(fll + GAP8_FLL_INTEGRATOR) = FLL_INTEGRATOR_AT_50_MHZ;
    }
    GAP8_REGISTER(fll + GAP8_FLL_FACTORS) = GAP8_FLL_CLOSED_LOOP | GAP8_FLL_GATE_UNTIL_LOCKED |
                                            1u << GAP8_FLL_DIVIDER_SHIFT | hz / GAP8_REFERENCE_HZ;
}

/* Wakes the other side with a store, and sleeps until an unmasked event. The instructions share
 * a cache line, so that no refill of this side competes with the other's for L2: such a race would
 * shift the cores against each other, and with that the cycles of the whole task. */
static inline void store_and_sleep(uint32_t address, uint32_t value) {
    __asm__ volatile(".p2align 4\n"
                     "nop # the wait for the line ends here\n"
                     "sw %0, 0(%1)\n"
                     ".insn i 0x03, 6, zero, 0(%2) # p.elw"
                     :
                     : "r"(value), "r"(address), "r"(GAP8_EVENT_WAIT)
                     : "memory");
}

static void wake_cluster_and_wait(uint32_t trigger) {
    GAP8_REGISTER(GAP8_EVENT_MASK_SET) = 1u << TASK_EVENT;
    store_and_sleep(trigger, ALL_CORES);
    GAP8_REGISTER(GAP8_EVENT_MASK_CLEAR) = 1u << TASK_EVENT;
}

void gap8_cluster_start(void) {
    start_clock(GAP8_FC_FLL, GAP8_FC_START_HZ);
    power_up();
    start_clock(GAP8_CLUSTER_FLL, GAP8_CLUSTER_START_HZ);
    GAP8_REGISTER(GAP8_CLUSTER_ICACHE_ENABLE) = UINT32_MAX;
    for (unsigned core = 0; core < GAP8_CORES; core++) {
        GAP8_REGISTER(GAP8_CLUSTER_BOOT_BASE + 4 * core) = (uint32_t)gap8_vectors;
    }
    wake_cluster_and_wait(GAP8_CLUSTER_FETCH_ENABLE);
}

void gap8_cluster_run(void (*task)(void *), void *argument) {
    GAP8_COMPILER_BARRIER();
    MAILBOX->task = task;
    MAILBOX->argument = argument;
    wake_cluster_and_wait(GAP8_CLUSTER_RAISE_EVENT + 4 * TASK_EVENT);
}

_Noreturn void gap8_cluster_main(void) {
    GAP8_REGISTER(GAP8_BARRIER_ARRIVING) = ALL_CORES;
    GAP8_REGISTER(GAP8_BARRIER_WOKEN) = ALL_CORES;
    GAP8_REGISTER(GAP8_EVENT_MASK) = GAP8_EVENT_BARRIER;
    for (;;) {
        gap8_barrier();
        GAP8_REGISTER(GAP8_EVENT_MASK) = 1u << TASK_EVENT;
        if (gap8_core_id() == 0) {
            store_and_sleep(GAP8_FC_RAISE_EVENT + 4 * TASK_EVENT, 1);
        } else {
            gap8_sleep_on(GAP8_EVENT_WAIT);
        }
        GAP8_REGISTER(GAP8_EVENT_MASK) = GAP8_EVENT_BARRIER;
        MAILBOX->task(MAILBOX->argument);
    }
}

void gap8_cycles_start(void) {
    GAP8_REGISTER(GAP8_CLUSTER_TIMER + GAP8_TIMER_CONTROL) = GAP8_TIMER_RUN | GAP8_TIMER_RESET;
}

uint32_t gap8_cycles(void) {
    return GAP8_REGISTER(GAP8_CLUSTER_TIMER + GAP8_TIMER_COUNT);
}
