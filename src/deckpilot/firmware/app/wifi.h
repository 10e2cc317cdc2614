/* Asks the ESP32 to start its Wi-Fi, which stock firmware leaves off. */
#ifndef WIFI_H
#define WIFI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Writes the next command and returns its length, or 0 if all are sent. */
size_t wifi_compose(uint8_t *out);
bool wifi_has_output(void);
/* Tells it that the packet which was composed last has reached the ESP32. */
void wifi_delivered(void);
void wifi_receive(const uint8_t *bytes, size_t count);

#endif
