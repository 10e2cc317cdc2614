/* What has happened, without interrupts: events wake the FC, and are collected when it asks. */
#include "bare.h"
#include "gap8_startup.h"

#define EVENT_IRQ_MASK 0x20400C

#define TASK_DONE (1u << GAP8_TASK_EVENT)
#define TIMER_MATCHED (1u << 10)

static bool has_come[EVENT_CLUSTER_IDLE + 1];
static bool has_news;

static void note(unsigned event) {
    has_come[event % sizeof has_come] = true;
    has_news = true;
}

static uint32_t pop_soc_event(void) {
    return GAP8_REGISTER(GAP8_FC_POP_SOC_EVENT);
}

static uint32_t sleep_until_event(void) {
    gap8_sleep_on(GAP8_EVENT_WAIT_AND_KEEP);
    return 0;
}

/* The HyperBus's driver takes their places once it is used, and is not linked otherwise. */
static uint32_t (*pop)(void) = pop_soc_event, (*doze)(void) = sleep_until_event;

void port_lend_hyperbus(bool lent) {
    pop = gap8_hyperbus_pop_event;
    doze = gap8_hyperbus_sleep;
    GAP8_REGISTER(GAP8_EVENT_MASK_SET) = 1u << GAP8_NOTIFY_EVENT;
    uart_pad_lend(lent);
}

void events_sleep(void) {
    uint32_t popped = doze();
    if (popped) {
        note(popped & 0xFF);
    }
}

void events_collect(void) {
    /* Cleared before the queue is read, so that a later event still ends the next sleep. */
    uint32_t raised =
        GAP8_REGISTER(GAP8_EVENT_BUFFER) & (TASK_DONE | TIMER_MATCHED | GAP8_EVENT_SOC_QUEUED);
    GAP8_REGISTER(GAP8_EVENT_BUFFER_CLEAR) = raised;
    if (raised & TASK_DONE) {
        note(EVENT_CLUSTER_IDLE);
    }
    uint32_t popped;
    while ((popped = pop()) & GAP8_SOC_EVENT_VALID) {
        note(popped & 0xFF);
    }
    GAP8_COMPILER_BARRIER();
}

void events_start(void) {
    GAP8_REGISTER(EVENT_IRQ_MASK) = 0;
    GAP8_REGISTER(GAP8_SOC_EVENT_MASK_LOW) = UINT32_MAX;
    GAP8_REGISTER(GAP8_SOC_EVENT_MASK_HIGH) = UINT32_MAX;
    GAP8_REGISTER(GAP8_EVENT_MASK) = TASK_DONE | TIMER_MATCHED | GAP8_EVENT_SOC_QUEUED;
}

void event_enable(unsigned event) {
    event_take(event); /* The bootloader may have left one in the queue. */
    uint32_t mask = event < 32 ? GAP8_SOC_EVENT_MASK_LOW : GAP8_SOC_EVENT_MASK_HIGH;
    GAP8_REGISTER(mask) &= ~(1u << event % 32);
}

bool event_take(unsigned event) {
    events_collect();
    bool result = has_come[event];
    has_come[event] = false;
    return result;
}

/* Sleeps until the flag is set or the time is up, and then takes it. */
static bool await(bool *flag, uint32_t micros) {
    uint32_t deadline = board_micros() + micros;
    do {
        events_collect();
    } while (!*flag && sleep_before(deadline));
    bool result = *flag;
    *flag = false;
    return result;
}

bool event_await(unsigned event, uint32_t micros) {
    return await(&has_come[event], micros);
}

void delay(uint32_t micros) {
    await(&(bool){false}, micros);
}

void board_wait(uint32_t micros) {
    await(&has_news, micros < INT32_MAX ? micros : INT32_MAX);
}
