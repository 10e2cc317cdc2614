/* One RI5CY core: fetching, executing and timing an instruction. */
#include <string.h>

#include "machine.h"

#define TAKEN_BRANCH_STALL 2
#define JUMP_STALL 1

static __attribute__((noinline)) void fetch_lines(Machine *m, Core *core, uint32_t address) {
    if (!within(address, 2, GAP8_L2_BASE, GAP8_L2_BYTES)) {
        fault(m, core, "jump to 0x%08x, outside L2", address);
    }
    if (address - core->fetched_line >= GAP8_ICACHE_LINE_BYTES) {
        core->fetched_line = address - address % GAP8_ICACHE_LINE_BYTES;
        core->fetch_wait = icache_fetch(m, core, core->fetched_line);
    }
    if (address - core->fetched_line > GAP8_ICACHE_LINE_BYTES - 4) {
        core->fetched_line += GAP8_ICACHE_LINE_BYTES;
        core->fetch_wait = icache_fetch(m, core, core->fetched_line);
    }
}

static inline void fetch(Machine *m, Core *core, uint32_t address) {
    if (address - core->fetched_line > GAP8_ICACHE_LINE_BYTES - 4 ||
        address - GAP8_L2_BASE >= GAP8_L2_BYTES) {
        fetch_lines(m, core, address);
    }
    core->pc = address;
    core->instruction = &m->code[(address - GAP8_L2_BASE) / 2];
    if (core->instruction->operation == OP_UNDECODED) {
        uint32_t word;
        memcpy(&word, &m->l2[address - GAP8_L2_BASE], 4);
        decode(core->instruction, word, address);
    }
}

void core_start(Machine *m, Core *core, uint32_t address) {
    fetch(m, core, address);
    core->state = CORE_RUNNING;
    core->spent[SPENT_ASLEEP] += core->clock->now + 1 - core->stopped_at;
    schedule(core->clock, &core->task, 1);
}

void core_resume(Core *core, unsigned latency) {
    Spent kind = waiting_for(core);
    core->spent[kind] += core->clock->now + 1 - core->stopped_at;
    core->delay = 0;
    core_wait(core, kind, latency);
    core->state = CORE_RUNNING;
    schedule(core->clock, &core->task, 1 + latency);
}

static inline bool is_one_l1_word(const Core *core, uint32_t address, uint32_t bytes) {
    return address - GAP8_L1_BASE < GAP8_L1_BYTES && address % 4 + bytes <= 4 && core->in_cluster;
}

static inline uint32_t load(Machine *m, Core *core, uint32_t address, unsigned funct3) {
    uint32_t bytes = 1u << funct3 % 4, value;
    if (is_one_l1_word(core, address, bytes)) {
        core_wait(core, SPENT_BANK, bank_request(m, address));
        memcpy(&value, &m->l1[(address - GAP8_L1_BASE) & ~3u], 4);
        value = bytes == 4 ? value : bits(value >> address % 4 * 8, 8 * bytes - 1, 0);
    } else {
        value = bus_access(m, core, address, bytes, false, 0);
    }
    return funct3 < 2 ? sign_extend(value, 8 * bytes) : value;
}

static inline void store(Machine *m, Core *core, uint32_t address, unsigned funct3,
                         uint32_t value) {
    uint32_t bytes = 1u << funct3;
    if (!is_one_l1_word(core, address, bytes)) {
        bus_access(m, core, address, bytes, true, value);
        return;
    }
    core_wait(core, SPENT_BANK, bank_request(m, address));
    for (uint32_t i = 0; i < bytes; i++) {
        m->l1[address - GAP8_L1_BASE + i] = (uint8_t)(value >> 8 * i);
    }
}

static inline uint32_t dot_unsigned_signed(uint32_t a, uint32_t b) {
    return (uint32_t)((uint8_t)a * (int8_t)b + (uint8_t)(a >> 8) * (int8_t)(b >> 8) +
                      (uint8_t)(a >> 16) * (int8_t)(b >> 16) +
                      (uint8_t)(a >> 24) * (int8_t)(b >> 24));
}

/* The divider is serial: the smaller the divisor, the longer it takes. */
static uint32_t divide(Core *core, unsigned funct3, uint32_t a, uint32_t b) {
    bool is_signed = !(funct3 & 1), remainder = funct3 & 2;
    int64_t dividend = is_signed ? (int64_t)(int32_t)a : a;
    int64_t divisor = is_signed ? (int64_t)(int32_t)b : b;
    uint32_t zeros = b ? (uint32_t)__builtin_clz(divisor < 0 ? -b : b) : 32;
    core_wait(core, SPENT_PIPELINE, zeros + (divisor < 0 ? 1 : 2));
    if (!b) {
        return remainder ? a : UINT32_MAX;
    }
    return (uint32_t)(remainder ? dividend % divisor : dividend / divisor);
}

static inline bool branch_taken(unsigned funct3, uint32_t a, uint32_t b) {
    bool holds = funct3 < 4 ? a == b : funct3 < 6 ? (int32_t)a < (int32_t)b : a < b;
    return holds != (funct3 & 1);
}

/* Kernels may borrow sp for data, so only a step from inside the stack to below it counts. */
static uint32_t adjust_stack(Machine *m, Core *core, uint32_t from, uint32_t to) {
    if (from - core->stack_base <= core->stack_bytes && to < core->stack_base) {
        fault(m, core, "stack overflow, %u bytes past a stack of %u", core->stack_base - to,
              core->stack_bytes);
    }
    return to;
}

