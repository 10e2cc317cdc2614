/* The arithmetic that the GAP8 adds to RISC-V, with the parts that the core runs inline. */
#ifndef XPULP_H
#define XPULP_H

#include "instruction.h"

typedef struct {
    bool known, reads_rd, reads_rs2, dot_product;
    uint32_t value;
} XpulpResult;

XpulpResult xpulp_evaluate(uint32_t word, uint32_t rd, uint32_t rs1, uint32_t rs2);

static inline uint32_t with_field(uint32_t word, unsigned position, unsigned width,
                                  uint32_t value) {
    uint32_t mask = UINT32_MAX >> (32 - width) << position;
    return (word & ~mask) | (value << position & mask);
}

static inline uint32_t clamp(int32_t value, int32_t low, int32_t high) {
    return (uint32_t)(value < low ? low : value > high ? high : value);
}

/* `kind` counts min, minu, max, maxu. */
static inline uint32_t extreme(unsigned kind, uint32_t a, uint32_t b) {
    bool a_is_less = kind & 1 ? a < b : (int32_t)a < (int32_t)b;
    return a_is_less == (kind < 2) ? a : b;
}

/* To `width` bits with a sign, or to one fewer without. */
static inline uint32_t clip(uint32_t value, unsigned width, bool is_signed) {
    int32_t bound = (int32_t)(1u << width >> 1) - 1;
    return clamp((int32_t)value, is_signed ? ~bound : 0, bound);
}

/* From 0. Here alone the upper bound wins when the two cross. */
static inline uint32_t clip_to_register(uint32_t value, uint32_t bound) {
    return (int32_t)value > (int32_t)bound ? bound : clamp((int32_t)value, 0, INT32_MAX);
}

static inline uint32_t shuffle(uint32_t if_clear, uint32_t if_set, uint32_t selectors) {
    uint64_t sources = (uint64_t)if_set << 32 | if_clear;
    uint32_t result = 0;
    for (unsigned at = 0; at < 32; at += 8) {
        result |= (uint32_t)(sources >> 8 * (selectors >> at & 7) & 0xFF) << at;
    }
    return result;
}

static inline uint32_t byte_pair(uint32_t high, uint32_t low) {
    return (high & 0xFF) << 8 | (low & 0xFF);
}

typedef uint8_t Bytes __attribute__((vector_size(4)));
typedef int8_t SignedBytes __attribute__((vector_size(4)));
typedef int32_t Words __attribute__((vector_size(16)));

static inline Words widened(uint32_t word, bool is_signed) {
    return is_signed ? __builtin_convertvector((SignedBytes)word, Words)
                     : __builtin_convertvector((Bytes)word, Words);
}

static inline uint32_t dot_bytes(uint32_t a, bool a_is_signed, uint32_t b, bool b_is_signed) {
    return (uint32_t)__builtin_reduce_add(widened(a, a_is_signed) * widened(b, b_is_signed));
}

static inline uint32_t greater_bytes(uint32_t a, uint32_t b, bool are_signed) {
    return are_signed ? (uint32_t)__builtin_elementwise_max((SignedBytes)a, (SignedBytes)b)
                      : (uint32_t)__builtin_elementwise_max((Bytes)a, (Bytes)b);
}

#endif
