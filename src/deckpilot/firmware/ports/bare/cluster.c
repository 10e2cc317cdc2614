/* Starting the cluster, and running a task on it while the FC goes on. */
#include "bare.h"
#include "gap8_runtime.h"
#include "gap8_startup.h"

#define TIMEOUT_MICROS 100000

static bool is_busy;

static bool switch_power(uint32_t state, unsigned confirming_event) {
    event_enable(confirming_event);
    GAP8_REGISTER(GAP8_POWER) = state;
    return event_await(confirming_event, TIMEOUT_MICROS);
}

void *board_cluster_start(size_t l1_bytes) {
    if (l1_bytes > GAP8_L1_FREE_BYTES || !gap8_power_cluster(switch_power) ||
        !cluster_clock_start()) {
        return NULL;
    }
    gap8_prepare_cores();
    event_take(EVENT_CLUSTER_IDLE);
    GAP8_REGISTER(GAP8_CLUSTER_FETCH_ENABLE) = GAP8_ALL_CORES;
    return event_await(EVENT_CLUSTER_IDLE, TIMEOUT_MICROS) ? gap8_l1_free() : NULL;
}

void board_cluster_begin(void (*task)(void *), void *argument) {
    is_busy = true;
    GAP8_COMPILER_BARRIER();
    GAP8_MAILBOX->task = task;
    GAP8_MAILBOX->argument = argument;
    GAP8_REGISTER(GAP8_CLUSTER_RAISE_EVENT + 4 * GAP8_TASK_EVENT) = GAP8_ALL_CORES;
}

bool board_cluster_done(void) {
    is_busy = is_busy && !event_take(EVENT_CLUSTER_IDLE);
    return !is_busy;
}
