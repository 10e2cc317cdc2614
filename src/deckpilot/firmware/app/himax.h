/* The Himax HM01B0's registers. */
#ifndef HIMAX_H
#define HIMAX_H

#include <stdbool.h>
#include <stdint.h>

#include "board.h"
#include "deck_config.h"

#define HIMAX_LINE_US (SENSOR_LINE_CLOCKS / (BOARD_CAMERA_HZ / 1000000))

/* Which neighbours replace a defective pixel. */
enum { HIMAX_DEFECTS_KEPT = 0, HIMAX_DEFECTS_GREY = 1, HIMAX_DEFECTS_BAYER = 3 };

typedef struct {
    bool is_binned, is_windowed;
    uint8_t defect_correction;
    uint16_t line_clocks;
} himax_format_t;

typedef struct {
    uint32_t frame_us, exposure_us;
    uint8_t gain;
} himax_timing_t;

/* False if the sensor does not answer with its model number. Wait some milliseconds afterwards. */
bool himax_reset(void);
/* Sets the sensor up and lets it stream. `actual` is what it then holds. */
bool himax_start(const himax_format_t *format, const himax_timing_t *wanted,
                 himax_timing_t *actual);
bool himax_set_timing(const himax_timing_t *wanted, himax_timing_t *actual);

#endif
