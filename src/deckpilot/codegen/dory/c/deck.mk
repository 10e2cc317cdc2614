# The deck's application on PMSIS, with DORY's network. Include it before the SDK's pmsis_rules.mk.
DECK_DIR := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
include $(DECK_DIR)/../network.mk

# The UART carries the application's messages, so printf must stay off it.
io = disable
MAIN_STACK_SIZE = 4096

# dory_cluster.c includes pmsis_cluster.c.
APP_SRCS += $(filter-out %/pmsis_cluster.c,$(wildcard $(DECK_DIR)/*.c))
APP_INC += $(DECK_DIR)
