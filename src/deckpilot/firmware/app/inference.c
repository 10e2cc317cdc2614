#include "inference.h"

#include "attitude.h"
#include "board.h"
#include "bring_up.h"
#include "bus.h"
#include "camera.h"
#include "picture.h"
#include "results.h"

/* What a run may take longer than the self-test's, and what a long result takes over Wi-Fi. */
#define SPARE_SHARE 32
#define SPARE_US 1000
#if RESULT_IS_LONG
#define SENDING_US (1000 + RESULT_BYTES * 8 / 5)
#else
#define SENDING_US 0
#endif
#define COPY_L1_BYTES (PICTURE_IS_COPIED * PICTURE_L1_BYTES)
#define L1_BYTES (NETWORK_L1_BYTES > COPY_L1_BYTES ? NETWORK_L1_BYTES : COPY_L1_BYTES)
#define FREES_FRAME_EARLY (PICTURE_IS_COPIED && FRAME_BUFFERS)

static struct {
    const uint8_t *frame;
    unsigned crop_row;
    volatile bool has_picture;
    float states[NETWORK_STATES + 1];
    void *l1;
} job;
static prediction_t running, finished;
static enum { IDLE, AWAITS_FRAME_ALONE, RUNNING } state;
static frame_t *held;
static uint32_t began, released;
static bool has_damaged_weights;
static set_crop_message_t crop = {.row = CENTRE_CROP_ROW};

/* On all 8 cores. */
static void run_network(void *unused) {
    (void)unused;
    const picture_t picture = picture_prepare(job.frame, job.crop_row, job.l1);
    if (FREES_FRAME_EARLY)
        job.has_picture = true;
    float *const outputs = RESULT_IS_LONG ? result_floats : running.outputs;
    network_run(picture.pixels, picture.row_stride, job.states, outputs, job.l1);
}

/* In the scratch, the network would overwrite a frame that is still being sent. */
static void run_if_free(void) {
    if (FRAME_BUFFERS || held->users == 1) {
        state = RUNNING;
        began = board_micros();
        bus_begin_run();
        board_cluster_begin(run_network, NULL);
    }
}

static void release_frame(void) {
    if (held) {
        held->users--;
        released = board_micros();
    }
    held = NULL;
}

static void launch(frame_t *frame, float pitch, float roll, int crop_row) {
    pitch += (float)(crop_row - CENTRE_CROP_ROW) * PITCH_PER_CROP_ROW;
    const float states[] = MODEL_STATES(pitch, roll, (float)crop_row);
    (void)pitch, (void)roll;
    __builtin_memcpy(job.states, states, sizeof states);
    job.frame = frame->pixels;
    job.crop_row = crop_row;
    job.has_picture = false;
    held = frame;
    state = AWAITS_FRAME_ALONE;
    run_if_free();
}

static void draw_test_pattern(frame_t *frame) {
    uint8_t *pixel = frame->pixels;
    for (unsigned row = 0; row < FRAME_ROWS; row++) {
        for (unsigned column = 0; column < FRAME_COLUMNS; column++)
            *pixel++ = (row / 8 * 37 + column / 8 * 101 + row * column / 16) & 0xFF;
    }
}

static bool is_known_answer(const prediction_t *prediction) {
#if RESULT_IS_LONG
    (void)prediction;
    return result_passes_self_test();
#else
    static const float expected[] = SELF_TEST_OUTPUTS;
    for (int i = 0; i < PREDICTION_OUTPUTS; i++) {
        if (!is_as_expected(prediction->outputs[i], expected[i]))
            return false;
    }
    return true;
#endif
}

static bool passes_self_test(void) {
    frame_t *frame = frame_take();
    draw_test_pattern(frame);
    launch(frame, SELF_TEST_PITCH, SELF_TEST_ROLL, SELF_TEST_CROP_ROW);
    const prediction_t *result;
    while (!(result = inference_poll(board_micros())) && bring_up_stages() & STAGE_CLUSTER)
        board_wait(MILLISECONDS);
    if (result) {
        const uint32_t run_us = result->fields.finished_us - began;
        camera_set_pace(run_us + run_us / SPARE_SHARE + SPARE_US + SENDING_US, released - began);
    }
    return result && is_known_answer(result);
}

