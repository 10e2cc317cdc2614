/* RISC-V's 16-bit instructions, rewritten as the 32-bit ones that they abbreviate. */
#include "instruction.h"

#define EBREAK 0x00100073

static uint32_t i_form(uint32_t major, uint32_t funct3, uint32_t rd, uint32_t rs1, uint32_t value) {
    return value << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | major;
}

static uint32_t r_form(uint32_t funct7, uint32_t funct3, uint32_t rd, uint32_t rs1, uint32_t rs2) {
    return i_form(MAJOR_REGISTER, funct3, rd, rs1, funct7 << 5 | rs2);
}

static uint32_t store_word(uint32_t base, uint32_t source, uint32_t offset) {
    return i_form(MAJOR_STORE, 2, offset & 31, base, (offset & ~31u) | source);
}

static uint32_t jump(uint32_t half, uint32_t link) {
    uint32_t offset = bits(half, 5, 3) << 1 | bits(half, 11, 11) << 4 | bits(half, 2, 2) << 5 |
                      bits(half, 7, 7) << 6 | bits(half, 6, 6) << 7 | bits(half, 10, 9) << 8 |
                      bits(half, 8, 8) << 10;
    return (bits(half, 12, 12) ? 0x801FF000 : 0) | offset << 20 | link << 7 | MAJOR_JAL;
}

static uint32_t branch(uint32_t half, uint32_t funct3, uint32_t rs1) {
    uint32_t offset = bits(half, 4, 3) << 1 | bits(half, 11, 10) << 3 | bits(half, 2, 2) << 5 |
                      bits(half, 6, 5) << 6;
    return (bits(half, 12, 12) ? 0xF0000080 : 0) |
           i_form(MAJOR_BRANCH, funct3, offset & 31, rs1, offset & ~31u);
}

static uint32_t arithmetic(uint32_t half, uint32_t rd, uint32_t rs2, uint32_t value) {
    static const uint8_t sub_xor_or_and[] = {0, 4, 6, 7};
    uint32_t kind = bits(half, 11, 10), choice = bits(half, 6, 5);
    if (kind == 2) {
        return i_form(MAJOR_IMMEDIATE, 7, rd, rd, value);
    }
    if (bits(half, 12, 12)) {
        return 0;
    }
    if (kind == 3) {
        return r_form(choice == 0 ? 0x20 : 0, sub_xor_or_and[choice], rd, rd, rs2);
    }
    return i_form(MAJOR_IMMEDIATE, 5, rd, rd, kind << 10 | value);
}

static uint32_t upper_or_stack(uint32_t half, uint32_t rd, uint32_t value) {
    if (value == 0) {
        return 0;
    }
    if (rd != REGISTER_SP) {
        return value << 12 | rd << 7 | MAJOR_LUI;
    }
    uint32_t offset = bits(half, 6, 6) << 4 | bits(half, 2, 2) << 5 | bits(half, 5, 5) << 6 |
                      bits(half, 4, 3) << 7 | bits(half, 12, 12) << 9;
    return i_form(MAJOR_IMMEDIATE, 0, rd, rd, sign_extend(offset, 10));
}

static uint32_t move_or_return(uint32_t half, uint32_t rd, uint32_t rs2) {
    uint32_t add_or_link = bits(half, 12, 12);
    if (rs2) {
        return r_form(0, 0, rd, add_or_link ? rd : 0, rs2);
    }
    if (rd) {
        return i_form(MAJOR_JALR, 0, add_or_link, rd, 0);
    }
    return add_or_link ? EBREAK : 0;
}

uint32_t expand_compressed(uint32_t half) {
    uint32_t rd = bits(half, 11, 7), rs2 = bits(half, 6, 2);
    uint32_t short_rs1 = 8 + bits(half, 9, 7), short_rs2 = 8 + bits(half, 4, 2);
    uint32_t value = sign_extend(bits(half, 12, 12) << 5 | rs2, 6);
    uint32_t offset = bits(half, 6, 6) << 2 | bits(half, 12, 10) << 3 | bits(half, 5, 5) << 6;

    /* In octal: the quadrant, then funct3. */
    switch (bits(half, 1, 0) << 3 | bits(half, 15, 13)) {
    case 000:
        offset = bits(half, 6, 6) << 2 | bits(half, 5, 5) << 3 | bits(half, 12, 11) << 4 |
                 bits(half, 10, 7) << 6;
        return offset ? i_form(MAJOR_IMMEDIATE, 0, short_rs2, REGISTER_SP, offset) : 0;
    case 002:
        return i_form(MAJOR_LOAD, 2, short_rs2, short_rs1, offset);
    case 006:
        return store_word(short_rs1, short_rs2, offset);
    case 010:
        return i_form(MAJOR_IMMEDIATE, 0, rd, rd, value);
    case 011:
        return jump(half, 1);
    case 012:
        return i_form(MAJOR_IMMEDIATE, 0, rd, 0, value);
    case 013:
        return upper_or_stack(half, rd, value);
    case 014:
        return arithmetic(half, short_rs1, short_rs2, value);
    case 015:
        return jump(half, 0);
    case 016:
        return branch(half, 0, short_rs1);
    case 017:
        return branch(half, 1, short_rs1);
    case 020:
        return bits(half, 12, 12) ? 0 : i_form(MAJOR_IMMEDIATE, 1, rd, rd, value);
    case 022:
        offset = bits(half, 6, 4) << 2 | bits(half, 12, 12) << 5 | bits(half, 3, 2) << 6;
        return rd ? i_form(MAJOR_LOAD, 2, rd, REGISTER_SP, offset) : 0;
    case 024:
        return move_or_return(half, rd, rs2);
    case 026:
        return store_word(REGISTER_SP, rs2, bits(half, 12, 9) << 2 | bits(half, 8, 7) << 6);
    default:
        return 0;
    }
}
