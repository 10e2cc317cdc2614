/* Runs the network twice on the inputs that the host placed in L2, and prints the second run's
 * cycles and outputs. It is also the smallest example of calling the network.
 */
#include "gap8_cluster.h"
#include "gap8_external.h"
#include "gap8_runtime.h"
#include "network.h"

enum { ROW_BYTES = NETWORK_IMAGE_COLUMNS * NETWORK_IMAGE_CHANNELS };

GAP8_NOINIT uint8_t bench_image[NETWORK_IMAGE_ROWS * ROW_BYTES] __attribute__((aligned(4)));
GAP8_NOINIT float bench_states[NETWORK_STATES + 1]; /* C has no empty arrays */

static union {
    float values[NETWORK_OUTPUTS + 1];
    uint32_t bits[NETWORK_OUTPUTS + 1];
} outputs;
static uint32_t cycles;

/* A function of its own, so that the profiler can stop here. */
__attribute__((noinline)) void bench_stop_timer(void) {
    cycles = gap8_cycles();
}

static void infer(void *l1) {
    const int is_timer = gap8_core_id() == 0;
    gap8_barrier();
    if (is_timer)
        gap8_cycles_start();
    network_run(bench_image, ROW_BYTES, bench_states, outputs.values, l1);
    if (is_timer)
        bench_stop_timer();
}

static void report(const char *name, uint32_t value) {
    gap8_print(name);
    gap8_print_hex(value);
    gap8_print("\n");
}

int main(void) {
    gap8_cluster_start();
#if NETWORK_IS_EXTERNAL
    gap8_external_start();
    if (!network_start())
        return 1;
#endif
    gap8_cluster_run(infer, gap8_l1_free());
    gap8_cluster_run(infer, gap8_l1_free());
    report("cycles ", cycles);
    for (int i = 0; i < NETWORK_OUTPUTS; i++)
        report("output ", outputs.bits[i]);
#if NETWORK_MAPS
    for (const network_map_t *map = network_maps; map < network_maps + NETWORK_MAPS; map++) {
        for (int i = 0; i < map->rows * map->columns * map->pixel_bytes / 4; i++)
            report("map ", ((const uint32_t *)map->bytes)[i]);
    }
#endif
    return 0;
}
