/* What the float tail is made of. The chip has no floating-point unit, and a compiler's software
 * floats take 200 to 400 cycles each.
 *
 * The four operations, the square root and the conversion round as IEEE 754 does. Rare operands
 * (infinities, NaNs, the very small and the very large) are left to the compiler's routines.
 */
#ifndef NETWORK_FLOAT_H
#define NETWORK_FLOAT_H

#include <stdint.h>

#include "gap8_chip.h"

#define HELPER static __attribute__((noinline, unused))
#define PART static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(condition, 0)

/* Deals the indices 0..count-1 to the cores in turn, starting at first_core. */
#define SHARED_LOOP(i, count, first_core)                                                          \
    _Pragma("GCC unroll 1") for (unsigned i = (core - (first_core)) % GAP8_CORES; i < (count);     \
                                 i += GAP8_CORES)

#define SIGN_BIT 0x80000000u
#define INFINITE 0x7F800000u
#define NOT_A_NUMBER 0x7FC00000u
enum { EXPONENT_OF_ONE = 127, EXPONENT_OF_INFINITY = 255 };

typedef union {
    float number;
    uint32_t bits;
} float_word_t;

PART uint32_t bits_of(float x) {
    return (float_word_t){.number = x}.bits;
}

PART float float_of(uint32_t bits) {
    return (float_word_t){.bits = bits}.number;
}

PART int exponent_of(uint32_t bits) {
    return bits << 1 >> 24;
}

/* With its leading one in bit 31. */
PART uint32_t significand_of(uint32_t bits) {
    return bits << 8 | SIGN_BIT;
}

PART int is_within(int value, int low, int high) {
    return (unsigned)(value - low) <= (unsigned)(high - low);
}

/* Neither zero, subnormal, infinite nor NaN. */
PART int is_normal(uint32_t bits) {
    return is_within(exponent_of(bits), 1, EXPONENT_OF_INFINITY - 1);
}

PART int is_zero(uint32_t bits) {
    return bits << 1 == 0;
}

PART int is_nan(uint32_t bits) {
    return bits << 1 > INFINITE << 1;
}

PART int32_t with_sign_of(uint32_t bits, uint32_t magnitude) {
    const uint32_t mask = (int32_t)bits >> 31;
    return (magnitude ^ mask) - mask;
}

PART uint32_t high_product(uint32_t a, uint32_t b) {
    return (uint64_t)a * b >> 32;
}

PART int32_t signed_high_product(int32_t a, int32_t b) {
    return (int64_t)a * b >> 32;
}

/* Of a word that is not 0. */
PART int highest_bit(uint32_t word) {
#ifdef __riscv
    register uint32_t operand __asm__("a5") = word;
    __asm__(".word 0x100797B3 # p.fl1 a5, a5" : "+r"(operand));
    return operand;
#else
    return 31 - __builtin_clz(word);
#endif
}

/* The float nearest to word / 2^point, times the power of two whose top nine bits are `head`.
 * The word is not 0, and the result is normal. */
PART float rounded(uint32_t head, uint32_t word, int point) {
    const int top = highest_bit(word);
    const uint32_t aligned = word << (top ^ 31), kept = aligned >> 8;
    const uint32_t rounds_up = (aligned << 24 | (kept & 1)) > SIGN_BIT;
    return float_of(((head + top - point - 1) << 23) + kept + rounds_up);
}

/* value / 2^point */
PART float from_fixed(int32_t value, int point) {
    const uint32_t head = ((uint32_t)value >> 31 << 8) + EXPONENT_OF_ONE;
    return RARELY(!value) ? 0.0f : rounded(head, with_sign_of(value, value), point);
}

HELPER float from_integer(int32_t value) {
    return from_fixed(value, 0);
}

PART float negative(float x) {
    return float_of(bits_of(x) ^ SIGN_BIT);
}

