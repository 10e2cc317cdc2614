/* The FC's two timers. They are brought up to date when something looks at them. */
#include "machine.h"

#define FC_TIMER 0x1B200400
#define FIRST_TIMER_EVENT 10

/* Each register is a pair of words, one for each timer. */
enum { CONTROL, COUNT, COMPARE, START, RESET, REGISTERS };

static uint64_t source_ticks(const Machine *m, const FcTimer *timer) {
    return timer->control & TIMER_ON_REFERENCE ? (uint64_t)(seconds_now(m) * GAP8_REFERENCE_HZ)
                                               : m->soc.now;
}

static uint32_t prescaler(const FcTimer *timer) {
    return timer->control & TIMER_PRESCALED ? bits(timer->control, 15, 8) + 1 : 1;
}

static uint64_t period(const FcTimer *timer) {
    return (uint64_t)(timer->control & TIMER_WRAPS_AT_COMPARE ? timer->compare : UINT32_MAX) + 1;
}

static void catch_up(Machine *m, FcTimer *timer) {
    uint64_t steps = (source_ticks(m, timer) - timer->counted_at) / prescaler(timer);
    timer->counted_at += steps * prescaler(timer);
    if (!(timer->control & TIMER_RUN)) {
        return;
    }
    uint32_t to_compare = timer->compare - timer->count;
    timer->count = steps <= to_compare
                       ? timer->count + (uint32_t)steps
                       : (uint32_t)((timer->compare + steps - to_compare) % period(timer));
}

/* Only equality matches, so a compare value that has already passed waits for the count to wrap. */
static void plan(Machine *m, FcTimer *timer) {
    unschedule(&m->soc, &timer->match);
    if (!(timer->control & TIMER_RUN)) {
        return;
    }
    if (timer->count == timer->compare) {
        if (timer->control & TIMER_RAISES_EVENT) {
            raise_event(&m->fc, 1u << (FIRST_TIMER_EVENT + (timer - m->io.timers)));
        }
        if (timer->control & TIMER_ONE_SHOT) {
            timer->control &= ~TIMER_RUN;
            timer->count = timer->control & TIMER_WRAPS_AT_COMPARE ? 0 : timer->count;
            return;
        }
    }
    uint32_t to_compare = timer->compare - timer->count;
    uint64_t due = timer->counted_at + (to_compare ? to_compare : period(timer)) * prescaler(timer);
    /* The half keeps rounding from waking the timer just before the reference clock's edge. */
    uint64_t cycles = timer->control & TIMER_ON_REFERENCE
                          ? cycles_until(m, (double)due / GAP8_REFERENCE_HZ + 0.5 / m->soc.hz)
                          : due - m->soc.now;
    schedule(&m->soc, &timer->match, cycles);
}

void fc_timer_match(Machine *m, Task *task) {
    catch_up(m, (FcTimer *)task);
    plan(m, (FcTimer *)task);
}

void fc_timers_plan(Machine *m) {
    fc_timer_match(m, &m->io.timers[0].match);
    fc_timer_match(m, &m->io.timers[1].match);
}

static void control(Machine *m, const Core *core, FcTimer *timer, uint32_t value) {
    if (value & TIMER_CASCADED) {
        fault(m, core, "timer mode 0x%08x, which is not modelled", value);
    }
    timer->control = value & ~TIMER_RESET;
    timer->count = value & TIMER_RESET ? 0 : timer->count;
    timer->counted_at = source_ticks(m, timer);
}

bool fc_timer_access(Machine *m, Access *access) {
    uint32_t offset = access->address - FC_TIMER, kind = offset / 8;
    if (kind >= REGISTERS || (kind >= START && !access->store)) {
        return false;
    }
    FcTimer *timer = &m->io.timers[offset / 4 % 2];
    catch_up(m, timer);
    if (timer->match.due == m->soc.now) {
        plan(m, timer);
    }
    if (kind == COUNT || kind == COMPARE) {
        plain_register(access, kind == COUNT ? &timer->count : &timer->compare);
    } else if (access->store) {
        uint32_t with_command = timer->control | (kind == START ? TIMER_RUN : TIMER_RESET);
        control(m, access->core, timer, kind == CONTROL ? access->value : with_command);
    } else {
        access->value = timer->control;
    }
    if (access->store) {
        plan(m, timer);
    }
    return true;
}
