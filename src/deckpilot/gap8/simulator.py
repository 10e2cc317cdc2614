"""The built-in GAP8 simulator. docs/simulator.md says what it models and what it refuses."""

import ctypes
import weakref
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields

from deckpilot.errors import DeckpilotError
from deckpilot.gap8 import chip
from deckpilot.gap8.native import load_library
from deckpilot.gap8.program import Program, Segment

DEFAULT_CYCLE_LIMIT = 200_000_000
_EXITED, _PAUSED, _FAULTED = range(3)


class SimulatorFault(DeckpilotError):  # noqa: N818
    """The program did something that the chip would not survive, or that is not modelled."""


@dataclass(frozen=True)
class Counters:
    """What the 8 cluster cores spent their cycles on. The total is 8 times `Simulator.cycles`."""

    dot_products: int
    loads_and_stores: int
    requantising: int
    other_instructions: int
    pipeline_stalls: int
    bank_conflicts: int
    bus_waits: int
    icache_waits: int
    dma_waits: int
    asleep: int

    @property
    def total(self) -> int:
        return sum(astuple(self))

    def __sub__(self, earlier: "Counters") -> "Counters":
        return Counters(*(a - b for a, b in zip(astuple(self), astuple(earlier), strict=True)))


class Chip:
    """A chip with `segments` loaded. `name` stands at the start of its messages."""

    def __init__(
        self, name: str, entry: int, segments: Iterable[Segment], program: Program | None
    ) -> None:
        self._name = name
        self._program = program
        self._library = load_library()
        self._machine = self._library.machine_create(entry)
        if not self._machine:
            raise MemoryError
        weakref.finalize(self, self._library.machine_destroy, self._machine)
        for segment in segments:
            self._memory(segment.address, segment.size)
            self.write(segment.address, segment.data)

    def be_lenient(self) -> None:
        """Spare the program the hazards that only some chips or moments have, as GVSoC does."""
        self._library.machine_be_lenient(self._machine)

    def write(self, address: int, data: bytes) -> None:
        """Place data in memory, at no cost in cycles. Code that has run keeps its old meaning."""
        ctypes.memmove(self._memory(address, len(data)), data, len(data))

    def read(self, address: int, size: int) -> bytes:
        return ctypes.string_at(self._memory(address, size), size)

    def write_flash(self, offset: int, data: bytes) -> None:
        """Place data in the deck's flash, of which the rest is erased."""
        self._copy_external(chip.FLASH_BASE + offset, data, len(data), is_write=True)

    def read_external(self, address: int, size: int) -> bytes:
        """From the HyperRAM or the flash, at the address that a transfer would give."""
        data = ctypes.create_string_buffer(min(max(size, 0), chip.FLASH_BYTES))
        self._copy_external(address, data, size, is_write=False)
        return data.raw

    def hang_hyperbus(self, hangs: bool) -> None:
        """Make the reads that start from now on never end, as with a broken wire."""
        self._library.machine_hang_hyperbus(self._machine, hangs)

    @property
    def console(self) -> str:
        size = ctypes.c_size_t()
        text = self._library.machine_console(self._machine, size)
        return ctypes.string_at(text, size.value).decode(errors="replace")

    def _memory(self, address: int, size: int) -> int:
        fits = 0 <= address < 2**32 and 0 <= size < 2**32
        pointer = self._library.machine_memory(self._machine, address, size) if fits else None
        if not pointer:
            raise DeckpilotError(
                f"{self._name}: {size:,} bytes at {address:#010x} do not lie in one of the "
                "chip's memories; check the address and the size"
            )
        return int(pointer)

    def _copy_external(self, address: int, data: object, size: int, *, is_write: bool) -> None:
        fits = 0 <= address < 2**32 and 0 <= size < 2**32
        copy = self._library.machine_copy_external
        if not (fits and copy(self._machine, address, data, size, is_write)):
            raise DeckpilotError(
                f"{self._name}: {size:,} bytes at {address:#010x} lie in neither the HyperRAM nor "
                "the flash; check the address and the size"
            )

    def _describe_fault(self) -> str:
        hart, pc = ctypes.c_uint32(), ctypes.c_uint32()
        cause = self._library.machine_fault(self._machine, hart, pc).decode()
        core = f"core {hart.value}" if hart.value < chip.CORES else "the FC"
        named = self._program.function_at(pc.value) if self._program else None
        function = named or "an unnamed function"
        return f"{self._name}: {cause}, in {function} at {pc.value:#010x} on {core}"


class Simulator(Chip):
    """A chip with `program` loaded, about to run its first instruction."""

    def __init__(self, program: Program) -> None:
        super().__init__(str(program.path), program.entry, program.segments, program)
        self.program = program

    def run(self, cycle_limit: int = DEFAULT_CYCLE_LIMIT, until: int | None = None) -> bool:
        """Run until the program exits (True), or cluster core 0 is about to execute `until`.

        Pausing does not change the timing. Taking over `cycle_limit` cycles in one call is a fault.
        """
        outcome = self._library.machine_run(self._machine, cycle_limit, until or 0)
        if outcome == _FAULTED:
            raise SimulatorFault(self._describe_fault())
        return bool(outcome == _EXITED)

    @property
    def exit_status(self) -> int | None:
        """None until the program has exited."""
        status: int = self._library.machine_exit_status(self._machine)
        return None if status < 0 else status

    @property
    def cycles(self) -> int:
        """Cycles of the cluster's clock since its cores were started."""
        return int(self._library.machine_cycles(self._machine))

    def counters(self) -> Counters:
        totals = (ctypes.c_uint64 * len(fields(Counters)))()
        self._library.machine_counters(self._machine, totals)
        return Counters(*totals)
