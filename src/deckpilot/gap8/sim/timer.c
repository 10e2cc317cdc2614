/* The cluster's timer, as a free-running count of cycles. */
#include "machine.h"

bool timer_access(Machine *m, Access *access) {
    uint32_t offset = access->address - GAP8_CLUSTER_TIMER;
    if (offset != GAP8_TIMER_CONTROL && offset != GAP8_TIMER_COUNT) {
        return false;
    }
    Timer *timer = &m->cluster_timer;
    timer->count += timer->running ? (uint32_t)(m->cluster.now - timer->counted_at) : 0;
    timer->counted_at = m->cluster.now;
    if (offset == GAP8_TIMER_COUNT) {
        return plain_register(access, &timer->count);
    }
    if (access->store) {
        if (access->value & ~(GAP8_TIMER_RUN | GAP8_TIMER_RESET)) {
            fault(m, access->core, "timer mode 0x%08x, which is not modelled", access->value);
        }
        timer->running = access->value & GAP8_TIMER_RUN;
        timer->count = access->value & GAP8_TIMER_RESET ? 0 : timer->count;
    }
    access->value = timer->running;
    return true;
}
