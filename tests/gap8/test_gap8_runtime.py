import random

import pytest
from gap8_programs import build, numbers, run

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip
from deckpilot.gap8.gvsoc import run_on_gvsoc


@pytest.fixture(params=["built-in", pytest.param("gvsoc", marks=pytest.mark.gvsoc)])
def console_of(request):
    if request.param == "gvsoc":
        return run_on_gvsoc
    return lambda program, writes: run(program, writes).console


SHOW = 'static void show(uint32_t value) { gap8_print_hex(value); gap8_print("\\n"); }\n'

ROUND_TRIP = """
GAP8_NOINIT uint8_t input[4000];
static uint8_t output[4003];
static void task(void *argument) {
    uint8_t *l1 = (uint8_t *)gap8_l1_free() + GAP8_L1_FREE_BYTES - 4001;
    unsigned core = gap8_core_id();
    if (core == 0) {
        gap8_dma_wait(gap8_dma_begin());
        unsigned first = gap8_dma_begin();
        for (int row = 0; row < 100; row++) { gap8_dma_to_l1(l1 + 37 * row, input + 37 * row, 37); }
        unsigned second = gap8_dma_begin();
        gap8_dma_to_l1(l1 + 3700, input + 3700, 300);
        gap8_dma_wait(first);
        gap8_dma_wait(second);
    }
    gap8_barrier();
    for (unsigned i = core; i < 4000; i += GAP8_CORES) { l1[i] += core + (uintptr_t)argument; }
    gap8_barrier();
    if (core == 0) {
        unsigned counter = gap8_dma_begin();
        gap8_dma_to_l2(output + 3, l1, 4000);
        gap8_dma_wait(counter);
    }
}
int main(void) {
    gap8_cluster_start();
    for (uintptr_t round = 0; round < 2; round++) {
        gap8_cluster_run(task, (void *)round);
        uint32_t hash = 0;
        for (int i = 0; i < 4003; i++) { hash = 31 * hash + output[i]; }
        show(hash);
    }
    return 0;
}
"""


def test_data_crosses_l1_by_dma_and_all_cores_work_on_it(tmp_path, console_of):
    data = random.Random(0).randbytes(4000)
    program = build(tmp_path, SHOW + ROUND_TRIP)
    expected = [0, 0]
    for argument in range(2):
        for i, byte in enumerate(data):
            expected[argument] = (31 * expected[argument] + (byte + i % 8 + argument) % 256) % 2**32
    assert numbers(console_of(program, {program.symbols["input"]: data})) == expected


def test_memory_starts_as_declared(tmp_path, console_of):
    text = """
    volatile uint32_t loaded = 5, cleared;
    GAP8_NOINIT volatile uint32_t placed, untouched;
    volatile size_t seven = 7;
    int main(void) {
        uint32_t words[3] = {0}, copy[3] = {0};
        memset((char *)words + 1, 0xAB, seven + 2);
        memcpy(copy, words, seven);
        memcpy((char *)copy + 9, words, seven - 5);
        show(loaded), show(cleared), show(placed), show(untouched);
        show(words[2]), show(copy[0]), show(copy[1]), show(copy[2]);
        show((uintptr_t)gap8_l1_free() % 16);
        return 0;
    }"""
    program = build(tmp_path, SHOW + text)
    console = console_of(program, {program.symbols["placed"]: b"\x09\0\0\0"})
    assert numbers(console) == [5, 0, 9, 0x57575757, 0xABAB, 0xABABAB00, 0xABABAB, 0xAB0000, 0]


def test_the_timer_counts_while_a_core_sleeps(tmp_path, console_of):
    text = """
    static void task(void *unused) {
        (void)unused;
        if (gap8_core_id() == 0) { gap8_cycles_start(); }
        gap8_barrier();
        while (gap8_core_id() == 5 && gap8_cycles() < 5000) {}
        gap8_barrier();
        if (gap8_core_id() == 0) { show(gap8_cycles()); }
    }
    int main(void) { gap8_cluster_start(); gap8_cluster_run(task, 0); return 0; }"""
    [cycles] = numbers(console_of(build(tmp_path, SHOW + text), {}))
    assert 5000 < cycles < 5100


def test_data_read_before_its_dma_ends_is_stale(tmp_path):
    text = """
    static uint8_t zeros[1000];
    static void task(void *unused) {
        (void)unused;
        volatile uint8_t *l1 = gap8_l1_free();
        if (gap8_core_id() == 0) {
            unsigned counter = gap8_dma_begin();
            gap8_dma_to_l1(gap8_l1_free(), zeros, 1000);
            uint8_t early = l1[999];
            gap8_dma_wait(counter);
            show(early), show(l1[999]);
        }
    }
    int main(void) { gap8_cluster_start(); gap8_cluster_run(task, 0); return 0; }"""
    assert numbers(run(build(tmp_path, SHOW + text)).console) == [0x57, 0]


def test_a_kernel_may_borrow_the_stack_pointer(tmp_path):
    kernel = f"""function borrow
        mv t0, sp; li sp, {chip.L1_FREE_BASE + 64}; addi sp, sp, -32; li sp, 5; addi sp, sp, -9
        mv a0, sp; mv sp, t0; ret"""
    program = build(tmp_path, "int borrow(void); int main(void) { return -borrow(); }", kernel)
    assert run(program).exit_status == 4


@pytest.mark.gvsoc
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('gap8_print("why\\n"); return 3;', "status 3: why"),
        ("__builtin_trap();", "status 127: trap at 1c00"),
        ("for (;;) { GAP8_COMPILER_BARRIER(); }", "did not end within 2 s"),
    ],
)
def test_a_failed_run_on_gvsoc_raises(tmp_path, body, cause):
    with pytest.raises(DeckpilotError, match=cause):
        run_on_gvsoc(build(tmp_path, f"int main(void) {{ {body} }}"), {}, timeout_s=2)
