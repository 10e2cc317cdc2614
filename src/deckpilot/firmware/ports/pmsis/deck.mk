# The deck's application on PMSIS. Include it in your Makefile, before the SDK's pmsis_rules.mk.
DECK_DIR := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
NETWORK_DIR := $(or $(wildcard $(DECK_DIR)/network),$(abspath $(DECK_DIR)/..))

PMSIS_OS = freertos
# The UART carries the application's messages, so printf must stay off it.
io = disable
MAIN_STACK_SIZE = 4096

APP_SRCS += $(wildcard $(DECK_DIR)/*.c) $(NETWORK_DIR)/network.c $(NETWORK_DIR)/network_weights.c
APP_SRCS += $(NETWORK_DIR)/network_external.c
APP_ASM_SRCS += $(NETWORK_DIR)/network_kernels.S
APP_INC += $(DECK_DIR) $(NETWORK_DIR)
APP_CFLAGS += -O2 -ffp-contract=off
