/* What the files of the PMSIS port share. */
#ifndef PMSIS_PORT_H
#define PMSIS_PORT_H

#include "pmsis.h"

#include "board.h"

/* One transfer or task at a time, whose end wakes board_wait. */
typedef struct {
    pi_task_t task;
    volatile bool is_running;
} operation_t;

/* Returns the task to give to the driver. */
pi_task_t *operation_begin(operation_t *operation);
/* False if it is still running after this long. */
bool operation_await(const operation_t *operation, uint32_t micros);
void wake_from_interrupt(void);

bool port_camera_start(void);
bool port_spi_start(pi_device_t *gpio);
bool port_uart_start(void);
/* Through a fault of the silicon, one pad serves either the HyperBus or the UART's reception. Lend
 * it before any use of the external memory or flash; bytes that arrive meanwhile may be lost. */
void port_lend_hyperbus(bool lent);

#endif
