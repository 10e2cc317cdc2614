/* A core's control registers and hardware loops. */
#include <string.h>

#include "machine.h"

#define CSR_USER_HART 0x014
#define CSR_STATUS 0x300
#define CSR_VECTOR_BASE 0x305
#define CSR_HART 0xF14
#define INTERRUPTS_ON 9u /* In user and in machine mode. */
#define MACHINE_INTERRUPTS_ON 8u
#define SHORTEST_LOOP 3

uint32_t access_csr(Machine *m, Core *core, uint32_t word, uint32_t operand) {
    uint32_t number = bits(word, 31, 20), kind = bits(word, 13, 12);
    bool writes = kind == 1 || bits(word, 19, 15);
    if ((number == CSR_HART || number == CSR_USER_HART) && !writes) {
        return core->hart;
    }
    operand = bits(word, 14, 14) ? bits(word, 19, 15) : operand;
    if (number == CSR_STATUS) {
        if (kind != 3 && operand & INTERRUPTS_ON) {
            fault(m, core, "enabling interrupts, which are not modelled");
        }
        uint32_t status = core->interrupts_on ? MACHINE_INTERRUPTS_ON : 0;
        core->interrupts_on &= !(kind == 1 || (kind == 3 && operand & MACHINE_INTERRUPTS_ON));
        return status;
    }
    if (number != CSR_VECTOR_BASE) {
        fault(m, core, "%s of CSR 0x%03x, which is not modelled", writes ? "write" : "read",
              number);
    }
    uint32_t old = core->vector_base;
    core->vector_base = kind == 1 ? operand : kind == 2 ? old | operand : old & ~operand;
    if (core->vector_base != old && core->interrupts_on && !m->is_lenient) {
        fault(m, core, "changing the vector base while the bootloader's interrupts are still on");
    }
    return old;
}

/* GVSoC runs any loop. These are the ones that every version of the core is documented to run. */
static void check_loop(Machine *m, Core *core, unsigned level, Loop loop) {
    if (loop.start % 4 || loop.end % 4) {
        fault(m, core, "hardware loop whose body is not word-aligned");
    }
    if (loop.end < loop.start + 4 * (SHORTEST_LOOP - 1)) {
        fault(m, core, "hardware loop of fewer than %d instructions", SHORTEST_LOOP);
    }
    if (!within(loop.end, 4, GAP8_L2_BASE, GAP8_L2_BYTES)) {
        fault(m, core, "hardware loop that ends outside L2");
    }
    for (uint32_t address = loop.start; address <= loop.end; address += 4) {
        uint32_t word;
        memcpy(&word, &m->l2[address - GAP8_L2_BASE], 4);
        uint32_t major = bits(word, 6, 0);
        if (major % 4 != 3) {
            fault(m, core, "hardware loop with a compressed instruction at 0x%08x", address);
        }
        if (major == MAJOR_BRANCH || major == MAJOR_JAL || major == MAJOR_JALR) {
            fault(m, core, "hardware loop with a branch at 0x%08x", address);
        }
        if (major == MAJOR_LOOP && bits(word, 7, 7) >= level) {
            fault(m, core, "hardware loop %u inside loop %u; only loop 0 nests in loop 1",
                  bits(word, 7, 7), level);
        }
    }
}

void set_up_loop(Machine *m, Core *core, Instruction *setup, uint32_t operand) {
    uint32_t word = setup->immediate, level = bits(word, 7, 7);
    bool fixed_count = bits(word, 12, 12);
    Loop loop = {
        .start = core->pc + 4,
        .end = core->pc + 2 * (fixed_count ? bits(word, 19, 15) : bits(word, 31, 20)),
        .count = fixed_count ? bits(word, 31, 20) : operand,
    };
    if (!setup->loop_checked) {
        check_loop(m, core, level, loop);
        setup->loop_checked = true;
        m->code[(loop.end - GAP8_L2_BASE) / 2].ends_loop = true;
    }
    if (level == 0 && core->loops[1].count && loop.end > core->loops[1].end) {
        fault(m, core, "hardware loop 0 that ends after the loop around it");
    }
    core->loops[level] = loop;
}
