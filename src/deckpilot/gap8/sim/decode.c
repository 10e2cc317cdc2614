/* From an instruction word to an `Instruction`. */
#include "xpulp.h"

#define ECALL 0x00000073
#define EBREAK 0x00100073
#define UNIMP 0xC0001073
#define MULH_STALL 4

#define FORM(major, funct3, funct7) 0xFE00707F, (funct7##u << 25 | funct3 << 12 | major)
#define WITH_SHIFT(is_unsigned) 0xC000707F, (is_unsigned##u << 31 | 2 << 12 | MAJOR_NORMALISE)

static const struct {
    uint32_t mask, match;
    Operation operation;
} COMMON[] = {
    {FORM(MAJOR_VECTOR, 1, 0x40), OP_DOTUP_B},
    {FORM(MAJOR_VECTOR, 1, 0x44), OP_DOTUSP_B},
    {FORM(MAJOR_VECTOR, 1, 0x4C), OP_DOTSP_B},
    {FORM(MAJOR_VECTOR, 1, 0x50), OP_SDOTUP_B},
    {FORM(MAJOR_VECTOR, 1, 0x54), OP_SDOTUSP_B},
    {FORM(MAJOR_VECTOR, 1, 0x5C), OP_SDOTSP_B},
    {FORM(MAJOR_VECTOR, 1, 0x60), OP_SHUFFLE_B},
    {FORM(MAJOR_VECTOR, 1, 0x64), OP_SHUFFLE2_B},
    {FORM(MAJOR_VECTOR, 1, 0x70), OP_PACKLO_B},
    {FORM(MAJOR_VECTOR, 1, 0x6C), OP_PACKHI_B},
    {FORM(MAJOR_VECTOR, 1, 0x18), OP_MAX_B},
    {FORM(MAJOR_VECTOR, 1, 0x1C), OP_MAXU_B},
    {FORM(MAJOR_REGISTER, 1, 0x0A), OP_CLIP},
    {FORM(MAJOR_REGISTER, 2, 0x0A), OP_CLIPU},
    {FORM(MAJOR_REGISTER, 4, 0x02), OP_MIN},
    {FORM(MAJOR_REGISTER, 6, 0x02), OP_MAX},
    {FORM(MAJOR_REGISTER, 0, 0x21), OP_MAC},
    {FORM(MAJOR_REGISTER, 6, 0x0A), OP_CLIPUR},
    {FORM(MAJOR_NORMALISE, 2, 0x20), OP_ADDNR},
    {WITH_SHIFT(0), OP_ADDN},
    {WITH_SHIFT(1), OP_ADDUN},
};

static Operation decode_xpulp(Instruction *in, uint32_t word) {
    XpulpResult form = xpulp_evaluate(word, 0, 0, 0);
    in->immediate = word;
    in->reads_rd = form.reads_rd;
    in->rs2 = form.reads_rs2 ? bits(word, 24, 20) : 0;
    in->spent = form.dot_product ? SPENT_DOT_PRODUCT : SPENT_OTHER;
    for (unsigned i = 0; form.known && i < sizeof COMMON / sizeof *COMMON; i++) {
        if ((word & COMMON[i].mask) == COMMON[i].match) {
            return COMMON[i].operation;
        }
    }
    return form.known ? OP_XPULP : OP_UNKNOWN;
}

static Operation decode_arithmetic(Instruction *in, uint32_t word, bool immediate) {
    uint32_t funct7 = bits(word, 31, 25);
    bool shift = in->funct3 == 1 || in->funct3 == 5;
    if (!immediate) {
        in->rs2 = bits(word, 24, 20);
        in->immediate = 0;
    }
    if (funct7 == 0 || (immediate && !shift)) {
        bool moves_stack = in->funct3 == 0 && in->rd == REGISTER_SP && in->rs1 == REGISTER_SP;
        return moves_stack ? OP_ADJUST_STACK : OP_ADD + in->funct3;
    }
    if (funct7 == 0x20 && in->funct3 == 5) {
        return OP_SRA;
    }
    if (immediate) {
        return OP_UNKNOWN;
    }
    if (funct7 == 0x20 && in->funct3 == 0) {
        return OP_SUB;
    }
    if (funct7 == 1) {
        in->stall = in->funct3 >= 1 && in->funct3 <= 3 ? MULH_STALL : 0;
        return OP_MUL + in->funct3;
    }
    return decode_xpulp(in, word);
}

/* Leaves in funct3 the logarithm of the size, plus 4 if the value is unsigned. */
static Operation decode_load(Instruction *in, uint32_t word, bool post_increment) {
    in->spent = SPENT_LOAD_STORE;
    if (in->funct3 == 7) {
        if (bits(word, 27, 25) || bits(word, 31, 31)) {
            return OP_UNKNOWN;
        }
        in->funct3 = bits(word, 30, 28);
        in->rs2 = bits(word, 24, 20);
        in->immediate = 0;
    } else if (in->funct3 == 6 && !post_increment) {
        in->funct3 = 2; /* p.elw: the event unit does the sleeping. */
    }
    if (in->funct3 == 3 || in->funct3 > 5) {
        return OP_UNKNOWN;
    }
    if (in->funct3 == 2) {
        return post_increment ? OP_LOAD_WORD_POST : OP_LOAD_WORD;
    }
    return post_increment ? OP_LOAD_POST : OP_LOAD;
}

