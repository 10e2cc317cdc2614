/* The clocks, the cluster's power, and starting its cores. */
#include "machine.h"

#define FLLS_LOCKED 0x1A100020
#define CLUSTER_STATE (GAP8_POWER_CLUSTER_ON | GAP8_POWER_CLOCK_GATED | GAP8_POWER_CLUSTER_RESET)

bool cluster_powered(const Machine *m) {
    return (m->power & CLUSTER_STATE) == GAP8_POWER_CLUSTER_ON && !m->isolated;
}

static void switch_power(Machine *m, Core *core, uint32_t state) {
    uint32_t changed = m->power ^ state;
    if (changed & CLUSTER_STATE && (state & GAP8_POWER_BY_SOFTWARE) != GAP8_POWER_BY_SOFTWARE) {
        fault(m, core, "switching the cluster's power without taking control of it");
    }
    if (changed & CLUSTER_STATE && m->cluster_started_at != NEVER) {
        fault(m, core, "switching the power of a started cluster, which is not modelled");
    }
    if (changed & GAP8_POWER_CLUSTER_ON) {
        if (!(m->power & state & GAP8_POWER_CLOCK_GATED)) {
            fault(m, core, "switching the cluster's power while its clock is not gated");
        }
        raise_soc_event(m, core, GAP8_SOC_EVENT_CLUSTER_POWER);
    }
    if (changed & GAP8_POWER_CLOCK_GATED) {
        raise_soc_event(m, core, GAP8_SOC_EVENT_CLOCK_GATE);
    }
    m->power = state;
}

static uint32_t fll_hz(uint32_t multiplier, uint32_t divider) {
    return GAP8_REFERENCE_HZ * multiplier >> (divider ? divider - 1 : 0);
}

/* The loop locks at once. A real one takes a while, and meanwhile its oscillator's old rate passes
 * through the new divider, unless the output is gated. */
static bool fll_access(Machine *m, Access *access, Clock *clock) {
    uint32_t offset = access->address % sizeof clock->fll;
    if (access->store && offset == GAP8_FLL_FACTORS) {
        uint32_t multiplier = bits(access->value, 15, 0);
        uint32_t divider = access->value >> GAP8_FLL_DIVIDER_SHIFT & 15;
        uint32_t hz = fll_hz(multiplier, divider), before = clock->fll[GAP8_FLL_STATUS / 4];
        check_clock(m, access->core, clock, hz);
        if (before && !(access->value & GAP8_FLL_GATE_UNTIL_LOCKED)) {
            check_clock(m, access->core, clock, fll_hz(before, divider));
        }
        if (clock == &m->soc) {
            set_soc_clock(m, hz);
        } else {
            clock->hz = hz;
        }
        clock->fll[GAP8_FLL_STATUS / 4] = multiplier;
    }
    return !(access->store && offset == GAP8_FLL_STATUS) &&
           plain_register(access, &clock->fll[offset / 4]);
}

static void enable_fetch(Machine *m, uint32_t cores) {
    for (unsigned i = 0; i < GAP8_CORES; i++) {
        Core *core = &m->cores[i];
        if (cores >> i & 1 && core->state == CORE_OFF) {
            if (m->cluster_started_at == NEVER) {
                m->cluster_started_at = m->cluster.now;
            }
            core->stopped_at = m->cluster_started_at;
            core_start(m, core, core->boot_base + GAP8_BOOT_OFFSET);
        }
    }
}

bool power_access(Machine *m, Access *access) {
    switch (access->address) {
    case GAP8_FC_FLL ... GAP8_FC_FLL + GAP8_FLL_INTEGRATOR:
        return fll_access(m, access, &m->soc);
    case GAP8_CLUSTER_FLL ... GAP8_CLUSTER_FLL + GAP8_FLL_INTEGRATOR:
        return fll_access(m, access, &m->cluster);
    case FLLS_LOCKED:
        return read_only(access, 3);
    case GAP8_POWER:
        if (access->store) {
            switch_power(m, access->core, access->value);
        }
        access->value = m->power;
        return true;
    case GAP8_CLUSTER_ISOLATION:
        m->isolated = access->store ? access->value & 1 : m->isolated;
        access->value = m->isolated;
        return true;
    case GAP8_CLUSTER_BOOT_BASE ... GAP8_CLUSTER_BOOT_BASE + 4 * (GAP8_CORES - 1):
        return plain_register(access,
                              &m->cores[(access->address - GAP8_CLUSTER_BOOT_BASE) / 4].boot_base);
    case GAP8_CLUSTER_FETCH_ENABLE:
        enable_fetch(m, access->value);
        return access->store;
    default:
        return false;
    }
}
