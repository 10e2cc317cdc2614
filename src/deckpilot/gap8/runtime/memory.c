/* The two library functions that the compiler itself calls. */
#include "gap8_runtime.h"

typedef uint32_t __attribute__((may_alias)) Word;

void *memcpy(void *restrict target, const void *restrict source, size_t bytes) {
    uint8_t *to = target;
    const uint8_t *from = source;
    if (((uintptr_t)to | (uintptr_t)from) % 4 == 0) {
        for (; bytes >= 4; bytes -= 4, to += 4, from += 4) {
            *(Word *)to = *(const Word *)from;
        }
    }
    while (bytes--) {
        *to++ = *from++;
    }
    return target;
}

void *memset(void *target, int value, size_t bytes) {
    uint8_t *to = target;
    for (; bytes && (uintptr_t)to % 4; bytes--) {
        *to++ = (uint8_t)value;
    }
    for (; bytes >= 4; bytes -= 4, to += 4) {
        *(Word *)to = (uint8_t)value * 0x01010101u;
    }
    while (bytes--) {
        *to++ = (uint8_t)value;
    }
    return target;
}
