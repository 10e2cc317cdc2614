/* The uDMA: clock gates, and the channels that move each unit's bytes from and to L2. */
#include "machine.h"

#define UNIT_BYTES 0x80
#define CHANNEL_BYTES 0x10
#define MAX_BYTES ((1 << 17) - 1)
#define POINTER_BITS 0x1FFFFF

#define WIDTH (3u << 1)

bool udma_clocked(const Machine *m, unsigned unit) {
    return m->io.udma_clocked >> unit & 1;
}

static void advance(Machine *m, Channel *channel) {
    Buffer *buffer = channel->queue;
    if (++buffer->done < buffer->bytes) {
        return;
    }
    if (channel->mode & GAP8_UDMA_REPEAT && channel->queued == 1) {
        *buffer = (Buffer){channel->address, channel->bytes, 0};
    } else {
        *buffer = channel->queue[1];
        channel->queued--;
    }
    raise_soc_event(m, &m->fc, channel->event);
}

static uint8_t *next_byte(Machine *m, const Channel *channel) {
    uint32_t address = channel->queue->address + channel->queue->done;
    if (!within(address, 1, GAP8_L2_BASE, GAP8_L2_BYTES)) {
        fault(m, &m->fc, "uDMA transfer that reaches 0x%08x, outside L2", address);
    }
    return &m->l2[address - GAP8_L2_BASE];
}

/* The channel must have a buffer. */
uint8_t udma_take(Machine *m, Channel *channel) {
    uint8_t byte = *next_byte(m, channel);
    advance(m, channel);
    return byte;
}

/* Without a buffer, the byte is lost. */
void udma_put(Machine *m, Channel *channel, uint8_t byte) {
    if (channel->queued) {
        uint8_t *place = next_byte(m, channel);
        protect_code(m, &m->fc, channel->queue->address + channel->queue->done, 1);
        *place = byte;
        advance(m, channel);
    }
}

static void enqueue(Machine *m, const Core *core, unsigned unit, Channel *channel) {
    uint32_t address = channel->address, bytes = channel->bytes;
    if ((unit < UNIT_SPI || unit > UNIT_I2C) && unit != UNIT_CAMERA) {
        fault(m, core, "transfer on uDMA unit %u, which is not modelled", unit);
    }
    if (!bytes || bytes > MAX_BYTES) {
        fault(m, core, "uDMA transfer of %u bytes, outside 1 to %u", bytes, MAX_BYTES);
    }
    if (!within(address, bytes, GAP8_L2_BASE, GAP8_L2_BYTES)) {
        fault(m, core, "uDMA buffer of %u bytes at 0x%08x, outside L2", bytes, address);
    }
    uint32_t width = unit == UNIT_SPI || unit == UNIT_HYPERBUS ? 4 : unit == UNIT_CAMERA ? 2 : 1;
    if ((address | bytes) % width) {
        fault(m, core, "uDMA buffer of %u bytes at 0x%08x, not aligned to %u", bytes, address,
              width);
    }
    if (unit == UNIT_CAMERA && (channel->mode & WIDTH) != GAP8_UDMA_HALFWORDS) {
        fault(m, core, "camera buffer whose data size is not 16 bits");
    }
    if (channel->queued == UDMA_QUEUE_SLOTS) {
        fault(m, core, "third buffer on a uDMA channel, whose queue holds two");
    }
    channel->queue[channel->queued++] = (Buffer){address, bytes, 0};
    if (unit == UNIT_HYPERBUS) {
        hyperbus_start(m, core, channel);
    }
}

static bool channel_access(Machine *m, Access *access, unsigned unit, Channel *channel) {
    const Buffer *buffer = channel->queued ? channel->queue : &(Buffer){0};
    switch (access->address % CHANNEL_BYTES) {
    case GAP8_UDMA_ADDRESS:
        return read_only(access, (buffer->address + buffer->done) & POINTER_BITS) ||
               plain_register(access, &channel->address);
    case GAP8_UDMA_SIZE:
        return read_only(access, buffer->bytes - buffer->done) ||
               plain_register(access, &channel->bytes);
    case GAP8_UDMA_CONFIG:
        if (!access->store) {
            return read_only(access, channel->mode | (channel->queued ? GAP8_UDMA_START : 0) |
                                         (channel->queued > 1 ? GAP8_UDMA_QUEUE_FULL : 0));
        }
        channel->mode = access->value & (GAP8_UDMA_REPEAT | WIDTH);
        if (access->value & GAP8_UDMA_CLEAR) {
            channel->queued = 0;
            hyperbus_abort(m, channel);
        }
        if (access->value & GAP8_UDMA_START) {
            enqueue(m, access->core, unit, channel);
        }
        return true;
    default:
        return false;
    }
}

static void wake(Machine *m, unsigned unit, Task *step) {
    if (udma_clocked(m, unit) && step->due == NEVER) {
        schedule(&m->soc, step, 1);
    }
}

static bool unit_access(Machine *m, Access *access, unsigned unit) {
    uint32_t offset = access->address % UNIT_BYTES;
    bool only_stops = offset < 2 * CHANNEL_BYTES && offset % CHANNEL_BYTES == GAP8_UDMA_CONFIG &&
                      !(access->value & GAP8_UDMA_START);
    if (access->store && !udma_clocked(m, unit) && !only_stops) {
        fault(m, access->core, "store to uDMA unit %u while its clock is gated", unit);
    }
    if (offset < 2 * CHANNEL_BYTES) {
        return channel_access(m, access, unit,
                              (offset < CHANNEL_BYTES ? m->io.rx : m->io.tx) + unit);
    }
    uint32_t index = (offset - 2 * CHANNEL_BYTES) / 4;
    return (unit == UNIT_UART && uart_access(m, access, index)) ||
           (unit == UNIT_HYPERBUS && hyperbus_access(m, access)) ||
           (unit == UNIT_CAMERA && cpi_access(m, access, index));
}

bool udma_access(Machine *m, Access *access) {
    uint32_t unit = (access->address - GAP8_UDMA_RX(0)) / UNIT_BYTES;
    bool known = access->address == GAP8_UDMA_CLOCKS
                     ? plain_register(access, &m->io.udma_clocked)
                     : unit < UDMA_UNITS && unit_access(m, access, unit);
    if (known && access->store && unit != UNIT_HYPERBUS) {
        wake(m, UNIT_SPI, &m->io.spi.step);
        wake(m, UNIT_UART, &m->io.uart.step);
        wake(m, UNIT_I2C, &m->io.i2c.step);
    }
    return known;
}