PART float absolute(float x) {
    return float_of(bits_of(x) & ~SIGN_BIT);
}

PART float relu(float x) {
    return bits_of(x) - SIGN_BIT - 1 < INFINITE ? 0.0f : x;
}

HELPER float sign(float x) {
    const uint32_t a = bits_of(x);
    return is_zero(a) || is_nan(a) ? 0.0f : float_of((a & SIGN_BIT) | bits_of(1.0f));
}

/* For |a| >= |b|. */
PART float ordered_sum(uint32_t a, uint32_t b) {
    const int gap = exponent_of(a) - exponent_of(b);
    if (gap > 25)
        return float_of(a);
    if (RARELY(!is_within(exponent_of(b), 25, 228)))
        return is_zero(a) ? float_of(a & b) : float_of(a) + float_of(b);
    const uint32_t whole = significand_of(b) >> 1, kept = whole >> gap;
    const uint32_t addend = kept | (kept << gap != whole);
    const uint32_t sum = (significand_of(a) >> 1) + with_sign_of(a ^ b, addend);
    return RARELY(!sum) ? 0.0f : rounded(a >> 23, sum, 30);
}

HELPER float plus(float x, float y) {
    const uint32_t a = bits_of(x), b = bits_of(y);
    return a << 1 < b << 1 ? ordered_sum(b, a) : ordered_sum(a, b);
}

PART float minus(float x, float y) {
    return plus(x, negative(y));
}

HELPER float times(float x, float y) {
    const uint32_t a = bits_of(x), b = bits_of(y);
    if (RARELY(!is_normal(a)))
        return is_zero(a) && ~b & INFINITE ? float_of((a ^ b) & SIGN_BIT) : x * y;
    if (RARELY(!is_normal(b)))
        return is_zero(b) ? float_of((a ^ b) & SIGN_BIT) : x * y;
    if (RARELY(!is_within(exponent_of(a) + exponent_of(b) - EXPONENT_OF_ONE, 1, 253)))
        return x * y;
    const uint64_t product = (uint64_t)significand_of(a) * significand_of(b);
    const uint32_t head = (a >> 23) + (b >> 23) - EXPONENT_OF_ONE;
    return rounded(head, product >> 32 | ((uint32_t)product != 0), 30);
}

HELPER float over(float x, float y) {
    const uint32_t a = bits_of(x), b = bits_of(y);
    if (RARELY(!is_normal(a) || !is_normal(b) ||
               !is_within(exponent_of(a) - exponent_of(b) + EXPONENT_OF_ONE, 2, 253)))
        return is_zero(a) && is_normal(b) ? float_of((a ^ b) & SIGN_BIT) : x / y;
    const uint32_t divisor = significand_of(b) >> 8;
    const int is_less = a << 9 < b << 9;
    uint32_t rest = (significand_of(a) >> (8 - is_less)) - divisor, quotient = 1;
    for (int byte = 0; byte < 3; byte++) {
        const uint32_t digit = (rest << 8) / divisor;
        rest = (rest << 8) - digit * divisor;
        quotient = quotient << 8 | digit;
    }
    const uint32_t head = (a >> 23) - (b >> 23) + EXPONENT_OF_ONE - is_less;
    return rounded(head, quotient << 1 | (rest != 0), 25);
}

HELPER float square_root(float x) {
    const uint32_t a = bits_of(x);
    if (RARELY(is_zero(a) || a >= INFINITE))
        return is_zero(a) || a == INFINITE ? x : float_of(NOT_A_NUMBER);
    if (RARELY(!is_normal(a)))
        return square_root(x * 0x1p24f) * 0x1p-12f;
    const int doubled_exponent = exponent_of(a) + EXPONENT_OF_ONE;
    uint32_t rest = significand_of(a) >> (7 - doubled_exponent % 2), doubled_root = 0;
    for (uint32_t bit = 1 << 24; bit; bit >>= 1, rest <<= 1) {
        if (doubled_root + bit <= rest) {
            rest -= doubled_root + bit;
            doubled_root += 2 * bit;
        }
    }
    return rounded(doubled_exponent / 2, doubled_root | (rest != 0), 25);
}

