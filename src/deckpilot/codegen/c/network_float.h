/* What the float tail is made of. The chip has no floating-point unit. */
#ifndef NETWORK_FLOAT_H
#define NETWORK_FLOAT_H

#include "gap8_chip.h"

#define HELPER static __attribute__((noinline, unused))

/* Deals the indices 0..count-1 to the cores in turn, starting at first_core. */
#define SHARED_LOOP(i, count, first_core)                                                          \
    for (unsigned i = (core - (first_core)) % GAP8_CORES; i < (count); i += GAP8_CORES)

HELPER float dense(float bias, const float *weights, const float *inputs, int count) {
    for (int i = 0; i < count; i++)
        bias += weights[i] * inputs[i];
    return bias;
}

HELPER float total(const float *values, int count) {
    float sum = values[0];
    for (int i = 1; i < count; i++)
        sum += values[i];
    return sum;
}

HELPER float largest(const float *values, int count) {
    float best = values[0];
    for (int i = 1; i < count; i++)
        best = values[i] > best ? values[i] : best;
    return best;
}

HELPER float place_of_largest(const float *values, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

/* Freestanding toolchains lack atanf. Near 0, 45 and 90 degrees, eight terms of its series do. */
HELPER float arc_tangent(float slope) {
    static const float terms[] = {-1 / 15.0f, 1 / 13.0f, -1 / 11.0f, 1 / 9.0f,
                                  -1 / 7.0f,  1 / 5.0f,  -1 / 3.0f,  1.0f};
    const float eighth_turn = 0.785398163f;
    float x = __builtin_fabsf(slope), base = 0.0f, series = terms[0];
    if (x > 2.41421356f) {
        base = 2 * eighth_turn;
        x = -1.0f / x;
    } else if (x > 0.41421356f) {
        base = eighth_turn;
        x = (x - 1.0f) / (x + 1.0f);
    }
    const float square = x * x;
    for (unsigned i = 1; i < sizeof terms / sizeof *terms; i++)
        series = series * square + terms[i];
    return __builtin_copysignf(base + series * x, slope);
}

#endif
