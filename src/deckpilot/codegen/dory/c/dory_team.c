/* DORY's dory_network_run starts the cluster from the controller core, and forks a team for each
 * layer. Here the team exists already: core 0 runs DORY's loop over the layers, and the others wait
 * for each fork. DORY's file is included as it is, with its fork and its L1 allocation redirected.
 */
#include "pmsis.h"

#include "dory_team.h"
#include "gap8_cluster.h"
#include "network.h"

#define ROW_BYTES (NETWORK_IMAGE_COLUMNS * NETWORK_IMAGE_CHANNELS)

/* DORY's allocator never hands out the last byte. */
static uint8_t arena[DORY_ARENA_BYTES + 4] __attribute__((aligned(4)));
static void *tiles;
static void (*team_task)(void *);
static void *team_argument;

static void fork_in_team(void (*task)(void *), void *argument) {
    team_task = task;
    team_argument = argument;
    gap8_barrier();
    task(argument);
    gap8_barrier();
}

#undef pmsis_l1_malloc
#undef pmsis_l1_malloc_free
#define pi_cl_team_fork(cores, task, argument) fork_in_team(task, argument)
#define pmsis_l1_malloc(bytes) (uintptr_t)tiles
#define pmsis_l1_malloc_free(address, bytes) (void)0
/* DORY leaves its prefix off this one call. */
#define network_run_async dory_network_run_async
#include "dory/src/dory_network.c"

void dory_start(void) {
    mem_init();
    dory_network_initialize();
}

void dory_run(const uint8_t *image, int row_stride, void *result, void *l1) {
    /* DORY takes its input from the start of the arena. */
    for (unsigned row = gap8_core_id(); row < NETWORK_IMAGE_ROWS; row += GAP8_CORES)
        memcpy(arena + row * ROW_BYTES, image + row * row_stride, ROW_BYTES);

    if (gap8_core_id() == 0) {
        const unsigned test_vector = 0, from_the_start = 1;
        unsigned arguments[] = {(uintptr_t)arena, sizeof arena, (uintptr_t)result, test_vector,
                                from_the_start};
        tiles = l1;
        dory_network_run_cluster(arguments);
        team_task = NULL;
        gap8_barrier();
        return;
    }
    for (gap8_barrier(); team_task; gap8_barrier()) {
        team_task(team_argument);
        gap8_barrier();
    }
}
