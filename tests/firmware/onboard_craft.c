/* The on-board logic for Python, with a craft whose every call goes to one callback. */
#include <string.h>

#include "onboard.h"

#define EXPORT __attribute__((visibility("default")))

static onboard_t onboard;
static int (*report)(const char *call, const void *data, size_t size);

void craft_send(const uint8_t *message, size_t length) {
    report("send", message, length);
}

bool craft_take_control(void) {
    return report("take_control", "", 0);
}

void craft_reset_estimator(void) {
    report("reset_estimator", "", 0);
}

void craft_set_velocity(const float velocity[3], float yaw_rate, bool insist) {
    const float values[] = {velocity[0], velocity[1], velocity[2], yaw_rate};
    report(insist ? "insist" : "set_velocity", values, sizeof values);
}

void craft_stop(void) {
    report("stop", "", 0);
}

void craft_print(const char *phase, const char *reason) {
    char line[200];
    report("print", line, strlen(strcat(strcat(strcpy(line, phase), ": "), reason)));
}

EXPORT onboard_parameters_t *boot(int (*callback)(const char *, const void *, size_t)) {
    report = callback;
    memset(&onboard, 0, sizeof onboard);
    onboard_init(&onboard);
    return &onboard.parameters;
}

EXPORT void receive(const uint8_t *bytes, size_t count, uint32_t now) {
    onboard_receive(&onboard, bytes, count, now);
}

/* Returns how many predictions have been taken as the person. */
EXPORT uint32_t step(const craft_t *craft) {
    onboard_step(&onboard, craft);
    return onboard.used_predictions;
}
