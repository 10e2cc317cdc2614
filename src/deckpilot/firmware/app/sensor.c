#include "sensor.h"

#include "wire.h"

#define TILES (SAMPLE_TILE_ROWS * SAMPLE_TILE_COLUMNS)
#define REDS_ALONG_TILE (SAMPLE_TILE_SIDE / 2)

static sensor_sample_message_t fields;
static uint16_t means[TILES][4];
static bool is_wanted, is_taken;

void sample_request(uint32_t token) {
    if (token != fields.token || !is_taken) {
        fields.token = token;
        is_wanted = true;
        is_taken = false;
    }
}

bool sample_is_wanted(void) {
    return is_wanted;
}

static void measure_tile(const uint8_t *first_red, uint16_t *quarters) {
    uint32_t sums[4] = {0};
    for (unsigned row = 0; row < SAMPLE_TILE_SIDE; row += 2) {
#pragma GCC unroll 1
        for (unsigned column = 0; column < SAMPLE_TILE_SIDE; column += 2) {
            const uint8_t *red = first_red + row * SAMPLE_COLUMNS + column;
            const uint8_t *above = red - SAMPLE_COLUMNS, *below = red + SAMPLE_COLUMNS;
            sums[0] += 4 * red[0];
            sums[1] += 2 * (red[-1] + red[1]);
            sums[2] += 2 * (above[0] + below[0]);
            sums[3] += above[-1] + above[1] + below[-1] + below[1];
        }
    }
    for (int phase = 0; phase < 4; phase++)
        quarters[phase] = sums[phase] / (REDS_ALONG_TILE * REDS_ALONG_TILE);
}

void sample_take(const uint8_t *pixels) {
    for (unsigned tile = 0; tile < TILES; tile++) {
        const unsigned row = 2 + tile / SAMPLE_TILE_COLUMNS * SAMPLE_TILE_SIDE;
        const unsigned column = 2 + tile % SAMPLE_TILE_COLUMNS * SAMPLE_TILE_SIDE;
        measure_tile(pixels + row * SAMPLE_COLUMNS + column, means[tile]);
    }
    is_wanted = false;
    is_taken = true;
}

size_t sample_compose(uint8_t *out) {
    return wire_write(out, MESSAGE_SENSOR_SAMPLE, &fields, sizeof fields, means,
                      is_taken ? sizeof means : 0);
}
