/* The memory map: every access but a cluster core's aligned one to L1. */
#include <string.h>

#include "machine.h"

#define L2_LATENCY 8
#define L2_BYTES_PER_CYCLE 4
#define CLUSTER_BYTES 0x400000
/* The FC also sees its own peripherals at these offsets from address 0. */
#define FC_ALIAS 0x200000
#define FC_ALIAS_BYTES 0x2000

/* A new peripheral adds its handler here. */
static bool (*const DEVICES[])(Machine *, Access *) = {
    event_unit_access, dma_access,  timer_access, host_access, icache_access, power_access,
    fc_timer_access,   udma_access, pins_access,  pwm_access,  supply_access,
};

uint8_t *memory_at(Machine *m, uint32_t address, uint32_t bytes) {
    if (within(address, bytes, GAP8_L1_BASE, GAP8_L1_BYTES)) {
        return &m->l1[address - GAP8_L1_BASE];
    }
    if (within(address, bytes, GAP8_L2_BASE, GAP8_L2_BYTES)) {
        return &m->l2[address - GAP8_L2_BASE];
    }
    if (within(address, bytes, GAP8_FC_RAM_BASE, GAP8_FC_RAM_BYTES)) {
        return &m->fc_ram[address - GAP8_FC_RAM_BASE];
    }
    return NULL;
}

/* Returns the latency. The cluster's requests cross its own port, then the one of L2. As in GVSoC,
 * DMA books them at half the rate at which it moves data, so a backlog outlasts each transfer. */
uint32_t l2_request(Machine *m, Clock *from, uint32_t bytes) {
    uint32_t cycles = (bytes + L2_BYTES_PER_CYCLE - 1) / L2_BYTES_PER_CYCLE;
    if (m->io.hyperbus.unbooked_words) {
        hyperbus_book_l2(m);
    }
    uint32_t wait = occupy(&m->soc.l2_free_at, m->soc.now, cycles);
    if (from == &m->cluster) {
        uint32_t own_wait = occupy(&from->l2_free_at, from->now, cycles);
        wait = own_wait > wait ? own_wait : wait;
    }
    return L2_LATENCY + wait;
}

void protect_code(Machine *m, const Core *core, uint32_t address, uint32_t bytes) {
    uint32_t offset = address - GAP8_L2_BASE;
    for (uint32_t half = offset / 2; half <= (offset + bytes - 1) / 2; half++) {
        if (m->code[half].operation != OP_UNDECODED || (half && m->code[half - 1].bytes == 4)) {
            fault(m, core, "write to 0x%08x, which holds code", address);
        }
    }
}

static void time_memory(Machine *m, Core *core, uint32_t address, uint32_t bytes) {
    bool crosses_word = address % 4 + bytes > 4;
    if (address >= GAP8_L2_BASE) {
        uint32_t latency = l2_request(m, core->clock, crosses_word ? 8 : 4);
        core_wait(core, SPENT_BUS, latency + (crosses_word ? 1 + L2_LATENCY : 0));
    } else if (address < GAP8_FC_RAM_BASE && core->in_cluster) {
        core_wait(core, SPENT_BANK, bank_request(m, address));
        core->second_half = crosses_word ? address + bytes - 1 : 0;
    } else {
        if (core->in_cluster && bytes < 4) {
            fault(m, core,
                  "%u-byte access from the cluster to the FC's RAM, which fails on silicon", bytes);
        }
        core_wait(core, SPENT_BUS, crosses_word);
    }
}

uint32_t bus_access(Machine *m, Core *core, uint32_t address, uint32_t bytes, bool store,
                    uint32_t value) {
    const char *verb = store ? "store to" : "load from";
    if (address - GAP8_L1_BASE < CLUSTER_BYTES && !cluster_powered(m)) {
        fault(m, core, "%s 0x%08x while the cluster is unpowered", verb, address);
    }
    uint8_t *memory = memory_at(m, address, bytes);
    if (memory) {
        if (store && address >= GAP8_L2_BASE) {
            protect_code(m, core, address, bytes);
        }
        time_memory(m, core, address, bytes);
        memcpy(store ? (void *)memory : &value, store ? (void *)&value : memory, bytes);
        return value;
    }
    bool aliased = !core->in_cluster && address - FC_ALIAS < FC_ALIAS_BYTES;
    Access access = {core, aliased ? GAP8_FC_RAM_BASE + address : address, store, value};
    for (size_t i = 0; i < sizeof DEVICES / sizeof *DEVICES; i++) {
        if (bytes == 4 && address % 4 == 0 && DEVICES[i](m, &access)) {
            return access.value;
        }
    }
    fault(m, core, "%u-byte %s unmapped address 0x%08x", bytes, verb, address);
}
