"""Writing one assembly function: named registers, hardware loops and the calling convention."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from deckpilot.codegen.layout import WORD, round_up

IMMEDIATE_MAX = 2047
_ARGUMENTS = (10, 11, 12, 13, 14, 15)
# sp, gp and tp stay untouched, so that the host application's interrupts keep working.
_CALLER_SAVED = (*_ARGUMENTS, 16, 17, 5, 6, 7, 28, 29, 30, 31)
_CALLEE_SAVED = (8, 9, *range(18, 28), 1)
REGISTERS = len(_CALLER_SAVED) + len(_CALLEE_SAVED)


class Routine:
    """Registers are handed out in order, so the first six names receive the arguments."""

    def __init__(self, name: str, purpose: str, slots: Sequence[str] = ()) -> None:
        self._name = name
        self._purpose = purpose
        self._slots = list(slots)
        self._registers: dict[str, int] = {}
        self._lines: list[str] = []
        self._subroutines: list[str] = []
        self._count = 0
        self._inner_loop_end = -2

    def registers(self, *names: str) -> list[str]:
        for name in names:
            self._registers[name] = (_CALLER_SAVED + _CALLEE_SAVED)[len(self._registers)]
        return list(names)

    def slot(self, name: str) -> str:
        """The operand of a variable on the stack."""
        return f"{name}(sp)"

    def emit(self, mnemonic: str, *operands: object) -> None:
        """Append one machine instruction; loop lengths are counted in these."""
        self._lines.append(_instruction(mnemonic, *operands))
        self._count += 1

    def comment(self, text: str) -> None:
        self._lines.append(f"    /* {text} */")

    def label(self, name: str) -> None:
        self._lines.append(f"{self.local(name)}:")

    def local(self, name: str) -> str:
        return f".L{self._name}_{name}"

    def load_constant(self, register: str, value: int) -> None:
        upper = (value + IMMEDIATE_MAX + 1) >> 12
        if upper:
            self.emit("lui", register, upper & 0xFFFFF)
        self.emit("addi", register, register if upper else "zero", value - (upper << 12))

    def add_constant(self, register: str, value: int, scratch: str) -> None:
        if abs(value) > IMMEDIATE_MAX:
            self.load_constant(scratch, value)
            self.emit("add", register, register, scratch)
        elif value:
            self.emit("addi", register, register, value)

    def load_next(
        self, kind: str, register: str, pointer: str, step: int = WORD, scratch: str = ""
    ) -> None:
        """Load, and move the pointer on. Only a very long step needs `scratch`."""
        if step <= IMMEDIATE_MAX:
            self.emit(f"p_{kind}", register, pointer, step)
        else:
            self.emit(kind, register, f"0({pointer})")
            self.add_constant(pointer, step, scratch)

    store_next = load_next

    @contextmanager
    def loop(self, level: int, count: str) -> Iterator[None]:
        """A hardware loop; level 0 nests inside level 1. `count` must hold at least 1."""
        setup, first = len(self._lines), self._count + 1
        self.emit("lp_setup")
        yield
        # The core needs three instructions in a body, and two between the ends of nested loops.
        while self._count < max(first + 3, self._inner_loop_end + 2 * level):
            self.emit("nop")
        self._lines[setup] = _instruction("lp_setup", level, count, self._count - first)
        self._lines[setup + 1 :] = ["  " + line for line in self._lines[setup + 1 :]]
        if level == 0:
            self._inner_loop_end = self._count

    @contextmanager
    def repeat(self, times: int, scratch: str) -> Iterator[None]:
        """An innermost loop of a known length."""
        if times == 1:
            yield
        else:
            self.load_constant(scratch, times)
            with self.loop(0, scratch):
                yield

    @contextmanager
    def subroutine(self) -> Iterator[None]:
        """Code that goes after the function's return."""
        start = len(self._lines)
        yield
        self._subroutines += self._lines[start:]
        del self._lines[start:]

    def text(self) -> str:
        saved = [number for number in self._registers.values() if number in _CALLEE_SAVED]
        offsets = {f"x{n}": f"{(len(self._slots) + i) * WORD}(sp)" for i, n in enumerate(saved)}
        frame = round_up((len(self._slots) + len(saved)) * WORD, 16)
        names = {name: f"x{number}" for name, number in self._registers.items()}
        names |= {name: str(index * WORD) for index, name in enumerate(self._slots)}
        lines = [
            f"/* {self._purpose} */",
            *(f"#define {name} {value}" for name, value in names.items()),
            f"function {self._name}",
            _instruction("addi", "sp", "sp", -frame),
            *(_instruction("sw", *place) for place in offsets.items()),
            *self._lines,
            *(_instruction("lw", *place) for place in offsets.items()),
            _instruction("addi", "sp", "sp", frame),
            _instruction("ret"),
            *self._subroutines,
            f"end_function {self._name}",
            *(f"#undef {name}" for name in names),
        ]
        return "\n".join(lines) + "\n"


def _instruction(mnemonic: str, *operands: object) -> str:
    return f"    {mnemonic:<13} {', '.join(map(str, operands))}".rstrip()
