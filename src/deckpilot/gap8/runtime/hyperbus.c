/* The HyperBus's driver. It uses no interrupts: the FC starts each burst when it wakes. */
#include "gap8_hyperbus.h"
#include "gap8_startup.h"

#define READ_EVENT GAP8_UDMA_RX_EVENT(GAP8_HYPERBUS_UNIT)
#define BOTH_EVENTS (3u << READ_EVENT)
#define NOTIFIED (1u << GAP8_NOTIFY_EVENT)
#define TASK_DONE (1u << GAP8_TASK_EVENT)
/* A burst takes some hundred polls, and some ten thousand behind the cluster's DMA. */
#define MOST_POLLS 1000000

typedef struct {
    gap8_transfer_t rest; /* What remains after the present burst. */
    bool (*next)(gap8_transfer_t *);
    uint32_t ram_burst_bytes;
    bool is_busy;
} Bus;

/* In the FC's own RAM, since each access to L2 would wait for the cluster's DMA. */
#define BUS ((Bus *)GAP8_FC_RAM_BASE)

static void fit_bursts_to_clock(void) {
    uint32_t factors = GAP8_REGISTER(GAP8_FC_FLL + GAP8_FLL_FACTORS);
    uint32_t divider = factors >> GAP8_FLL_DIVIDER_SHIFT & 15;
    uint32_t hz = factors & GAP8_FLL_CLOSED_LOOP
                      ? (factors & 0xFFFF) * GAP8_REFERENCE_HZ >> (divider ? divider - 1 : 0)
                      : GAP8_RESET_HZ;
    int32_t bytes = hz / 1000000 * GAP8_HYPERRAM_SELECT_MICROS - GAP8_HYPERRAM_COMMAND_CYCLES;
    BUS->ram_burst_bytes = bytes < 4 ? 4
                           : (uint32_t)bytes < GAP8_HYPERBUS_BURST_BYTES
                               ? (uint32_t)bytes
                               : GAP8_HYPERBUS_BURST_BYTES;
}

typedef struct {
    uint32_t channel, external, bytes;
    uint8_t *l2;
} Burst;

static inline Burst first_burst(const gap8_transfer_t *rest) {
    uint32_t most =
        rest->external < GAP8_FLASH_BASE ? BUS->ram_burst_bytes : GAP8_HYPERBUS_BURST_BYTES;
    return (Burst){GAP8_UDMA_RX(GAP8_HYPERBUS_UNIT) + GAP8_UDMA_TX_OFFSET * rest->is_write,
                   rest->external, rest->bytes < most ? rest->bytes : most, rest->l2};
}

static inline void start_burst(Burst burst, gap8_transfer_t *rest) {
    GAP8_REGISTER(GAP8_HYPERBUS_ADDRESS) = burst.external;
    gap8_udma_queue(burst.channel, burst.l2, burst.bytes, GAP8_UDMA_WORDS);
    GAP8_COMPILER_BARRIER(); /* The bookkeeping comes after the start. */
    rest->external = burst.external + burst.bytes;
    rest->l2 = burst.l2 + burst.bytes;
    rest->bytes -= burst.bytes;
}

/* After an empty transfer the chip would ignore addresses, so none is started. */
static __attribute__((noinline)) void carry_on(void) {
    while (!BUS->rest.bytes) {
        if (!(BUS->is_busy = BUS->next && BUS->next(&BUS->rest))) {
            BUS->rest.bytes = 0;
            return;
        }
    }
    start_burst(first_burst(&BUS->rest), &BUS->rest);
}

static inline uint32_t pop(void) {
    return GAP8_REGISTER(GAP8_FC_POP_SOC_EVENT);
}

/* Goes on from an event that has been popped. */
static inline uint32_t follow_events(uint32_t popped) {
    for (; popped & GAP8_SOC_EVENT_VALID; popped = pop()) {
        if ((popped & 0xFE) != READ_EVENT) {
            return popped;
        }
        if (BUS->is_busy) {
            carry_on();
        }
    }
    if (GAP8_REGISTER(GAP8_EVENT_BUFFER) & NOTIFIED) {
        /* Cleared before the source is asked, so that no later notification is lost. */
        GAP8_REGISTER(GAP8_EVENT_BUFFER_CLEAR) = NOTIFIED;
        if (!BUS->is_busy) {
            carry_on();
        }
    }
    return 0;
}

uint32_t gap8_hyperbus_pop_event(void) {
    return follow_events(pop());
}

