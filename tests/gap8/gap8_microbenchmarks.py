"""One program that times many small pieces of code with the cluster's timer."""

from gap8_programs import build, numbers

PASSES = 200

# Each body is repeated PASSES times in a hardware loop, after three nops that keep the loop legal.
# a0 points into L1, in another bank for each core; a1 into L2; a2 at one L1 word for all cores.
BODIES = {
    "nothing": "",
    "alu": "add t0, t1, t2",
    "dot_product": "sdotusp t0, t1, t2; sdotusp t0, t1, t2",
    "mac": ".insn r 0x33, 0, 0x21, t0, t1, t2; add t1, t0, t0",
    "load": "lw t0, 0(a0)",
    "store": "sw t0, 0(a0)",
    "post_increment": "lw_post t0, a0, 4; sb_post t1, a0, -4",
    "load_use": "lw t0, 0(a0); add t1, t0, t0",
    "load_accumulator": "lw t0, 0(a0); sdotusp t0, t1, t2",
    "load_store": "lw t0, 0(a0); sw t0, 0(a0)",
    "load_pack": "lw t0, 0(a0); .insn r 0x57, 1, 0x6C, t0, t1, t2",
    "misaligned_load": "lw t0, 1(a0)",
    "misaligned_store": "sw t0, 1(a0)",
    "misaligned_use": "lw t0, 1(a0); add t1, t0, t0",
    "mul": "mul t0, t1, t2",
    "mul_use": "mul t0, t1, t2; add t1, t0, t0",
    "mulh": "mulh t0, t1, t2",
    "mulh_use": "mulh t0, t1, t2; add t1, t0, t0",
    "div_large": "lui t1, 0x40000; div t0, t2, t1",
    "div_3": "li t1, 3; div t0, t2, t1",
    "div_1": "li t1, 1; div t0, t2, t1",
    "l2_load": "lw t0, 0(a1)",
    "l2_store": "sw t0, 0(a1)",
    "same_word": "; ".join(["lw t0, 0(a2)"] * 8),
    "barrier": "lui t1, 0x204; .insn i 0x03, 6, t0, t1, 0x21C",
}
# These cannot stand in a hardware loop, so they are written out PASSES times.
BRANCHES = {
    "branch_not_taken": "bne zero, zero, 1f; 1:",
    "branch_taken": "beq zero, zero, 1f; 1:",
    "jump": "jal t0, 1f; 1:",
    "no_branch": "",
}
ON_ALL_CORES = ("l2_load", "same_word", "barrier", "misaligned_load")
CODE_KIB = (3, 5, 8, 16)
CODE_PASSES = 8
DMA_BYTES = (8, 64, 1000, 20000)

# 5 pixels by 4 channels: 9 loads and 20 dot products. All cores read the same weights.
ACCUMULATORS = [f"x{n}" for n in (*range(16, 32), 1, 3, 4, 8)]
CONVOLUTION = "\n".join(
    [f"lw_post x{weight}, a2, 4" for weight in (5, 6, 7, 9)]
    + [
        line
        for pixel in range(5)
        for line in (
            "lw_post a3, a0, 4" if pixel == 4 else f"lw a3, {32 * pixel + 32}(a0)",
            *(
                f"sdotusp {ACCUMULATORS[4 * pixel + i]}, {'a1' if i == 0 else 'a3'}, x{weight}"
                for i, weight in enumerate((5, 6, 7, 9))
            ),
        )
    ]
)
KEPT = ("ra", "gp", "tp", *(f"s{n}" for n in range(12)))


def _assembly():
    text = ""
    for name, body in BODIES.items():
        size = 3 + len([part for part in body.split(";") if part])
        text += f"function {name}\nli t3, {PASSES}\nrepeat 0, t3, {size}\nnop; nop; nop\n"
        text += f"{body}\nret\n"
    for name, body in BRANCHES.items():
        text += f"function {name}\n.rept {PASSES}\n{body}\n.endr\nret\n"
    for kib in CODE_KIB:
        text += f"function code_{kib}\nli t3, {CODE_PASSES}\n1:\n.rept {kib * 256}\nnop\n.endr\n"
        text += "addi t3, t3, -1\nbeqz t3, 2f\nj 1b\n2: ret\n"
    save, restore = (
        "\n".join(f"{op} {name}, {4 * i}(sp)" for i, name in enumerate(KEPT)) for op in ("sw", "lw")
    )
    return f"""{text}
        function convolution
        addi sp, sp, -64
        {save}
        li a4, 20
        li a5, 72
        repeat 1, a4, 32
        repeat 0, a5, 29
        {CONVOLUTION}
        addi a0, a0, -284
        addi a2, a2, -1152
        {restore}
        addi sp, sp, 64
        ret"""


