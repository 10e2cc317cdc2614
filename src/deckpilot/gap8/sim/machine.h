/* The state of the simulated chip, and what its parts offer each other.
 *
 * Timing follows GVSoC: an instruction takes effect in its first cycle, and whatever it has to
 * wait for delays the next one. The cluster and the SoC each count cycles of their own clock. */
#ifndef MACHINE_H
#define MACHINE_H

#include <setjmp.h>
#include <stddef.h>

#include "clock.h"
#include "gap8_hyperbus.h"
#include "instruction.h"
#include "peripherals.h"

#define EXPORT __attribute__((visibility("default")))
#define ALWAYS inline __attribute__((always_inline))
#define RARELY __attribute__((noinline, cold))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define DMA_QUEUE_SLOTS 16
#define DMA_PORTS 4
#define SOC_EVENT_SLOTS 8
#define CONSOLE_BYTES (4 << 20)

typedef struct {
    bool enabled;
    uint8_t random;
    uint32_t sets;
    uint64_t refill_ends;
    uint32_t
        ways[GAP8_ICACHE_BYTES / GAP8_ICACHE_LINE_BYTES]; /* The address that each holds, or 0. */
    uint64_t arrives[GAP8_L2_BYTES / GAP8_ICACHE_LINE_BYTES + 1]; /* By line of L2; 0 if absent. */
} ICache;

typedef struct {
    uint32_t start, end, count;
} Loop;

typedef enum { CORE_RUNNING, CORE_OFF, CORE_AWAITS_EVENT, CORE_AWAITS_DMA_QUEUE } CoreState;

typedef struct {
    Task task;
    uint32_t x[REGISTER_SINK + 1];
    uint32_t pc;
    Instruction *instruction;
    Loop loops[2];
    CoreState state;
    bool in_cluster;
    uint32_t hart;
    Clock *clock;
    ICache *icache;

    uint32_t fetched_line;
    uint32_t fetch_wait;
    uint32_t second_half; /* The L1 word that a misaligned access still has to visit, or 0. */
    uint32_t delay;       /* The waits of the current instruction, in sum and by kind. */
    uint32_t waits[SPENT_KINDS];
    uint64_t spent[SPENT_KINDS];
    uint64_t stopped_at;
    uint32_t stopped_pc;

    uint32_t events, event_mask, interrupt_mask;
    bool interrupts_on;
    bool keeps_events; /* The present sleep does not clear what ends it. */
    uint32_t boot_base, vector_base;
    uint32_t stack_base, stack_bytes;
} Core;

typedef struct {
    uint32_t l1, l2, bytes;
    uint32_t row_bytes, row_left, stride;
    uint8_t counter;
    bool to_l1, raises_event;
} Transfer;

typedef struct {
    Transfer slots[DMA_QUEUE_SLOTS];
    unsigned count;
} Transfers;

typedef struct {
    Transfers queue;
    Transfer current;
    Transfers bursts;
    Task issue;
} DmaDirection;

typedef struct {
    Core *owner;
    uint32_t words[4];
    unsigned word_count;
    uint32_t held_word; /* The store that found the queue full. */
    uint32_t allocated;
    int counter;
    uint32_t pending_bytes[GAP8_DMA_COUNTERS];
    Transfers core_queue;
    DmaDirection inward, outward;
    Task arbitrate, move;
    uint64_t port_free_at[DMA_PORTS];
} Dma;

typedef struct {
    bool running;
    uint32_t count;
    uint64_t counted_at;
} Timer;

struct Machine {
    Clock cluster, soc;
    uint64_t soc_phase;
    Core cores[GAP8_CORES], fc;
    uint64_t bank_free_at[GAP8_L1_BANKS];
    ICache cluster_icache, fc_icache;
    Dma dma;
    Timer cluster_timer;
    struct {
        uint32_t arriving, woken, arrived;
    } barrier;

    uint32_t power;
    bool isolated;
    uint64_t cluster_started_at;
    uint64_t soc_event_mask;
    uint8_t soc_events[SOC_EVENT_SLOTS];
    unsigned soc_event_count;

    Peripherals io;
    bool is_lenient; /* It spares a program the hazards that only some chips or moments have. */

    bool exited;
    uint32_t exit_status;
    uint64_t paused_at;
    jmp_buf on_fault;
    char fault[256];
    uint32_t fault_hart, fault_pc;
    size_t console_bytes;

    uint8_t l1[GAP8_L1_BYTES], fc_ram[GAP8_FC_RAM_BYTES], l2[GAP8_L2_BYTES + 2];
    char console[CONSOLE_BYTES];
    Instruction code[GAP8_L2_BYTES / 2 + 2];
    uint8_t external_ram[GAP8_EXTERNAL_RAM_BYTES], flash[GAP8_FLASH_BYTES];
};

/* One core's 32-bit access to a register. A device returns false if it has no such register. */
typedef struct {
    Core *core;
    uint32_t address;
    bool store;
    uint32_t value;
} Access;

