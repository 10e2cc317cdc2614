/* Everything lives in L2. The toolchain checks the size, so that it can say what is lacking. */
PHDRS {
    loaded PT_LOAD;
    unloaded PT_LOAD;
}

SECTIONS {
    . = GAP8_L2_BASE;
    .text : { KEEP(*(.gap8_vectors)) *(.text .text.*) } :loaded
    .rodata : ALIGN(4) { *(.rodata .rodata.* .srodata .srodata.*) } :loaded
    .data : ALIGN(4) { *(.data .data.* .sdata .sdata.*) . = ALIGN(4); } :loaded

    /* Below .bss, because the boot ROM cannot place inputs at the top of L2. */
    .noinit (NOLOAD) : ALIGN(4) { *(.bss.gap8_noinit) } :unloaded
    .bss (NOLOAD) : ALIGN(4) {
        gap8_bss_start = .;
        *(.bss .bss.* .sbss .sbss.* COMMON)
        . = ALIGN(4);
        gap8_bss_end = .;
    } :unloaded

    /DISCARD/ : { *(.debug_*) *(.comment) *(.eh_frame .eh_frame_hdr) *(.note .note.*) }
}