void inference_start(void) {
    job.l1 = board_cluster_start(L1_BYTES);
    bring_up_report(STAGE_CLUSTER, job.l1, job.l1 ? "cluster ok" : "cluster FAILED to start");
    has_damaged_weights = !bus_start();
    if (has_damaged_weights) {
        bring_up_report(STAGE_SELF_TEST, false, "self-test FAILED: weights missing or damaged");
    } else if (job.l1) {
        const bool passed = passes_self_test();
        bring_up_report(STAGE_SELF_TEST, passed, passed ? "self-test ok" : "self-test FAILED");
    }
}

bool inference_is_idle(void) {
    return state == IDLE && bring_up_stages() & STAGE_SELF_TEST;
}

/* A frozen picture shows a person who stays as far off, however near the drone comes. */
static bool repeats_the_last(const frame_t *frame) {
    static uint32_t last;
    const uint32_t before = last;
    last = 1;
    for (unsigned at = 0; at < FRAME_BYTES; at += FRAME_BYTES / 495)
        last = last * 16777619 ^ frame->pixels[at];
    return last == before;
}

void inference_begin(frame_t *frame) {
    int row = crop.row;
    if (crop.gimbal) {
        const attitude_t middle = attitude_at(camera_exposure_time(frame, CENTRE_CROP_ROW));
        row = gimbal_row(middle, crop.row, FOCAL_PIXELS, FIRST_CROP_ROW, LAST_CROP_ROW);
    }
    /* The shutter rolls, so the moment depends on the crop. */
    const uint32_t exposed = camera_exposure_time(frame, row);
    const attitude_t attitude = attitude_at(exposed);
    if (FRAME_BUFFERS)
        launch(frame, attitude.pitch, attitude.roll, row);
    running.fields = (prediction_message_t){
        .frame = frame->number,
        .exposed_us = exposed,
        .captured_us = frame->captured_us,
        .attitude_age_us = attitude.age_us,
        .pitch = attitude.pitch,
        .roll = attitude.roll,
        .crop_row = row,
        .flags = attitude.age_us > ATTITUDE_STALE_US ? FLAG_STALE_ATTITUDE : 0,
    };
    running.fields.flags |= repeats_the_last(frame) ? FLAG_REPEATED_FRAME : 0;
    camera_meter(frame, row);
    if (!FRAME_BUFFERS) /* only now, since the network overwrites the frame */
        launch(frame, attitude.pitch, attitude.roll, row);
}

const prediction_t *inference_poll(uint32_t now) {
    if (state == AWAITS_FRAME_ALONE)
        run_if_free();
    if (state != RUNNING || !(bring_up_stages() & STAGE_CLUSTER))
        return NULL;
    if (job.has_picture)
        release_frame();
    if (!board_cluster_done()) {
        if (later_by(now, began) > INFERENCE_PATIENCE_US) {
            bus_end_run(true);
            bring_up_report(STAGE_CLUSTER, false, "cluster FAILED: the network never ended");
        }
        return NULL;
    }
    bus_end_run(false);
    release_frame();
    state = IDLE;
    finished = running;
    finished.fields.finished_us = now;
    return &finished;
}

bool inference_set_crop(const set_crop_message_t *message) {
    if (message->gimbal > 1 || (!message->gimbal && (unsigned)(message->row - FIRST_CROP_ROW) >
                                                        LAST_CROP_ROW - FIRST_CROP_ROW))
        return false;
    crop = *message;
    return true;
}

void inference_describe(status_message_t *status) {
    status->traits = MODEL_TRAITS | (STREAMS_FREELY ? 0 : TRAIT_SHORT_OF_FRAMES) |
                     (has_damaged_weights ? TRAIT_DAMAGED_WEIGHTS : 0);
    status->gimbal = crop.gimbal;
    status->crop_row = crop.row;
}
