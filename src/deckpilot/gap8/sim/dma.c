/* The cluster DMA as a core sees it: counters and commands, and what is wrong with them. */
#include "machine.h"

#define CORE_QUEUE_DEPTH 2
#define LONGEST_ROW 0x7FFF
#define LENGTH_FIELD 0xFFFF
#define LENGTH_KEPT 0x7FFF
#define KNOWN_COMMAND_BITS                                                                         \
    (LENGTH_FIELD | GAP8_DMA_TO_L1 | GAP8_DMA_INCREMENT | GAP8_DMA_2D | GAP8_DMA_RAISE_EVENT)

/* A core owns the DMA for as long as it holds a counter. */
static void claim(Machine *m, Core *core) {
    if (m->dma.allocated && m->dma.owner != core) {
        fault(m, core, "DMA from several cores at once (core %u holds a counter)",
              m->dma.owner->hart);
    }
    m->dma.owner = core;
}

static uint32_t allocate_counter(Machine *m, Core *core) {
    Dma *dma = &m->dma;
    dma->counter = __builtin_ctz(~dma->allocated);
    if (dma->counter == GAP8_DMA_COUNTERS) {
        fault(m, core, "all %d DMA counters are taken", GAP8_DMA_COUNTERS);
    }
    dma->allocated |= 1u << dma->counter;
    return (uint32_t)dma->counter;
}

static uint32_t busy_counters(const Dma *dma) {
    uint32_t busy = 0;
    for (unsigned i = 0; i < GAP8_DMA_COUNTERS; i++) {
        busy |= (uint32_t)(dma->pending_bytes[i] != 0) << i;
    }
    return busy;
}

static void free_counters(Machine *m, Core *core, uint32_t counters) {
    if (counters & (~m->dma.allocated | busy_counters(&m->dma))) {
        fault(m, core, "freeing a DMA counter that is busy or not taken");
    }
    m->dma.allocated &= ~counters;
}

static Transfer parse_command(Machine *m, Core *core, const uint32_t *words) {
    uint32_t command = words[0], bytes = command & LENGTH_FIELD;
    bool rows = command & GAP8_DMA_2D;
    Transfer transfer = {
        .l1 = words[1],
        .l2 = words[2],
        .bytes = bytes,
        .row_bytes = rows ? bits(words[3], 15, 0) : bytes,
        .stride = rows ? bits(words[3], 31, 16) : 0,
        .counter = (uint8_t)m->dma.counter,
        .to_l1 = command & GAP8_DMA_TO_L1,
        .raises_event = command & GAP8_DMA_RAISE_EVENT,
    };
    transfer.row_left = transfer.row_bytes;
    if (!(m->dma.allocated >> m->dma.counter & 1)) {
        fault(m, core, "DMA command with no counter taken");
    }
    if (!bytes || command & ~KNOWN_COMMAND_BITS || !(command & GAP8_DMA_INCREMENT)) {
        fault(m, core, "DMA command 0x%08x has no bytes or unknown flags", command);
    }
    if (bytes > LENGTH_KEPT && !m->is_lenient) {
        fault(m, core, "DMA of %u bytes, of which the chip would move only %u", bytes,
              bytes & LENGTH_KEPT);
    }
    if (rows && (transfer.row_bytes - 1 >= LONGEST_ROW || transfer.stride > LONGEST_ROW ||
                 bytes % transfer.row_bytes)) {
        fault(m, core, "2D DMA needs whole rows, with length and stride up to %d", LONGEST_ROW);
    }
    uint32_t span = (bytes / transfer.row_bytes - 1) * transfer.stride + transfer.row_bytes;
    if (!within(transfer.l1, bytes, GAP8_L1_BASE, GAP8_L1_BYTES)) {
        fault(m, core, "DMA of %u bytes at 0x%08x leaves L1", bytes, transfer.l1);
    }
    if (!within(transfer.l2, span, GAP8_L2_BASE, GAP8_L2_BYTES)) {
        fault(m, core, "DMA of %u bytes at 0x%08x leaves L2", bytes, transfer.l2);
    }
    for (uint32_t row = 0; !transfer.to_l1 && row < bytes / transfer.row_bytes; row++) {
        protect_code(m, core, transfer.l2 + row * transfer.stride, transfer.row_bytes);
    }
    return transfer;
}

void dma_take_word(Machine *m, Core *core, uint32_t word) {
    Dma *dma = &m->dma;
    dma->words[dma->word_count++] = word;
    if (dma->word_count == (dma->words[0] & GAP8_DMA_2D ? 4 : 3)) {
        Transfer transfer = parse_command(m, core, dma->words);
        dma->word_count = 0;
        dma->pending_bytes[transfer.counter] += transfer.bytes;
        dma->core_queue.slots[dma->core_queue.count++] = transfer;
        dma_schedule(m);
    }
}

bool dma_access(Machine *m, Access *access) {
    Core *core = access->core;
    bool command = access->address == GAP8_DMA_COMMAND;
    if (!core->in_cluster || !(command || access->address == GAP8_DMA_STATUS)) {
        return false;
    }
    claim(m, core);
    if (!access->store) {
        access->value = command ? allocate_counter(m, core)
                                : m->dma.allocated << GAP8_DMA_COUNTERS | busy_counters(&m->dma);
    } else if (!command) {
        free_counters(m, core, access->value);
    } else if (m->dma.core_queue.count == CORE_QUEUE_DEPTH) {
        m->dma.held_word = access->value;
        core->state = CORE_AWAITS_DMA_QUEUE;
    } else {
        dma_take_word(m, core, access->value);
    }
    return true;
}
