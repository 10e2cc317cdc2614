/* SPI1 to the ESP32. The unit reads its commands and the data to send from one stream. */
#include "udma.h"

/* Above this, the deck's circuit board corrupts what the ESP32 sends. */
#define SPI_MAX_HZ 7200000u

#define SPI_CONFIGURE(divider) (divider) /* Mode 0. */
#define SPI_SELECT (1u << 28)
#define SPI_EXCHANGE(bytes) (12u << 28 | (8 * (bytes) - 1))
#define SPI_RELEASE (9u << 28 | 1) /* Raises EVENT_RELEASED. */

#define EVENT_RECEIVED GAP8_UDMA_RX_EVENT(UNIT_SPI1)
#define EVENT_RELEASED 23
#define EVENT_GPIO 42

#define LONGEST_TRANSFER_MICROS 2000
/* The ESP32 lowers its line in an interrupt, some time after chip select is released. */
#define LINE_FALL_MICROS 200
#define QUEUE_POLLS 1000

static uint32_t opening[3];
static const uint32_t closing = SPI_RELEASE;
static bool is_receiving, is_releasing, is_selected, has_risen;

void spi_start(void) {
    udma_enable(UNIT_SPI1);
    event_enable(EVENT_RECEIVED);
    event_enable(EVENT_RELEASED);
    event_enable(EVENT_GPIO);
    board_spi_abort(); /* The bootloader may have stopped between the two parts of a packet. */
}

/* The level alone would not do: it is still high just after the transfer that it announced. */
bool board_spi_ready(void) {
    has_risen |= esp_line_has_risen();
    return has_risen && esp_line_is_high();
}

void board_spi_begin(const void *sent, void *received, size_t bytes, bool is_last) {
    if (!is_selected) {
        esp_line_has_risen();
        has_risen = false;
    }
    is_receiving = true;
    is_releasing = is_last;
    is_selected = !is_last;
    opening[0] = SPI_CONFIGURE((fc_hz() - 1) / (2 * SPI_MAX_HZ) + 1);
    opening[1] = SPI_SELECT;
    opening[2] = SPI_EXCHANGE(bytes);
    gap8_udma_queue(GAP8_UDMA_RX(UNIT_SPI1), received, bytes, GAP8_UDMA_WORDS);
    gap8_udma_queue(GAP8_UDMA_TX(UNIT_SPI1), opening, sizeof opening, 0);
    gap8_udma_queue(GAP8_UDMA_TX(UNIT_SPI1), sent, bytes, 0);
    if (!is_last) {
        return;
    }
    /* There is room as soon as the opening has been read. If not, the caller times out. */
    for (unsigned poll = 0; poll < QUEUE_POLLS; poll++) {
        if (!(GAP8_REGISTER(GAP8_UDMA_TX(UNIT_SPI1) + GAP8_UDMA_CONFIG) & GAP8_UDMA_QUEUE_FULL)) {
            gap8_udma_queue(GAP8_UDMA_TX(UNIT_SPI1), &closing, sizeof closing, 0);
            return;
        }
    }
}

bool board_spi_done(void) {
    is_receiving = is_receiving && !event_take(EVENT_RECEIVED);
    is_releasing = is_releasing && !event_take(EVENT_RELEASED);
    return !is_receiving && !is_releasing;
}

void board_spi_abort(void) {
    /* The unit has no reset. Cut short in an exchange, it would take the next command for data. */
    uint32_t deadline = board_micros() + LONGEST_TRANSFER_MICROS;
    while (!board_spi_done() && sleep_before(deadline)) {
    }
    udma_clear(GAP8_UDMA_RX(UNIT_SPI1));
    udma_clear(GAP8_UDMA_TX(UNIT_SPI1));
    gap8_udma_queue(GAP8_UDMA_TX(UNIT_SPI1), &closing, sizeof closing, 0);
    delay(LINE_FALL_MICROS);
    event_take(EVENT_RECEIVED);
    event_take(EVENT_RELEASED);
    is_receiving = is_releasing = is_selected = false;
    /* A line that is high now is a new offer, whether or not its edge was seen. */
    esp_line_has_risen();
    has_risen = esp_line_is_high();
}
