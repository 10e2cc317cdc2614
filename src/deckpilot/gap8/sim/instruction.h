/* Instructions, decoded once and then run many times. */
#ifndef INSTRUCTION_H
#define INSTRUCTION_H

#include <stdbool.h>
#include <stdint.h>

/* The major opcodes, in the low 7 bits of a word. */
enum {
    MAJOR_LOAD = 0x03,
    MAJOR_LOAD_POST = 0x0B,
    MAJOR_IMMEDIATE = 0x13,
    MAJOR_AUIPC = 0x17,
    MAJOR_STORE = 0x23,
    MAJOR_STORE_POST = 0x2B,
    MAJOR_REGISTER = 0x33,
    MAJOR_LUI = 0x37,
    MAJOR_VECTOR = 0x57,
    MAJOR_NORMALISE = 0x5B,
    MAJOR_BRANCH = 0x63,
    MAJOR_JALR = 0x67,
    MAJOR_JAL = 0x6F,
    MAJOR_SYSTEM = 0x73,
    MAJOR_LOOP = 0x7B,
};

/* Each group of eight is in the order of its funct3 field. */
// clang-format off
typedef enum {
    OP_UNDECODED, OP_UNKNOWN, OP_TRAP,
    OP_ADD, OP_SLL, OP_SLT, OP_SLTU, OP_XOR, OP_SRL, OP_OR, OP_AND,
    OP_MUL, OP_MULH, OP_MULHSU, OP_MULHU, OP_DIV, OP_DIVU, OP_REM, OP_REMU,
    OP_SUB, OP_SRA, OP_ADJUST_STACK, OP_BRANCH, OP_JAL, OP_JALR, OP_CSR, OP_LOOP,
    OP_LOAD, OP_LOAD_WORD, OP_LOAD_POST, OP_LOAD_WORD_POST, OP_STORE, OP_STORE_POST,
    /* The GAP8's own: any, then those that kernels are made of, which have a case of their own. */
    OP_XPULP, OP_DOTUP_B, OP_DOTUSP_B, OP_DOTSP_B, OP_SDOTUP_B, OP_SDOTUSP_B, OP_SDOTSP_B,
    OP_SHUFFLE_B, OP_SHUFFLE2_B, OP_PACKLO_B, OP_PACKHI_B, OP_MAX_B, OP_MAXU_B,
    OP_ADDN, OP_ADDUN, OP_ADDNR, OP_CLIP, OP_CLIPU, OP_CLIPUR, OP_MIN, OP_MAX, OP_MAC,
} Operation;
// clang-format on

/* What a cluster core's cycle was spent on, in the order of `Counters` in simulator.py. */
typedef enum {
    SPENT_DOT_PRODUCT,
    SPENT_LOAD_STORE,
    SPENT_REQUANTISING,
    SPENT_OTHER,
    SPENT_PIPELINE,
    SPENT_BANK,
    SPENT_BUS,
    SPENT_ICACHE,
    SPENT_DMA,
    SPENT_ASLEEP,
    SPENT_KINDS,
} Spent;

#define REGISTER_SP 2
/* Results for x0 go to a register that nothing reads. */
#define REGISTER_SINK 32

/* The second operand is always x[rs2] + immediate: the form that has no use for one holds 0 there.
 * Stores, branches, loops and OP_XPULP, whose immediate is its word, take the two separately. */
typedef struct {
    uint8_t operation;
    uint8_t rd, rs1, rs2;
    uint32_t immediate;
    uint8_t offset_register; /* Of a store; added to the immediate. */
    uint8_t funct3;
    uint8_t bytes;
    uint8_t spent;
    uint8_t stall;
    uint8_t late_register; /* A result of the instruction before that arrives one cycle late. */
    bool ends_loop;
    bool loop_checked : 1, reads_rd : 1;
} Instruction;

static inline uint32_t bits(uint32_t word, unsigned high, unsigned low) {
    return word >> low & (UINT32_MAX >> (31 - (high - low)));
}

static inline uint32_t sign_extend(uint32_t value, unsigned width) {
    return (uint32_t)((int32_t)(value << (32 - width)) >> (32 - width));
}

/* Fills in `instruction`, and tells the one that follows it in memory about a late result. */
void decode(Instruction *instruction, uint32_t word, uint32_t address);
/* The 32-bit word that a compressed instruction stands for, or 0. */
uint32_t expand_compressed(uint32_t half);

#endif
