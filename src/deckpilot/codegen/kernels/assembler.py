"""Writing one assembly function: named registers, hardware loops and the calling convention."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from deckpilot.codegen.layout import WORD, round_up

IMMEDIATE_MAX = 2047
_ARGUMENTS = range(10, 18)
# sp and gp stay untouched, so that the host application's interrupts keep working. tp is borrowed
# last: it points to thread-local variables, of which the chip's runtimes have none.
_CALLER_SAVED = (*_ARGUMENTS, 5, 6, 7, 28, 29, 30, 31)
_CALLEE_SAVED = (8, 9, *range(18, 28), 1, 4)
REGISTERS = len(_CALLER_SAVED) + len(_CALLEE_SAVED)


class Routine:
    """Registers are handed out in order, so the first eight names receive the arguments."""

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

    def add_constant(self, register: str, value: int, scratch: str = "") -> None:
        if scratch and abs(value) > 3 * IMMEDIATE_MAX:
            self.load_constant(scratch, value)
            self.emit("add", register, register, scratch)
            return
        while value:
            self.emit("addi", register, register, part := _within_reach(value))
            value -= part

    def load_next(
        self, kind: str, register: str, pointer: str, step: int = WORD, scratch: str = ""
    ) -> None:
        """Load, and move the pointer on. `scratch` shortens a very long step."""
        self.emit(f"p_{kind}", register, pointer, _within_reach(step))
        self.add_constant(pointer, step - _within_reach(step), scratch)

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
    def loop_if_any(self, level: int, count: str, label: str) -> Iterator[None]:
        """As `loop`, where `count` may hold 0."""
        self.emit("beqz", count, self.local(label))
        with self.loop(level, count):
            yield
        self.label(label)

    @contextmanager
    def count_down(self, times: int, slot: str, scratch: str, label: str) -> Iterator[None]:
        """An outer loop of a known length, which may hold branches and hardware loops."""
        if times > 1:
            self.load_constant(scratch, times)
            self.label(label)
            self.emit("sw", scratch, self.slot(slot))
        yield
        if times > 1:
            self.emit("lw", scratch, self.slot(slot))
            self.emit("addi", scratch, scratch, -1)
            self.emit("bnez", scratch, self.local(label))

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


class Walk:
    """Accesses through one pointer, at known offsets in turn, that leave it `step` further on.

    It must point to the offset `start`, which is the last if that reaches all others.
    """

    def __init__(self, code: Routine, pointer: str, offsets: Sequence[int], step: int) -> None:
        self._code, self._pointer = code, pointer
        reaches_all = all(_within_reach(at - offsets[-1]) == at - offsets[-1] for at in offsets)
        self.start = self._at = offsets[-1] if reaches_all else offsets[0]
        self._offsets, self._end, self._moves = list(offsets), self.start + step, not reaches_all

    def access(self, kind: str, register: str) -> None:
        offset = self._offsets.pop(0)
        if self._offsets and not self._moves:
            self._code.emit(kind, register, f"{offset - self._at}({self._pointer})")
            return
        self._at = self._offsets[0] if self._offsets else self._end
        self._code.load_next(kind, register, self._pointer, self._at - offset)


def _within_reach(offset: int) -> int:
    return min(max(offset, -IMMEDIATE_MAX - 1), IMMEDIATE_MAX)


def _instruction(mnemonic: str, *operands: object) -> str:
    return f"    {mnemonic:<13} {', '.join(map(str, operands))}".rstrip()
