/* Sleeping on events, the barrier, and the queue of SoC events. */
#include <string.h>

#include "machine.h"

#define WAKE_UP_CYCLES 6
/* If the event is already there: 8 in the event unit, and 2 for p.elw. */
#define NO_SLEEP_CYCLES 10

#define INTERRUPT_MASK 0x20400C
#define INTERRUPT_MASK_CLEAR 0x204010
#define INTERRUPT_MASK_SET 0x204014

static bool take_events(Core *core) {
    bool any = core->events & core->event_mask;
    core->events &= core->keeps_events ? UINT32_MAX : ~core->event_mask;
    return any;
}

void raise_event(Core *core, uint32_t events) {
    core->events |= events;
    if (core->state == CORE_AWAITS_EVENT && take_events(core)) {
        core_resume(core, WAKE_UP_CYCLES);
    }
}

static void raise_on_cluster(Machine *m, uint32_t cores, uint32_t events) {
    for (unsigned i = 0; i < GAP8_CORES; i++) {
        if (!cores || cores >> i & 1) {
            raise_event(&m->cores[i], events);
        }
    }
}

void raise_soc_event(Machine *m, const Core *cause, unsigned number) {
    if (m->soc_event_mask >> number & 1) {
        return;
    }
    if (m->soc_event_count == SOC_EVENT_SLOTS) {
        fault(m, cause, "SoC event %u finds the FC's queue full", number);
    }
    m->soc_events[m->soc_event_count++] = (uint8_t)number;
    raise_event(&m->fc, GAP8_EVENT_SOC_QUEUED);
}

static uint32_t pop_soc_event(Machine *m) {
    if (!m->soc_event_count) {
        return 0;
    }
    uint32_t event = GAP8_SOC_EVENT_VALID | m->soc_events[0];
    memmove(m->soc_events, m->soc_events + 1, --m->soc_event_count);
    return event;
}

static bool soc_mask_access(Machine *m, Access *access, unsigned shift) {
    uint32_t half = (uint32_t)(m->soc_event_mask >> shift), old = half;
    plain_register(access, &half);
    m->soc_event_mask ^= (uint64_t)(old ^ half) << shift;
    return true;
}

static bool wait_for_event(Access *access) {
    Core *core = access->core;
    core->keeps_events = access->address == GAP8_EVENT_WAIT_AND_KEEP;
    access->value = core->events & core->event_mask;
    if (take_events(core)) {
        core_wait(core, SPENT_ASLEEP, NO_SLEEP_CYCLES);
    } else {
        core->state = CORE_AWAITS_EVENT;
    }
    return true;
}

static bool arrive_at_barrier(Machine *m, Access *access) {
    m->barrier.arrived |= 1u << access->core->hart;
    if (m->barrier.arrived == m->barrier.arriving) {
        m->barrier.arrived = 0;
        raise_on_cluster(m, m->barrier.woken, GAP8_EVENT_BARRIER);
    }
    return wait_for_event(access);
}

static bool raise_software_event(Machine *m, Access *access) {
    uint32_t on_cluster = (access->address - GAP8_CLUSTER_RAISE_EVENT) / 4;
    uint32_t on_fc = (access->address - GAP8_FC_RAISE_EVENT) / 4;
    if (on_cluster < GAP8_SOFTWARE_EVENTS) {
        raise_on_cluster(m, access->value, 1u << on_cluster);
    } else if (on_fc < GAP8_SOFTWARE_EVENTS) {
        raise_event(&m->fc, 1u << on_fc);
    } else {
        return false;
    }
    return true;
}

bool event_unit_access(Machine *m, Access *access) {
    Core *core = access->core;
    if (m->soc_event_count) {
        m->fc.events |= GAP8_EVENT_SOC_QUEUED;
    }
    switch (access->address) {
    case GAP8_EVENT_MASK:
        return plain_register(access, &core->event_mask);
    case GAP8_EVENT_MASK_CLEAR:
        core->event_mask &= ~access->value;
        return access->store;
    case GAP8_EVENT_MASK_SET:
        core->event_mask |= access->value;
        return access->store;
    case INTERRUPT_MASK:
        return plain_register(access, &core->interrupt_mask);
    case INTERRUPT_MASK_CLEAR:
        core->interrupt_mask &= ~access->value;
        return access->store;
    case INTERRUPT_MASK_SET:
        core->interrupt_mask |= access->value;
        return access->store;
    case GAP8_EVENT_BUFFER:
        return read_only(access, core->events);
    case GAP8_EVENT_BUFFER_MASKED:
        return read_only(access, core->events & core->event_mask);
    case GAP8_EVENT_BUFFER_CLEAR:
        core->events &= ~access->value;
        return access->store;
    case GAP8_EVENT_WAIT_AND_KEEP:
    case GAP8_EVENT_WAIT:
        return !access->store && wait_for_event(access);
    case GAP8_BARRIER_ARRIVING:
        return core->in_cluster && plain_register(access, &m->barrier.arriving);
    case GAP8_BARRIER_WOKEN:
        return core->in_cluster && plain_register(access, &m->barrier.woken);
    case GAP8_BARRIER_WAIT:
        return core->in_cluster && !access->store && arrive_at_barrier(m, access);
    case GAP8_SOC_EVENT_MASK_LOW:
        return soc_mask_access(m, access, 0);
    case GAP8_SOC_EVENT_MASK_HIGH:
        return soc_mask_access(m, access, 32);
    case GAP8_FC_POP_SOC_EVENT:
        access->value = pop_soc_event(m);
        return !access->store;
    default:
        return access->store && raise_software_event(m, access);
    }
}
