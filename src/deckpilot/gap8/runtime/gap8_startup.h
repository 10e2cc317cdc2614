/* The steps of starting the chip that the runtime and the AI-deck's port share. The runtime waits
 * for each without limit; the port times them out. */
#ifndef GAP8_STARTUP_H
#define GAP8_STARTUP_H

#include <stdbool.h>

#include "gap8_registers.h"

#define GAP8_ALL_CORES ((1u << GAP8_CORES) - 1)
/* The software event that means "a task is ready" on the cluster and "it is done" on the FC. */
#define GAP8_TASK_EVENT 0

#define GAP8_FLL_INTEGRATOR_AT_50_MHZ (332u << 16)

typedef struct {
    void (*task)(void *);
    void *argument;
} Gap8Mailbox;

#define GAP8_MAILBOX ((volatile Gap8Mailbox *)GAP8_L1_BASE)

extern char gap8_vectors[];
/* How gap8_cluster_run() stores to the register that starts a task, and waits for its end. */
extern void (*gap8_task_runner)(uint32_t trigger);

/* `switch_power` stores a state in GAP8_POWER and says whether the SoC event confirmed it. */
static inline bool gap8_power_cluster(bool (*switch_power)(uint32_t state, unsigned event)) {
    uint32_t state = GAP8_REGISTER(GAP8_POWER) | GAP8_POWER_BY_SOFTWARE;
    GAP8_REGISTER(GAP8_POWER) = state;
    if (!(state & GAP8_POWER_CLOCK_GATED) &&
        !switch_power(state |= GAP8_POWER_CLOCK_GATED, GAP8_SOC_EVENT_CLOCK_GATE)) {
        return false;
    }
    if (!(state & GAP8_POWER_CLUSTER_ON) &&
        !switch_power(state |= GAP8_POWER_CLUSTER_ON, GAP8_SOC_EVENT_CLUSTER_POWER)) {
        return false;
    }
    GAP8_REGISTER(GAP8_CLUSTER_ISOLATION) = 0;
    GAP8_REGISTER(GAP8_POWER) = state &= ~GAP8_POWER_CLUSTER_RESET;
    return switch_power(state & ~GAP8_POWER_CLOCK_GATED, GAP8_SOC_EVENT_CLOCK_GATE);
}

static inline void gap8_seed_fll(uint32_t fll) {
    /* The boot ROM may have closed the FC's loop, which must then keep its state. */
    if (fll == GAP8_CLUSTER_FLL ||
        !(GAP8_REGISTER(fll + GAP8_FLL_FACTORS) & GAP8_FLL_CLOSED_LOOP)) {
        GAP8_REGISTER(fll + GAP8_FLL_LOOP) = GAP8_FLL_LOOP_SETTINGS;
        GAP8_REGISTER(fll + GAP8_FLL_INTEGRATOR) = GAP8_FLL_INTEGRATOR_AT_50_MHZ;
    }
}

/* Once fetching is enabled, the cores then raise GAP8_TASK_EVENT on the FC and wait for a task. */
static inline void gap8_prepare_cores(void) {
    GAP8_REGISTER(GAP8_CLUSTER_ICACHE_ENABLE) = UINT32_MAX;
    for (unsigned core = 0; core < GAP8_CORES; core++) {
        GAP8_REGISTER(GAP8_CLUSTER_BOOT_BASE + 4 * core) = (uint32_t)gap8_vectors;
    }
}

#endif