enum { HALF_STEP = 1 << 16 };

/* 2^(x mod 1 - 1 / 128), with 30 bits after the point, for x with 23. That is 2^(k / 64) e^r, with
 * a table for k and two terms for r. */
PART uint32_t power_of_fraction(uint32_t x) {
    static const uint32_t powers[64] = {
        /* 2^(k / 64), with 30 bits after the point */
        0x40000000, 0x40B268FA, 0x4166C34C, 0x421D1462, 0x42D561B4, 0x438FB0CB, 0x444C0740,
        0x450A6ABB, 0x45CAE0F2, 0x468D6FAE, 0x47521CC6, 0x4818EE22, 0x48E1E9BA, 0x49AD1598,
        0x4A7A77D4, 0x4B4A169C, 0x4C1BF829, 0x4CF022CA, 0x4DC69CDD, 0x4E9F6CD4, 0x4F7A9930,
        0x50582888, 0x51382182, 0x521A8AD7, 0x52FF6B55, 0x53E6C9DA, 0x54D0AD5A, 0x55BD1CDB,
        0x56AC1F75, 0x579DBC57, 0x5891FAC1, 0x5988E209, 0x5A82799A, 0x5B7EC8F2, 0x5C7DD7A4,
        0x5D7FAD59, 0x5E8451D0, 0x5F8BCCDB, 0x60962665, 0x61A3666D, 0x62B39509, 0x63C6BA64,
        0x64DCDEC3, 0x65F60A7F, 0x6712460B, 0x683199ED, 0x69540EC9, 0x6A79AD56, 0x6BA27E65,
        0x6CCE8AE1, 0x6DFDDBCC, 0x6F307A41, 0x70666F76, 0x719FC4B9, 0x72DC8374, 0x741CB528,
        0x75606374, 0x76A7980F, 0x77F25CCE, 0x7940BB9E, 0x7A92BE8B, 0x7BE86FBA, 0x7D41D96E,
        0x7E9F0606,
    };
    const uint32_t power = powers[x >> 17 & 63];
    const int32_t r = ((int32_t)(x & 0x1FFFF) - HALF_STEP) * 22713 >> 6; /* ln 2 = 22713 / 2^15 */
    return power + signed_high_product(power, r + ((r >> 10) * (r >> 10) >> 13));
}

HELPER float exponential(float x) {
    const uint32_t a = bits_of(x), log2_e = 0xB8AA3B29; /* with 31 bits after the point */
    const int shift = EXPONENT_OF_ONE + 7 - exponent_of(a);
    if (RARELY(!is_within(shift, 1, 31)))
        return shift > 0 ? 1.0f : is_nan(a) ? x : float_of(a & SIGN_BIT ? 0 : INFINITE);
    /* With 23 bits after the point. */
    const int32_t logarithm = with_sign_of(a, high_product(significand_of(a), log2_e) >> shift);
    const uint32_t word = power_of_fraction(logarithm + HALF_STEP);
    const int whole = (logarithm + HALF_STEP) >> 23, exponent = whole + EXPONENT_OF_ONE;
    if (RARELY(!is_within(exponent, 2, 253)))
        return from_fixed(word, 30 - (whole >> 1)) *
               float_of((exponent - (whole >> 1)) << 23); /* in two halves, which are normal */
    return rounded(exponent, word, 30);
}

HELPER float sigmoid(float x) {
    return over(1.0f, plus(1.0f, exponential(negative(x))));
}

/* From the highest term down. x has 32 bits after the point; terms and result have 30. */
HELPER int32_t polynomial(const int32_t *terms, int count, int32_t x) {
    int32_t sum = 0;
    for (int n = 0; n < count; n++)
        sum = signed_high_product(sum, x) + terms[n];
    return sum;
}

