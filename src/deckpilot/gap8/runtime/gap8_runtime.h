/* The bare-metal runtime. The controller core (FC) runs main() and exits with its status. */
#ifndef GAP8_RUNTIME_H
#define GAP8_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#include "gap8_cluster.h"

/* For L2 variables that are neither loaded nor cleared, such as inputs that the host places. */
#define GAP8_NOINIT __attribute__((section(".bss.gap8_noinit"), aligned(4)))

int main(void);
_Noreturn void gap8_exit(int status);
/* Where any core goes on an exception. */
_Noreturn void gap8_trap(void);

/* On the FC, once: powers the cluster, sets both clocks and starts the cores. */
void gap8_cluster_start(void);
/* On the FC: runs the task on all 8 cores, and sleeps until all have returned. Meanwhile it serves
 * the source that gap8_external_serve() has named. */
void gap8_cluster_run(void (*task)(void *), void *argument);

/* The GAP8_L1_FREE_BYTES of L1 that belong to the application. They start in bank 0. */
static inline void *gap8_l1_free(void) {
    return (void *)GAP8_L1_FREE_BASE;
}

/* On a cluster core: the cluster's one timer, which also counts while cores sleep. */
void gap8_cycles_start(void);
uint32_t gap8_cycles(void);

/* The simulators' console. GVSoC shows a line once it has ended. */
void gap8_print(const char *text);
void gap8_print_hex(uint32_t value);

void *memcpy(void *restrict target, const void *restrict source, size_t bytes);
void *memset(void *target, int value, size_t bytes);

#endif
