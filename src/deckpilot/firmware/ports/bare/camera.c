/* The sensor's three connections: its clock, its registers on I2C, and its pixels. */
#include "udma.h"

/* Channel 0 of PWM timer 0. */
#define PWM_COMMAND 0x1A105000
#define PWM_CONFIG 0x1A105004
#define PWM_RANGE 0x1A105008
#define PWM_CHANNEL 0x1A10500C
#define PWM_CLOCKS 0x1A105104
#define PWM_START (1u << 0)
#define PWM_STOP (1u << 1)
#define PWM_SAWTOOTH (1u << 12)
#define PWM_SET_THEN_CLEAR (2u << 16)

#define I2C_HZ 200000u
#define I2C_TIMEOUT_MICROS 5000
#define SENSOR_WRITE (0x24 << 1)
#define SENSOR_READ (SENSOR_WRITE | 1)
enum {
    I2C_START = 0x00,
    I2C_STOP = 0x20,
    I2C_READ_LAST = 0x60,
    I2C_WRITE = 0x80,
    I2C_PAUSE = 0xA0,
    I2C_DIVIDER = 0xE0,
};

#define CAPTURE_CONFIG GAP8_UDMA_OWN(UNIT_CAMERA)
#define CAPTURE_RAW_BYTES (5u << 8)
#define CAPTURE_ENABLE (1u << 31)
/* A dozen pixel clocks, for the interface to see that it is off and to pass on what it holds. */
#define CAPTURE_STOP_MICROS 3

_Static_assert(GAP8_FC_DECK_HZ % BOARD_CAMERA_HZ == 0, "the PWM divides by whole numbers only");

static _Alignas(4) uint8_t commands[24];
static size_t command_bytes;
static bool is_capturing;

void camera_start(void) {
    udma_enable(UNIT_I2C0);
    udma_enable(UNIT_CAMERA);
    event_enable(GAP8_UDMA_RX_EVENT(UNIT_I2C0));
    event_enable(GAP8_UDMA_TX_EVENT(UNIT_I2C0));
    event_enable(GAP8_UDMA_RX_EVENT(UNIT_CAMERA));
    board_capture_abort();
}

void board_camera_clock(bool on) {
    uint32_t period = (fc_hz() + BOARD_CAMERA_HZ / 2) / BOARD_CAMERA_HZ;
    GAP8_REGISTER(PWM_CLOCKS) = 1;
    GAP8_REGISTER(PWM_COMMAND) = PWM_STOP;
    if (on) {
        GAP8_REGISTER(PWM_CONFIG) = PWM_SAWTOOTH;
        GAP8_REGISTER(PWM_RANGE) = period << 16 | 1;
        GAP8_REGISTER(PWM_CHANNEL) = PWM_SET_THEN_CLEAR | period / 2;
        GAP8_REGISTER(PWM_COMMAND) = PWM_START;
    }
}

static void put(uint32_t byte) {
    commands[command_bytes++] = (uint8_t)byte;
}

static void put_write(uint32_t byte) {
    put(I2C_WRITE);
    put(byte);
}

static void put_register(uint16_t address) {
    uint32_t divider = (fc_hz() - 1) / (4 * I2C_HZ);
    command_bytes = 0;
    put(I2C_DIVIDER);
    put(divider >> 8);
    put(divider);
    put(I2C_START);
    put_write(SENSOR_WRITE);
    put_write(address >> 8);
    put_write(address);
}

static bool finished(uint32_t channel, unsigned event) {
    if (event_await(event, I2C_TIMEOUT_MICROS)) {
        return true;
    }
    udma_clear(channel);
    event_take(event);
    return false;
}

static bool send_commands(void) {
    put(I2C_STOP);
    put(I2C_PAUSE);
    put(1);
    gap8_udma_queue(GAP8_UDMA_TX(UNIT_I2C0), commands, command_bytes, 0);
    return finished(GAP8_UDMA_TX(UNIT_I2C0), GAP8_UDMA_TX_EVENT(UNIT_I2C0));
}

bool board_camera_write(uint16_t address, uint8_t value) {
    put_register(address);
    put_write(value);
    return send_commands();
}

bool board_camera_read(uint16_t address, uint8_t *value) {
    static uint32_t answer;
    put_register(address);
    put(I2C_START);
    put_write(SENSOR_READ);
    put(I2C_READ_LAST);
    gap8_udma_queue(GAP8_UDMA_RX(UNIT_I2C0), &answer, 1, 0);
    bool was_sent = send_commands();
    bool was_answered = finished(GAP8_UDMA_RX(UNIT_I2C0), GAP8_UDMA_RX_EVENT(UNIT_I2C0));
    *value = (uint8_t)answer;
    return was_sent && was_answered;
}

/* The interface takes up its enable bit at the start of a frame. It is therefore off between
 * captures, and enabled only once the buffer is in place. */
void board_capture_begin(uint8_t *pixels, size_t bytes) {
    is_capturing = true;
    gap8_udma_queue(GAP8_UDMA_RX(UNIT_CAMERA), pixels, bytes, GAP8_UDMA_HALFWORDS);
    GAP8_REGISTER(CAPTURE_CONFIG) = CAPTURE_RAW_BYTES | CAPTURE_ENABLE;
}

static void stop_capture(void) {
    GAP8_REGISTER(CAPTURE_CONFIG) = CAPTURE_RAW_BYTES;
    delay(CAPTURE_STOP_MICROS);
    is_capturing = false;
}

bool board_capture_done(void) {
    if (is_capturing && event_take(GAP8_UDMA_RX_EVENT(UNIT_CAMERA))) {
        stop_capture();
    }
    return !is_capturing;
}

void board_capture_abort(void) {
    stop_capture();
    udma_clear(GAP8_UDMA_RX(UNIT_CAMERA));
    event_take(GAP8_UDMA_RX_EVENT(UNIT_CAMERA));
}