static _Noreturn void refuse(Machine *m, Core *core) {
    if (core->instruction->operation == OP_TRAP) {
        fault(m, core, "trap instruction, as after a failed check such as a DMA of over %u bytes",
              GAP8_DMA_MAX_BYTES);
    }
    uint32_t word = 0;
    memcpy(&word, &m->l2[core->pc - GAP8_L2_BASE], core->instruction->bytes);
    fault(m, core, "unknown instruction 0x%08x", word);
}

/* Returns the address of the next instruction. */
static inline uint32_t execute(Machine *m, Core *core, Instruction *in) {
    uint32_t *x = core->x, *rd = &x[in->rd];
    uint32_t a = x[in->rs1], rs2 = x[in->rs2], b = rs2 + in->immediate;
    uint32_t next = core->pc + in->bytes;

    // clang-format off
    switch (in->operation) {
    case OP_ADD:    *rd = a + b; break;
    case OP_SLL:    *rd = a << b % 32; break;
    case OP_SLT:    *rd = (int32_t)a < (int32_t)b; break;
    case OP_SLTU:   *rd = a < b; break;
    case OP_XOR:    *rd = a ^ b; break;
    case OP_SRL:    *rd = a >> b % 32; break;
    case OP_SRA:    *rd = (uint32_t)((int32_t)a >> b % 32); break;
    case OP_OR:     *rd = a | b; break;
    case OP_AND:    *rd = a & b; break;
    case OP_MUL:    *rd = a * b; break;
    case OP_MULH:   *rd = (uint32_t)((int64_t)(int32_t)a * (int32_t)b >> 32); break;
    case OP_MULHSU: *rd = (uint32_t)((int64_t)(int32_t)a * b >> 32); break;
    case OP_MULHU:  *rd = (uint32_t)((uint64_t)a * b >> 32); break;
    case OP_DIV ... OP_REMU: *rd = divide(core, in->funct3, a, b); break;
    case OP_DOTUSP_B:        *rd = dot_unsigned_signed(a, rs2); break;
    case OP_SDOTUSP_B:       *rd += dot_unsigned_signed(a, rs2); break;
    case OP_XPULP:           *rd = xpulp_evaluate(in->immediate, *rd, a, rs2).value; break;
    case OP_ADJUST_STACK:    *rd = adjust_stack(m, core, a, a + b); break;
    case OP_CSR:             *rd = access_csr(m, core, in->immediate, a); break;
    case OP_LOOP:            set_up_loop(m, core, in, a); break;
    // clang-format on
    case OP_SUB:
        *rd = in->rd == REGISTER_SP && in->rs1 == REGISTER_SP ? adjust_stack(m, core, a, a - b)
                                                              : a - b;
        break;
    case OP_LOAD:
        *rd = load(m, core, a + b, in->funct3);
        break;
    case OP_LOAD_POST:
        x[in->rs1] = a + b;
        *rd = load(m, core, a, in->funct3);
        break;
    case OP_LOAD_WORD_POST:
        x[in->rs1] = a + b;
        *rd = load(m, core, a, 2);
        break;
    case OP_STORE:
        store(m, core, a + x[in->offset_register] + in->immediate, in->funct3, rs2);
        break;
    case OP_STORE_POST:
        store(m, core, a, in->funct3, rs2);
        x[in->rs1] = a + x[in->offset_register] + in->immediate;
        break;
    case OP_BRANCH:
        if (branch_taken(in->funct3, a, rs2)) {
            core_wait(core, SPENT_PIPELINE, TAKEN_BRANCH_STALL);
            return in->immediate;
        }
        break;
    case OP_JAL:
    case OP_JALR:
        *rd = next;
        core_wait(core, SPENT_PIPELINE, JUMP_STALL);
        return (a + b) & ~1u;
    default:
        refuse(m, core);
    }
    return next;
}

static inline uint32_t follow_loops(Core *core, uint32_t next) {
    for (Loop *loop = core->loops; loop < core->loops + 2; loop++) {
        if (core->pc == loop->end && loop->count && --loop->count) {
            return loop->start;
        }
    }
    return next;
}

void core_step(Machine *m, Task *task) {
    Core *core = (Core *)task;
    core->delay = 0;
    if (core->second_half) {
        core->spent[SPENT_PIPELINE]++;
        core_wait(core, SPENT_BANK, bank_request(m, core->second_half));
        core->second_half = 0;
        schedule(core->clock, task, 1 + core->delay);
        return;
    }

    Instruction *in = core->instruction;
    uint32_t fetch_wait = core->fetch_wait;
    core->fetch_wait = 0;
    core->spent[in->spent]++;
    uint32_t next = follow_loops(core, execute(m, core, in));

    if (core->state != CORE_RUNNING) {
        core->stopped_at = core->clock->now + 1;
        core->stopped_pc = core->pc;
        fetch(m, core, next);
        return;
    }
    /* In GVSoC the second cycle of a misaligned access hides these two. */
    if ((in->stall | fetch_wait) && !core->second_half) {
        core_wait(core, SPENT_PIPELINE, in->stall);
        core_wait(core, SPENT_ICACHE, fetch_wait);
    }
    fetch(m, core, next);
    schedule(core->clock, task, 1 + core->delay);
}
