import json
import random
import struct

import numpy as np
import pytest
from gap8_programs import build, numbers, run

from deckpilot.gap8.gvsoc import run_on_gvsoc

MASK = 0xFFFFFFFF
MEMORY = 0x10001000  # The unused end of an idle core's stack.

# Runs each case on core 0: a snippet that works on a0 to a2 and on 16 bytes of L1.
HARNESS = r"""
typedef struct { uint32_t snippet, x[3]; uint8_t memory[16]; } Case;
GAP8_NOINIT Case cases[4096];
GAP8_NOINIT uint32_t case_count;
void run_case(Case *);
static void task(void *memory) {
    for (uint32_t i = 0; gap8_core_id() == 0 && i < case_count; i++) {
        memcpy(memory, cases[i].memory, 16);
        run_case(&cases[i]);
        memcpy(cases[i].memory, memory, 16);
    }
}
int main(void) { gap8_cluster_start(); gap8_cluster_run(task, (void *)0x10001000); return 0; }
"""
RUN_CASE = """
function run_case
    mv t0, a0
    lw t1, 0(t0); lw a0, 4(t0); lw a1, 8(t0); lw a2, 12(t0)
    jalr t2, t1
    sw a0, 4(t0); sw a1, 8(t0); sw a2, 12(t0)
    ret
"""
CASE = struct.Struct("<4I16s")


def execute(folder, cases):
    """Turns each (assembly, a0, a1, a2, memory) into the (a0, a1, memory) that it leaves."""
    names = {text: f"snippet_{i}" for i, text in enumerate(dict.fromkeys(c[0] for c in cases))}
    snippets = "".join(f".p2align 2\n{name}: {text}\njr t2\n" for text, name in names.items())
    program = build(folder, HARNESS, RUN_CASE + snippets)
    symbols = program.symbols
    table = b"".join(CASE.pack(symbols[names[text]], *state) for text, *state in cases)
    count = struct.pack("<I", len(cases))
    simulator = run(program, {symbols["cases"]: table, symbols["case_count"]: count})
    after = CASE.iter_unpack(simulator.read(symbols["cases"], len(table)))
    return [(a0, a1, memory) for _, a0, a1, _, memory in after]


@pytest.fixture(scope="module")
def vectors(shared):
    return json.loads((shared / "data/gap8-isa-vectors.json").read_text())


def test_arithmetic_matches_the_recorded_results(vectors, tmp_path):
    rows = [
        (entry["name"], entry["word"], *(int(value, 16) for value in case))
        for entry in vectors["alu"]
        for case in entry["cases"]
    ]
    results = execute(tmp_path, [(f".word {row[1]}", *row[2:5], b"") for row in rows])
    assert len(rows) > 2000
    assert [row for row, got in zip(rows, results, strict=True) if got[0] != row[5]] == []


def test_loads_and_stores_match_the_recorded_results(vectors, tmp_path):
    before = bytes.fromhex(vectors["memory_before"])
    cases, expected, corrected = [], [], 0
    for entry in vectors["memory"]:
        for *registers, memory in entry["cases"]:
            a0, a1, a2, a0_after, a1_after = (int(value, 16) for value in registers)
            if entry["name"].startswith("p.lh ") and a0_after == 0xFFFF05B4:
                a0_after, corrected = 0x05B4, corrected + 1  # GVSoC's error, which the file flags.
            cases.append((f".word {entry['word']}", a0, a1, a2, before))
            expected.append((a0_after, a1_after, bytes.fromhex(memory)))
    assert corrected == 4
    assert execute(tmp_path, cases) == expected


def test_loops_run_as_often_as_recorded(vectors, tmp_path):
    # The recorded body is shorter than the simulator accepts, so it grows by a nop.
    cases, expected = [], []
    for entry, longer in zip(vectors["hardware_loops"], (2 << 20, 2 << 15), strict=True):
        text = f".word {int(entry['word'], 16) + longer}; addi a0, a0, 1; addi a0, a0, 1; nop"
        cases += [(text, 0, 0, case[0], b"") for case in entry["cases"]]
        expected += [case[-1] for case in entry["cases"]]
    assert [a0 for a0, _, _ in execute(tmp_path, cases)] == expected


def test_loop_0_nests_in_loop_1(tmp_path):
    text = "repeat 1, a1, 6; repeat 0, a2, 3; addi a0, a0, 1; nop; nop; addi a0, a0, 100; nop"
    assert execute(tmp_path, [(text, 0, 3, 5, b"")])[0][0] == 3 * (5 + 100)


def signed(value):
    return value - (value >> 31 << 32)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


BASE = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "sll": lambda a, b: a << b % 32,
    "srl": lambda a, b: a >> b % 32,
    "sra": lambda a, b: signed(a) >> b % 32,
    "slt": lambda a, b: signed(a) < signed(b),
    "sltu": lambda a, b: a < b,
    "xor": lambda a, b: a ^ b,
    "or": lambda a, b: a | b,
    "and": lambda a, b: a & b,
    "mul": lambda a, b: a * b,
    "divu": lambda a, b: a // b if b else -1,
    "remu": lambda a, b: a % b if b else a,
    "div": lambda a, b: truncated(signed(a), signed(b)) if b else -1,
}
CONDITIONS = {
    "beq": lambda a, b: a == b,
    "bne": lambda a, b: a != b,
    "blt": BASE["slt"],
    "bge": lambda a, b: signed(a) >= signed(b),
    "bltu": BASE["sltu"],
    "bgeu": lambda a, b: a >= b,
}
EDGES = (0, 1, 31, 33, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x12345678, 0xDEADBEEF)


