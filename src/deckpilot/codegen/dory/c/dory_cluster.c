/* The PMSIS port's cluster, with DORY's larger stacks and its weights loaded first. */
#include "dory_team.h"
#include "gap8_chip.h"

#undef GAP8_CLUSTER_STACK_BYTES
#define GAP8_CLUSTER_STACK_BYTES DORY_STACK_BYTES
#define board_cluster_start port_cluster_start
#include "pmsis_cluster.c"
#undef board_cluster_start

void *board_cluster_start(size_t l1_bytes) {
    dory_start();
    return port_cluster_start(l1_bytes);
}
