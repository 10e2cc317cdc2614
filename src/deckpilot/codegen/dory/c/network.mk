# DORY's network behind network.h. Include it in your Makefile, before the SDK's pmsis_rules.mk.
NETWORK_DIR := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
DORY_DIR := $(NETWORK_DIR)/dory

# dory_team.c includes dory_network.c, and dory_main.c is DORY's own test program.
APP_SRCS += $(filter-out %/dory_main.c %/dory_network.c,$(wildcard $(DORY_DIR)/src/*.c))
APP_SRCS += $(NETWORK_DIR)/network.c $(NETWORK_DIR)/dory_team.c
APP_INC += $(NETWORK_DIR) $(DORY_DIR)/inc
APP_CFLAGS += -O2 -ffp-contract=off -w -DNUM_CORES=8 -DGAP_SDK=1 -DTARGET_CHIP_FAMILY_GAP8
APP_CFLAGS += -DUSE_HYPERFLASH -DUSE_HYPERRAM -DFS_READ_FS
# As in DORY's Makefile. Do not add SINGLE_CORE_DMA: together, they leave core 0 alone at a barrier.
APP_CFLAGS += -DALWAYS_BLOCK_DMA_TRANSFERS

PMSIS_OS = freertos
# DORY's DMA code uses PulpOS's names for these three.
APP_CFLAGS += -DARCHI_MCHAN_DEMUX_ADDR=0x204400 -DARCHI_CL_EVT_DMA0=CL_IRQ_DMA0
APP_CFLAGS += -Deu_evt_maskWaitAndClr=hal_eu_evt_mask_wait_and_clr

READFS_FILES += $(wildcard $(DORY_DIR)/hex/*_weights.hex)
