/* CPX packets over SPI to the ESP32, which passes them on to the Wi-Fi client or the STM32. */
#ifndef CPX_H
#define CPX_H

#include "messages.h"

/* Call it often. It never waits. */
void cpx_poll(uint32_t now);
void cpx_describe(status_message_t *status);

#endif
