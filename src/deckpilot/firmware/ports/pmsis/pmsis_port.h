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

#endif
