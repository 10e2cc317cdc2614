/* The vector table, and the first instructions of the controller core and the cluster cores. */
#include "gap8_chip.h"

#define CSR_HART_ID 0xF14
#define CSR_STATUS 0x300
#define CSR_VECTOR_BASE 0x305
#define INTERRUPTS_ON 8

    .section .gap8_vectors, "ax"
    .option push
    .option norvc
    .global gap8_vectors, gap8_reset
gap8_vectors:
    .rept 32
    j gap8_trap
    .endr
gap8_reset: /* Every core starts here, 0x80 above the table. */
    j gap8_start
    .rept 4
    j gap8_trap
    .endr
    .option pop

    .text
    .type gap8_start, @function
gap8_start:
    /* The bootloader's last printf turns interrupts back on, and every vector of ours traps. */
    csrci CSR_STATUS, INTERRUPTS_ON
    la t0, gap8_vectors
    csrw CSR_VECTOR_BASE, t0
    csrr t0, CSR_HART_ID
    li t1, GAP8_CORES
    bltu t0, t1, 1f
    li sp, GAP8_FC_STACK_BASE + GAP8_FC_STACK_BYTES
    j gap8_controller_main
1:  li t1, GAP8_CLUSTER_STACK_BYTES
    mul t0, t0, t1
    li t1, GAP8_CLUSTER_STACKS_BASE + GAP8_CLUSTER_STACK_BYTES
    add sp, t0, t1
    tail gap8_cluster_main
    .size gap8_start, . - gap8_start