/* machine.c */
_Noreturn void fault(Machine *m, const Core *core, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* core.c */
void core_start(Machine *m, Core *core, uint32_t address);
void core_resume(Core *core, unsigned latency);

/* control.c */
uint32_t access_csr(Machine *m, Core *core, uint32_t word, uint32_t operand);
void set_up_loop(Machine *m, Core *core, Instruction *setup, uint32_t operand);

/* bus.c */
uint8_t *memory_at(Machine *m, uint32_t address, uint32_t bytes);
uint32_t l2_request(Machine *m, Clock *from, uint32_t bytes);
void protect_code(Machine *m, const Core *core, uint32_t address, uint32_t bytes);
uint32_t bus_access(Machine *m, Core *core, uint32_t address, uint32_t bytes, bool store,
                    uint32_t value);

/* icache.c */
uint32_t icache_fetch(Machine *m, Core *core, uint32_t line);
bool icache_access(Machine *m, Access *access);

/* dma.c, dma_engine.c */
void dma_reset(Dma *dma);
bool dma_access(Machine *m, Access *access);
void dma_take_word(Machine *m, Core *core, uint32_t word);
void dma_schedule(Machine *m);

/* event_unit.c */
void raise_event(Core *core, uint32_t events);
void raise_soc_event(Machine *m, const Core *cause, unsigned number);
bool event_unit_access(Machine *m, Access *access);

/* power.c, timer.c, host.c */
bool cluster_powered(const Machine *m);
bool power_access(Machine *m, Access *access);
bool timer_access(Machine *m, Access *access);
bool host_access(Machine *m, Access *access);

/* deck.c, boot.c */
double seconds_now(const Machine *m);
uint64_t cycles_until(const Machine *m, double seconds);
void set_soc_clock(Machine *m, uint32_t hz);
void send_signal(Machine *m, SignalKind kind, uint32_t value);
void peripherals_reset(Machine *m);

/* supply.c, fc_timer.c */
void supply_reset(Supply *supply, uint32_t millivolts);
void check_clock(Machine *m, const Core *core, const Clock *clock, uint32_t hz);
bool supply_access(Machine *m, Access *access);
void fc_timer_match(Machine *m, Task *task);
void fc_timers_plan(Machine *m);
bool fc_timer_access(Machine *m, Access *access);

/* pins.c, pwm.c */
unsigned pad_function(const Pins *pins, unsigned pad);
void require_pads(Machine *m, const char *peripheral, unsigned first, unsigned last);
void report_outputs(Machine *m);
void sample_inputs(Machine *m);
bool pins_access(Machine *m, Access *access);
uint32_t pwm_output_hz(const Machine *m);
bool pwm_access(Machine *m, Access *access);

/* udma.c, and its units */
bool udma_clocked(const Machine *m, unsigned unit);
uint8_t udma_take(Machine *m, Channel *channel);
void udma_put(Machine *m, Channel *channel, uint8_t byte);
bool udma_access(Machine *m, Access *access);
void uart_step(Machine *m, Task *task);
void uart_receive(Machine *m, uint8_t byte);
bool uart_access(Machine *m, Access *access, uint32_t index);
void i2c_step(Machine *m, Task *task);
void spi_step(Machine *m, Task *task);
void cpi_begin_frame(Machine *m, uint32_t rows, uint32_t columns, double line_seconds);
void cpi_cut_frame(Machine *m);
void cpi_step(Machine *m, Task *task);
bool cpi_access(Machine *m, Access *access, uint32_t index);

/* hyperbus.c */
void hyperbus_check_pads(Machine *m);
void hyperbus_book_l2(Machine *m);
void hyperbus_start(Machine *m, const Core *core, Channel *channel);
void hyperbus_abort(Machine *m, const Channel *channel);
bool hyperbus_access(Machine *m, Access *access);
void hyperbus_leave_bootloader(HyperBus *bus);

/* One cycle of the cluster, and the cycles of the SoC that end within it. */
static inline void tick_both(Machine *m) {
    tick(m, &m->cluster);
    for (m->soc_phase += m->soc.hz; m->soc_phase >= m->cluster.hz; m->soc.now++) {
        m->soc_phase -= m->cluster.hz;
        tick(m, &m->soc);
    }
}

static inline bool within(uint32_t address, uint32_t bytes, uint32_t base, uint32_t size) {
    return bytes <= size && address - base <= size - bytes;
}

static inline Spent waiting_for(const Core *core) {
    bool is_dma = core->state == CORE_AWAITS_DMA_QUEUE || core->event_mask & GAP8_EVENT_DMA;
    return is_dma ? SPENT_DMA : SPENT_ASLEEP;
}

static inline void core_wait(Core *core, Spent kind, uint32_t cycles) {
    if (UNLIKELY(cycles)) {
        if (!core->delay) {
            __builtin_memset(core->waits, 0, sizeof core->waits);
        }
        core->delay += cycles;
        core->waits[kind] += cycles;
        core->spent[kind] += cycles;
    }
}

/* Queues `cycles` of work at a resource, and returns how long it has to wait for its turn. */
static inline uint32_t occupy(uint64_t *free_at, uint64_t now, uint32_t cycles) {
    uint64_t start = *free_at > now ? *free_at : now;
    *free_at = start + cycles;
    return (uint32_t)(start - now);
}

static inline uint32_t bank_request(Machine *m, uint32_t address) {
    return occupy(&m->bank_free_at[address / 4 % GAP8_L1_BANKS], m->cluster.now, 1);
}

static inline bool read_only(Access *access, uint32_t contents) {
    if (!access->store) {
        access->value = contents;
    }
    return !access->store;
}

static inline bool plain_register(Access *access, uint32_t *contents) {
    if (access->store) {
        *contents = access->value;
    }
    access->value = *contents;
    return true;
}

#endif
