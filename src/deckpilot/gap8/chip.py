"""The facts about the GAP8 and the runtime's memory layout that C and Python share."""

CORES = 8

L1_BASE = 0x1000_0000
L1_BYTES = 64 * 1024
L1_BANKS = 16
L2_BASE = 0x1C00_0000
L2_BYTES = 512 * 1024
FC_RAM_BASE = 0x1B00_0000
FC_RAM_BYTES = 16 * 1024

# The deck's two memories, as the HyperBus addresses them.
EXTERNAL_RAM_BASE = 0
EXTERNAL_RAM_BYTES = 8 * 1024 * 1024
FLASH_BASE = 0x0100_0000
FLASH_BYTES = 64 * 1024 * 1024
# Where in flash the bootloader puts an image. It lies below that itself.
FLASH_IMAGE_OFFSET = 0x4_0000
# Long reads, for each cycle of the cluster, at the deck's two clocks. Measured on GVSoC.
EXTERNAL_BYTES_PER_CYCLE = 1.17

# The boot ROM keeps its own data from these addresses up, so it cannot load anything there.
ROM_L2_LIMIT = 0x1C07_8000
ROM_FC_RAM_LIMIT = 0x1B00_3000

# Bitcraze's bootloader runs from these addresses up. Its checker wants a segment's end below them.
BOOTLOADER_L2_LIMIT = 0x1C06_0000
BOOTLOADER_FC_RAM_LIMIT = 0x1B00_2000
# It copies this much of a segment at L2_BASE last, whatever the segment's size.
BOOTLOADER_VECTOR_BYTES = 0x94
MAX_SEGMENTS = 16

# The UART between the GAP8 and the Crazyflie's STM32.
DECK_BAUD = 115_200

ICACHE_BYTES = 4 * 1024
FC_ICACHE_BYTES = 1024
ICACHE_LINE_BYTES = 16
ICACHE_WAYS = 4

# The SDK declares a length of 16 bits. Silicon is reported to keep 15, and to signal success.
DMA_MAX_BYTES = 32_764
DMA_BYTES_PER_CYCLE = 8
DMA_COUNTERS = 16

REFERENCE_HZ = 32_768
# Both limits need a supply of 1.2 V.
CLUSTER_MAX_HZ = 175_000_000
FC_MAX_HZ = 250_000_000
# After a reset, and in the bootloader.
RESET_HZ = 50_000_000
# What the deck's firmware sets: 41 times the camera's clock. The FC's also drives L2 and the
# peripherals, so the ratio of the two shows in the cluster's cycles.
FC_DECK_HZ = 246_000_000
CLUSTER_DECK_HZ = CLUSTER_MAX_HZ
# What the runtime sets: the same ratio, within the limits at any supply voltage.
CLUSTER_START_HZ = 87_000_000
FC_START_HZ = CLUSTER_START_HZ * FC_DECK_HZ // CLUSTER_DECK_HZ

# L1 holds the runtime's mailbox, the stacks, then the application's area, which starts in bank 0.
CLUSTER_STACK_BYTES = 768
CLUSTER_STACKS_BASE = L1_BASE + 4 * L1_BANKS
L1_FREE_BASE = CLUSTER_STACKS_BASE + CORES * CLUSTER_STACK_BYTES
L1_FREE_BYTES = L1_BASE + L1_BYTES - L1_FREE_BASE

FC_STACK_BYTES = 8 * 1024
FC_STACK_BASE = FC_RAM_BASE + FC_RAM_BYTES - FC_STACK_BYTES

HEADER_NAME = "gap8_chip.h"


def c_header() -> str:
    """The text of `gap8_chip.h`: every number above, prefixed GAP8_, for C and assembly."""
    defines = "".join(
        f"#define GAP8_{name} {value:{'#x' if name.endswith(('_BASE', '_LIMIT')) else 'd'}}\n"
        for name, value in globals().items()
        if name.isupper() and isinstance(value, int)
    )
    return (
        "/* Facts about the GAP8, generated from deckpilot.gap8.chip. */\n"
        f"#ifndef GAP8_CHIP_H\n#define GAP8_CHIP_H\n\n{defines}\n#endif\n"
    )