#define TERM(value) (int32_t)((value) * 0x1p30)

/* The sine of an angle, after so many quarter turns more. */
HELPER float turned_sine(float angle, uint32_t quarters) {
    /* The digits of 1 / (2 pi), from 64 bits before the point on. */
    static const uint32_t digits[] = {0,          0,          0x28BE60DB, 0x9391054A,
                                      0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410};
    static const int32_t terms[] = {TERM(-0.0017585731), TERM(0.0205135747),  TERM(-0.1498132793),
                                    TERM(0.6375408527),  TERM(-1.2919281920), TERM(0.7853981634)};
    const uint32_t a = bits_of(angle);
    if (exponent_of(a) < EXPONENT_OF_ONE - 11)
        return quarters ? 1.0f : angle;
    if (RARELY(!is_normal(a)))
        return float_of(NOT_A_NUMBER);
    /* Earlier digits only add whole turns. */
    const unsigned first = exponent_of(a) - 86, shift = first % 32;
    const uint32_t *near = &digits[first / 32], whole = significand_of(a) >> 8;
    const uint32_t high = near[0] << shift | near[1] >> 1 >> (31 - shift);
    const uint32_t low = near[1] << shift | near[2] >> 1 >> (31 - shift);
    uint32_t turn = with_sign_of(a, whole * high + high_product(whole, low)) + (quarters << 30);
    if ((turn + (1 << 30)) & SIGN_BIT)
        turn = SIGN_BIT - turn;
    /* sin(pi h) / (4 h), in powers of h^2, for h of at most half a half turn. */
    const int32_t square = signed_high_product(turn, turn) * 4;
    const int32_t ratio = polynomial(terms, sizeof terms / sizeof *terms, square);
    return from_fixed((int64_t)ratio * (int32_t)turn >> 29, 30);
}

PART float sine(float angle) {
    return turned_sine(angle, 0);
}

PART float cosine(float angle) {
    return turned_sine(angle, 1);
}

/* x times a polynomial of its square, for x of less than a half. */
HELPER float odd_series(const int32_t *terms, int count, float x) {
    const unsigned shift = EXPONENT_OF_ONE - 1 - exponent_of(bits_of(x));
    const uint32_t fixed = shift < 32 ? significand_of(bits_of(x)) >> shift : 0;
    return times(from_fixed(polynomial(terms, count, high_product(fixed, fixed)), 30), x);
}

/* For x = 2^n m with m near 1: n ln 2 + 2 atanh((m - 1) / (m + 1)). */
HELPER float natural_logarithm(float x) {
    static const int32_t terms[] = {TERM(1 / 9.0), TERM(1 / 7.0), TERM(1 / 5.0), TERM(1 / 3.0),
                                    TERM(1)};
    const float ln_2 = 0.693147181f;
    const uint32_t a = bits_of(x);
    if (RARELY(is_zero(a)))
        return float_of(SIGN_BIT | INFINITE);
    if (RARELY(a >= INFINITE))
        return a == INFINITE ? x : float_of(NOT_A_NUMBER);
    if (RARELY(!is_normal(a)))
        return natural_logarithm(x * 0x1p24f) - 24 * ln_2;
    const int32_t n = (int32_t)(a - bits_of(0.707106781f)) >> 23;
    const float m = float_of(a - ((uint32_t)n << 23));
    const float ratio = over(minus(m, 1.0f), plus(m, 1.0f));
    const float half = odd_series(terms, sizeof terms / sizeof *terms, ratio);
    return plus(times(from_integer(n), ln_2), plus(half, half));
}

