/* The pads, and the GPIOs that the deck wires to its LED and to the ESP32. */
#include "machine.h"

#define PAD_DRIVES 0x1A104180
#define GPIO_OUTPUTS 0x1A101000
#define GPIO_READ 0x1A101004
#define GPIO_DRIVEN 0x1A101008
#define GPIO_WATCHED 0x1A10100C
#define GPIO_EDGE_KINDS 0x1A101010
#define GPIO_EDGES 0x1A101018
#define GPIO_SAMPLED 0x1A10101C
#define GPIO_DRIVES 0x1A101020

/* A pad's place in the function registers. */
enum { PAD_LED = 6, PAD_REQUEST = 7, PAD_CAMERA_CLOCK = 23, PAD_READY = 24 };
enum { AS_PERIPHERAL, AS_GPIO };
enum { FALLING, RISING, EITHER };

unsigned pad_function(const Pins *pins, unsigned pad) {
    return pins->pad_functions[pad / 16] >> pad % 16 * 2 & 3;
}

void require_pads(Machine *m, const char *peripheral, unsigned first, unsigned last) {
    for (unsigned pad = first; pad <= last; pad++) {
        if (pad_function(&m->io.pins, pad) != AS_PERIPHERAL) {
            fault(m, &m->fc, "%s used while pad %u has function %u instead of 0", peripheral, pad,
                  pad_function(&m->io.pins, pad));
        }
    }
}

static bool drives(const Pins *pins, unsigned gpio, unsigned pad) {
    return pad_function(pins, pad) == AS_GPIO && pins->outputs >> gpio & 1;
}

static void report(Machine *m, SignalKind kind, uint32_t value) {
    if (m->io.pins.reported[kind] != value) {
        m->io.pins.reported[kind] = value;
        send_signal(m, kind, value);
    }
}

void report_outputs(Machine *m) {
    const Pins *pins = &m->io.pins;
    report(m, SIGNAL_LED, drives(pins, GPIO_LED, PAD_LED) && pins->driven >> GPIO_LED & 1);
    report(m, SIGNAL_REQUEST,
           drives(pins, GPIO_REQUEST, PAD_REQUEST) && pins->driven >> GPIO_REQUEST & 1);
    report(m, SIGNAL_UART_DRIVEN,
           pad_function(pins, PAD_UART_TX) != AS_GPIO || drives(pins, GPIO_UART_TX, PAD_UART_TX));
    report(m, SIGNAL_CAMERA_HZ,
           pad_function(pins, PAD_CAMERA_CLOCK) == AS_PERIPHERAL ? pwm_output_hz(m) : 0);
}

void sample_inputs(Machine *m) {
    Pins *pins = &m->io.pins;
    uint32_t bit = 1u << GPIO_READY;
    bool high = pins->ready && pad_function(pins, PAD_READY) == AS_GPIO;
    if (!(pins->sampled & bit) || high == !!(pins->read & bit)) {
        return;
    }
    pins->read ^= bit;
    unsigned kind = pins->edge_kinds[GPIO_READY / 16] >> GPIO_READY % 16 * 2 & 3;
    if (pins->watched & bit && (kind == EITHER || kind == (high ? RISING : FALLING))) {
        pins->edges |= bit;
        raise_soc_event(m, &m->fc, SOC_EVENT_GPIO);
    }
}

static uint32_t *setting(Pins *pins, uint32_t address) {
    switch (address) {
    case GAP8_PAD_FUNCTIONS ... GAP8_PAD_FUNCTIONS + sizeof pins->pad_functions - 4:
        return &pins->pad_functions[(address - GAP8_PAD_FUNCTIONS) / 4];
    case PAD_DRIVES ... PAD_DRIVES + sizeof pins->pad_drives - 4:
        return &pins->pad_drives[(address - PAD_DRIVES) / 4];
    case GPIO_DRIVES ... GPIO_DRIVES + sizeof pins->gpio_drives - 4:
        return &pins->gpio_drives[(address - GPIO_DRIVES) / 4];
    case GPIO_EDGE_KINDS ... GPIO_EDGE_KINDS + 4:
        return &pins->edge_kinds[(address - GPIO_EDGE_KINDS) / 4];
    case GPIO_OUTPUTS:
        return &pins->outputs;
    case GPIO_DRIVEN:
        return &pins->driven;
    case GPIO_WATCHED:
        return &pins->watched;
    case GPIO_SAMPLED:
        return &pins->sampled;
    default:
        return NULL;
    }
}

bool pins_access(Machine *m, Access *access) {
    Pins *pins = &m->io.pins;
    if (access->address == GPIO_READ) {
        return read_only(access, pins->read);
    }
    if (access->address == GPIO_EDGES && read_only(access, pins->edges)) {
        pins->edges = 0;
        return true;
    }
    uint32_t *contents = setting(pins, access->address);
    if (!contents) {
        return false;
    }
    plain_register(access, contents);
    if (drives(pins, GPIO_READY, PAD_READY)) {
        fault(m, access->core, "GPIO %d made an output, against the ESP32's", GPIO_READY);
    }
    hyperbus_check_pads(m);
    report_outputs(m);
    sample_inputs(m);
    return true;
}
