#include "camera.h"

#include "bring_up.h"
#include "clock.h"
#include "himax.h"
#include "sensor.h"

#define MIN_RATE 5
#define SLOWEST_DEFAULT_RATE 30
#define MAX_GAIN 8
#define MAX_AUTOMATIC_US 16000u /* longer would blur in flight */
#define TARGET_BRIGHTNESS 105
#define BRIGHTNESS_TOLERANCE 15
#define METERING_FRAMES 4 /* a new exposure takes two frames to show */
#define SETTLING_US (20 * MILLISECONDS)
/* The next capture starts in the pause between frames. One that a broken frame has shifted then
 * misses some pixels each time, until it is in step again. Meanwhile frames end at odd times. */
#define BLANKING_US (2 * MILLISECONDS)
#define JITTER_US 500
#define FRAMES_TO_REALIGN 6
#define PATIENCE_US (250 * MILLISECONDS)
/* Binning hides the colours, so for a sample the sensor starts afresh without it, and then again
 * with it. The sample's frame is the second. */
#define SAMPLE_FRAME_US (25 * MILLISECONDS)
_Static_assert(SAMPLE_ROWS *SAMPLE_COLUMNS <= FRAME_BYTES,
               "a sample does not fit a frame's buffer");

static const himax_format_t FORMAT = {SENSOR_IS_BINNED, SENSOR_IS_WINDOWED,
                                      SENSOR_IS_COLOUR ? HIMAX_DEFECTS_BAYER : HIMAX_DEFECTS_GREY,
                                      SENSOR_LINE_CLOCKS};
static const himax_format_t SAMPLE_FORMAT = {false, true, HIMAX_DEFECTS_KEPT, SAMPLE_LINE_CLOCKS};

static enum { STOPPED, CLOCKED, RESETTING, BLANKING, STREAMING } state;
static uint32_t since, delay;
static himax_timing_t wanted = {SECONDS / DEFAULT_FRAME_RATE, 8000, 2}, actual;
static bool automatic = true, is_sampling;
static unsigned unsteady_frames; /* those to come whose length is not known */
static unsigned odd_frames;
static uint32_t last_capture;
static frame_t *filling;
static uint32_t number, metered, dropped, restarts;
static uint32_t changed_after, earlier_exposure;
static uint8_t brightness;

static void enter(int next, uint32_t now, uint32_t for_us) {
    state = next;
    since = now;
    delay = for_us;
}

static void stop(uint32_t now, const char *reason) {
    board_capture_abort();
    board_camera_clock(false);
    bring_up_report(STAGE_CAMERA, false, reason);
    restarts++;
    enter(STOPPED, now, SETTLING_US);
}

static void await_frame(uint32_t now) {
    if (!filling && !(filling = frame_take())) {
        enter(BLANKING, now, 0);
        return;
    }
    board_capture_begin(filling->pixels, is_sampling ? SAMPLE_ROWS * SAMPLE_COLUMNS : FRAME_BYTES);
    enter(STREAMING, now,
          PATIENCE_US + 2 * (unsteady_frames ? SECONDS / MIN_RATE : actual.frame_us));
}

static bool start_sensor(uint32_t now) {
    unsteady_frames = 1;
    if ((is_sampling = SENSOR_IS_BINNED && sample_is_wanted())) {
        const himax_timing_t timing = {SAMPLE_FRAME_US, wanted.exposure_us, wanted.gain};
        if (!himax_start(&SAMPLE_FORMAT, &timing, &(himax_timing_t){0}))
            return false;
        enter(BLANKING, board_micros(), SAMPLE_FRAME_US);
    } else {
        if (!himax_start(&FORMAT, &wanted, &actual))
            return false;
        await_frame(now);
    }
    return true;
}

/* What follows when the present state's time is up. */
static void advance(uint32_t now) {
    if (state == STOPPED) {
        board_camera_clock(true);
        enter(CLOCKED, now, SETTLING_US);
    } else if (state == CLOCKED && himax_reset()) {
        enter(RESETTING, now, SETTLING_US);
    } else if (state == BLANKING) {
        await_frame(now);
    } else if (state != RESETTING || !start_sensor(now)) {
        stop(now, state == STREAMING ? "camera FAILED: it answers but sends no frames"
                                     : "camera FAILED: no answer on I2C");
    }
}

frame_t *camera_poll(uint32_t now, bool is_wanted) {
    if (state != STREAMING || !board_capture_done()) {
        if (now - since >= delay)
            advance(now);
        return NULL;
    }
    if (SENSOR_IS_BINNED && sample_is_wanted()) {
        if (is_sampling)
            sample_take(filling->pixels);
        enter(CLOCKED, now, 0);
        return NULL;
    }
    /* The time since the last frame shows how many went by unseen. */
    const uint32_t interval = unsteady_frames ? actual.frame_us : now - last_capture;
    const uint32_t periods = (interval + actual.frame_us / 2) / actual.frame_us;
    const uint32_t missed = periods > 1 ? periods - 1 : 0;
    /* A frame cut after a few rows is filled up by a later one, and so ends almost on time. */
    const bool spans_frames =
        !unsteady_frames && now - since + JITTER_US > actual.frame_us + FRAME_ROWS * HIMAX_LINE_US;
    const bool is_odd =
        spans_frames || interval + JITTER_US - (1 + missed) * actual.frame_us > 2 * JITTER_US;
    odd_frames = is_odd ? odd_frames + 1 : 0;
    const bool is_torn = is_odd && odd_frames <= FRAMES_TO_REALIGN;
    const bool is_used = is_wanted && !is_torn;
    frame_t *const full = filling;
    if (!is_torn && sample_is_wanted())
        sample_take(full->pixels);
    number += 1 + missed;
    dropped += missed + !is_used;
    full->number = number;
    full->captured_us = last_capture = now;
    filling = is_used ? NULL : full;
    unsteady_frames -= unsteady_frames > 0;
    enter(BLANKING, now, BLANKING_US);
    bring_up_report(STAGE_CAMERA, true, "camera ok");
    return is_used ? full : NULL;
}

