/* How the cluster's core 0 asks for what lies in the deck's external memory. The controller core
 * does the moving, in network_external.c. A network that fits L2 calls none of this.
 */
#ifndef NETWORK_EXTERNAL_H
#define NETWORK_EXTERNAL_H

#include <stdint.h>

/* Weights follow a fixed schedule. Each chunk is fetched once the network has reached the tick from
 * which its place in L2 is free. Tick 1 is the start of a run. */
void network_reach_tick(unsigned tick);
const uint8_t *network_await_chunk(unsigned chunk, unsigned tick);

/* A band of a tensor moves when asked, ahead of any weights. Slots 0 and 1 write to HyperRAM, and
 * the others read. Each holds one move at a time. */
void network_move_band(unsigned slot, uint32_t ram, void *l2, unsigned bytes);
void network_await_band(unsigned slot);

#endif
