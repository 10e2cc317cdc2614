/* The pads' functions, the LED and the two handshake lines of the ESP32. */
#include "bare.h"

#define GPIO_OUTPUTS 0x1A101000
#define GPIO_IN 0x1A101004
#define GPIO_OUT 0x1A101008
#define GPIO_EVENT_ENABLE 0x1A10100C
#define GPIO_EDGES_16_TO_31 0x1A101014 /* Two bits for each line. */
#define GPIO_EVENT_STATUS 0x1A101018   /* Reading clears it. */
#define GPIO_SAMPLED 0x1A10101C
#define GPIO_RISING_EDGE 1u

#define LED (1u << 2)
#define REQUEST (1u << 3)
#define READY_GPIO 18
#define READY (1u << READY_GPIO)

#define UART_TX_AS_INPUT (1u << 30) /* Pad 31 as GPIO 25, in the second word. */

/* Function 0 is SPI1, the camera, its clock, I2C0 and the UART. Pads 4 to 9 are GPIO 0 to 5, pad 24
 * is GPIO 18, and pads 28, 29 and 32 to 42 stay with the HyperBus. Pad 38 does not: through a fault
 * of the silicon, the UART receives only while it has function 0. */
static const uint32_t pad_functions[] = {0x00055500, 0x0F010000 | UART_TX_AS_INPUT, 0x003FCFFF, 0};

void pins_start(void) {
    GAP8_REGISTER(GPIO_OUT) = LED;
    GAP8_REGISTER(GPIO_OUTPUTS) = LED | REQUEST;
    for (unsigned word = 0; word < sizeof pad_functions / sizeof *pad_functions; word++) {
        GAP8_REGISTER(GAP8_PAD_FUNCTIONS + 4 * word) = pad_functions[word];
    }
    GAP8_REGISTER(GPIO_SAMPLED) = READY;
    GAP8_REGISTER(GPIO_EDGES_16_TO_31) = GPIO_RISING_EDGE << 2 * (READY_GPIO - 16);
    GAP8_REGISTER(GPIO_EVENT_ENABLE) = READY;
}

void uart_pad_drive(bool on) {
    GAP8_REGISTER(GAP8_PAD_FUNCTIONS + 4) = pad_functions[1] & ~(on ? UART_TX_AS_INPUT : 0);
}

void uart_pad_lend(bool lent) {
    GAP8_REGISTER(GAP8_PAD_FUNCTIONS + 8) = lent ? GAP8_HYPERBUS_DATA_PADS : pad_functions[2];
}

static void drive(uint32_t line, bool high) {
    uint32_t others = GAP8_REGISTER(GPIO_OUT) & ~line;
    GAP8_REGISTER(GPIO_OUT) = high ? others | line : others;
}

void board_led(bool on) {
    drive(LED, on);
}

void board_spi_request(bool raised) {
    drive(REQUEST, raised);
}

bool esp_line_is_high(void) {
    return GAP8_REGISTER(GPIO_IN) & READY;
}

bool esp_line_has_risen(void) {
    return GAP8_REGISTER(GPIO_EVENT_STATUS) & READY;
}