def test_the_base_instructions_follow_their_definitions(tmp_path):
    forms = {f"{name} a0, a1, a2": rule for name, rule in BASE.items()}
    forms |= {f"li a0, 1; {name} a1, a2, 1f; li a0, 0; 1:": r for name, r in CONDITIONS.items()}
    for name in ("add", "slt", "sltu", "xor", "or", "and", "sll", "srl", "sra"):
        mnemonic = "sltiu" if name == "sltu" else f"{name}i"
        for value in (1, 31) if name in ("sll", "srl", "sra") else (-2048, 1024):
            forms[f"{mnemonic} a0, a1, {value}"] = lambda a, _, n=name, v=value: BASE[n](
                a, v & MASK
            )
    cases = [(text, 0, a, b, b"") for text in forms for a in EDGES for b in EDGES]
    expected = [forms[text](a, b) & MASK for text, _, a, b, _ in cases]
    assert [a0 for a0, _, _ in execute(tmp_path, cases)] == expected


def test_compressed_instructions_equal_their_long_forms(tmp_path):
    texts = [f"{name} a0, a0, a2" for name in ("add", "sub", "xor", "or", "and")] + ["mv a0, a2"]
    for bit in range(5):
        texts += [f"{name} a0, a0, {1 << bit}" for name in ("slli", "srli", "srai")]
        texts += [f"{name} a0, a0, {-1 << bit + 1}" for name in ("addi", "andi")]
        texts += [f"li a0, {-1 << bit + 1}", f"lui a0, {1 << bit}", f"lui a0, {0xFFFFF - bit}"]
        texts += [f"sw a2, {4 << bit}(a1); lw a0, {4 << bit}(a1); lhu a1, {4 << bit}(a1)"]
    for bit in range(6):
        texts += [
            f"mv a3, sp; mv sp, a1; sw a2, {4 << bit}(sp); lw a0, {4 << bit}(sp);"
            f"lhu a1, {4 << bit}(sp); mv sp, a3",
            f"mv a3, sp; li sp, 0; addi sp, sp, {16 << bit if bit < 5 else -512}; mv a0, sp;"
            "mv sp, a3",
        ]
    texts += [f"addi a0, sp, {4 << bit}" for bit in range(8)]
    for distance in (2, 6, 14, 30, 62, 126, 246):
        gap = f".space {distance}"
        texts += [f"li a0, 0; beqz a0, 1f; 2: j 3f; {gap}; 1: li a0, 7; bnez a0, 2b; 3:"]
    texts += [
        f"j 1f; 2: j 3f; .space {distance}; 1: li a0, 9; j 2b; 3:" for distance in (254, 510, 1500)
    ]
    texts += ["mv a3, ra; jal 1f; j 2f; 1: li a0, 5; ret; 2: mv ra, a3"]
    texts += ["mv a3, ra; la a4, 1f; jalr a4; j 2f; 1: li a0, 6; ret; 2: mv ra, a3"]

    values = random.Random(1)
    states = [(values.getrandbits(32), MEMORY, values.getrandbits(32), b"") for _ in texts]
    cases = [
        (f".option {mode}; {text}\n.option norvc", *state)
        for mode in ("rvc", "norvc")
        for text, state in zip(texts, states, strict=True)
    ]
    results = execute(tmp_path, cases)
    assert results[: len(texts)] == results[len(texts) :]


SOFT_FLOAT = r"""
GAP8_NOINIT float operands[200];
static void show(float value) {
    uint32_t word;
    memcpy(&word, &value, 4);
    gap8_print_hex(word);
    gap8_print("\n");
}
int main(void) {
    for (int i = 0; i < 200; i += 2) {
        float a = operands[i], b = operands[i + 1];
        show(a * b + a), show(a / b), show((float)(int32_t)a - b);
    }
    return 0;
}
"""


@pytest.mark.parametrize("on_gvsoc", [False, pytest.param(True, marks=pytest.mark.gvsoc)])
def test_software_floats_equal_numpy_bit_for_bit(tmp_path, on_gvsoc):
    operands = np.random.default_rng(0).normal(0, 1000, 200).astype("<f4")
    program = build(tmp_path, SOFT_FLOAT)
    writes = {program.symbols["operands"]: operands.tobytes()}
    console = run_on_gvsoc(program, writes) if on_gvsoc else run(program, writes).console
    a, b = operands[::2], operands[1::2]
    expected = np.stack([a * b + a, a / b, np.trunc(a) - b], axis=1)
    assert numbers(console) == expected.view("<u4").ravel().tolist()


@pytest.mark.parametrize("on_gvsoc", [False, pytest.param(True, marks=pytest.mark.gvsoc)])
def test_find_last_one_gives_the_highest_bit_or_32(tmp_path, on_gvsoc):
    calls = "".join(f'gap8_print_hex(last_one({value}u)); gap8_print(" \\n");' for value in EDGES)
    text = f"uint32_t last_one(uint32_t); int main(void) {{ {calls} return 0; }}"
    program = build(tmp_path, text, "function last_one; .insn r 0x33, 1, 0x08, a0, a0, x0; ret")
    console = run_on_gvsoc(program, {}) if on_gvsoc else run(program).console
    assert numbers(console) == [value.bit_length() - 1 if value else 32 for value in EDGES]
