#include "bring_up.h"

#include "board.h"
#include "settings.h"

#define STAGES 6
#define LINES 16u
#define BEAT_SHIFT 18 /* a beat is 0.26 s, and 16 make one round of the LED */

const volatile settings_t settings = {SETTINGS_MARKER, BUILD_ID, WIFI_OFF, "", ""};

static uint8_t working, reported;
static char lines[LINES][LINE_BYTES];
static uint32_t written;

void bring_up_report(uint8_t stage, bool works, const char *text) {
    if (!(reported & stage) || works != !!(working & stage))
        log_line(text);
    reported |= stage;
    working = works ? working | stage : working & ~stage;
}

uint8_t bring_up_stages(void) {
    return working;
}

void bring_up_blink(uint32_t now) {
    const unsigned beat = now >> BEAT_SHIFT & 15;
    unsigned failed = 1;
    while (working >> (failed - 1) & 1)
        failed++;
    board_led(failed > STAGES ? beat & 4 : beat < 2 * failed && beat % 2 == 0);
}

void log_line(const char *text) {
    char *line = lines[written++ % LINES];
    const char *parts[] = {"deckpilot: ", text};
    size_t length = 0;
    for (int part = 0; part < 2; part++) {
        for (const char *letter = parts[part]; *letter && length < LINE_BYTES - 2; letter++)
            line[length++] = *letter;
    }
    line[length++] = '\n';
    line[length] = '\0';
}

void log_build_id(void) {
    char text[] = "build ................";
    uint64_t id = settings.build_id;
    for (char *digit = text + sizeof text - 2; *digit == '.'; digit--, id >>= 4)
        *digit = "0123456789abcdef"[id & 15];
    log_line(text);
}

const char *log_peek(uint32_t *cursor) {
    if (written - *cursor > LINES)
        *cursor = written - LINES;
    return *cursor == written ? NULL : lines[*cursor % LINES];
}
