/* Runs the C that is added to DORY's network on 8 threads. Standard input holds the states, then
 * the last layer's output, which stands in for running DORY's layers. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static _Thread_local unsigned this_core;
static pthread_barrier_t barrier;
#define gap8_core_id() this_core
#define gap8_barrier() pthread_barrier_wait(&barrier)
#include "network.c"

static float states[NETWORK_STATES + 1], outputs[NETWORK_OUTPUTS], l1[NETWORK_L1_BYTES / 4];
static uint8_t given[sizeof result];

void dory_run(const uint8_t *image, int row_stride, void *last_output, void *tiles) {
    (void)image, (void)row_stride, (void)tiles;
    if (this_core == 0)
        memcpy(last_output, given, sizeof given);
    gap8_barrier();
}

static void *run_core(void *number) {
    this_core = (uintptr_t)number;
    network_run(NULL, 0, states, outputs, l1);
    return NULL;
}

int main(void) {
    pthread_t cores[GAP8_CORES];
    if (fread(states, sizeof(float), NETWORK_STATES, stdin) != NETWORK_STATES ||
        fread(given, sizeof given, 1, stdin) != 1)
        return 1;
    pthread_barrier_init(&barrier, NULL, GAP8_CORES);
    for (uintptr_t core = 0; core < GAP8_CORES; core++)
        pthread_create(&cores[core], NULL, run_core, (void *)core);
    for (int core = 0; core < GAP8_CORES; core++)
        pthread_join(cores[core], NULL);
    fwrite(outputs, sizeof outputs, 1, stdout);
}
