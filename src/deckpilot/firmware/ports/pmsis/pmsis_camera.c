/* The sensor's clock, registers and pixels. The application sets it up, not the SDK's driver. */
#include "pmsis_port.h"

#define SENSOR_ADDRESS (0x24 << 1)
#define I2C_TIMEOUT_MICROS 5000
/* Long enough for the interface, which runs on the pixel clock, to see that it is off. */
#define CAPTURE_STOP_MICROS 3

static pi_device_t pwm, i2c, cpi;
static operation_t exchange, capture;
static PI_L2 uint8_t request[3] __attribute__((aligned(4)));
static PI_L2 uint32_t answer;
static bool is_capturing;

static bool open_cpi(void) {
    static struct pi_cpi_conf config;
    pi_cpi_conf_init(&config);
    pi_open_from_conf(&cpi, &config);
    if (pi_cpi_open(&cpi) != 0) {
        return false;
    }
    pi_cpi_set_format(&cpi, PI_CPI_FORMAT_BYPASS_BIGEND);
    return true;
}

bool port_camera_start(void) {
    static struct pi_pwm_conf pwm_config;
    static struct pi_i2c_conf i2c_config;
    pi_pwm_conf_init(&pwm_config);
    pi_open_from_conf(&pwm, &pwm_config);
    pi_i2c_conf_init(&i2c_config);
    i2c_config.cs = SENSOR_ADDRESS;
    pi_open_from_conf(&i2c, &i2c_config);
    return pi_pwm_open(&pwm) == 0 && pi_pwm_duty_cycle_set(&pwm, BOARD_CAMERA_HZ, 50) == 0 &&
           pi_i2c_open(&i2c) == 0 && open_cpi();
}

void board_camera_clock(bool on) {
    if (on) {
        pi_pwm_timer_start(&pwm);
    } else {
        pi_pwm_timer_stop(&pwm);
    }
}

static bool send(uint16_t address, uint8_t value, int bytes, pi_i2c_xfer_flags_e flags) {
    if (exchange.is_running) {
        return false; /* The driver cannot cancel a transfer that hangs. */
    }
    request[0] = address >> 8;
    request[1] = address & 0xFF;
    request[2] = value;
    pi_i2c_write_async(&i2c, request, bytes, flags, operation_begin(&exchange));
    return operation_await(&exchange, I2C_TIMEOUT_MICROS);
}

bool board_camera_write(uint16_t address, uint8_t value) {
    return send(address, value, 3, PI_I2C_XFER_STOP);
}

bool board_camera_read(uint16_t address, uint8_t *value) {
    if (!send(address, 0, 2, PI_I2C_XFER_NO_STOP)) {
        return false;
    }
    pi_i2c_read_async(&i2c, (uint8_t *)&answer, 1, PI_I2C_XFER_STOP, operation_begin(&exchange));
    bool was_answered = operation_await(&exchange, I2C_TIMEOUT_MICROS);
    *value = (uint8_t)answer;
    return was_answered;
}

/* The interface is off between captures, so that each one starts with a frame. */
void board_capture_begin(uint8_t *pixels, size_t bytes) {
    is_capturing = true;
    pi_cpi_capture_async(&cpi, pixels, bytes, operation_begin(&capture));
    pi_cpi_control_start(&cpi);
}

static void stop_capture(void) {
    pi_cpi_control_stop(&cpi);
    is_capturing = false;
    for (uint32_t start = board_micros(); board_micros() - start < CAPTURE_STOP_MICROS;) {
    }
}

bool board_capture_done(void) {
    if (is_capturing && !capture.is_running) {
        stop_capture();
    }
    return !is_capturing;
}

void board_capture_abort(void) {
    stop_capture();
    /* The driver has no abort: the channel is cleared by hand, and reopening drops the task. */
    udma_channel_clear(&cpi(0)->udma, RX_CHANNEL);
    pi_cpi_close(&cpi);
    open_cpi();
}
