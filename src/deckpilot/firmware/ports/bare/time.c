/* Microseconds from the FC's cycle timer, and sleeping until one of them. */
#include "bare.h"

#define TIMER 0x1B200400
#define TIMER_COMPARE 0x10
#define TIMER_RAISE_EVENT (1u << 2)
#define UPPER_TIMER_CONTROL 4

#define MICROS_PER_SECOND 1000000u
/* The counter must be read at least once in each of its laps, which take 17 s. */
#define LONGEST_SLEEP_MICROS MICROS_PER_SECOND

static uint32_t hz;
static uint32_t last_count;
/* Both have 32 bits of fraction. */
static uint32_t micros_per_cycle;
static uint64_t micros;

/* Both counts start a second before they wrap, so that a fault there shows in every run. */
void time_start(void) {
    GAP8_REGISTER(TIMER + GAP8_TIMER_CONTROL) = 0;
    GAP8_REGISTER(TIMER + UPPER_TIMER_CONTROL) = 0;
    GAP8_REGISTER(TIMER + GAP8_TIMER_COUNT) = last_count = -GAP8_FC_DECK_HZ;
    GAP8_REGISTER(TIMER + GAP8_TIMER_CONTROL) = GAP8_TIMER_RUN | TIMER_RAISE_EVENT;
    micros = (uint64_t)-MICROS_PER_SECOND << 32;
    time_set_clock(GAP8_RESET_HZ / GAP8_REFERENCE_HZ);
}

void time_set_clock(uint32_t multiple) {
    board_micros();
    hz = multiple * GAP8_REFERENCE_HZ;
    /* 2^32 * 10^6 / hz, arranged to fit 32 bits. */
    micros_per_cycle = (1u << 26) / GAP8_REFERENCE_HZ * MICROS_PER_SECOND / multiple << 6;
}

uint32_t fc_hz(void) {
    return hz;
}

uint32_t board_micros(void) {
    uint32_t count = GAP8_REGISTER(TIMER + GAP8_TIMER_COUNT);
    micros += (uint64_t)(count - last_count) * micros_per_cycle;
    last_count = count;
    return (uint32_t)(micros >> 32);
}

bool sleep_before(uint32_t deadline_micros) {
    uint32_t left = deadline_micros - board_micros();
    if ((int32_t)left <= 0) {
        return false;
    }
    left = left < LONGEST_SLEEP_MICROS ? left : LONGEST_SLEEP_MICROS;
    uint32_t alarm = last_count + left * (hz / MICROS_PER_SECOND);
    GAP8_REGISTER(TIMER + TIMER_COMPARE) = alarm;
    /* The timer only compares for equality: an alarm that has passed would come a lap late. */
    if ((int32_t)(alarm - GAP8_REGISTER(TIMER + GAP8_TIMER_COUNT)) > 0) {
        events_sleep();
    }
    return true;
}