# The name, the number of cores, and the C that each of them runs.
CASES = [
    *((name, 1, f"{name}(OPERANDS)") for name in (*BODIES, *BRANCHES) if name != "barrier"),
    *((f"{name}_on_8", 8, f"{name}(OPERANDS)") for name in (*ON_ALL_CORES, "nothing")),
    *((f"code_{k}_on_{n}", n, f"code_{k}(OPERANDS)") for k in CODE_KIB for n in (1, 8)),
    *((f"dma_in_{size}", 1, f"copy(GAP8_DMA_TO_L1, 1, {size})") for size in DMA_BYTES),
    *((f"dma_out_{size}", 1, f"copy(0, 1, {size})") for size in DMA_BYTES),
    ("dma_in_100_rows", 1, "copy(GAP8_DMA_TO_L1, 100, 161)"),
    ("dma_out_100_rows", 1, "copy(0, 100, 161)"),
    ("dma_2d_in", 1, "copy_2d(GAP8_DMA_TO_L1, 50, 160)"),
    ("dma_2d_out", 1, "copy_2d(0, 50, 160)"),
    ("convolution", 8, "convolution(OPERANDS)"),
    ("convolution_behind_dma", 8, "behind_dma(convolution)"),
    ("misses_behind_dma", 8, "behind_dma(code_5)"),
    ("l2_loads_behind_dma", 8, "behind_dma(l2_load)"),
    ("soft_float", 1, "for (int i = 0; i < 20; i++) { real = real * 1.01f + 0.3f / real; }"),
]

C_HEAD = r"""
#define L1 ((uint8_t *)gap8_l1_free())
#define OPERANDS L1 + 4096 + 676 * gap8_core_id(), l2, L1
typedef void Kernel(void *, void *, void *);
static GAP8_NOINIT uint8_t l2[32768];
static volatile float real = 1.5f;
static uint32_t cycles;

static inline void copy(uint32_t direction, unsigned commands, uint32_t bytes) {
    unsigned counter = gap8_dma_begin();
    for (unsigned i = 0; i < commands; i++) {
        gap8_dma_push(direction, L1 + i * bytes, l2 + i * bytes, bytes);
    }
    gap8_dma_wait(counter);
}

static inline void copy_2d(uint32_t direction, uint32_t rows, uint32_t length) {
    unsigned counter = gap8_dma_begin();
    gap8_dma_push(direction | GAP8_DMA_2D, L1, l2, rows * length);
    GAP8_REGISTER(GAP8_DMA_COMMAND) = 324 << 16 | length;
    gap8_dma_wait(counter);
}

static inline void behind_dma(Kernel *kernel) {
    unsigned counter = 0;
    if (gap8_core_id() == 0) {
        counter = gap8_dma_begin();
        gap8_dma_to_l1(L1 + 20000, l2, 30000);
    }
    kernel(OPERANDS);
    if (gap8_core_id() == 0) {
        gap8_dma_wait(counter);
    }
}

/* The last of three runs counts. The L2 load waits out what the run before left queued there. */
#define CASE(name, cores, ...)                                                                     \
    static void time_##name(void *unused) {                                                        \
        (void)unused;                                                                              \
        for (volatile int run = 0; run < 3; run++) {                                               \
            (void)*(volatile uint8_t *)l2;                                                         \
            gap8_barrier();                                                                        \
            uint32_t start = gap8_core_id() == 0 ? gap8_cycles() : 0;                              \
            if (gap8_core_id() < cores) { __VA_ARGS__; }                                           \
            if (cores > 1) { gap8_barrier(); }                                                     \
            if (gap8_core_id() == 0) { cycles = gap8_cycles() - start; }                           \
            gap8_barrier();                                                                        \
        }                                                                                          \
    }

static void start_timer(void *unused) {
    (void)unused;
    gap8_cycles_start();
}
"""


def build_microbenchmarks(folder):
    kernels = [*BODIES, *BRANCHES, *(f"code_{kib}" for kib in CODE_KIB), "convolution"]
    text = f"{C_HEAD}Kernel {', '.join(kernels)};\n"
    text += "".join(f"CASE({name}, {cores}, {code})\n" for name, cores, code in CASES)
    text += "int main(void) { gap8_cluster_start(); gap8_cluster_run(start_timer, 0);\n"
    for name, _, _ in CASES:
        text += f'gap8_cluster_run(time_{name}, 0); gap8_print_hex(cycles); gap8_print("\\n");\n'
    return build(folder, text + "return 0; }\n", _assembly())


def cycles_by_case(console):
    return dict(zip((name for name, _, _ in CASES), numbers(console), strict=True))
