/* The camera's I2C master, which takes commands from its TX channel and ignores acknowledgements.
 */
#include "machine.h"

#define PAD_DATA 43
#define PAD_CLOCK 44
#define BITS_PER_BYTE 9
/* Fast mode, with room for the way in which the vendor's driver rounds its divider. */
#define MAX_HZ 410000

enum {
    START = 0x00,
    STOP = 0x20,
    READ = 0x40,
    READ_LAST = 0x60,
    WRITE = 0x80,
    WAIT = 0xA0,
    REPEAT = 0xC0,
    CONFIGURE = 0xE0,
};

static uint32_t cycles_per_bit(const I2c *i2c) {
    return 4 * (i2c->divider + 1);
}

/* The next three return the bit times that the step takes. */
static uint32_t take_operand(Machine *m, I2c *i2c, uint8_t operand) {
    i2c->operands_left--;
    switch (i2c->command) {
    case WRITE:
        send_signal(m, SIGNAL_I2C_WRITE, operand);
        return BITS_PER_BYTE;
    case CONFIGURE:
        i2c->divider = (uint16_t)(i2c->divider << 8 | operand);
        return 0;
    case REPEAT:
        i2c->next_repeats = operand;
        return 0;
    default:
        return operand;
    }
}

static uint32_t begin_command(Machine *m, I2c *i2c) {
    switch (i2c->command) {
    case START:
        require_pads(m, "I2C", PAD_DATA, PAD_CLOCK);
        if (m->soc.hz / cycles_per_bit(i2c) > MAX_HZ) {
            fault(m, &m->fc, "I2C clock of %u Hz, above fast mode's 400 kHz",
                  m->soc.hz / cycles_per_bit(i2c));
        }
        send_signal(m, SIGNAL_I2C_START, 0);
        return 1;
    case STOP:
        return 1;
    case READ:
    case READ_LAST:
        i2c->reading = true;
        i2c->reply = 0xFF; /* The pull-up, unless a device answers. */
        send_signal(m, SIGNAL_I2C_READ, 0);
        return BITS_PER_BYTE;
    case WRITE:
    case WAIT:
    case REPEAT:
    case CONFIGURE:
        i2c->operands_left = i2c->command == CONFIGURE ? 2 : 1;
        return 0;
    default:
        fault(m, &m->fc, "I2C command 0x%02x, which is not modelled", i2c->command);
    }
}

static uint32_t take_byte(Machine *m, I2c *i2c, uint8_t byte) {
    if (i2c->operands_left) {
        return take_operand(m, i2c, byte);
    }
    i2c->command = byte;
    i2c->repeats = i2c->next_repeats ? i2c->next_repeats - 1 : 0;
    i2c->next_repeats = 0;
    return begin_command(m, i2c);
}

void i2c_step(Machine *m, Task *task) {
    I2c *i2c = (I2c *)task;
    Channel *commands = &m->io.tx[UNIT_I2C];
    if (!udma_clocked(m, UNIT_I2C)) {
        return;
    }
    if (i2c->reading) {
        i2c->reading = false;
        udma_put(m, &m->io.rx[UNIT_I2C], i2c->reply);
    }
    uint32_t bit_times;
    if (i2c->repeats && !i2c->operands_left) {
        i2c->repeats--;
        bit_times = begin_command(m, i2c);
    } else if (commands->queued) {
        bit_times = take_byte(m, i2c, udma_take(m, commands));
    } else {
        return;
    }
    schedule(&m->soc, task, 1 + bit_times * cycles_per_bit(i2c));
}
