/* The block that `deckpilot flash` fills in. As built, Wi-Fi is off and there is no secret. */
#ifndef SETTINGS_H
#define SETTINGS_H

#include "deck_config.h"

typedef struct __attribute__((packed)) {
    char marker[16];
    uint64_t build_id;
    uint8_t wifi_mode;
    char ssid[WIFI_SSID_BYTES];
    char key[WIFI_KEY_BYTES];
} settings_t;

/* volatile, or the compiler would use the values that it was built with */
extern const volatile settings_t settings;

#endif
