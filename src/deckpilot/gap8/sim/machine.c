/* Running the chip, and the functions that Python calls. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

/* Memory does not start as zeros, so that forgetting to fill it shows. GVSoC uses the same byte. */
#define UNWRITTEN 0x57

enum { RUN_EXITED, RUN_PAUSED, RUN_FAULTED };

void fault(Machine *m, const Core *core, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(m->fault, sizeof m->fault, format, arguments);
    va_end(arguments);
    m->fault_hart = core->hart;
    m->fault_pc = core->state == CORE_RUNNING ? core->pc : core->stopped_pc;
    longjmp(m->on_fault, 1);
}

/* The core to name when none is at fault alone: one that runs, else the sleeper deepest in calls,
 * since the others have probably left the task. */
static const Core *suspect(const Machine *m) {
    const Core *deepest = &m->fc;
    uint32_t least_stack_left = UINT32_MAX;
    for (const Core *core = m->cores; core < m->cores + GAP8_CORES; core++) {
        if (core->state == CORE_RUNNING) {
            return core;
        }
        uint32_t stack_left = core->x[REGISTER_SP] - core->stack_base;
        bool at_barrier = m->barrier.arrived >> core->hart & 1;
        bool idle = !at_barrier && core->event_mask < 1u << GAP8_SOFTWARE_EVENTS;
        if (!idle && stack_left < least_stack_left) {
            least_stack_left = stack_left;
            deepest = core;
        }
    }
    return m->fc.state == CORE_RUNNING ? &m->fc : deepest;
}

static bool about_to_execute(const Machine *m, uint32_t address) {
    const Core *core = &m->cores[0];
    return core->pc == address && core->task.due == m->cluster.now && !core->second_half;
}

static int run(Machine *m, uint64_t cycle_limit, uint32_t until) {
    uint64_t started_at = m->cluster.now;
    for (; !m->exited; m->cluster.now++) {
        if (about_to_execute(m, until) && m->paused_at != m->cluster.now) {
            m->paused_at = m->cluster.now;
            return RUN_PAUSED;
        }
        if (m->cluster.now - started_at >= cycle_limit) {
            fault(m, suspect(m), "still running at the limit of %llu cycles",
                  (unsigned long long)cycle_limit);
        }
        if (!has_tasks(&m->cluster) && !has_tasks(&m->soc)) {
            fault(m, suspect(m), "deadlock: every core is asleep and nothing will wake one");
        }
        tick_both(m);
    }
    return RUN_EXITED;
}

static void reset_core(Machine *m, Core *core, uint32_t hart) {
    bool in_cluster = hart < GAP8_CORES;
    *core = (Core){
        .task = {.due = NEVER},
        .state = CORE_OFF,
        .hart = hart,
        .in_cluster = in_cluster,
        .clock = in_cluster ? &m->cluster : &m->soc,
        .icache = in_cluster ? &m->cluster_icache : &m->fc_icache,
        .stack_base = in_cluster ? GAP8_CLUSTER_STACKS_BASE + hart * GAP8_CLUSTER_STACK_BYTES
                                 : GAP8_FC_STACK_BASE,
        .stack_bytes = in_cluster ? GAP8_CLUSTER_STACK_BYTES : GAP8_FC_STACK_BYTES,
    };
    uint32_t cache_bytes = in_cluster ? GAP8_ICACHE_BYTES : GAP8_FC_ICACHE_BYTES;
    core->icache->sets = cache_bytes / GAP8_ICACHE_LINE_BYTES / GAP8_ICACHE_WAYS;
}

EXPORT Machine *machine_create(uint32_t entry) {
    Machine *m = calloc(1, sizeof *m);
    if (!m) {
        return NULL;
    }
    memset(m->l1, UNWRITTEN, sizeof m->l1);
    memset(m->l2, UNWRITTEN, sizeof m->l2);
    memset(m->fc_ram, UNWRITTEN, sizeof m->fc_ram);
    for (uint32_t hart = 0; hart < GAP8_CORES; hart++) {
        reset_core(m, &m->cores[hart], hart);
    }
    reset_core(m, &m->fc, GAP8_FC_HART);
    dma_reset(&m->dma);
    peripherals_reset(m);
    m->fc.boot_base = entry - GAP8_BOOT_OFFSET;
    m->cluster.hz = m->soc.hz = GAP8_RESET_HZ;
    m->isolated = true;
    m->soc_event_mask = UINT64_MAX;
    m->cluster_started_at = m->paused_at = NEVER;
    return m;
}

EXPORT void machine_be_lenient(Machine *m) {
    m->is_lenient = true;
}

EXPORT void machine_destroy(Machine *m) {
    free(m);
}

/* `until` is 0 for no address. After a fault, every later run reports it again. */
EXPORT int machine_run(Machine *m, uint64_t cycle_limit, uint32_t until) {
    if (*m->fault) {
        return RUN_FAULTED;
    }
    if (setjmp(m->on_fault)) {
        return RUN_FAULTED;
    }
    if (m->fc.state == CORE_OFF) {
        core_start(m, &m->fc, m->fc.boot_base + GAP8_BOOT_OFFSET);
    }
    return run(m, cycle_limit, until);
}

EXPORT uint8_t *machine_memory(Machine *m, uint32_t address, uint32_t bytes) {
    return memory_at(m, address, bytes);
}

EXPORT const char *machine_fault(const Machine *m, uint32_t *hart, uint32_t *pc) {
    *hart = m->fault_hart;
    *pc = m->fault_pc;
    return m->fault;
}

EXPORT const char *machine_console(const Machine *m, size_t *bytes) {
    *bytes = m->console_bytes;
    return m->console;
}

EXPORT int64_t machine_exit_status(const Machine *m) {
    return m->exited ? (int64_t)m->exit_status : -1;
}

EXPORT uint64_t machine_cycles(const Machine *m) {
    return m->cluster_started_at == NEVER ? 0 : m->cluster.now - m->cluster_started_at;
}

/* Waits are booked when they begin, so take back what has not passed, and add sleep so far. */
EXPORT void machine_counters(const Machine *m, uint64_t totals[SPENT_KINDS]) {
    for (const Core *core = m->cores; core < m->cores + GAP8_CORES; core++) {
        uint64_t ahead = 0;
        if (core->state == CORE_OFF) {
            totals[SPENT_ASLEEP] += machine_cycles(m);
        } else if (core->state != CORE_RUNNING) {
            totals[waiting_for(core)] += m->cluster.now - core->stopped_at;
        } else if (core->task.due != NEVER) {
            ahead = core->task.due - m->cluster.now;
        }
        for (int kind = SPENT_KINDS - 1; kind >= 0; kind--) {
            uint64_t unspent = ahead < core->waits[kind] ? ahead : core->waits[kind];
            totals[kind] += core->spent[kind] - unspent;
            ahead -= unspent;
        }
    }
}
