/* The SPI master that faces the ESP32. Commands and data share its TX channel, word by word. */
#include "machine.h"

#define FIRST_PAD 0
#define LAST_PAD 3
/* Above this, a fault of the deck's circuit board corrupts what the ESP32 sends. */
#define MAX_RECEIVING_HZ 7200000

#define WORDS_BIG_ENDIAN (1u << 26)
#define FOUR_LINES (1u << 27)

enum { CONFIGURE = 0, SELECT = 1, SEND = 6, RECEIVE = 7, RELEASE = 9, EXCHANGE = 12 };

static uint32_t cycles_per_bit(const Spi *spi) {
    return spi->divider ? 2 * spi->divider : 2;
}

static uint32_t take_word(Machine *m) {
    uint32_t word = 0;
    for (unsigned shift = 0; shift < 32; shift += 8) {
        word |= (uint32_t)udma_take(m, &m->io.tx[UNIT_SPI]) << shift;
    }
    return word;
}

static void begin_data(Machine *m, Spi *spi, uint32_t command) {
    uint32_t bit_count = bits(command, 15, 0) + 1, hz = m->soc.hz / cycles_per_bit(spi);
    if (bit_count % 8 || command & FOUR_LINES || spi->mode || !spi->selected) {
        fault(m, &m->fc,
              "SPI transfer that is not whole bytes on one line, in mode 0, with the "
              "ESP32 selected");
    }
    if (command >> 28 != SEND && hz > MAX_RECEIVING_HZ) {
        fault(m, &m->fc, "SPI clock of %u Hz towards the GAP8, above the deck's limit of %u", hz,
              MAX_RECEIVING_HZ);
    }
    spi->command = command;
    spi->bytes_left = bit_count / 8;
}

static void obey(Machine *m, Spi *spi, uint32_t command) {
    switch (command >> 28) {
    case CONFIGURE:
        spi->divider = bits(command, 7, 0);
        spi->mode = bits(command, 9, 8);
        break;
    case SELECT:
        require_pads(m, "SPI", FIRST_PAD, LAST_PAD);
        if (bits(command, 1, 0)) {
            fault(m, &m->fc, "SPI chip select %u; the ESP32 is on 0", bits(command, 1, 0));
        }
        if (!spi->selected) {
            spi->exchanged = 0;
            send_signal(m, SIGNAL_SPI_SELECT, 0);
        }
        spi->selected = true;
        break;
    case SEND:
    case RECEIVE:
    case EXCHANGE:
        begin_data(m, spi, command);
        break;
    case RELEASE:
        if (spi->selected) {
            send_signal(m, SIGNAL_SPI_RELEASE, spi->exchanged);
        }
        spi->selected = false;
        if (command & 1) {
            raise_soc_event(m, &m->fc, SOC_EVENT_SPI_END);
        }
        break;
    default:
        fault(m, &m->fc, "SPI command 0x%08x, which is not modelled", command);
    }
}

static void finish_word(Machine *m, Spi *spi) {
    bool swapped = spi->command & WORDS_BIG_ENDIAN;
    uint32_t sent = swapped ? __builtin_bswap32(spi->word) : spi->word, received = 0;
    for (unsigned i = 0; i < spi->word_bytes; i++, spi->exchanged++) {
        uint32_t byte = 0;
        if (spi->exchanged < SPI_FRAME_BYTES) {
            spi->sent[spi->exchanged] = (uint8_t)(sent >> 8 * i);
            byte = spi->reply[spi->exchanged];
        }
        received = swapped ? received << 8 | byte : received | byte << 8 * i;
    }
    for (unsigned shift = 0; shift < 32 && spi->command >> 28 != SEND; shift += 8) {
        udma_put(m, &m->io.rx[UNIT_SPI], (uint8_t)(received >> shift));
    }
    spi->bytes_left -= spi->word_bytes;
    spi->word_bytes = 0;
}

/* Clearing the channels or gating the clock does not reset the unit: a transfer that was cut
 * short takes the next words as its data. */
void spi_step(Machine *m, Task *task) {
    Spi *spi = (Spi *)task;
    if (!udma_clocked(m, UNIT_SPI)) {
        return;
    }
    if (spi->word_bytes) {
        finish_word(m, spi);
    }
    bool can_send = m->io.tx[UNIT_SPI].queued, can_receive = m->io.rx[UNIT_SPI].queued;
    uint32_t kind = spi->command >> 28;
    if (!spi->bytes_left) {
        if (can_send) {
            obey(m, spi, take_word(m));
            schedule(&m->soc, task, cycles_per_bit(spi));
        }
    } else if ((can_send || kind == RECEIVE) && (can_receive || kind == SEND)) {
        spi->word = kind == RECEIVE ? 0 : take_word(m);
        spi->word_bytes = spi->bytes_left < 4 ? spi->bytes_left : 4;
        schedule(&m->soc, task, 8 * spi->word_bytes * cycles_per_bit(spi));
    }
}