/* Near 0, 45 and 90 degrees, eight terms of its series do. */
HELPER float arc_tangent(float slope) {
    static const int32_t terms[] = {TERM(-1 / 15.0), TERM(1 / 13.0), TERM(-1 / 11.0), TERM(1 / 9.0),
                                    TERM(-1 / 7.0),  TERM(1 / 5.0),  TERM(-1 / 3.0),  TERM(1)};
    const float eighth_turn = 0.785398163f;
    float x = absolute(slope), base = 0.0f;
    if (bits_of(x) > bits_of(2.41421356f)) {
        base = 2 * eighth_turn;
        x = over(-1.0f, x);
    } else if (bits_of(x) > bits_of(0.41421356f)) {
        base = eighth_turn;
        x = over(minus(x, 1.0f), plus(x, 1.0f));
    }
    const float angle = plus(base, odd_series(terms, sizeof terms / sizeof *terms, x));
    return float_of(bits_of(angle) | (bits_of(slope) & SIGN_BIT));
}

/* A sum that is rounded only at its end. Its value is word / 2^28, times the exponent's power. */
typedef struct {
    int32_t word, exponent;
} running_sum_t;

/* The magnitude is below 2^30, and counts as a sum's word does. */
PART void include(running_sum_t *sum, uint32_t sign_bits, uint32_t magnitude, int exponent) {
    const int gap = sum->exponent - exponent;
    if (RARELY(gap < 0)) {
        sum->word = (gap > -32 ? sum->word >> -gap : 0) + with_sign_of(sign_bits, magnitude);
        sum->exponent = exponent;
    } else if (gap < 32) {
        sum->word += with_sign_of(sign_bits, magnitude >> gap);
    }
    if (RARELY((int32_t)((uint32_t)sum->word + (1 << 30)) < 0)) {
        sum->word >>= 1;
        sum->exponent++;
    }
}

PART int has_normal_result(running_sum_t sum) {
    return !sum.word || is_within(sum.exponent, 29, 251);
}

PART float result_of(running_sum_t sum) {
    const uint32_t head = ((uint32_t)sum.word >> 31 << 8) + sum.exponent;
    return sum.word ? rounded(head, with_sign_of(sum.word, sum.word), 28) : 0.0f;
}

HELPER float stepwise_dense(float bias, const float *weights, const float *inputs, int count) {
    for (int i = 0; i < count; i++)
        bias = plus(bias, weights ? times(weights[i], inputs[i]) : inputs[i]);
    return bias;
}

/* Weights and bias are finite. Subnormal ones count as 0. */
HELPER float dense(float bias, const float *weights, const float *inputs, int count) {
    const uint32_t first = bits_of(bias);
    running_sum_t sum = {0, exponent_of(first)};
    sum.word = sum.exponent ? with_sign_of(first, significand_of(first) >> 3) : 0;
    for (int i = 0; i < count; i++) {
        const uint32_t a = bits_of(inputs[i]);
        if (is_zero(a))
            continue;
        if (RARELY(!is_normal(a)))
            return stepwise_dense(bias, weights, inputs, count);
        const uint32_t b = bits_of(weights[i]);
        if (exponent_of(b))
            include(&sum, a ^ b, high_product(significand_of(a), significand_of(b)) >> 2,
                    exponent_of(a) + exponent_of(b) - EXPONENT_OF_ONE);
    }
    return has_normal_result(sum) ? result_of(sum) : stepwise_dense(bias, weights, inputs, count);
}

HELPER float total(const float *values, int count) {
    running_sum_t sum = {0, 0};
    for (const float *value = values; value != values + count; value++) {
        const uint32_t a = bits_of(*value);
        if (!RARELY(!is_normal(a)))
            include(&sum, a, significand_of(a) >> 3, exponent_of(a));
        else if (exponent_of(a) || (!is_zero(a) && sum.exponent < 32))
            return stepwise_dense(0.0f, 0, values, count);
    }
    return has_normal_result(sum) ? result_of(sum) : stepwise_dense(0.0f, 0, values, count);
}

