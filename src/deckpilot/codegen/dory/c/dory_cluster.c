/* The PMSIS port's cluster, with DORY's larger stacks and its weights in the external memory. */
#include "dory_team.h"
#include "gap8_chip.h"

#undef GAP8_CLUSTER_STACK_BYTES
#define GAP8_CLUSTER_STACK_BYTES DORY_STACK_BYTES
#define board_cluster_start port_cluster_start
#define board_cluster_begin port_cluster_begin
#define board_cluster_done port_cluster_done
#include "pmsis_cluster.c"
#undef board_cluster_start
#undef board_cluster_begin
#undef board_cluster_done

void *board_cluster_start(size_t l1_bytes) {
    port_lend_hyperbus(true);
    dory_start();
    port_lend_hyperbus(false);
    return port_cluster_start(l1_bytes);
}

void board_cluster_begin(void (*task)(void *), void *argument) {
    port_lend_hyperbus(true);
    port_cluster_begin(task, argument);
}

bool board_cluster_done(void) {
    const bool is_done = port_cluster_done();
    port_lend_hyperbus(!is_done);
    return is_done;
}
