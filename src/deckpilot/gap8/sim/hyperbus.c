/* The HyperBus, with the deck's RAM and flash. A read is one task, which delivers all its bytes at
 * its end. A write takes its words from L2 one by one, since each may have to wait there. */
#include <string.h>

#include "machine.h"

/* GVSoC's, from the first word being at hand to the first byte: idle, chip select, command. */
#define OPENING_CYCLES 81
#define CHANNEL_CYCLES 1
/* What the buffer of a read holds until the read has ended. */
#define IN_FLIGHT 0xA5

static const uint32_t FIELDS[] = GAP8_HYPERBUS_FIELDS, VALUES[] = GAP8_HYPERBUS_VALUES;

/* The arrays hold the difference from what the memories start with, so that their pages cost
 * nothing until they are used. Flash is erased, and the RAM holds noise. */
static uint8_t at_power_on(uint32_t address) {
    return address < GAP8_FLASH_BASE ? (uint8_t)(address * 2654435761u >> 19) : 0xFF;
}

static uint8_t *stored_at(Machine *m, uint32_t address, uint32_t bytes) {
    if (within(address, bytes, GAP8_EXTERNAL_RAM_BASE, GAP8_EXTERNAL_RAM_BYTES)) {
        return &m->external_ram[address - GAP8_EXTERNAL_RAM_BASE];
    }
    if (within(address, bytes, GAP8_FLASH_BASE, GAP8_FLASH_BYTES)) {
        return &m->flash[address - GAP8_FLASH_BASE];
    }
    return NULL;
}

/* False unless the range lies in one of the two memories. */
EXPORT bool machine_copy_external(Machine *m, uint32_t address, uint8_t *data, uint32_t bytes,
                                  bool is_write) {
    uint8_t *stored = stored_at(m, address, bytes);
    uint8_t *to = is_write ? stored : data, *from = is_write ? data : stored;
    for (uint32_t i = 0; stored && i < bytes; i++) {
        to[i] = from[i] ^ at_power_on(address + i);
    }
    return stored;
}

void hyperbus_check_pads(Machine *m) {
    const uint32_t *functions = m->io.pins.pad_functions;
    uint64_t wrong = (uint64_t)(~functions[2] & GAP8_HYPERBUS_DATA_PADS) << 32 |
                     (~functions[1] & GAP8_HYPERBUS_CLOCK_PADS);
    if (wrong && m->io.hyperbus.channel) {
        unsigned pad = 16 + (unsigned)__builtin_ctzll(wrong) / 2;
        fault(m, &m->fc, "HyperBus used while pad %u has function %u instead of 3", pad,
              pad_function(&m->io.pins, pad));
    }
}

static void check_transfer(Machine *m, const Core *core, uint32_t bytes, bool is_write) {
    const HyperBus *bus = &m->io.hyperbus;
    for (unsigned word = 0; word < GAP8_HYPERBUS_SETTING_WORDS; word++) {
        if ((bus->settings[word] & FIELDS[word]) != VALUES[word]) {
            fault(m, core,
                  "HyperBus setting %u (base, latency, timing or type) is 0x%08x, not 0x%08x", word,
                  bus->settings[word] & FIELDS[word], VALUES[word]);
        }
    }
    if (bus->address % 2 || !stored_at(m, bus->address, bytes)) {
        fault(m, core, "HyperBus transfer of %u bytes at 0x%08x, odd or outside RAM and flash",
              bytes, bus->address);
    }
    if (bus->address >= GAP8_FLASH_BASE && is_write) {
        fault(m, core, "write to the flash at 0x%08x, which could harm the bootloader",
              bus->address);
    }
    uint64_t selected = bytes + GAP8_HYPERRAM_COMMAND_CYCLES;
    if (bus->address < GAP8_FLASH_BASE &&
        selected * 1000000 > (uint64_t)GAP8_HYPERRAM_SELECT_MICROS * m->soc.hz) {
        fault(m, core, "HyperRAM burst of %u bytes, which at %u Hz holds up its refresh over %u us",
              bytes, m->soc.hz, GAP8_HYPERRAM_SELECT_MICROS);
    }
}

/* A read puts a word into L2 every fourth cycle. Books those that have come since the last call. */
void hyperbus_book_l2(Machine *m) {
    HyperBus *bus = &m->io.hyperbus;
    if (m->soc.now < bus->next_word_at) {
        return;
    }
    uint64_t words = (m->soc.now - bus->next_word_at) / 4 + 1;
    words = words < bus->unbooked_words ? words : bus->unbooked_words;
    uint64_t after_last = bus->next_word_at + 4 * (words - 1) + 1;
    uint64_t queued = m->soc.l2_free_at + words;
    m->soc.l2_free_at = queued > after_last ? queued : after_last;
    bus->next_word_at += 4 * words;
    bus->unbooked_words -= (uint32_t)words;
}