uint32_t gap8_hyperbus_sleep(void) {
    for (;;) {
        /* The bus idles from the end of one burst to the start of the next, so that one is put
         * into registers before sleeping. With none to come, no event is the awaited one. */
        Burst burst = first_burst(&BUS->rest);
        uint32_t awaited =
            burst.bytes ? GAP8_SOC_EVENT_VALID | (READ_EVENT + BUS->rest.is_write) : UINT32_MAX;
        __asm__ volatile("" : "+r"(burst.channel), "+r"(burst.bytes), "+r"(awaited));
        gap8_sleep_on(GAP8_EVENT_WAIT_AND_KEEP);
        uint32_t popped = pop();
        if (__builtin_expect(popped == awaited, true)) {
            start_burst(burst, &BUS->rest);
            popped = 0;
        }
        GAP8_REGISTER(GAP8_EVENT_BUFFER_CLEAR) = GAP8_EVENT_SOC_QUEUED;
        popped = follow_events(popped & GAP8_SOC_EVENT_VALID ? popped : pop());
        uint32_t raised = GAP8_REGISTER(GAP8_EVENT_BUFFER_MASKED);
        if (popped || raised & ~(GAP8_EVENT_SOC_QUEUED | NOTIFIED)) {
            return popped;
        }
    }
}

static void wake_cluster_and_serve(uint32_t trigger) {
    const uint32_t mask = GAP8_REGISTER(GAP8_EVENT_MASK);
    fit_bursts_to_clock();
    GAP8_REGISTER(GAP8_EVENT_MASK) = TASK_DONE | NOTIFIED | GAP8_EVENT_SOC_QUEUED;
    GAP8_REGISTER(trigger) = GAP8_ALL_CORES;
    do {
        gap8_hyperbus_sleep();
    } while (!(GAP8_REGISTER(GAP8_EVENT_BUFFER) & TASK_DONE) || BUS->is_busy);
    GAP8_REGISTER(GAP8_EVENT_BUFFER_CLEAR) = TASK_DONE;
    GAP8_REGISTER(GAP8_EVENT_MASK) = mask;
}

void gap8_external_start(void) {
    static const uint32_t fields[] = GAP8_HYPERBUS_FIELDS, values[] = GAP8_HYPERBUS_VALUES;
    *BUS = (Bus){0};
    GAP8_REGISTER(GAP8_UDMA_CLOCKS) |= 1u << GAP8_HYPERBUS_UNIT;
    GAP8_REGISTER(GAP8_UDMA_RX(GAP8_HYPERBUS_UNIT) + GAP8_UDMA_CONFIG) = GAP8_UDMA_CLEAR;
    GAP8_REGISTER(GAP8_UDMA_TX(GAP8_HYPERBUS_UNIT) + GAP8_UDMA_CONFIG) = GAP8_UDMA_CLEAR;
    GAP8_REGISTER(GAP8_PAD_FUNCTIONS + 4) |= GAP8_HYPERBUS_CLOCK_PADS;
    GAP8_REGISTER(GAP8_PAD_FUNCTIONS + 8) |= GAP8_HYPERBUS_DATA_PADS;
    for (unsigned word = 0; word < GAP8_HYPERBUS_SETTING_WORDS; word++) {
        uint32_t address = GAP8_HYPERBUS_SETTINGS + 4 * word;
        GAP8_REGISTER(address) = (GAP8_REGISTER(address) & ~fields[word]) | values[word];
    }
}

/* It polls the channel with its events masked, and so takes no other event from the queue. */
bool gap8_external_copy(const gap8_transfer_t *transfer) {
    if (BUS->is_busy) {
        return false;
    }
    fit_bursts_to_clock();
    const uint32_t mask = GAP8_REGISTER(GAP8_SOC_EVENT_MASK_LOW);
    GAP8_REGISTER(GAP8_SOC_EVENT_MASK_LOW) = mask | BOTH_EVENTS;
    bool hangs = false;
    for (gap8_transfer_t rest = *transfer; rest.bytes && !hangs;) {
        const Burst burst = first_burst(&rest);
        const uint32_t config = burst.channel + GAP8_UDMA_CONFIG;
        start_burst(burst, &rest);
        for (uint32_t polls = 0; !hangs && GAP8_REGISTER(config) & GAP8_UDMA_START;) {
            hangs = ++polls == MOST_POLLS;
        }
        if (hangs) {
            GAP8_REGISTER(config) = GAP8_UDMA_CLEAR;
        }
    }
    GAP8_REGISTER(GAP8_SOC_EVENT_MASK_LOW) = mask;
    GAP8_COMPILER_BARRIER();
    return !hangs;
}

void gap8_external_serve(bool (*next)(gap8_transfer_t *)) {
    fit_bursts_to_clock();
    BUS->next = next;
    gap8_task_runner = wake_cluster_and_serve;
    GAP8_REGISTER(GAP8_SOC_EVENT_MASK_LOW) &= ~BOTH_EVENTS;
}

void gap8_external_notify(void) {
    GAP8_COMPILER_BARRIER();
    GAP8_REGISTER(GAP8_FC_RAISE_EVENT + 4 * GAP8_NOTIFY_EVENT) = 1;
}
