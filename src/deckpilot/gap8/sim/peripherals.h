/* The state of the peripherals that the AI-deck uses, and the signals that leave the chip. */
#ifndef PERIPHERALS_H
#define PERIPHERALS_H

#include "clock.h"
#include "gap8_hyperbus.h"

#define UDMA_UNITS 10
#define UDMA_QUEUE_SLOTS 2
#define PWM_TIMERS 4
#define SPI_FRAME_BYTES 1024
#define MAX_FRAME_PIXELS (324 * 324)
#define HYPERBUS_FIFO_WORDS 8
#define SIGNAL_SLOTS 16
#define LOW_MILLIVOLTS 1000
#define NOMINAL_MILLIVOLTS 1200

enum { UNIT_SPI = 2, UNIT_HYPERBUS, UNIT_UART, UNIT_I2C, UNIT_CAMERA = 9 };
enum { SOC_EVENT_SPI_END = 23, SOC_EVENT_PMU_ACCESS = 36, SOC_EVENT_PMU_DONE, SOC_EVENT_GPIO = 42 };
enum { GPIO_LED = 2, GPIO_REQUEST = 3, GPIO_READY = 18, GPIO_UART_TX = 25 };
/* Places in the function registers. */
enum { PAD_UART_RX = 30, PAD_UART_TX = 31, PAD_HYPERBUS_DQ6 = 38 };

#define TIMER_RUN (1u << 0)
#define TIMER_RESET (1u << 1)
#define TIMER_RAISES_EVENT (1u << 2)
#define TIMER_WRAPS_AT_COMPARE (1u << 4)
#define TIMER_ONE_SHOT (1u << 5)
#define TIMER_PRESCALED (1u << 6)
#define TIMER_ON_REFERENCE (1u << 7)
#define TIMER_CASCADED (1u << 31)

#define UART_8N1 6u
#define UART_SENDS (1u << 8)
#define UART_RECEIVES (1u << 9)

/* What the chip tells the other parts of the deck. Keep in step with `Signal` in wiring.py. */
typedef enum {
    SIGNAL_LED,
    SIGNAL_REQUEST,
    SIGNAL_UART_DRIVEN,
    SIGNAL_CAMERA_HZ,
    SIGNAL_UART_BYTE,
    SIGNAL_I2C_START,
    SIGNAL_I2C_WRITE,
    SIGNAL_I2C_READ,
    SIGNAL_SPI_SELECT,
    SIGNAL_SPI_RELEASE, /* With the number of bytes exchanged. */
    SIGNAL_FRAME_END,   /* With whether the frame was received whole. */
} SignalKind;

typedef struct {
    SignalKind kind;
    uint32_t value;
} Signal;

typedef struct {
    uint32_t address, bytes, done;
} Buffer;

/* One direction of one uDMA unit. */
typedef struct {
    uint32_t address, bytes, mode;
    Buffer queue[UDMA_QUEUE_SLOTS];
    unsigned queued, event;
} Channel;

typedef struct {
    Task match;
    uint32_t control, count, compare;
    uint64_t counted_at;
} FcTimer;

typedef struct {
    Task settle;
    uint32_t levels, flags, masked_flags;
    uint32_t millivolts, next_millivolts;
    bool on_low_level;
} Supply;

typedef struct {
    uint32_t pad_functions[4], pad_drives[16], gpio_drives[8];
    uint32_t outputs, driven, sampled, read, watched, edge_kinds[2], edges;
    bool ready;
    uint32_t reported[SIGNAL_CAMERA_HZ + 1];
} Pins;

typedef struct {
    uint32_t settings[6];
    uint32_t period; /* Of channel 0, in cycles of the timer's clock; 0 if it does not toggle. */
    bool running, on_reference;
} PwmTimer;

typedef struct {
    Task step;
    uint32_t setup;
    bool sending;
} Uart;

typedef struct {
    Task step;
    uint32_t divider, operands_left, repeats, next_repeats;
    uint8_t command, reply;
    bool reading;
} I2c;

typedef struct {
    Task step;
    uint32_t divider, mode, command, bytes_left, exchanged;
    uint32_t word, word_bytes; /* What is on the wire now. */
    bool selected;
    uint8_t sent[SPI_FRAME_BYTES], reply[SPI_FRAME_BYTES];
} Spi;

typedef struct {
    Task step;
    uint32_t settings[5], latched[5];
    uint32_t rows, columns, row;
    double began, line_seconds;
    bool whole;
    uint8_t pixels[MAX_FRAME_PIXELS];
} Cpi;

typedef struct {
    Task step;
    uint32_t address, latched, settings[GAP8_HYPERBUS_SETTING_WORDS];
    Channel *channel; /* That of the present transfer, or NULL. */
    uint64_t free_at;
    bool hangs;

    uint64_t next_word_at; /* Of a read. */
    uint32_t unbooked_words;

    uint64_t leaves[HYPERBUS_FIFO_WORDS], last_arrives; /* Of a write. */
    uint32_t words_sent;
} HyperBus;

typedef struct {
    /* The time at which the SoC's clock last changed its rate. */
    double epoch_seconds;
    uint64_t epoch_cycle;

    bool on_deck;
    Signal signals[SIGNAL_SLOTS];
    unsigned signal_count;

    Supply supply;
    FcTimer timers[2];
    Pins pins;
    PwmTimer pwm[PWM_TIMERS];
    uint32_t pwm_clocked, udma_clocked;
    Channel rx[UDMA_UNITS], tx[UDMA_UNITS];
    Uart uart;
    I2c i2c;
    Spi spi;
    Cpi cpi;
    HyperBus hyperbus;
} Peripherals;

#endif
