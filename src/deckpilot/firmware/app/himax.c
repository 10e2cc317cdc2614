#include "himax.h"

enum {
    MODEL_ID = 0x0000,
    MODE = 0x0100,
    RESET = 0x0103,
    COMMIT = 0x0104,
    EXPOSURE_LINES = 0x0202,
    ANALOGUE_GAIN = 0x0205,
    FRAME_LINES = 0x0340,
    LINE_CLOCKS = 0x0342,
    BINNED_COLUMNS = 0x0383,
    BINNED_ROWS = 0x0387,
    BINNING = 0x0390,
    DEFECT_CORRECTION = 0x1008,
    WINDOW = 0x3010,
};

enum { HM01B0 = 0x01B0, STREAMING = 1, MIN_EXPOSURE_LINES = 2, UNEXPOSED_LINES = 2 };

/* The values that the chip vendor's driver and NanoCockpit leave in the sensor. */
static const struct {
    uint16_t address;
    uint8_t value;
} SET_UP[] = {
    /* clang-format off */
    /* The analogue circuits */
    {0x3044, 0x0A}, {0x3045, 0x00}, {0x3047, 0x0A}, {0x3050, 0xC0}, {0x3051, 0x42},
    {0x3052, 0x50}, {0x3053, 0x00}, {0x3054, 0x03}, {0x3055, 0xF7}, {0x3056, 0xF8},
    {0x3057, 0x29}, {0x3058, 0x1F},
    /* Black level, and the thresholds for defective pixels */
    {0x1000, 0x43}, {0x1001, 0x43}, {0x1002, 0x43}, {0x1003, 0x00}, {0x1006, 0x01},
    {0x1007, 0x08}, {0x1009, 0xA0}, {0x100A, 0x60}, {0x100B, 0x90}, {0x100C, 0x40},
    /* No exposure control of its own, and no digital gain */
    {0x2100, 0x00}, {0x0350, 0x00}, {0x020E, 0x01}, {0x020F, 0x00},
    /* Turning the image upright for the deck's mounting */
    {0x0101, 0x03},
    /* Eight data lines, clocked by the GAP8's clock undivided, with no bad leading pixels */
    {0x3011, 0x70}, {0x3059, 0x02}, {0x3060, 0x0B}, {0x3064, 0x00}, {0x3065, 0x04},
    {0x3067, 0x00}, {0x3068, 0x20}, {0x1012, 0x01},
    /* clang-format on */
};

static uint32_t line_us;

static bool write_pair(uint16_t address, uint32_t value) {
    return board_camera_write(address, value >> 8) && board_camera_write(address + 1, value & 0xFF);
}

static bool read_pair(uint16_t address, uint32_t *value) {
    uint8_t high = 0, low = 0;
    const bool answered = board_camera_read(address, &high) && board_camera_read(address + 1, &low);
    *value = (uint32_t)high << 8 | low;
    return answered;
}

bool himax_reset(void) {
    uint32_t model;
    return read_pair(MODEL_ID, &model) && model == HM01B0 && board_camera_write(RESET, 0);
}

static bool set_format(const himax_format_t *format) {
    line_us = format->line_clocks / (BOARD_CAMERA_HZ / 1000000);
    return board_camera_write(DEFECT_CORRECTION, format->defect_correction) &&
           board_camera_write(WINDOW, format->is_windowed) &&
           board_camera_write(BINNED_COLUMNS, format->is_binned ? 3 : 1) &&
           board_camera_write(BINNED_ROWS, format->is_binned ? 3 : 1) &&
           board_camera_write(BINNING, format->is_binned ? 3 : 0) &&
           write_pair(LINE_CLOCKS, format->line_clocks);
}

bool himax_start(const himax_format_t *format, const himax_timing_t *wanted,
                 himax_timing_t *actual) {
    for (unsigned i = 0; i < sizeof SET_UP / sizeof *SET_UP; i++) {
        if (!board_camera_write(SET_UP[i].address, SET_UP[i].value))
            return false;
    }
    actual->frame_us = 0;
    return set_format(format) && himax_set_timing(wanted, actual) &&
           board_camera_write(MODE, STREAMING);
}

bool himax_set_timing(const himax_timing_t *wanted, himax_timing_t *actual) {
    const uint32_t frame_lines = wanted->frame_us / line_us;
    uint32_t lines = wanted->exposure_us / line_us;
    lines = lines < MIN_EXPOSURE_LINES ? MIN_EXPOSURE_LINES : lines;
    lines = lines > frame_lines - UNEXPOSED_LINES ? frame_lines - UNEXPOSED_LINES : lines;
    uint8_t gain = 0;
    while (2u << gain <= wanted->gain)
        gain++;
    if (actual->frame_us != frame_lines * line_us && !write_pair(FRAME_LINES, frame_lines))
        return false;
    if (!write_pair(EXPOSURE_LINES, lines) || !board_camera_write(ANALOGUE_GAIN, gain << 4) ||
        !board_camera_write(COMMIT, 1) || !read_pair(EXPOSURE_LINES, &lines) ||
        !board_camera_read(ANALOGUE_GAIN, &gain))
        return false;
    *actual =
        (himax_timing_t){frame_lines * line_us, lines * line_us, (uint8_t)(1 << (gain >> 4 & 7))};
    return true;
}
