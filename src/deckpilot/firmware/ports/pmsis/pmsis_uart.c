/* The UART to the STM32. */
#include "pmsis_port.h"

#define RING_BYTES 512u

static pi_device_t device;
static operation_t sending;
static PI_L2 volatile uint8_t ring[RING_BYTES] __attribute__((aligned(4)));
static uint32_t next_unread;

bool port_uart_start(void) {
    static struct pi_uart_conf config;
    pi_uart_conf_init(&config);
    config.baudrate_bps = BOARD_UART_BAUD;
    config.enable_rx = 1;
    config.enable_tx = 0;
    pi_open_from_conf(&device, &config);
    if (pi_uart_open(&device) != 0) {
        return false;
    }
    port_lend_hyperbus(false);
    /* The driver reads fixed lengths and loses what comes between, so the ring bypasses it. */
    hal_soc_eu_clear_fc_mask(SOC_EVENT_UDMA_UART_RX(0));
    udma_enqueue_channel(&uart(0)->udma, (uint32_t)ring, RING_BYTES,
                         UDMA_CORE_RX_CFG_EN(1) | UDMA_CORE_RX_CFG_CONTINOUS(1), RX_CHANNEL);
    return true;
}

size_t board_uart_read(uint8_t *bytes, size_t capacity) {
    uint32_t end = (RING_BYTES - uart(0)->udma.rx_size) % RING_BYTES;
    size_t count = 0;
    for (; next_unread != end && count < capacity; next_unread = (next_unread + 1) % RING_BYTES) {
        bytes[count++] = ring[next_unread];
    }
    return count;
}

void port_lend_hyperbus(bool lent) {
    pi_pad_set_function(PI_PAD_46_B7_SPIM0_SCK, lent ? PI_PAD_FUNC3 : PI_PAD_FUNC0);
}

/* As a GPIO, the pad is the input that board_start made it. */
void board_uart_drive(bool on) {
    if (on) {
        hal_uart_tx_enable(0);
    } else {
        hal_uart_tx_disable(0);
    }
    pi_pad_set_function(PI_PAD_39_A7_UART_TX, on ? PI_PAD_FUNC0 : PI_PAD_FUNC1);
}

void board_uart_begin(const void *bytes, size_t count) {
    pi_uart_write_async(&device, (void *)bytes, count, operation_begin(&sending));
}

bool board_uart_done(void) {
    return !sending.is_running;
}
