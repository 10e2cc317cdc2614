/* What the application needs of the AI-deck. A port implements it, bare-metal or on PMSIS.
 *
 * Everything is called from one loop on the controller core. Nothing waits for ever, and apart
 * from the start functions, the I2C functions and board_wait, nothing waits for long. Buffers lie
 * in L2, are word-aligned, and belong to the port until their transfer is done or aborted.
 */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BOARD_CAMERA_HZ 6000000u
#define BOARD_UART_BAUD 115200u

/* Lights the LED first. Then supply voltage, clocks, pads, timer, UART, I2C and SPI. If the clocks
 * fail, it returns false with the LED and the timer still working. */
bool board_start(void);
/* Microseconds. They wrap around at 2^32, the first time about a second after the start. */
uint32_t board_micros(void);
/* Sleeps for at most this long. It returns early if, since its last return, a capture, an SPI
 * transfer, a UART write or the cluster's task has ended, or the ESP32 has become ready. */
void board_wait(uint32_t micros);
void board_led(bool on);

/* Returns this much word-aligned L1, or NULL if the cluster did not start. */
void *board_cluster_start(size_t l1_bytes);
/* Runs the task on all 8 cores. */
void board_cluster_begin(void (*task)(void *), void *argument);
bool board_cluster_done(void);

/* The sensor's clock, at BOARD_CAMERA_HZ within 1%. */
void board_camera_clock(bool on);
/* The sensor's registers. False if the bus hung; an absent sensor may just read wrong. */
bool board_camera_write(uint16_t address, uint8_t value);
bool board_camera_read(uint16_t address, uint8_t *value);
/* Receives the next whole frame, whose size the caller has set in the sensor. */
void board_capture_begin(uint8_t *pixels, size_t bytes);
bool board_capture_done(void);
void board_capture_abort(void);

/* The line on which the GAP8 asks the ESP32 for a transfer. */
void board_spi_request(bool raised);
/* Whether the ESP32 has raised its line for a transfer that has not begun yet. */
bool board_spi_ready(void);
/* Exchanges a multiple of 4 bytes. Chip select stays asserted afterwards unless `is_last`. */
void board_spi_begin(const void *sent, void *received, size_t bytes, bool is_last);
bool board_spi_done(void);
/* Ends any transfer, releases chip select and sets the unit up afresh. */
void board_spi_abort(void);

/* The bytes that have arrived. The port holds at least 256 between calls. */
size_t board_uart_read(uint8_t *bytes, size_t capacity);
/* Drives the transmit pin, or leaves its wire to other decks, as it does from the start. */
void board_uart_drive(bool on);
/* Only while the pin is driven. */
void board_uart_begin(const void *bytes, size_t count);
bool board_uart_done(void);

/* Through a fault of the silicon, one pad serves either the HyperBus or the UART's reception. Lend
 * it before any use of gap8_external.h's transfers; bytes that arrive meanwhile may be lost. While
 * it is lent, the port serves the source of transfers, which does not end board_wait. */
void port_lend_hyperbus(bool lent);

/* The application, which the port's main calls. */
_Noreturn void deck_run(void);

#endif
