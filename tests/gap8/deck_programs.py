"""Small programs for the simulated deck. Each scene is a few statements on tiny drivers."""

import struct

from gap8_programs import build, numbers

from deckpilot.gap8.deck import SimulatedDeck
from deckpilot.gap8.image import flash_image

DRIVERS = r"""
#define R GAP8_REGISTER
#define HELPER __attribute__((unused)) static
enum { SPI = 0x1A102100, UART = 0x1A102200, I2C = 0x1A102280, CPI = 0x1A102480, TX = 0x10 };
enum { GATES = 0x1A102780, PADS = 0x1A104140, GPIO = 0x1A101000, PWM = 0x1A105000 };
enum { TIMER = 0x1B200400, LEVELS = 0x1A104100, PMU = 0x1A107000 };
GAP8_NOINIT volatile uint32_t scene;
GAP8_NOINIT uint8_t buffer[324 * 324], out[1024];

HELPER void show(uint32_t value) { gap8_print_hex(value); gap8_print(" "); }
HELPER void led(int on) { R(GPIO + 8) = (R(GPIO + 8) & ~4u) | on << 2; }
HELPER void sleep_on(unsigned event) {
    R(GAP8_EVENT_MASK) = 1u << event;
    gap8_sleep_on(GAP8_EVENT_WAIT);
}
/* At the bootloader's 50 MHz. */
HELPER void pause(uint32_t micros) {
    R(TIMER + 0x14) = 50 * micros;
    R(TIMER + 4) = 0x27;
    sleep_on(11);
}
HELPER void hear(void) { R(PADS + 8) &= ~(3u << 12); }
HELPER void allow(unsigned event) {
    R(event < 32 ? 0x1A106008 : 0x1A106004) &= ~(1u << event % 32);
}
HELPER void await(unsigned event) {
    for (uint32_t got; (got = R(GAP8_FC_POP_SOC_EVENT)) != (1u << 31 | event);)
        if (!got) sleep_on(27);
    GAP8_COMPILER_BARRIER();
}
HELPER void fll(uint32_t base, uint32_t hz) { R(base + 4) = 0x84000000 | hz / 32768; }
HELPER void ask_voltage(uint32_t millivolts) {
    R(LEVELS) = (R(LEVELS) & 0xFFFF) | (millivolts - 550) / 50 << 16;
    R(PMU) = 1 << 19 | 7;
}
HELPER void queue(uint32_t channel, const void *data, uint32_t bytes, uint32_t mode) {
    GAP8_COMPILER_BARRIER();
    R(channel) = (uint32_t)data;
    R(channel + 4) = bytes;
    R(channel + 8) = 0x10 | mode;
}

HELPER void camera_clock(void) {
    R(GATES) |= 1 << 5 | 1 << 9;
    R(PWM + 0x104) = 1;
    R(PWM + 4) = 1 << 12;
    R(PWM + 8) = 10 << 16 | 1;
    R(PWM + 12) = 2 << 16 | 5;
    R(PWM) = 1;
}
static uint8_t i2c_divider = 40;
HELPER void put(uint16_t at, uint8_t value) {
    const uint8_t all[] = {0xE0, 0, i2c_divider, 0, 0x80, 0x48,
                           0xC0, 3, 0x80, at >> 8, at, value, 0x20};
    memcpy(out, all, sizeof all);
    allow(11);
    queue(I2C + TX, out, sizeof all, 0);
    await(11);
}
HELPER void put16(uint16_t at, uint16_t value) { put(at, value >> 8); put(at + 1, value); }
HELPER uint8_t get(uint16_t at) {
    const uint8_t all[] = {0xE0, 0, 40, 0, 0x80, 0x48, 0x80, at >> 8, 0x80, at,
                           0, 0x80, 0x49, 0x60, 0x20};
    memcpy(out, all, sizeof all);
    allow(11);
    queue(I2C, buffer, 1, 0);
    queue(I2C + TX, out, sizeof all, 0);
    await(11);
    return buffer[0];
}
/* 162x162 at 5 MHz: lines of 50 us, frames of 10 ms, and 2 ms at a gain of 2. */
HELPER void configure(void) {
    camera_clock();
    put(0x0383, 3); put(0x0387, 3); put(0x0390, 3); put(0x0101, 3); put(0x1012, 1);
    put(0x2100, 0); put(0x3060, 0x0B); put(0x0205, 0x10);
    put16(0x0342, 250); put16(0x0340, 200); put16(0x0202, 40);
}
HELPER void stream(void) { put(0x0104, 1); put(0x0100, 1); }
HELPER void capture(uint32_t bytes, uint32_t mode) {
    allow(18);
    queue(CPI, buffer, bytes, 2);
    R(CPI + 0x20) = 1u << 31 | mode;
    await(18);
    R(CPI + 0x20) = 0;
    led(1);
}

static uint32_t spi_settings = 4;
HELPER void transfer(uint32_t bytes) {
    static uint32_t opening[3], closing = 9u << 28 | 1;
    opening[0] = spi_settings;
    opening[1] = 1u << 28;
    opening[2] = 12u << 28 | (8 * bytes - 1);
    queue(SPI, buffer, bytes, 4);
    queue(SPI + TX, opening, sizeof opening, 0);
    queue(SPI + TX, out, bytes, 0);
    await(4);
    queue(SPI + TX, &closing, 4, 0);
    await(23);
}
HELPER void exchange(void) {
    R(GPIO + 8) |= 8;
    await(42);
    R(GPIO + 8) &= ~8u;
    transfer(128);
}
HELPER void send(uint8_t target, uint8_t function, const char *data, uint8_t bytes) {
    const uint8_t header[] = {bytes + 2, 0, 0x60 | target, function};
    memcpy(out, header, 4);
    memcpy(out + 4, data, bytes);
    exchange();
}
#define WIFI(text) send(2, 4, text, sizeof text - 1)
HELPER void access_point(void) { WIFI("\x10" "deck"); WIFI("\x11" "12345678"); WIFI("\x20\x01"); }
/* Shows the first word of whatever the ESP32 offers. */
HELPER void listen(void) {
    for (out[0] = 0;; show(*(uint32_t *)buffer)) { await(42); transfer(128); }
}
"""


class Scenes:
    """Named C statements, compiled into one program."""

    def __init__(self, folder, statements):
        self.names = list(statements)
        cases = "".join(f"case {i}: {{ {c} }} break;\n" for i, c in enumerate(statements.values()))
        main = f"int main(void) {{ switch (scene) {{ {cases} }} return 0; }}"
        self.program = build(folder, DRIVERS + main)

    def run(self, name, seconds=0.0, scene=None, **options):
        choice = {self.program.symbols["scene"]: struct.pack("<I", self.names.index(name))}
        deck = SimulatedDeck(flash_image(self.program, choice), self.program, **options)
        deck.scene = scene or deck.scene
        deck.run(seconds)
        return deck

    def buffer(self, deck, size):
        return deck.read(self.program.symbols["buffer"], size)


def shown(deck):
    return numbers(deck.console)
