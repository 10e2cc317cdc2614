/* The arithmetic that the GAP8 adds to RISC-V. Forms with no recorded result stay unknown. */
#include "xpulp.h"

static const XpulpResult UNKNOWN = {0};

static XpulpResult unary(uint32_t value) {
    return (XpulpResult){.known = true, .value = value};
}

static XpulpResult binary(uint32_t value) {
    return (XpulpResult){.known = true, .reads_rs2 = true, .value = value};
}

static XpulpResult into_rd(XpulpResult result) {
    result.reads_rd = true;
    return result;
}

static uint32_t field(uint32_t word, unsigned position, unsigned width, bool is_signed) {
    uint32_t value = word >> position & UINT32_MAX >> (32 - width);
    return is_signed ? sign_extend(value, width) : value;
}

static XpulpResult lanewise(uint32_t funct7, unsigned width, uint32_t a, uint32_t b) {
    uint32_t result = 0;
    for (unsigned at = 0; at < 32; at += width) {
        bool is_signed = !(funct7 & 4);
        uint32_t x = field(a, at, width, is_signed), y = field(b, at, width, is_signed);
        uint32_t lane = funct7 == 0x00   ? x + y
                        : funct7 == 0x04 ? x - y
                        : funct7 == 0x0C ? field(x + y, 0, width, false) >> 1
                                         : extreme(funct7 / 4 % 4, x, y);
        result = with_field(result, at, width, lane);
    }
    return binary(result);
}

static XpulpResult dot_product(uint32_t funct7, unsigned width, uint32_t d, uint32_t a,
                               uint32_t b) {
    bool accumulates = funct7 & 0x10;
    XpulpResult result = binary(accumulates ? d : 0);
    for (unsigned at = 0; at < 32; at += width) {
        result.value += field(a, at, width, funct7 & 8) * field(b, at, width, funct7 & 4);
    }
    result.reads_rd = accumulates;
    result.dot_product = true;
    return result;
}

static XpulpResult one_byte(uint32_t word, uint32_t d, uint32_t a) {
    unsigned at = 8 * (bits(word, 20, 20) << 1 | bits(word, 25, 25));
    switch (bits(word, 24, 21) ? 0 : bits(word, 31, 26) << 1) {
    case 0x3C:
        return unary(field(a, at, 8, true));
    case 0x48:
        return unary(field(a, at, 8, false));
    case 0x58:
        return into_rd(unary(with_field(d, at, 8, a)));
    default:
        return UNKNOWN;
    }
}

static XpulpResult vector(uint32_t word, uint32_t d, uint32_t a, uint32_t b) {
    uint32_t funct7 = bits(word, 31, 25), funct3 = bits(word, 14, 12);
    if (funct3 == 7) {
        return one_byte(word, d, a);
    }
    switch (funct7 << 4 | funct3) {
    case 0x601:
        return binary(shuffle(a, a, b));
    case 0x641:
        return into_rd(binary(shuffle(d, a, b)));
    case 0x680:
    case 0x684:
        return binary(a << 16 | (b & 0xFFFF));
    case 0x686:
        return binary((a & 0xFFFF0000) | b >> 16);
    case 0x6C1:
        return into_rd(binary(with_field(d, 16, 16, byte_pair(a, b))));
    case 0x701:
        return into_rd(binary(with_field(d, 0, 16, byte_pair(a, b))));
    }
    if (funct3 > 1 || funct7 % 4) {
        return UNKNOWN;
    }
    unsigned width = funct3 ? 8 : 16;
    if (funct7 <= 0x1C && funct7 != 0x08) {
        return lanewise(funct7, width, a, b);
    }
    bool is_dot_product = funct7 >= 0x40 && funct7 <= 0x5C && funct7 % 16 != 8;
    return is_dot_product ? dot_product(funct7, width, d, a, b) : UNKNOWN;
}

/* Add, subtract or multiply in 32 bits, round if asked, then shift right. */
static XpulpResult normalise(uint32_t word, uint32_t d, uint32_t a, uint32_t b) {
    uint32_t kind = bits(word, 13, 12), shift = bits(word, 29, 25);
    bool multiplies = kind < 2, shift_in_rs2 = bits(word, 30, 30);
    bool is_signed = bits(word, 31, 31) == multiplies;
    if (shift_in_rs2) {
        if (multiplies || shift) {
            return UNKNOWN;
        }
        shift = b % 32;
        b = a;
        a = d;
    }
    uint32_t product = field(a, 0, 16, is_signed) * field(b, 0, 16, is_signed);
    uint32_t value = kind == 0 ? product : kind == 1 ? d + product : kind == 2 ? a + b : a - b;
    if (bits(word, 14, 14)) {
        value += 1u << shift >> 1;
    }
    XpulpResult result = binary(is_signed ? (uint32_t)((int32_t)value >> shift) : value >> shift);
    result.reads_rd = kind == 1 || shift_in_rs2;
    return result;
}

static XpulpResult scalar(uint32_t word, uint32_t d, uint32_t a, uint32_t b) {
    uint32_t funct7 = bits(word, 31, 25), funct3 = bits(word, 14, 12), n = bits(word, 24, 20);
    if (funct7 >= 0x60) {
        unsigned width = funct7 - 0x60 + 1;
        if (n + width > 32 || funct3 > 2) {
            return UNKNOWN;
        }
        return funct3 == 2 ? into_rd(unary(with_field(d, n, width, a)))
                           : unary(field(a, n, width, funct3 == 0));
    }
    switch (funct7 << 4 | funct3) {
    case 0x020:
        return n ? UNKNOWN : unary((int32_t)a < 0 ? -a : a);
    case 0x024 ... 0x027:
        return binary(extreme(funct3 - 4, a, b));
    case 0x081:
        return n ? UNKNOWN : unary(a ? 31 - (uint32_t)__builtin_clz(a) : 32);
    case 0x0A1:
        return n ? unary(clip(a, n, true)) : UNKNOWN;
    case 0x0A2:
        return n ? unary(clip(a, n, false)) : UNKNOWN;
    case 0x0A5:
        return binary(clamp((int32_t)a, (int32_t)~b, (int32_t)b));
    case 0x0A6:
        return binary(clip_to_register(a, b));
    case 0x210:
        return into_rd(binary(d + a * b));
    case 0x211:
        return into_rd(binary(d - a * b));
    default:
        return UNKNOWN;
    }
}

XpulpResult xpulp_evaluate(uint32_t word, uint32_t rd, uint32_t rs1, uint32_t rs2) {
    switch (bits(word, 6, 0)) {
    case MAJOR_VECTOR:
        return vector(word, rd, rs1, rs2);
    case MAJOR_NORMALISE:
        return normalise(word, rd, rs1, rs2);
    default:
        return scalar(word, rd, rs1, rs2);
    }
}
