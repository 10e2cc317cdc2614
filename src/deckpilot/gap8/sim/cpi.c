/* The camera interface. It takes its settings at the start of a frame, and a row at a time. */
#include <string.h>

#include "machine.h"

#define FIRST_PAD 10
#define LAST_PAD 20

#define DROPS_FRAMES (1u << 0)
#define CROPS (1u << 7)
#define ENABLED (1u << 31)

enum { MODE, FIRST_CORNER, LAST_CORNER, ROW_LENGTH, FILTER, SETTINGS };
enum { PAIRS_SWAPPED = 4, PAIRS_IN_ORDER = 5 };

bool cpi_access(Machine *m, Access *access, uint32_t index) {
    uint32_t mode = access->value, format = bits(mode, 10, 8);
    if (index == MODE && access->store && mode & ENABLED &&
        (mode & DROPS_FRAMES || (format != PAIRS_SWAPPED && format != PAIRS_IN_ORDER))) {
        fault(m, access->core, "camera mode 0x%08x; only raw bytes of every frame are modelled",
              mode);
    }
    return index < SETTINGS && plain_register(access, &m->io.cpi.settings[index]);
}

static void await_row(Machine *m, Cpi *cpi) {
    schedule(&m->soc, &cpi->step, cycles_until(m, cpi->began + (cpi->row + 1) * cpi->line_seconds));
}

void cpi_cut_frame(Machine *m) {
    if (m->io.cpi.step.due != NEVER) {
        unschedule(&m->soc, &m->io.cpi.step);
        send_signal(m, SIGNAL_FRAME_END, false);
    }
}

void cpi_begin_frame(Machine *m, uint32_t rows, uint32_t columns, double line_seconds) {
    Cpi *cpi = &m->io.cpi;
    const Channel *channel = &m->io.rx[UNIT_CAMERA];
    memcpy(cpi->latched, cpi->settings, sizeof cpi->latched);
    if (!udma_clocked(m, UNIT_CAMERA)) {
        cpi->latched[MODE] = 0;
    }
    cpi->rows = rows;
    cpi->columns = columns;
    cpi->row = 0;
    cpi->began = seconds_now(m);
    cpi->line_seconds = line_seconds;
    cpi->whole = cpi->latched[MODE] & ENABLED && channel->queued && !channel->queue->done;
    await_row(m, cpi);
}

/* The window counts pairs of bytes, in rows of the length that the program has stated. */
static bool in_window(const uint32_t *settings, uint32_t pair) {
    uint32_t length = bits(settings[ROW_LENGTH], 31, 16) + 1, x = pair % length, y = pair / length;
    return !(settings[MODE] & CROPS) ||
           (x >= bits(settings[FIRST_CORNER], 15, 0) && x <= bits(settings[LAST_CORNER], 15, 0) &&
            y >= bits(settings[FIRST_CORNER], 31, 16) && y <= bits(settings[LAST_CORNER], 31, 16));
}

/* Pixels go to whichever buffer is there, so one that comes in mid-frame gets parts of two. */
static void receive_row(Machine *m, Cpi *cpi) {
    Channel *channel = &m->io.rx[UNIT_CAMERA];
    bool swapped = bits(cpi->latched[MODE], 10, 8) == PAIRS_SWAPPED;
    require_pads(m, "camera interface", FIRST_PAD, LAST_PAD);
    for (uint32_t i = cpi->row * cpi->columns; i < (cpi->row + 1) * cpi->columns; i++) {
        if (in_window(cpi->latched, i / 2)) {
            /* The last row is a margin, which a program need not take. */
            cpi->whole &= channel->queued || cpi->row == cpi->rows - 1;
            udma_put(m, channel, cpi->pixels[i ^ swapped]);
        }
    }
}

void cpi_step(Machine *m, Task *task) {
    Cpi *cpi = (Cpi *)task;
    if (cpi->latched[MODE] & ENABLED && udma_clocked(m, UNIT_CAMERA)) {
        receive_row(m, cpi);
    } else {
        cpi->whole &= cpi->row == cpi->rows - 1;
    }
    if (++cpi->row < cpi->rows) {
        await_row(m, cpi);
    } else {
        send_signal(m, SIGNAL_FRAME_END, cpi->whole);
    }
}
