/* How far the deck has got, shown on the LED and in lines of text. */
#ifndef BRING_UP_H
#define BRING_UP_H

#include <stdbool.h>

#include "messages.h"

#define LINE_BYTES 64

/* Records whether a stage works, and logs `text` if that is news. */
void bring_up_report(uint8_t stage, bool works, const char *text);
uint8_t bring_up_stages(void);
/* Call it often. n flashes and a pause mean that stage n is the first that does not work; one
 * second on and one off, that all do. */
void bring_up_blink(uint32_t now);

void log_line(const char *text);
void log_build_id(void);
/* The line at a reader's cursor, or NULL. The reader adds 1 to the cursor once it has sent it. */
const char *log_peek(uint32_t *cursor);

#endif
