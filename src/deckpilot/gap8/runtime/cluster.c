/* Powering the cluster, and handing it tasks. */
#include "gap8_runtime.h"
#include "gap8_startup.h"

static bool switch_power(uint32_t state, unsigned confirming_event) {
    uint32_t mask = confirming_event < 32 ? GAP8_SOC_EVENT_MASK_LOW : GAP8_SOC_EVENT_MASK_HIGH;
    GAP8_REGISTER(mask) &= ~(1u << confirming_event % 32);
    GAP8_REGISTER(GAP8_POWER) = state;
    uint32_t event;
    do {
        event = GAP8_REGISTER(GAP8_FC_POP_SOC_EVENT);
    } while (!(event & GAP8_SOC_EVENT_VALID) || (event & 0xFF) != confirming_event);
    return true;
}

static void start_clock(uint32_t fll, uint32_t hz) {
    gap8_seed_fll(fll);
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
    GAP8_REGISTER(GAP8_EVENT_MASK_SET) = 1u << GAP8_TASK_EVENT;
    store_and_sleep(trigger, GAP8_ALL_CORES);
    GAP8_REGISTER(GAP8_EVENT_MASK_CLEAR) = 1u << GAP8_TASK_EVENT;
}

void (*gap8_task_runner)(uint32_t trigger) = wake_cluster_and_wait;

void gap8_cluster_start(void) {
    start_clock(GAP8_FC_FLL, GAP8_FC_START_HZ);
    gap8_power_cluster(switch_power);
    start_clock(GAP8_CLUSTER_FLL, GAP8_CLUSTER_START_HZ);
    gap8_prepare_cores();
    wake_cluster_and_wait(GAP8_CLUSTER_FETCH_ENABLE);
}

void gap8_cluster_run(void (*task)(void *), void *argument) {
    GAP8_COMPILER_BARRIER();
    GAP8_MAILBOX->task = task;
    GAP8_MAILBOX->argument = argument;
    gap8_task_runner(GAP8_CLUSTER_RAISE_EVENT + 4 * GAP8_TASK_EVENT);
}

_Noreturn void gap8_cluster_main(void) {
    GAP8_REGISTER(GAP8_BARRIER_ARRIVING) = GAP8_ALL_CORES;
    GAP8_REGISTER(GAP8_BARRIER_WOKEN) = GAP8_ALL_CORES;
    GAP8_REGISTER(GAP8_EVENT_MASK) = GAP8_EVENT_BARRIER;
    for (;;) {
        gap8_barrier();
        GAP8_REGISTER(GAP8_EVENT_MASK) = 1u << GAP8_TASK_EVENT;
        if (gap8_core_id() == 0) {
            store_and_sleep(GAP8_FC_RAISE_EVENT + 4 * GAP8_TASK_EVENT, 1);
        } else {
            gap8_sleep_on(GAP8_EVENT_WAIT);
        }
        GAP8_REGISTER(GAP8_EVENT_MASK) = GAP8_EVENT_BARRIER;
        GAP8_MAILBOX->task(GAP8_MAILBOX->argument);
    }
}

void gap8_cycles_start(void) {
    GAP8_REGISTER(GAP8_CLUSTER_TIMER + GAP8_TIMER_CONTROL) = GAP8_TIMER_RUN | GAP8_TIMER_RESET;
}

uint32_t gap8_cycles(void) {
    return GAP8_REGISTER(GAP8_CLUSTER_TIMER + GAP8_TIMER_COUNT);
}
