/* gap8_external.h on the vendor's HyperBus driver. It needs nothing else of the deck's port. */
#include "pmsis.h"

#include "gap8_external.h"

#define COPY_MICROS 100000
#define POLL_MICROS 100

static pi_device_t device;
static bool (*source)(gap8_transfer_t *);
static volatile bool is_busy, is_copying, is_notified;

void gap8_external_start(void) {
    static struct pi_hyper_conf config;
    source = NULL;
    if (!device.config) {
        pi_hyper_conf_init(&config);
        pi_open_from_conf(&device, &config);
        pi_hyper_open(&device);
    }
}

/* Opened for the RAM, the driver passes addresses on as they are, so it reaches the flash too. */
static void begin(const gap8_transfer_t *transfer, pi_task_t *task) {
    if (transfer->is_write) {
        pi_hyper_write_async(&device, transfer->external, transfer->l2, transfer->bytes, task);
    } else {
        pi_hyper_read_async(&device, transfer->external, transfer->l2, transfer->bytes, task);
    }
}

static void end_copy(void *unused) {
    (void)unused;
    is_copying = false;
}

bool gap8_external_copy(const gap8_transfer_t *transfer) {
    static pi_task_t ended;
    if (is_busy || is_copying) {
        return false;
    }
    if ((is_copying = transfer->bytes > 0)) {
        begin(transfer, pi_task_callback(&ended, end_copy, NULL));
    }
    for (int waited = 0; is_copying && waited < COPY_MICROS; waited += POLL_MICROS) {
        pi_time_wait_us(POLL_MICROS);
    }
    return !is_copying;
}

/* This and `answer` run in PMSIS's task for callbacks. The driver's interrupt would start a
 * transfer twice if it were queued from there. */
static void carry_on(void *unused) {
    static pi_task_t ended;
    gap8_transfer_t transfer;
    while ((is_busy = source && source(&transfer)) && !transfer.bytes) {
    }
    if (is_busy) {
        begin(&transfer, pi_task_callback(&ended, carry_on, unused));
    }
}

static void answer(void *unused) {
    is_notified = false;
    if (!is_busy) {
        carry_on(unused);
    }
}

/* In an interrupt. A task must not be in the queue twice. */
static void take_notification(void *unused) {
    static pi_task_t notified;
    if (!is_notified) {
        is_notified = true;
        pi_task_push(pi_task_callback(&notified, answer, unused));
    }
}

static pi_callback_t notification;

void gap8_external_serve(bool (*next)(gap8_transfer_t *)) {
    pi_callback_init(&notification, take_notification, NULL);
    source = next;
}

/* The SDK's call leaves the core's event mask as it found it. */
void gap8_external_notify(void) {
    pi_cl_send_callback_to_fc(&notification);
}
