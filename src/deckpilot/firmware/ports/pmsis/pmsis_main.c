/* Starting up, time, waiting and the LED, on the vendor's drivers and FreeRTOS. */
#include "pmsis_port.h"

#include "bsp/bsp.h"
#include "gap8_chip.h"

#define SUPPLY_MV 1200
#define SETTLE_MICROS 10000
#define MICROS_PER_TICK (1000000 / configTICK_RATE_HZ)
#define FIRST_WRAP_MICROS 1000000u
#define LED PI_GPIO_A2_PAD_14_A2
#define UART_TX PI_GPIO_A25_PAD_39_A7

static pi_device_t gpio;
static SemaphoreHandle_t news;

int main(void) {
    pi_bsp_init();
    return pmsis_kickoff((void *)deck_run);
}

static bool start_clocks(void) {
    /* The SDK declares no public function for this. */
    if (__pi_pmu_voltage_set(PI_PMU_DOMAIN_FC, SUPPLY_MV) != 0) {
        return false;
    }
    pi_time_wait_us(SETTLE_MICROS);
    bool is_set = pi_freq_set(PI_FREQ_DOMAIN_FC, GAP8_FC_DECK_HZ) != -1;
    pi_time_wait_us(SETTLE_MICROS);
    return is_set;
}

bool board_start(void) {
    static struct pi_gpio_conf config;
    pi_gpio_conf_init(&config);
    pi_open_from_conf(&gpio, &config);
    pi_gpio_open(&gpio);
    pi_gpio_pin_configure(&gpio, LED, PI_GPIO_OUTPUT);
    board_led(true);
    pi_gpio_pin_configure(&gpio, UART_TX, PI_GPIO_INPUT);
    news = xSemaphoreCreateBinary();
    return start_clocks() && port_uart_start() && port_camera_start() && port_spi_start(&gpio);
}

void board_led(bool on) {
    pi_gpio_pin_write(&gpio, LED, on);
}

uint32_t board_micros(void) {
    /* The SDK's time steps back by a tick when that tick's interrupt is still pending. */
    static uint32_t latest;
    uint32_t now = pi_time_get_us();
    if (latest - now > MICROS_PER_TICK) {
        latest = now;
    }
    return latest - FIRST_WRAP_MICROS;
}

void board_wait(uint32_t micros) {
    xSemaphoreTake(news, micros / MICROS_PER_TICK);
}

void wake_from_interrupt(void) {
    BaseType_t should_switch = pdFALSE;
    xSemaphoreGiveFromISR(news, &should_switch);
    portYIELD_FROM_ISR(should_switch);
}

/* PMSIS calls it from a task of its own. */
static void end_operation(void *operation) {
    ((operation_t *)operation)->is_running = false;
    xSemaphoreGive(news);
}

pi_task_t *operation_begin(operation_t *operation) {
    operation->is_running = true;
    return pi_task_callback(&operation->task, end_operation, operation);
}

bool operation_await(const operation_t *operation, uint32_t micros) {
    uint32_t start = board_micros();
    while (operation->is_running && board_micros() - start < micros) {
        board_wait(MICROS_PER_TICK);
    }
    xSemaphoreGive(news); /* What was taken here may have been another operation's. */
    return !operation->is_running;
}
