#include "wifi.h"

#include "bring_up.h"
#include "peers.h"
#include "settings.h"

enum { SET_SSID = 0x10, SET_KEY = 0x11, CONNECT = 0x20, JOINED = 0x31, CLIENT = 0x32 };

/* Nothing is acknowledged, and an ESP32 that missed the key would open a network without one. So
 * the texts are repeated, the key first and last. Connecting twice would crash it. */
static const uint8_t COMMANDS[] = {SET_KEY, SET_SSID, SET_KEY, SET_SSID, SET_KEY, CONNECT};
static unsigned composed;

bool wifi_has_output(void) {
    return settings.wifi_mode != WIFI_OFF && composed < sizeof COMMANDS;
}

size_t wifi_compose(uint8_t *out) {
    if (!wifi_has_output())
        return 0;
    size_t length = 0;
    const uint8_t command = out[length++] = COMMANDS[composed++];
    if (command == CONNECT) {
        out[length++] = settings.wifi_mode == WIFI_ACCESS_POINT;
        return length;
    }
    for (const volatile char *text = command == SET_KEY ? settings.key : settings.ssid; *text;)
        out[length++] = *text++;
    return length;
}

void wifi_delivered(void) {
    /* The ESP32 confirms having joined a network, but not having opened one. */
    if (settings.wifi_mode == WIFI_OFF)
        bring_up_report(STAGE_WIFI, true, "Wi-Fi is off in this image");
    else if (composed == sizeof COMMANDS && settings.wifi_mode == WIFI_ACCESS_POINT)
        bring_up_report(STAGE_WIFI, true, "Wi-Fi access point requested");
}

void wifi_receive(const uint8_t *bytes, size_t count) {
    if (count >= 1 && bytes[0] == JOINED)
        bring_up_report(STAGE_WIFI, true, "Wi-Fi joined");
    if (count >= 2 && bytes[0] == CLIENT) {
        log_line(bytes[1] ? "Wi-Fi client connected" : "Wi-Fi client left");
        peer_connect(PEER_HOST, bytes[1]);
    }
}
