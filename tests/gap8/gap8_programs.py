"""Small GAP8 programs for the tests: a C task for the cluster, or snippets of assembly."""

import re

from deckpilot.gap8.program import Program
from deckpilot.gap8.simulator import Simulator
from deckpilot.gap8.toolchain import compile_program

INCLUDES = '#include "gap8_registers.h"\n#include "gap8_runtime.h"\n'

MACROS = r"""
#include "gap8_chip.h"
.option norvc
.macro sdotusp rd, a, b
    .insn r 0x57, 1, 0x54, \rd, \a, \b
.endm
.macro lw_post rd, base, step
    .insn i 0x0B, 2, \rd, \base, \step
.endm
.macro sb_post value, base, step
    .insn s 0x2B, 0, \value, \step(\base)
.endm
.macro repeat level, count, instructions
    .insn i 0x7B, 4, x\level, \count, 2 * (\instructions)
.endm
.macro function name
    .section .text.\name, "ax"
    .p2align 4
    .global \name
\name:
.endm
"""


def build(folder, c_text, assembly=""):
    (folder / "main.c").write_text(INCLUDES + c_text)
    (folder / "kernels.S").write_text(MACROS + assembly + "\n")
    compile_program([folder / "main.c", folder / "kernels.S"], folder / "test.elf")
    return Program.load(folder / "test.elf")


def run(program, writes=None, **options):
    simulator = Simulator(program)
    for address, data in (writes or {}).items():
        simulator.write(address, data)
    simulator.run(**options)
    return simulator


def numbers(console):
    return [int(word, 16) for word in re.findall(r"\b[0-9a-f]{8}\b", console)]
