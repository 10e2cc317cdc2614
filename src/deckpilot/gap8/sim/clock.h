/* A clock and the tasks that wait on it.
 *
 * The order of tasks within a cycle decides who wins a bank, and cores keep the pattern that this
 * puts them in, so another order moves a network's cycles by several percent. This is GVSoC's: the
 * task that entered the cycle's slot last acts first. Distant tasks, and those that come from the
 * other clock, wait in a list, which is swept into the slots after it grows and at each turn of
 * them. */
#ifndef CLOCK_H
#define CLOCK_H

#include <stdbool.h>
#include <stdint.h>

#define NEVER UINT64_MAX
#define CLOCK_SLOTS 32

typedef struct Machine Machine;

/* Anything that acts at a later cycle. A peripheral embeds one for each of its activities. */
typedef struct Task {
    void (*act)(Machine *, struct Task *); /* NULL for a core. */
    struct Task *next;
    uint64_t due; /* NEVER while it is not scheduled. */
} Task;

typedef struct {
    uint64_t now;
    uint32_t hz;
    Task *slots[CLOCK_SLOTS];
    Task *distant;
    unsigned in_slots, busy_cycles;
    bool acting, sweep_due;

    uint32_t fll[4];
    uint64_t l2_free_at; /* When this side's path to L2 has served all earlier requests. */
} Clock;

static inline void enter_slot(Clock *clock, Task *task) {
    Task **slot = &clock->slots[task->due % CLOCK_SLOTS];
    task->next = *slot;
    *slot = task;
    clock->in_slots++;
}

static inline void schedule(Clock *clock, Task *task, uint64_t delay) {
    task->due = clock->now + delay;
    if (delay < CLOCK_SLOTS && clock->acting) {
        enter_slot(clock, task);
        return;
    }
    Task **place = &clock->distant;
    while (*place && (*place)->due < task->due) {
        place = &(*place)->next;
    }
    task->next = *place;
    *place = task;
    clock->sweep_due = true;
}

static inline void unschedule(Clock *clock, Task *task) {
    if (task->due == NEVER) {
        return;
    }
    Task **place = &clock->slots[task->due % CLOCK_SLOTS];
    while (*place && *place != task) {
        place = &(*place)->next;
    }
    if (*place) {
        clock->in_slots--;
        clock->sweep_due = true;
    } else {
        for (place = &clock->distant; *place != task;) {
            place = &(*place)->next;
        }
    }
    *place = task->next;
    task->due = NEVER;
}

static inline bool has_tasks(const Clock *clock) {
    return clock->in_slots || clock->distant;
}

static inline void begin_cycle(Clock *clock) {
    while (clock->sweep_due && clock->distant && clock->distant->due - clock->now < CLOCK_SLOTS) {
        Task *task = clock->distant;
        clock->distant = task->next;
        enter_slot(clock, task);
    }
    clock->sweep_due = false;
    clock->acting = true;
}

static inline void end_cycle(Clock *clock) {
    clock->acting = false;
    clock->sweep_due |= !clock->in_slots || ++clock->busy_cycles % CLOCK_SLOTS == 0;
}

/* In core.c, so that a core's step is no call. */
void act(Machine *m, Clock *clock);

static inline void tick(Machine *m, Clock *clock) {
    if (clock->in_slots || (clock->distant && clock->distant->due <= clock->now)) {
        act(m, clock);
    }
}

#endif
