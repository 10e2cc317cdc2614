/* The instruction caches: one shared by the cluster, one for the FC. */
#include "machine.h"

#define LINE_TRANSFER_CYCLES (GAP8_ICACHE_LINE_BYTES / 4)

/* The victim comes from an 8-bit feedback shift register. */
static unsigned choose_way(ICache *cache) {
    cache->random = (uint8_t)(cache->random << 1 | !__builtin_parity(cache->random & 0x8E));
    return cache->random / 2 % GAP8_ICACHE_WAYS;
}

/* Returns the cycles until the core has the line. */
uint32_t icache_fetch(Machine *m, Core *core, uint32_t line) {
    ICache *cache = core->icache;
    uint64_t now = core->clock->now;
    if (!cache->enabled) {
        return l2_request(m, core->clock, GAP8_ICACHE_LINE_BYTES);
    }
    uint32_t set = (line / GAP8_ICACHE_LINE_BYTES & (cache->sets - 1)) * GAP8_ICACHE_WAYS;
    for (uint32_t i = set; i < set + GAP8_ICACHE_WAYS; i++) {
        if (cache->lines[i].address == line) {
            return cache->lines[i].arrives > now ? (uint32_t)(cache->lines[i].arrives - now) : 0;
        }
    }
    /* There is one refill at a time. */
    uint32_t cycles = l2_request(m, core->clock, GAP8_ICACHE_LINE_BYTES) + LINE_TRANSFER_CYCLES;
    cycles += occupy(&cache->refill_ends, now, cycles);
    uint32_t victim = set + choose_way(cache);
    cache->lines[victim].address = line;
    cache->lines[victim].arrives = now + cycles;
    return cycles;
}

bool icache_access(Machine *m, Access *access) {
    ICache *cache = access->address == GAP8_CLUSTER_ICACHE_ENABLE ? &m->cluster_icache
                    : access->address == GAP8_FC_ICACHE_ENABLE    ? &m->fc_icache
                                                                  : NULL;
    if (!cache || !access->store) {
        return false;
    }
    cache->enabled = access->value;
    return true;
}
