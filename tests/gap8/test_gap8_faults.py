import struct

import pytest
from gap8_programs import build, run

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip
from deckpilot.gap8.simulator import Simulator, SimulatorFault

# Each maps a function's name to its text and the expected cause.
ASSEMBLY = {
    "atomic": (".word 0x0005A52F", "unknown instruction 0x0005a52f"),
    "fence": ("fence", "unknown instruction"),
    "core_v_dot_product": (".word 0xA0C5957B", "unknown instruction"),
    "cycle_counter": ("csrr a0, 0xC00", "CSR 0xc00"),
    "wild_jump": ("li t0, 0x10002000; jr t0", "jump to 0x10002000"),
    "short_loop": ("li a0, 2; repeat 0, a0, 2; nop; nop", "fewer than 3"),
    "branching_loop": ("li a0, 2; repeat 0, a0, 3; nop; bnez zero, 1f; 1: nop", "a branch"),
    "calling_loop": ("li a0, 2; repeat 0, a0, 3; nop; jal t0, 1f; 1: nop", "a branch"),
    "compressed_loop": ("li a0, 2; repeat 0, a0, 3; nop; .half 1, 1; nop", "a compressed"),
    "misaligned_loop": ("li a0, 2; .half 1; repeat 0, a0, 3; nop; nop; nop", "not word-aligned"),
    "inverted_loops": (
        "li a0, 2; repeat 0, a0, 5; repeat 1, a0, 3; nop; nop; nop; nop",
        "loop 1 inside loop 0",
    ),
    "crossed_loops": (
        "li a0, 2; repeat 1, a0, 3; repeat 0, a0, 4; nop; nop; nop; nop",
        "ends after the loop around it",
    ),
}
BEGIN = "gap8_dma_begin(); "
ON_CLUSTER = {
    "null_load": ("GAP8_REGISTER(zero);", "load from unmapped address 0x00000000"),
    "past_l1": ("GAP8_REGISTER(L1 + GAP8_L1_FREE_BYTES) = 1;", "unmapped address 0x10010000"),
    "past_l2": ("GAP8_REGISTER(GAP8_L2_BASE + GAP8_L2_BYTES - 2);", "unmapped"),
    "byte_in_fc_ram": ("*(volatile char *)GAP8_FC_RAM_BASE = 1;", "fails on silicon"),
    "overwrite_code": ("GAP8_REGISTER(overwrite_code) = 0;", "holds code"),
    "big_frame": ("volatile char frame[800]; frame[zero] = 1; (void)frame;", "stack overflow"),
    "recursion": ("recursion(0); zero = 0;", "stack overflow"),
    "long_dma": (BEGIN + "gap8_dma_to_l1(L1, l2, 32768 + zero);", "DMA of over 32764"),
    "cut_dma": (
        BEGIN + "GAP8_REGISTER(GAP8_DMA_COMMAND) = 32776 | GAP8_DMA_TO_L1 | GAP8_DMA_INCREMENT;"
        "GAP8_REGISTER(GAP8_DMA_COMMAND) = (uint32_t)L1;"
        "GAP8_REGISTER(GAP8_DMA_COMMAND) = (uint32_t)l2;",
        "would move only 8",
    ),
    "empty_dma": (BEGIN + "gap8_dma_to_l1(L1, l2, 0);", "has no bytes"),
    "dma_past_l1": (BEGIN + "gap8_dma_to_l1(L1 + GAP8_L1_FREE_BYTES - 7, l2, 8);", "leaves L1"),
    "dma_past_l2": (BEGIN + "gap8_dma_to_l2((void *)0x1C07FFFF, L1, 2);", "leaves L2"),
    "dma_onto_code": (BEGIN + "gap8_dma_to_l2(dma_onto_code, L1, 2);", "holds code"),
    "wide_stride": (
        BEGIN + "gap8_dma_push(GAP8_DMA_2D, L1, l2, 8);"
        "GAP8_REGISTER(GAP8_DMA_COMMAND) = 32768u << 16 | 4;",
        "stride up to 32767",
    ),
    "no_counter": ("gap8_dma_to_l1(L1, l2, 4);", "no counter"),
    "leaked_counters": ("for (int i = 0; i < 17; i++) gap8_dma_begin();", "all 16 DMA counters"),
    "double_wait": ("unsigned c = " + BEGIN + "gap8_dma_wait(c); gap8_dma_wait(c);", "not taken"),
    "lonely_barrier": ("gap8_barrier(); gap8_barrier();", "deadlock"),
    "endless": ("while (!zero) {}", "limit of 100000 cycles"),
}
ON_ALL_CORES = {
    "shared_dma": ("gap8_dma_wait(gap8_dma_begin());", "DMA from several cores at once"),
}
ON_FC = {
    "unpowered_l1": ("GAP8_REGISTER(L1) = 1;", "cluster is unpowered"),
    "unpowered_cores": ("GAP8_REGISTER(GAP8_CLUSTER_FETCH_ENABLE) = 1;", "cluster is unpowered"),
    "ungated_power": (
        "GAP8_REGISTER(GAP8_POWER) = GAP8_POWER_BY_SOFTWARE | GAP8_POWER_CLUSTER_ON;",
        "clock is not gated",
    ),
    "past_fc_ram": ("GAP8_REGISTER(GAP8_FC_RAM_BASE + GAP8_FC_RAM_BYTES);", "unmapped"),
    "overclock": ("GAP8_REGISTER(GAP8_CLUSTER_FLL + 4) = 1 << 26 | 5400;", "limit of 175000000"),
    "fc_frame": ("volatile char frame[9000]; frame[zero] = 1; (void)frame;", "stack overflow"),
    "fc_sleeps": ("gap8_sleep_on(GAP8_EVENT_WAIT);", "deadlock"),
    "fc_spins": ("while (!zero) {}", "limit of 100000 cycles"),
}
IN_C = ON_CLUSTER | ON_ALL_CORES | ON_FC
FAULTS = ASSEMBLY | IN_C

