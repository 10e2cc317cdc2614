/* The instruction caches: one shared by the cluster, one for the FC. */
#include "machine.h"

#define LINE_TRANSFER_CYCLES (GAP8_ICACHE_LINE_BYTES / 4)

/* The victim comes from an 8-bit feedback shift register. */
static unsigned choose_way(ICache *cache) {
    cache->random = (uint8_t)(cache->random << 1 | !__builtin_parity(cache->random & 0x8E));
    return cache->random / 2 % GAP8_ICACHE_WAYS;
}

static uint64_t *arrival_of(ICache *cache, uint32_t line) {
    return &cache->arrives[(line - GAP8_L2_BASE) / GAP8_ICACHE_LINE_BYTES];
}

/* Returns the cycles until the core has the line. */
uint32_t icache_fetch(Machine *m, Core *core, uint32_t line) {
    ICache *cache = core->icache;
    uint64_t now = core->clock->now;
    if (!cache->enabled) {
        return l2_request(m, core->clock, GAP8_ICACHE_LINE_BYTES);
    }
    uint64_t *arrives = arrival_of(cache, line);
    if (*arrives) {
        return *arrives > now ? (uint32_t)(*arrives - now) : 0;
    }
    /* There is one refill at a time. */
    uint32_t cycles = l2_request(m, core->clock, GAP8_ICACHE_LINE_BYTES) + LINE_TRANSFER_CYCLES;
    cycles += occupy(&cache->refill_ends, now, cycles);
    uint32_t set = (line / GAP8_ICACHE_LINE_BYTES & (cache->sets - 1)) * GAP8_ICACHE_WAYS;
    uint32_t *victim = &cache->ways[set + choose_way(cache)];
    if (*victim) {
        *arrival_of(cache, *victim) = 0;
    }
    *victim = line;
    *arrives = now + cycles;
    return cycles;
}

bool icache_access(Machine *m, Access *access) {
    ICache *cache = access->address == GAP8_CLUSTER_ICACHE_ENABLE ? &m->cluster_icache
                    : access->address == GAP8_FC_ICACHE_ENABLE    ? &m->fc_icache
                                                                  : NULL;
    if (!cache || !access->store) {
        return false;
    }
    if (cache->enabled && !access->value) {
        fault(m, access->core, "switching an instruction cache off, which is not modelled");
    }
    cache->enabled = access->value;
    return true;
}