uint32_t camera_exposure_time(const frame_t *frame, unsigned crop_row) {
    const uint32_t rows_after = FRAME_ROWS - FRAME_SCALE * (crop_top(crop_row) + CROP_ROWS / 2);
    /* The frame after a change was already being exposed when the change was made. */
    uint32_t exposure = frame->number == changed_after + 1 ? earlier_exposure : actual.exposure_us;
    exposure = exposure < actual.frame_us ? exposure : actual.frame_us;
    return frame->captured_us - rows_after * HIMAX_LINE_US - exposure / 2;
}

static void apply(void) {
    changed_after = number;
    earlier_exposure = actual.exposure_us;
    if (state >= BLANKING && !is_sampling && !himax_set_timing(&wanted, &actual))
        stop(board_micros(), "camera FAILED: I2C hung");
}

void camera_meter(const frame_t *frame, unsigned crop_row) {
    enum { STEP = 8 };
    if (frame->number - metered < METERING_FRAMES)
        return;
    metered = frame->number;
    uint32_t total = 0, count = 0;
    for (unsigned row = 0; row < CROP_ROWS; row += STEP) {
        for (unsigned column = 0; column < CROP_COLUMNS; column += STEP, count++) {
            const unsigned y = FRAME_SCALE * (crop_top(crop_row) + row);
            const unsigned x = FRAME_SCALE * (CROP_LEFT + column);
            const bool is_beside_green = SENSOR_IS_COLOUR && (x + y) % 2 == 0;
            total += frame->pixels[y * FRAME_COLUMNS + (x ^ is_beside_green)];
        }
    }
    brightness = total / count;
    if (!automatic || (unsigned)(brightness - TARGET_BRIGHTNESS + BRIGHTNESS_TOLERANCE) <=
                          2 * BRIGHTNESS_TOLERANCE)
        return;

    const uint32_t longest =
        wanted.frame_us < MAX_AUTOMATIC_US ? wanted.frame_us : MAX_AUTOMATIC_US;
    const uint32_t seen = brightness > TARGET_BRIGHTNESS / 2 ? brightness : TARGET_BRIGHTNESS / 2;
    uint32_t exposure = wanted.exposure_us * wanted.gain * TARGET_BRIGHTNESS / seen;
    uint8_t gain = 1;
    for (; exposure > longest && gain < MAX_GAIN; gain *= 2)
        exposure /= 2;
    exposure = exposure > longest ? longest : exposure < HIMAX_LINE_US ? HIMAX_LINE_US : exposure;
    if (exposure != wanted.exposure_us || gain != wanted.gain) {
        wanted = (himax_timing_t){wanted.frame_us, exposure, gain};
        apply();
    }
}

void camera_set_pace(uint32_t busy_us, uint32_t held_us) {
    /* With one buffer, the next capture waits for it, and for the exposure's I2C. */
    const uint32_t cycle_us = FRAME_ROWS * HIMAX_LINE_US + held_us + BLANKING_US + MILLISECONDS;
    const uint32_t needed_us = FRAME_BUFFERS < 2 && cycle_us > busy_us ? cycle_us : busy_us;
    uint32_t best_us = UINT32_MAX;
    for (unsigned rate = DEFAULT_FRAME_RATE; rate >= SLOWEST_DEFAULT_RATE; rate--) {
        const uint32_t frame_us = SECONDS / rate / HIMAX_LINE_US * HIMAX_LINE_US;
        const uint32_t between_us = (needed_us / frame_us + 1) * frame_us;
        if (between_us < best_us) {
            best_us = between_us;
            wanted.frame_us = SECONDS / rate;
        }
    }
}

bool camera_set(const set_camera_message_t *message) {
    const uint8_t rate = message->frame_rate, gain = message->gain;
    const bool is_gain = gain >= 1 && gain <= MAX_GAIN && !(gain & (gain - 1));
    if (rate < MIN_RATE || rate > MAX_FRAME_RATE || message->exposure_us > SECONDS / MIN_RATE ||
        (message->exposure_us && !is_gain))
        return false;
    automatic = !message->exposure_us;
    wanted.frame_us = SECONDS / rate;
    if (!automatic) {
        wanted.exposure_us = message->exposure_us;
        wanted.gain = gain;
    }
    unsteady_frames = 3;
    apply();
    return true;
}

void camera_describe(status_message_t *status) {
    status->frame_rate = actual.frame_us ? (SECONDS + actual.frame_us / 2) / actual.frame_us : 0;
    status->gain = actual.gain;
    status->exposure_us = actual.exposure_us;
    status->automatic_exposure = automatic;
    status->brightness = brightness;
    status->frames = number;
    status->dropped_frames = dropped;
    status->camera_restarts = restarts;
}
