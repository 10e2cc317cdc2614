/* One RI5CY core: fetching, executing and timing an instruction. */
#include <string.h>

#include "machine.h"
#include "xpulp.h"

#define TAKEN_BRANCH_STALL 2
#define JUMP_STALL 1

static RARELY void fetch_lines(Machine *m, Core *core, uint32_t address) {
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

static RARELY void decode_at(Machine *m, Instruction *in, uint32_t address) {
    uint32_t word;
    memcpy(&word, &m->l2[address - GAP8_L2_BASE], 4);
    decode(in, word, address);
}

static ALWAYS void fetch(Machine *m, Core *core, uint32_t address, uint64_t now) {
    uint32_t offset = address - GAP8_L2_BASE;
    if (LIKELY(offset < GAP8_L2_BYTES && offset % GAP8_ICACHE_LINE_BYTES != 14 &&
               core->icache->arrives[offset / GAP8_ICACHE_LINE_BYTES] - 1 < now)) {
        core->fetched_line = address - address % GAP8_ICACHE_LINE_BYTES;
    } else {
        fetch_lines(m, core, address);
    }
    Instruction *in = &m->code[offset / 2];
    core->pc = address;
    core->instruction = in;
    if (in->operation == OP_UNDECODED) {
        decode_at(m, in, address);
    }
}

void core_start(Machine *m, Core *core, uint32_t address) {
    fetch(m, core, address, core->clock->now);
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

static ALWAYS uint32_t load(Machine *m, Core *core, uint32_t address, unsigned funct3) {
    uint32_t bytes = 1u << funct3 % 4, value;
    if (LIKELY(is_one_l1_word(core, address, bytes))) {
        core_wait(core, SPENT_BANK, bank_request(m, address));
        memcpy(&value, &m->l1[(address - GAP8_L1_BASE) & ~3u], 4);
        value = bytes == 4 ? value : bits(value >> address % 4 * 8, 8 * bytes - 1, 0);
    } else {
        value = bus_access(m, core, address, bytes, false, 0);
    }
    return funct3 < 2 ? sign_extend(value, 8 * bytes) : value;
}

static ALWAYS void store(Machine *m, Core *core, uint32_t address, unsigned funct3,
                         uint32_t value) {
    uint32_t bytes = 1u << funct3;
    if (!is_one_l1_word(core, address, bytes)) {
        bus_access(m, core, address, bytes, true, value);
        return;
    }
    core_wait(core, SPENT_BANK, bank_request(m, address));
    uint8_t *place = &m->l1[address - GAP8_L1_BASE];
    if (bytes == 4) {
        memcpy(place, &value, 4);
    } else {
        place[bytes - 1] = (uint8_t)(value >> 8 * (bytes - 1));
        place[0] = (uint8_t)value;
    }
}

/* The divider is serial: the smaller the divisor, the longer it takes. */
static RARELY uint32_t divide(Core *core, unsigned funct3, uint32_t a, uint32_t b) {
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
static ALWAYS uint32_t execute(Machine *m, Core *core, Instruction *in) {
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
    case OP_DOTUP_B:      *rd = dot_bytes(a, false, rs2, false); break;
    case OP_DOTUSP_B:     *rd = dot_bytes(a, false, rs2, true); break;
    case OP_DOTSP_B:      *rd = dot_bytes(a, true, rs2, true); break;
    case OP_SDOTUP_B:     *rd += dot_bytes(a, false, rs2, false); break;
    case OP_SDOTUSP_B:    *rd += dot_bytes(a, false, rs2, true); break;
    case OP_SDOTSP_B:     *rd += dot_bytes(a, true, rs2, true); break;
    case OP_SHUFFLE_B:    *rd = shuffle(a, a, rs2); break;
    case OP_SHUFFLE2_B:   *rd = shuffle(*rd, a, rs2); break;
    case OP_PACKLO_B:     *rd = with_field(*rd, 0, 16, byte_pair(a, rs2)); break;
    case OP_PACKHI_B:     *rd = with_field(*rd, 16, 16, byte_pair(a, rs2)); break;
    case OP_ADDN:         *rd = (uint32_t)((int32_t)(a + rs2) >> bits(in->immediate, 29, 25)); break;
    case OP_ADDUN:        *rd = (a + rs2) >> bits(in->immediate, 29, 25); break;
    case OP_ADDNR:        *rd = (uint32_t)((int32_t)(*rd + a) >> rs2 % 32); break;
    case OP_CLIPUR:       *rd = clip_to_register(a, rs2); break;
    case OP_CLIP:         *rd = clip(a, bits(in->immediate, 24, 20), true); break;
    case OP_CLIPU:        *rd = clip(a, bits(in->immediate, 24, 20), false); break;
    case OP_MIN:          *rd = extreme(0, a, rs2); break;
    case OP_MAX:          *rd = extreme(2, a, rs2); break;
    case OP_MAC:          *rd += a * rs2; break;
    case OP_MAX_B:        *rd = greater_bytes(a, rs2, true); break;
    case OP_MAXU_B:       *rd = greater_bytes(a, rs2, false); break;
    case OP_XPULP:        *rd = xpulp_evaluate(in->immediate, *rd, a, rs2).value; break;
    case OP_ADJUST_STACK: *rd = adjust_stack(m, core, a, a + b); break;
    case OP_CSR:          *rd = access_csr(m, core, in->immediate, a); break;
    case OP_LOOP:         set_up_loop(m, core, in, a); break;
    // clang-format on
    case OP_SUB:
        *rd = in->rd == REGISTER_SP && in->rs1 == REGISTER_SP ? adjust_stack(m, core, a, a - b)
                                                              : a - b;
        break;
    case OP_LOAD:
        *rd = load(m, core, a + b, in->funct3);
        break;
    case OP_LOAD_WORD:
        *rd = load(m, core, a + b, 2);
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
    case OP_UNDECODED:
    case OP_UNKNOWN:
    case OP_TRAP:
        refuse(m, core);
    default:
        __builtin_unreachable();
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

static RARELY void finish_misaligned_access(Machine *m, Core *core) {
    core->spent[SPENT_PIPELINE]++;
    core_wait(core, SPENT_BANK, bank_request(m, core->second_half));
    core->second_half = 0;
}

static RARELY void stop(Machine *m, Core *core, uint32_t next) {
    core->stopped_at = core->clock->now + 1;
    core->stopped_pc = core->pc;
    fetch(m, core, next, core->clock->now);
}

/* Returns the cycles until the core's next step, or 0 if it has stopped. */
static ALWAYS uint32_t step(Machine *m, Core *core, uint64_t now) {
    core->delay = 0;
    if (core->second_half) {
        finish_misaligned_access(m, core);
        return 1 + core->delay;
    }

    Instruction *in = core->instruction;
    core->spent[in->spent]++;
    uint32_t next = execute(m, core, in);
    if (in->ends_loop) {
        next = follow_loops(core, next);
    }

    uint32_t fetch_wait = core->fetch_wait;
    if (UNLIKELY(in->stall | fetch_wait | core->state)) {
        core->fetch_wait = 0;
        if (core->state != CORE_RUNNING) {
            stop(m, core, next);
            return 0;
        }
        /* In GVSoC the second cycle of a misaligned access hides these two. */
        if (!core->second_half) {
            core_wait(core, SPENT_PIPELINE, in->stall);
            core_wait(core, SPENT_ICACHE, fetch_wait);
        }
    }
    fetch(m, core, next, now);
    return 1 + core->delay;
}

/* Lets the tasks of the current cycle act. Nearly all the simulator's time is spent here. */
void act(Machine *m, Clock *clock) {
    const uint64_t now = clock->now;
    Task **slot = &clock->slots[now % CLOCK_SLOTS];
    Task **next_slot = &clock->slots[(now + 1) % CLOCK_SLOTS];
    begin_cycle(clock);
    for (Task *task; (task = *slot);) {
        *slot = task->next;
        uint32_t cycles = task->act ? 0 : step(m, (Core *)task, now);
        if (LIKELY(cycles == 1)) {
            task->due = now + 1;
            task->next = *next_slot;
            *next_slot = task;
            continue;
        }
        clock->in_slots--;
        task->due = NEVER;
        if (task->act) {
            task->act(m, task);
        } else if (cycles) {
            schedule(clock, task, cycles);
        }
    }
    end_cycle(clock);
}
