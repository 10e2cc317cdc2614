/* The PWM timers. Channel 0 of timer 0 is the camera's clock, of which only the rate matters. */
#include "machine.h"

#define PWM 0x1A105000
#define PWM_CLOCKED 0x1A105104
#define TIMER_BYTES 0x40

#define START (1u << 0)
#define STOP (1u << 1)
#define UPDATE (1u << 2)
#define ON_REFERENCE (1u << 11)
#define SAWTOOTH (1u << 12)

enum { MODE, RANGE, CHANNEL_0 };
enum { ONLY_SETS = 0, TOGGLES = 3, ONLY_CLEARS = 4, NO_ACTION = 7 };

static uint32_t channel_period(const uint32_t *settings) {
    uint32_t low = bits(settings[RANGE], 15, 0), high = bits(settings[RANGE], 31, 16);
    uint32_t threshold = bits(settings[CHANNEL_0], 15, 0);
    uint32_t action = bits(settings[CHANNEL_0], 18, 16);
    bool counts_an_input = bits(settings[MODE], 10, 8);
    if (counts_an_input || high <= low || threshold < low || threshold > high ||
        action == ONLY_SETS || action == ONLY_CLEARS || action == NO_ACTION) {
        return 0;
    }
    uint32_t counts = settings[MODE] & SAWTOOTH ? (high - low + 1) * (action == TOGGLES ? 2 : 1)
                                                : 2 * (high - low);
    return counts * (bits(settings[MODE], 23, 16) + 1);
}

uint32_t pwm_output_hz(const Machine *m) {
    const PwmTimer *timer = &m->io.pwm[0];
    if (!(m->io.pwm_clocked & 1) || !timer->running || !timer->period) {
        return 0;
    }
    return (timer->on_reference ? GAP8_REFERENCE_HZ : m->soc.hz) / timer->period;
}

static void obey(PwmTimer *timer, uint32_t command) {
    if (command & UPDATE || (command & START && !timer->running)) {
        timer->period = channel_period(timer->settings);
        timer->on_reference = timer->settings[MODE] & ON_REFERENCE;
    }
    timer->running = command & START || (timer->running && !(command & STOP));
}

bool pwm_access(Machine *m, Access *access) {
    uint32_t number = (access->address - PWM) / TIMER_BYTES, offset = access->address % TIMER_BYTES;
    if (access->address == PWM_CLOCKED) {
        plain_register(access, &m->io.pwm_clocked);
    } else if (number >= PWM_TIMERS || offset > sizeof m->io.pwm->settings) {
        return false;
    } else if (offset) {
        plain_register(access, &m->io.pwm[number].settings[offset / 4 - 1]);
    } else if (!access->store) {
        return false;
    } else if (m->io.pwm_clocked >> number & 1) {
        obey(&m->io.pwm[number], access->value);
    }
    report_outputs(m);
    return true;
}
