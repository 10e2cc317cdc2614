/* The cluster DMA's pipeline. A command goes from the core's queue to the queue of its direction,
 * is cut into bursts, and crosses L1's banks a word at a time on two ports for each direction.
 * Data moves only then, so a program that reads it too early sees the old bytes. */
#include <string.h>

#include "machine.h"

#define DIRECTION_QUEUE_DEPTH 8
#define BURST_BYTES 256
#define INWARD_BURSTS 8

static Transfer take(Transfers *queue, unsigned index) {
    Transfer transfer = queue->slots[index];
    memmove(&queue->slots[index], &queue->slots[index + 1],
            (--queue->count - index) * sizeof transfer);
    return transfer;
}

static DmaDirection *direction_of(Dma *dma, const Transfer *transfer) {
    return transfer->to_l1 ? &dma->inward : &dma->outward;
}

/* The index of the command that leaves the core's queue next, or -1. Inward ones go first. */
static int next_command(Dma *dma) {
    for (int to_l1 = 1; to_l1 >= 0; to_l1--) {
        for (unsigned i = 0; i < dma->core_queue.count; i++) {
            const Transfer *transfer = &dma->core_queue.slots[i];
            if (transfer->to_l1 == to_l1 &&
                direction_of(dma, transfer)->queue.count < DIRECTION_QUEUE_DEPTH) {
                return (int)i;
            }
        }
    }
    return -1;
}

static void arbitrate(Machine *m, Task *task) {
    (void)task;
    Dma *dma = &m->dma;
    Transfer transfer = take(&dma->core_queue, (unsigned)next_command(dma));
    if (dma->owner->state == CORE_AWAITS_DMA_QUEUE) {
        dma_take_word(m, dma->owner, dma->held_word);
        core_resume(dma->owner, 0);
    }
    Transfers *queue = &direction_of(dma, &transfer)->queue;
    queue->slots[queue->count++] = transfer;
    dma_schedule(m);
}

static bool has_room(const Dma *dma, const DmaDirection *direction) {
    return direction->bursts.count < (direction == &dma->inward ? INWARD_BURSTS : 1);
}

static void issue(Machine *m, Task *task) {
    DmaDirection *direction = task == &m->dma.inward.issue ? &m->dma.inward : &m->dma.outward;
    Transfer *current = &direction->current;
    if (!current->bytes) {
        *current = take(&direction->queue, 0);
    }
    if (has_room(&m->dma, direction)) {
        Transfer burst = *current;
        burst.bytes = current->row_left < BURST_BYTES ? current->row_left : BURST_BYTES;
        burst.row_bytes = burst.bytes; /* Keeps the size while `bytes` counts down. */
        direction->bursts.slots[direction->bursts.count++] = burst;
        if (burst.to_l1) {
            l2_request(m, &m->cluster, burst.bytes);
        }
        current->l1 += burst.bytes;
        current->l2 += burst.bytes;
        current->bytes -= burst.bytes;
        current->row_left -= burst.bytes;
        if (!current->row_left) {
            current->l2 += current->stride - current->row_bytes;
            current->row_left = current->row_bytes;
        }
    }
    dma_schedule(m);
}

static void finish_burst(Machine *m, Transfer burst) {
    if (!burst.to_l1) {
        l2_request(m, &m->cluster, burst.row_bytes);
    }
    m->dma.pending_bytes[burst.counter] -= burst.row_bytes;
    if (!m->dma.pending_bytes[burst.counter] && burst.raises_event) {
        raise_event(m->dma.owner, GAP8_EVENT_DMA);
    }
}

static void move(Machine *m, Task *task) {
    (void)task;
    Dma *dma = &m->dma;
    for (unsigned port = 0; port < DMA_PORTS; port++) {
        Transfers *bursts = port < DMA_PORTS / 2 ? &dma->inward.bursts : &dma->outward.bursts;
        if (!bursts->count || dma->port_free_at[port] > m->cluster.now) {
            continue;
        }
        Transfer *burst = &bursts->slots[0];
        uint32_t bytes = 4 - burst->l1 % 4 < burst->bytes ? 4 - burst->l1 % 4 : burst->bytes;
        uint8_t *l1 = &m->l1[burst->l1 - GAP8_L1_BASE], *l2 = &m->l2[burst->l2 - GAP8_L2_BASE];
        uint8_t *to = burst->to_l1 ? l1 : l2, *from = burst->to_l1 ? l2 : l1;
        if (LIKELY(bytes == 4)) {
            memcpy(to, from, 4);
        } else {
            memcpy(to, from, bytes);
        }
        dma->port_free_at[port] = m->cluster.now + 1 + bank_request(m, burst->l1);
        burst->l1 += bytes;
        burst->l2 += bytes;
        burst->bytes -= bytes;
        if (!burst->bytes) {
            finish_burst(m, take(bursts, 0));
        }
    }
    dma_schedule(m);
}

static void schedule_if(Machine *m, Task *task, bool has_work) {
    if (has_work && task->due == NEVER) {
        schedule(&m->cluster, task, 1);
    }
}

static bool can_issue(const Dma *dma, const DmaDirection *direction) {
    return direction->current.bytes ? has_room(dma, direction) : direction->queue.count > 0;
}

void dma_schedule(Machine *m) {
    Dma *dma = &m->dma;
    schedule_if(m, &dma->arbitrate, next_command(dma) >= 0);
    schedule_if(m, &dma->inward.issue, can_issue(dma, &dma->inward));
    schedule_if(m, &dma->outward.issue, can_issue(dma, &dma->outward));
    schedule_if(m, &dma->move, dma->inward.bursts.count || dma->outward.bursts.count);
}

void dma_reset(Dma *dma) {
    *dma = (Dma){
        .arbitrate = {.act = arbitrate, .due = NEVER},
        .inward.issue = {.act = issue, .due = NEVER},
        .outward.issue = {.act = issue, .due = NEVER},
        .move = {.act = move, .due = NEVER},
    };
}