static uint64_t later(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static void finish(Machine *m) {
    Channel *channel = m->io.hyperbus.channel;
    m->io.hyperbus.channel = NULL;
    channel->queued = 0;
    raise_soc_event(m, &m->fc, channel->event);
}

static void end_read(Machine *m, Task *task) {
    HyperBus *bus = (HyperBus *)task;
    const Buffer *buffer = bus->channel->queue;
    machine_copy_external(m, bus->latched, memory_at(m, buffer->address, buffer->bytes),
                          buffer->bytes, false);
    finish(m);
}

/* Asks L2 for the next word of a write, and works out when that word will have left. */
static void fetch_word(Machine *m) {
    HyperBus *bus = &m->io.hyperbus;
    Buffer *buffer = bus->channel->queue;
    uint32_t offset = buffer->done;
    machine_copy_external(m, bus->latched + offset, memory_at(m, buffer->address + offset, 4), 4,
                          true);
    bus->last_arrives = m->soc.now + 2 + l2_request(m, &m->soc, 4);
    bus->free_at = later(bus->free_at, bus->last_arrives) + 4 + (offset ? 0 : OPENING_CYCLES);
    bus->leaves[offset / 4 % HYPERBUS_FIFO_WORDS] = bus->free_at;
    buffer->done += 4;
}

/* Acts as a word leaves. The channel ends with the first to leave after the last has left L2. */
static void continue_write(Machine *m, Task *task) {
    HyperBus *bus = (HyperBus *)task;
    const Buffer *buffer = bus->channel->queue;
    if (buffer->done < buffer->bytes) {
        fetch_word(m);
    } else if (bus->last_arrives <= m->soc.now) {
        finish(m);
        return;
    }
    schedule(&m->soc, task, bus->leaves[++bus->words_sent % HYPERBUS_FIFO_WORDS] - m->soc.now);
}

void hyperbus_start(Machine *m, const Core *core, Channel *channel) {
    HyperBus *bus = &m->io.hyperbus;
    const Buffer *buffer = channel->queue;
    bool is_write = channel == &m->io.tx[UNIT_HYPERBUS];
    if (bus->channel) {
        fault(m, core, "HyperBus transfer started before the last one has ended");
    }
    check_transfer(m, core, buffer->bytes, is_write);
    bus->channel = channel;
    bus->latched = bus->address;
    hyperbus_check_pads(m);
    if (is_write) {
        for (unsigned i = 0; i < HYPERBUS_FIFO_WORDS && buffer->done < buffer->bytes; i++) {
            fetch_word(m);
        }
        bus->words_sent = 0;
        bus->step.act = continue_write;
        schedule(&m->soc, &bus->step, bus->leaves[0] - m->soc.now);
        return;
    }
    protect_code(m, core, buffer->address, buffer->bytes);
    memset(memory_at(m, buffer->address, buffer->bytes), IN_FLIGHT, buffer->bytes);
    if (bus->unbooked_words) {
        hyperbus_book_l2(m);
    }
    uint64_t opened = later(bus->free_at, m->soc.now + CHANNEL_CYCLES) + OPENING_CYCLES;
    bus->next_word_at = opened + 4 + 1;
    bus->unbooked_words = buffer->bytes / 4;
    bus->free_at = opened + buffer->bytes;
    bus->step.act = end_read;
    if (!bus->hangs) {
        schedule(&m->soc, &bus->step, bus->free_at - m->soc.now);
    }
}

void hyperbus_abort(Machine *m, const Channel *channel) {
    if (m->io.hyperbus.channel == channel) {
        unschedule(&m->soc, &m->io.hyperbus.step);
        m->io.hyperbus.channel = NULL;
    }
}

bool hyperbus_access(Machine *m, Access *access) {
    HyperBus *bus = &m->io.hyperbus;
    uint32_t word = (access->address - GAP8_HYPERBUS_SETTINGS) / 4;
    if (access->store && bus->channel) {
        fault(m, access->core, "HyperBus register changed during a transfer");
    }
    if (access->address == GAP8_HYPERBUS_ADDRESS) {
        return plain_register(access, &bus->address);
    }
    return word < GAP8_HYPERBUS_SETTING_WORDS && plain_register(access, &bus->settings[word]);
}

void hyperbus_leave_bootloader(HyperBus *bus) {
    memcpy(bus->settings, VALUES, sizeof bus->settings);
}

/* As with a broken wire: reads never end. */
EXPORT void machine_hang_hyperbus(Machine *m, bool hangs) {
    m->io.hyperbus.hangs = hangs;
}
