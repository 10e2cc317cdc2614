/* The regulator: a table of voltages, and the PMU's sequences that switch between them. */
#include "machine.h"

#define SLEEP_CONTROL_ALIAS 0x1A10407C
#define LEVELS 0x1A104100
#define SLEEP_CONTROL 0x1A104104
#define PMU_CONTROL 0x1A107000
#define PMU_STATUS 0x1A107008
#define PMU_FLAG_MASK 0x1A10700C
#define PMU_FLAGS 0x1A107010
#define PMU_LAST_DETAIL 0x1A10701C

#define START_SEQUENCE(number) (1u << (16 + (number)) | 7)
#define TO_NOMINAL START_SEQUENCE(2)
#define TO_LOW START_SEQUENCE(3)
#define FLAG_ACCESS_DONE (1u << 3)
#define FLAG_SEQUENCE_DONE (1u << 4)

#define FC_LOW_MAX_HZ 150000000
#define CLUSTER_LOW_MAX_HZ 87000000
#define CODE(millivolts) (((millivolts) - 550) / 50)
/* No source gives this figure. It is there so that a program that does not wait is caught. */
#define SETTLING_SECONDS 100e-6

/* The vendor's driver draws a straight line between the limits at 1.0 and 1.2 V. */
void check_clock(Machine *m, const Core *core, const Clock *clock, uint32_t hz) {
    const Supply *supply = &m->io.supply;
    uint32_t millivolts =
        supply->next_millivolts < supply->millivolts ? supply->next_millivolts : supply->millivolts;
    uint32_t low = clock == &m->soc ? FC_LOW_MAX_HZ : CLUSTER_LOW_MAX_HZ;
    uint32_t high = clock == &m->soc ? GAP8_FC_MAX_HZ : GAP8_CLUSTER_MAX_HZ;
    uint32_t slope = (high - low) / (NOMINAL_MILLIVOLTS - LOW_MILLIVOLTS);
    uint32_t limit = low + (millivolts - LOW_MILLIVOLTS) * slope;
    if (!hz || hz > limit) {
        fault(m, core, "clock of %u Hz, outside the limit of %u at %u mV", hz, limit, millivolts);
    }
}

static void settle(Machine *m, Task *task) {
    Supply *supply = (Supply *)task;
    supply->millivolts = supply->next_millivolts;
    supply->flags |= FLAG_ACCESS_DONE | FLAG_SEQUENCE_DONE;
    if (!(supply->masked_flags & FLAG_ACCESS_DONE)) {
        raise_soc_event(m, &m->fc, SOC_EVENT_PMU_ACCESS);
    }
    if (!(supply->masked_flags & FLAG_SEQUENCE_DONE)) {
        raise_soc_event(m, &m->fc, SOC_EVENT_PMU_DONE);
    }
}

void supply_reset(Supply *supply, uint32_t millivolts) {
    *supply = (Supply){
        .settle = {.act = settle, .due = NEVER},
        .levels = CODE(millivolts) | CODE(LOW_MILLIVOLTS) << 16,
        .millivolts = millivolts,
        .next_millivolts = millivolts,
    };
}

static void start_sequence(Machine *m, const Core *core, uint32_t command) {
    Supply *supply = &m->io.supply;
    if (command != TO_NOMINAL && command != TO_LOW) {
        fault(m, core, "PMU command 0x%08x, which is not modelled", command);
    }
    if (supply->settle.due != NEVER) {
        fault(m, core, "PMU sequence started before the last one has ended");
    }
    /* The vendor's drivers change the voltage only by entering the other level. */
    uint32_t millivolts = supply->on_low_level == (command == TO_LOW)
                              ? supply->millivolts
                              : 550 + 50 * (supply->levels >> (command == TO_LOW ? 16 : 0) & 31);
    supply->on_low_level = command == TO_LOW;
    if (millivolts < LOW_MILLIVOLTS || millivolts > NOMINAL_MILLIVOLTS) {
        fault(m, core, "supply of %u mV, outside %u to %u", millivolts, LOW_MILLIVOLTS,
              NOMINAL_MILLIVOLTS);
    }
    supply->next_millivolts = millivolts;
    check_clock(m, core, &m->soc, m->soc.hz);
    check_clock(m, core, &m->cluster, m->cluster.hz);
    schedule(&m->soc, &supply->settle, cycles_until(m, seconds_now(m) + SETTLING_SECONDS));
}

bool supply_access(Machine *m, Access *access) {
    Supply *supply = &m->io.supply;
    switch (access->address) {
    case LEVELS:
        return plain_register(access, &supply->levels);
    case PMU_FLAG_MASK:
        return plain_register(access, &supply->masked_flags);
    case PMU_CONTROL:
        if (access->store) {
            start_sequence(m, access->core, access->value);
        }
        access->value = supply->settle.due != NEVER;
        return true;
    case PMU_STATUS:
        return read_only(access, supply->settle.due != NEVER ? 3 : 0);
    case PMU_FLAGS:
        supply->flags &= access->store ? ~access->value : UINT32_MAX;
        access->value = supply->flags;
        return true;
    case PMU_FLAGS + 4 ... PMU_LAST_DETAIL:
    case SLEEP_CONTROL:
    case SLEEP_CONTROL_ALIAS:
        return read_only(access, 0); /* A cold start, on the nominal level. */
    default:
        return false;
    }
}
