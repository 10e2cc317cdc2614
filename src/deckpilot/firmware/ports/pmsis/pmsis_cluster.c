/* The cluster, as a PMSIS team of 8 cores. */
#include "pmsis_port.h"

#include "gap8_chip.h"
#include "network.h"

/* Core 0 also runs PMSIS's dispatcher. */
#define MASTER_STACK_BYTES (GAP8_CLUSTER_STACK_BYTES + 512)
#define STACKS_BYTES (MASTER_STACK_BYTES + (GAP8_CORES - 1) * GAP8_CLUSTER_STACK_BYTES)
/* Its variables and locks take under 64 bytes. */
#define PMSIS_L1_BYTES 256

#if NETWORK_L1_BYTES > GAP8_L1_BYTES - STACKS_BYTES - PMSIS_L1_BYTES
#error "the network does not fit L1 beside PMSIS; run deckpilot build with --l1-limit 58624"
#endif

static pi_device_t cluster;
static void *stacks;
static void (*team_task)(void *);
static operation_t run;

void *board_cluster_start(size_t l1_bytes) {
    static struct pi_cluster_conf config;
    pi_cluster_conf_init(&config);
    pi_open_from_conf(&cluster, &config);
    if (pi_cluster_open(&cluster) != 0 ||
        pi_freq_set(PI_FREQ_DOMAIN_CL, GAP8_CLUSTER_DECK_HZ) == -1) {
        return NULL;
    }
    stacks = pi_cl_l1_malloc(&cluster, STACKS_BYTES);
    return stacks ? pi_cl_l1_malloc(&cluster, l1_bytes) : NULL;
}

static void fork_team(void *argument) {
    pi_cl_team_fork(GAP8_CORES, team_task, argument);
}

void board_cluster_begin(void (*task)(void *), void *argument) {
    static struct pi_cluster_task request;
    team_task = task;
    pi_cluster_task(&request, fork_team, argument);
    request.stacks = stacks;
    request.stack_size = MASTER_STACK_BYTES;
    request.slave_stack_size = GAP8_CLUSTER_STACK_BYTES;
    pi_cluster_send_task_to_cl_async(&cluster, &request, operation_begin(&run));
}

bool board_cluster_done(void) {
    return !run.is_running;
}
