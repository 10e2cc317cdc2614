/* SPI1 to the ESP32, with its two handshake lines. */
#include "pmsis_port.h"

/* Above this, the deck's circuit board corrupts what the ESP32 sends. */
#define SPI_MAX_HZ 7200000
#define SPI_UNIT 1
#define REQUEST PI_GPIO_A3_PAD_15_B1
#define READY PI_GPIO_A18_PAD_32_A13
#define LONGEST_TRANSFER_MICROS 3000
/* The ESP32 lowers its line in an interrupt, some time after chip select is released. */
#define LINE_FALL_MICROS 1000

static pi_device_t spi, *pins;
static operation_t transfer;
static volatile bool has_risen;
static bool is_selected;

static void on_rising_edge(void *unused) {
    (void)unused;
    has_risen = true;
    wake_from_interrupt();
}

static bool line_is_high(void) {
    uint32_t level;
    pi_gpio_pin_read(pins, READY, &level);
    return level;
}

static bool open_spi(void) {
    static struct pi_spi_conf config;
    pi_spi_conf_init(&config);
    config.itf = SPI_UNIT;
    config.cs = 0;
    config.max_baudrate = SPI_MAX_HZ;
    pi_open_from_conf(&spi, &config);
    spi.data = NULL; /* Or the driver would use what it freed on closing. */
    return pi_spi_open(&spi) == 0;
}

bool port_spi_start(pi_device_t *gpio) {
    static pi_gpio_callback_t edge;
    pins = gpio;
    pi_gpio_pin_configure(pins, REQUEST, PI_GPIO_OUTPUT);
    board_spi_request(false);
    pi_gpio_pin_configure(pins, READY, PI_GPIO_INPUT);
    pi_gpio_callback_init(&edge, 1u << (READY & PI_GPIO_NUM_MASK), on_rising_edge, NULL);
    pi_gpio_callback_add(pins, &edge);
    pi_gpio_pin_notif_configure(pins, READY, PI_GPIO_NOTIF_RISE);
    has_risen = true; /* A line that is already high is an offer. */
    return open_spi();
}

void board_spi_request(bool raised) {
    pi_gpio_pin_write(pins, REQUEST, raised);
}

/* The level alone would not do: it is still high just after the transfer that it announced. */
bool board_spi_ready(void) {
    return has_risen && line_is_high();
}

void board_spi_begin(const void *sent, void *received, size_t bytes, bool is_last) {
    if (!is_selected) {
        has_risen = false;
    }
    is_selected = !is_last;
    pi_spi_transfer_async(&spi, (void *)sent, received, 8 * bytes,
                          PI_SPI_LINES_SINGLE | (is_last ? PI_SPI_CS_AUTO : PI_SPI_CS_KEEP),
                          operation_begin(&transfer));
}

bool board_spi_done(void) {
    return !transfer.is_running;
}

void board_spi_abort(void) {
    static PI_L2 uint32_t padding[2];
    if (!operation_await(&transfer, LONGEST_TRANSFER_MICROS)) {
        /* The driver has no abort. Reopening it drops the task. */
        udma_channel_clear(&((spi_t *)SPIM(SPI_UNIT))->udma, RX_CHANNEL);
        udma_channel_clear(&((spi_t *)SPIM(SPI_UNIT))->udma, TX_CHANNEL);
        pi_spi_close(&spi);
        open_spi();
        is_selected = true;
    }
    if (is_selected) {
        /* The driver releases chip select only at the end of a transfer. */
        board_spi_begin(&padding[0], &padding[1], sizeof *padding, true);
        operation_await(&transfer, LONGEST_TRANSFER_MICROS);
        pi_time_wait_us(LINE_FALL_MICROS);
    }
    has_risen = true;
}
