/* The GAP8 instructions that the kernels use, as words, so that any RISC-V assembler takes them. */
/* clang-format off */

    .option norvc /* hardware loops want whole, aligned instructions */

    .irp n, 1,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    .set .Lx\n, \n
    .endr

.macro function name
    .section .text.\name, "ax", @progbits
    .balign 4
    .globl \name
    .type \name, @function
\name:
.endm

.macro end_function name
    .size \name, . - \name
.endm

.macro encode fixed, rd, rs1, rs2
    .word (\fixed) | (.L\rd << 7) | (.L\rs1 << 15) | (.L\rs2 << 20)
.endm

/* rd = the unsigned bytes of rs1 . the signed bytes of rs2 */
.macro pv_dotusp_b rd, rs1, rs2
    encode 0x88001057, \rd, \rs1, \rs2
.endm

/* rd += the unsigned bytes of rs1 . the signed bytes of rs2 */
.macro pv_sdotusp_b rd, rs1, rs2
    encode 0xA8001057, \rd, \rs1, \rs2
.endm

/* rd = the signed bytes of rs1 . the signed bytes of rs2 */
.macro pv_dotsp_b rd, rs1, rs2
    encode 0x98001057, \rd, \rs1, \rs2
.endm

/* rd += the signed bytes of rs1 . the signed bytes of rs2 */
.macro pv_sdotsp_b rd, rs1, rs2
    encode 0xB8001057, \rd, \rs1, \rs2
.endm

/* Each byte of rd = the larger of the signed bytes of rs1 and rs2 */
.macro pv_max_b rd, rs1, rs2
    encode 0x30001057, \rd, \rs1, \rs2
.endm

/* Each byte of rd = the larger of the unsigned bytes of rs1 and rs2 */
.macro pv_maxu_b rd, rs1, rs2
    encode 0x38001057, \rd, \rs1, \rs2
.endm

/* Each byte of rs2 picks that byte of rd from rd's own, 0 to 3, or from those of rs1, 4 to 7 */
.macro pv_shuffle2_b rd, rs1, rs2
    encode 0xC8001057, \rd, \rs1, \rs2
.endm

/* Bytes 1 and 0 of rd = rs1 and rs2 */
.macro pv_packlo_b rd, rs1, rs2
    encode 0xE0001057, \rd, \rs1, \rs2
.endm

/* Bytes 3 and 2 of rd = rs1 and rs2 */
.macro pv_packhi_b rd, rs1, rs2
    encode 0xD8001057, \rd, \rs1, \rs2
.endm

/* rd += rs1 * rs2 */
.macro p_mac rd, rs1, rs2
    encode 0x42000033, \rd, \rs1, \rs2
.endm

.macro p_max rd, rs1, rs2
    encode 0x04006033, \rd, \rs1, \rs2
.endm

.macro p_min rd, rs1, rs2
    encode 0x04004033, \rd, \rs1, \rs2
.endm

/* rd = (rd + rs1) >> rs2 */
.macro p_addnr rd, rs1, rs2
    encode 0x4000205B, \rd, \rs1, \rs2
.endm

/* rd = rs1, limited to 0..rs2 */
.macro p_clipur rd, rs1, rs2
    encode 0x14006033, \rd, \rs1, \rs2
.endm

/* rd = rs1, limited to -128..127 */
.macro p_clip_s8 rd, rs1
    .word 0x14801033 | (.L\rd << 7) | (.L\rs1 << 15)
.endm

/* rd = (rs1 + rs2) >> shift */
.macro p_addn rd, rs1, rs2, shift
    encode 0x0000205B|(\shift<<25), \rd, \rs1, \rs2
.endm

/* rd = rs1, limited to 0..255 */
.macro p_clip_u8 rd, rs1
    .word 0x14902033 | (.L\rd << 7) | (.L\rs1 << 15)
.endm

/* Each loads or stores at pointer, then adds step to it. */
.macro load_next width, rd, pointer, step
    .word 0x0B | (\width << 12) | (.L\rd << 7) | (.L\pointer << 15) | ((\step & 0xFFF) << 20)
.endm

.macro store_next width, rs, pointer, step
    .word 0x2B | (\width << 12) | (.L\pointer << 15) | (.L\rs << 20) | ((\step & 31) << 7) | (((\step >> 5) & 0x7F) << 25)
.endm

.macro p_lw r, pointer, step
    load_next 2, \r, \pointer, \step
.endm

.macro p_lb r, pointer, step
    load_next 0, \r, \pointer, \step
.endm

.macro p_lbu r, pointer, step
    load_next 4, \r, \pointer, \step
.endm

.macro p_lhu r, pointer, step
    load_next 5, \r, \pointer, \step
.endm

.macro p_sw r, pointer, step
    store_next 2, \r, \pointer, \step
.endm

.macro p_sb r, pointer, step
    store_next 0, \r, \pointer, \step
.endm

/* Runs the next `length` instructions as often as the register `count` says. */
.macro lp_setup level, count, length
    .word 0x0000407B | (\level << 7) | (.L\count << 15) | ((\length * 2) << 20)
.endm
