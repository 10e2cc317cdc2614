/* The supply voltage, and the two clocks that depend on it. */
#include "bare.h"
#include "gap8_startup.h"

/* The regulator has a nominal and a low operating point, each with a voltage of its own. */
#define REGULATOR 0x1A104100
#define LOW_POINT_SHIFT 16
#define VOLTAGE_MASK 0x1Fu
#define VOLTAGE_1200_MV ((1200u - 550) / 50)
#define SLEEP_CONTROL 0x1A104104
#define WOKE_AT_LOW_POINT (1u << 14)

#define PMU_COMMAND 0x1A107000
#define PMU_EVENT_MASK 0x1A10700C
#define PMU_FLAGS 0x1A107010
#define PMU_ISLAND_EVENTS 0x07
#define PMU_DONE_FLAGS 0x18
#define PMU_RUN_SEQUENCE(number) (1u << (16 + (number)) | 3u << 1 | 1u)
#define TO_NOMINAL_POINT 2
#define TO_LOW_POINT 3
#define EVENT_SEQUENCE_DONE 37

#define TIMEOUT_MICROS 100000
#define SETTLE_MICROS 2000
#define LOCK_POLL_MICROS 100

_Static_assert(GAP8_FC_DECK_HZ <= GAP8_FC_MAX_HZ, "the FC's clock is above the chip's limit");

/* A voltage takes effect when its point is entered, so it goes into the point not in use. */
static bool raise_voltage(void) {
    GAP8_REGISTER(GAP8_POWER) |= GAP8_POWER_BY_SOFTWARE;
    bool is_low = GAP8_REGISTER(SLEEP_CONTROL) & WOKE_AT_LOW_POINT;
    unsigned used = is_low ? LOW_POINT_SHIFT : 0, spare = LOW_POINT_SHIFT - used;
    uint32_t voltages = GAP8_REGISTER(REGULATOR);
    if ((voltages >> used & VOLTAGE_MASK) == VOLTAGE_1200_MV) {
        return true;
    }
    GAP8_REGISTER(REGULATOR) = (voltages & ~(VOLTAGE_MASK << spare)) | VOLTAGE_1200_MV << spare;
    GAP8_REGISTER(PMU_EVENT_MASK) = PMU_ISLAND_EVENTS;
    GAP8_REGISTER(PMU_FLAGS) = PMU_DONE_FLAGS;
    event_enable(EVENT_SEQUENCE_DONE);
    GAP8_REGISTER(PMU_COMMAND) = PMU_RUN_SEQUENCE(is_low ? TO_NOMINAL_POINT : TO_LOW_POINT);
    bool is_done = event_await(EVENT_SEQUENCE_DONE, TIMEOUT_MICROS);
    GAP8_REGISTER(PMU_FLAGS) = PMU_DONE_FLAGS;
    delay(SETTLE_MICROS);
    return is_done;
}

/* The output keeps running meanwhile, so a loop that never locks cannot stop the FC. */
static bool tune(uint32_t fll, uint32_t hz) {
    uint32_t multiple = hz / GAP8_REFERENCE_HZ, tolerance = multiple / 100;
    GAP8_REGISTER(fll + GAP8_FLL_FACTORS) =
        GAP8_FLL_CLOSED_LOOP | 1u << GAP8_FLL_DIVIDER_SHIFT | multiple;
    if (fll == GAP8_FC_FLL) {
        time_set_clock(multiple);
    }
    for (uint32_t waited = 0; waited < TIMEOUT_MICROS; waited += LOCK_POLL_MICROS) {
        delay(LOCK_POLL_MICROS);
        uint32_t measured = GAP8_REGISTER(fll + GAP8_FLL_STATUS) & 0xFFFF;
        if (measured + tolerance >= multiple && measured <= multiple + tolerance) {
            delay(SETTLE_MICROS);
            return true;
        }
    }
    return false;
}

bool clocks_start(void) {
    gap8_seed_fll(GAP8_FC_FLL);
    if (tune(GAP8_FC_FLL, GAP8_RESET_HZ) && raise_voltage() && tune(GAP8_FC_FLL, GAP8_FC_DECK_HZ)) {
        return true;
    }
    tune(GAP8_FC_FLL, GAP8_RESET_HZ);
    return false;
}

bool cluster_clock_start(void) {
    bool has_full_voltage = fc_hz() > GAP8_RESET_HZ;
    gap8_seed_fll(GAP8_CLUSTER_FLL);
    return tune(GAP8_CLUSTER_FLL, has_full_voltage ? GAP8_CLUSTER_DECK_HZ : GAP8_RESET_HZ);
}