static Operation decode_store(Instruction *in, uint32_t word, bool post_increment) {
    in->spent = SPENT_LOAD_STORE;
    in->rs2 = bits(word, 24, 20);
    in->immediate = (in->immediate & ~31u) | bits(word, 11, 7);
    if (in->funct3 >= 4) {
        if (bits(word, 31, 25)) {
            return OP_UNKNOWN;
        }
        in->funct3 -= 4;
        in->offset_register = bits(word, 11, 7);
        in->immediate = 0;
    }
    return in->funct3 == 3 ? OP_UNKNOWN : post_increment ? OP_STORE_POST : OP_STORE;
}

static Operation decode_constant(Instruction *in, Operation operation, uint32_t value) {
    in->rs1 = 0;
    in->immediate = value;
    return operation;
}

static Operation decode_branch(Instruction *in, uint32_t word, uint32_t address) {
    uint32_t offset = bits(word, 11, 8) << 1 | bits(word, 30, 25) << 5 | bits(word, 7, 7) << 11 |
                      bits(word, 31, 31) << 12;
    in->rs2 = bits(word, 24, 20);
    in->immediate = address + sign_extend(offset, 13);
    return in->funct3 == 2 || in->funct3 == 3 ? OP_UNKNOWN : OP_BRANCH;
}

static uint32_t jump_offset(uint32_t word) {
    uint32_t offset = bits(word, 30, 21) << 1 | bits(word, 20, 20) << 11 |
                      bits(word, 19, 12) << 12 | bits(word, 31, 31) << 20;
    return sign_extend(offset, 21);
}

/* CSR accesses and loops are rare, so they keep their word. Bit 2 or 0 of funct3 marks the form
 * whose rs1 field is a number. */
static Operation decode_rare(Instruction *in, Operation operation, uint32_t word, bool no_rs1) {
    in->immediate = word;
    in->rs1 = no_rs1 ? 0 : in->rs1;
    return operation;
}

static Operation decode_fields(Instruction *in, uint32_t word, uint32_t address) {
    uint32_t major = bits(word, 6, 0);
    switch (major) {
    case MAJOR_LOAD:
    case MAJOR_LOAD_POST:
        return decode_load(in, word, major == MAJOR_LOAD_POST);
    case MAJOR_STORE:
    case MAJOR_STORE_POST:
        return decode_store(in, word, major == MAJOR_STORE_POST);
    case MAJOR_IMMEDIATE:
    case MAJOR_REGISTER:
        return decode_arithmetic(in, word, major == MAJOR_IMMEDIATE);
    case MAJOR_VECTOR:
    case MAJOR_NORMALISE:
        return decode_xpulp(in, word);
    case MAJOR_LUI:
        return decode_constant(in, OP_ADD, word & 0xFFFFF000);
    case MAJOR_AUIPC:
        return decode_constant(in, OP_ADD, address + (word & 0xFFFFF000));
    case MAJOR_JAL:
        return decode_constant(in, OP_JAL, address + jump_offset(word));
    case MAJOR_JALR:
        return in->funct3 == 0 ? OP_JALR : OP_UNKNOWN;
    case MAJOR_BRANCH:
        return decode_branch(in, word, address);
    case MAJOR_SYSTEM:
        if (word == ECALL || word == EBREAK || word == UNIMP) {
            return OP_TRAP;
        }
        return in->funct3 % 4 ? decode_rare(in, OP_CSR, word, in->funct3 & 4) : OP_UNKNOWN;
    case MAJOR_LOOP:
        if (in->funct3 / 2 != 2 || bits(word, 11, 8)) {
            return OP_UNKNOWN;
        }
        return decode_rare(in, OP_LOOP, word, in->funct3 & 1);
    default:
        return OP_UNKNOWN;
    }
}

/* Multiplying, shifting right, limiting, and storing the byte. */
static bool is_requantising(const Instruction *in, uint32_t word) {
    bool is_scalar_xpulp = in->operation >= OP_XPULP && bits(word, 6, 0) != MAJOR_VECTOR;
    bool is_store = in->operation == OP_STORE || in->operation == OP_STORE_POST;
    return is_scalar_xpulp || in->operation == OP_MUL || in->operation == OP_SRA ||
           in->operation == OP_SRL || (is_store && in->funct3 == 0);
}

void decode(Instruction *in, uint32_t word, uint32_t address) {
    bool compressed = bits(word, 1, 0) != 3;
    if (compressed) {
        word = bits(word, 15, 0) ? expand_compressed(bits(word, 15, 0)) : UNIMP;
    }
    uint8_t late = in->late_register;
    *in = (Instruction){
        .rd = bits(word, 11, 7) ? bits(word, 11, 7) : REGISTER_SINK,
        .rs1 = bits(word, 19, 15),
        .immediate = sign_extend(bits(word, 31, 20), 12),
        .funct3 = bits(word, 14, 12),
        .bytes = compressed ? 2 : 4,
        .spent = SPENT_OTHER,
        .ends_loop = in->ends_loop,
    };
    in->operation = decode_fields(in, word, address);
    if (is_requantising(in, word)) {
        in->spent = SPENT_REQUANTISING;
    }

    /* Like GVSoC, look for dependences between neighbours in memory, not in time. */
    if (late && (late == in->rs1 || late == in->rs2 || late == in->offset_register ||
                 (in->reads_rd && late == in->rd))) {
        in->stall++;
    }
    if (in->operation == OP_MUL ||
        (in->operation >= OP_LOAD && in->operation <= OP_LOAD_WORD_POST)) {
        in[in->bytes / 2].late_register = in->rd;
    }
}
