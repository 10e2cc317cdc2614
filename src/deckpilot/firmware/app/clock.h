/* Comparing times that wrap around. */
#ifndef CLOCK_H
#define CLOCK_H

#include <stdint.h>

#define MILLISECONDS 1000
#define SECONDS 1000000

/* How much later `a` is than `b`; right while they lie within 35 minutes. */
static inline int32_t later_by(uint32_t a, uint32_t b) {
    return (int32_t)(a - b);
}

#endif