MAIN = """
GAP8_NOINIT struct { uint32_t index, cores; } choice;
static void task(void *unused) {
    if (gap8_core_id() < choice.cores) { functions[choice.index](unused); }
}
int main(void) {
    if (!choice.cores) { functions[choice.index](0); return 0; }
    gap8_cluster_start();
    gap8_cluster_run(task, 0);
    return 0;
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    text = "#define L1 ((char *)gap8_l1_free())\nvolatile uintptr_t zero; char l2[64];\n"
    text += "".join(f"void {name}(void *);\n" for name in FAULTS)
    for name, (body, _) in IN_C.items():
        text += f"__attribute__((noinline)) void {name}(void *_) {{ (void)_; {body} }}\n"
    text += f"void (*functions[])(void *) = {{{', '.join(FAULTS)}}};\n"
    assembly = "".join(f"function {name}\n{body}\nret\n" for name, (body, _) in ASSEMBLY.items())
    text = '#pragma clang diagnostic ignored "-Winfinite-recursion"\n' + text
    return build(tmp_path_factory.mktemp("faults"), text + MAIN, assembly)


def choosing(program, name):
    cores = 0 if name in ON_FC else 8 if name in ON_ALL_CORES else 1
    return {program.symbols["choice"]: struct.pack("<2I", list(FAULTS).index(name), cores)}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_names_its_cause_and_function(program, name):
    with pytest.raises(SimulatorFault) as raised:
        run(program, choosing(program, name), cycle_limit=100_000)
    message = str(raised.value)
    assert FAULTS[name][1] in message
    assert message.endswith("the FC") == (name in ON_FC)
    assert "\n" not in message
    assert f" in {name} " in message


def test_a_faulted_chip_stays_faulted(program):
    simulator = Simulator(program)
    simulator.write(*choosing(program, "atomic").popitem())
    for _ in range(2):
        with pytest.raises(SimulatorFault, match="unknown instruction"):
            simulator.run()
    assert simulator.exit_status is None


@pytest.mark.parametrize(
    ("address", "size"),
    [(0, 1), (chip.L2_BASE + chip.L2_BYTES - 1, 2), (chip.L2_BASE + 2**32, 1), (chip.L2_BASE, -1)],
)
def test_the_host_cannot_reach_outside_memory(program, address, size):
    with pytest.raises(DeckpilotError, match="do not lie in"):
        Simulator(program).read(address, size)