/* Among the first value and those from `start` to `stop`. A NaN wins only as the first. */
HELPER int best_place(const float *values, int start, int stop) {
    const uint32_t first = bits_of(values[0]);
    int32_t record = is_nan(first) ? INT32_MAX : with_sign_of(first, first & ~SIGN_BIT);
    const float *best = values;
    for (const float *value = values + start; value != values + stop; value++) {
        const int32_t rank = with_sign_of(bits_of(*value), bits_of(*value) & ~SIGN_BIT);
        if (RARELY(rank > record) && rank <= (int32_t)INFINITE) {
            record = rank;
            best = value;
        }
    }
    return best - values;
}

PART float largest(const float *values, int count) {
    return values[best_place(values, 1, count)];
}

PART float place_of_largest(const float *values, int count) {
    return from_integer(best_place(values, 1, count));
}

/* A long reduction first takes one share of the values for each core. */
PART int share_start(unsigned count, unsigned index) {
    return count * index / GAP8_CORES;
}

HELPER float total_of_share(const float *values, int count, int index) {
    const int start = share_start(count, index);
    return total(values + start, share_start(count, index + 1) - start);
}

HELPER int best_place_in_share(const float *values, int count, int index) {
    return best_place(values, share_start(count, index), share_start(count, index + 1));
}

PART float largest_of_share(const float *values, int count, int index) {
    return values[best_place_in_share(values, count, index)];
}

PART float place_among_shares(const float *values, int count, const float *largest_of_shares) {
    const int index = best_place(largest_of_shares, 1, GAP8_CORES);
    return from_integer(best_place_in_share(values, count, index));
}

/* The softmax of many scores, in integers. Each of its three passes is shared by the cores. */
typedef struct {
    int32_t scale, bias; /* that make a logarithm to base 2, with 23 bits after the point */
} logit_t;

/* Keeps 2^logarithm as its fraction's power and its whole part. The scale has `shift` more bits. */
PART void keep_power(int32_t *kept, int32_t sum, const logit_t *logit, int shift) {
    const int64_t logarithm = ((int64_t)sum * logit->scale >> shift) + logit->bias;
    kept[0] = power_of_fraction(logarithm);
    kept[1] = logarithm >> 23;
}

/* Of this core's powers. */
HELPER int32_t largest_whole(const int32_t *powers, unsigned count, unsigned core) {
    int32_t peak = INT32_MIN / 2;
    SHARED_LOOP(i, count, 0) peak = RARELY(powers[2 * i + 1] > peak) ? powers[2 * i + 1] : peak;
    return peak;
}

/* All cores call it, each after keeping its own powers. Those are followed by 2 words a core. */
PART void softmax(float *shares, int32_t *powers, unsigned count, unsigned core,
                  void (*barrier)(void)) {
    int32_t *const peaks = powers + 2 * count;
    float *const totals = (float *)(peaks + GAP8_CORES);
    int32_t peak = peaks[core] = largest_whole(powers, count, core);
    barrier();
    for (int other = 0; other < GAP8_CORES; other++)
        peak = peaks[other] > peak ? peaks[other] : peak;
    uint64_t sum = 0;
    SHARED_LOOP(i, count, 0) {
        const int below = peak - powers[2 * i + 1];
        sum += below < 32 ? (uint32_t)powers[2 * i] >> below : 0;
    }
    const int excess = sum >> 30 ? highest_bit(sum >> 30) : 0;
    totals[core] = from_fixed(sum >> excess, 30 - excess);
    barrier();
    const uint32_t reciprocal = bits_of(over(1.0f, total(totals, GAP8_CORES)));
    SHARED_LOOP(i, count, 0) {
        const int exponent = exponent_of(reciprocal) + powers[2 * i + 1] - peak;
        const uint32_t word = high_product(powers[2 * i], significand_of(reciprocal));
        shares[i] = RARELY(exponent < 2) ? 0.0f : rounded(exponent, word, 29);
    }
}

#endif
