/* The life of a program on the controller core, and its console. */
#include "gap8_registers.h"
#include "gap8_runtime.h"

#define TRAP_STATUS 127

extern char gap8_bss_start[], gap8_bss_end[];

_Noreturn void gap8_exit(int status) {
    GAP8_REGISTER(GAP8_EXIT) = GAP8_EXIT_NOW | (uint32_t)status;
    for (;;) {
        GAP8_REGISTER(GAP8_EVENT_MASK) = 0;
        gap8_sleep_on(GAP8_EVENT_WAIT);
    }
}

_Noreturn void gap8_controller_main(void) {
    GAP8_REGISTER(GAP8_FC_ICACHE_ENABLE) = UINT32_MAX;
    memset(gap8_bss_start, 0, (size_t)(gap8_bss_end - gap8_bss_start));
    gap8_exit(main());
}

/* A program for the real chip, which has no console, brings its own. */
__attribute__((weak)) _Noreturn void gap8_trap(void) {
    uint32_t address;
    __asm__ volatile("csrr %0, 0x341" : "=r"(address));
    gap8_print("trap at ");
    gap8_print_hex(address);
    gap8_print("\n");
    gap8_exit(TRAP_STATUS);
}

void gap8_print(const char *text) {
    uint32_t hart;
    __asm__("csrr %0, 0xF14" : "=r"(hart));
    uint32_t port = GAP8_CONSOLE + 8 * (hart % 32) + 128 * (hart / 32);
    while (*text) {
        GAP8_REGISTER(port) = (uint8_t)*text++;
    }
}

void gap8_print_hex(uint32_t value) {
    char digits[9] = {0};
    for (int i = 7; i >= 0; i--, value >>= 4) {
        digits[i] = "0123456789abcdef"[value & 15];
    }
    gap8_print(digits);
}
